"""DAX's refusals, as boto3's errors."""

import pytest
from amazondax.Constants import DaxDataRequestParam as Asked
from amazondax.Constants import DaxResponseParam as Part
from botocore.exceptions import ClientError, ConnectionClosedError

from tests.layers.stages.transports.dax.fake_node import failure, success
from tests.layers.stages.transports.dax.items import NOTHING, ONE, PUT, item, key

FROM_DYNAMODB = [4, 37, 38, 39]
THROTTLED = failure([*FROM_DYNAMODB, 50])
CONDITION_FAILED = failure(
    [*FROM_DYNAMODB, 43],
    "The conditional request failed (Service: AmazonDynamoDBv2; Status Code: 400; Request ID: 1)",
)
IF_NEW = PUT | {"ConditionExpression": "attribute_not_exists(pk)"}
TRANSACTION = [{"ConditionCheck": ONE | {"Key": key(2), "ConditionExpression": "a = b"}}]
TRANSACTION += [{"Put": IF_NEW | {"ReturnValuesOnConditionCheckFailure": "ALL_OLD"}}]


def cancelled(*reasons):
    return failure([*FROM_DYNAMODB, 58], "Transaction cancelled", None, 400, list(reasons))


def test_a_failed_condition_is_caught_by_its_class_and_sent_once(node, client):
    node.will(CONDITION_FAILED)

    with pytest.raises(client.exceptions.ConditionalCheckFailedException) as caught:
        client.put_item(**IF_NEW)

    response = caught.value.response
    assert response["Error"]["Message"] == "The conditional request failed"
    assert response["ResponseMetadata"]["RequestId"] == "request-1"
    assert not {"Item", "ViaDax"} & response.keys()
    assert len(node.calls) == 1


def test_a_failed_condition_carries_the_item_when_asked(node, client, dynamodb):
    stored = key() | {"note": {"S": "first"}}
    dynamodb.put_item(TableName="orders", Item=stored)
    node.will(CONDITION_FAILED)

    with pytest.raises(client.exceptions.ConditionalCheckFailedException) as caught:
        client.put_item(**IF_NEW, ReturnValuesOnConditionCheckFailure="ALL_OLD")

    assert caught.value.response["Item"] == stored


@pytest.mark.parametrize(
    ("answer", "code", "status"),
    [
        (failure([*FROM_DYNAMODB, 47], status=500), "InternalServerError", 500),
        (failure([*FROM_DYNAMODB, 57]), "TransactionConflictException", 400),
        (failure([*FROM_DYNAMODB, 99], code="NewException", status=409), "NewException", 409),
        (failure([4, 37, 38, 44]), "ValidationException", 400),
        (failure([4, 23, 24]), "ResourceNotFoundException", 400),
        (failure([4, 23, 31, 33]), "AccessDeniedException", 400),
        (failure([2]), "InternalServerError", 500),
    ],
)
def test_an_error_has_dynamodbs_code_and_status(node, once, answer, code, status):
    node.will(answer)
    with pytest.raises(ClientError) as caught:
        once.put_item(**PUT)
    assert caught.value.response["Error"] == {"Code": code, "Message": "refused"}
    assert caught.value.response["ResponseMetadata"]["HTTPStatusCode"] == status


@pytest.mark.parametrize(
    ("number", "code"),
    [
        (40, "ProvisionedThroughputExceededException"),
        (50, "ThrottlingException"),
        (61, "RequestLimitExceeded"),
    ],
)
def test_a_throttle_says_that_its_source_is_unknown(node, once, number, code):
    node.will(failure([*FROM_DYNAMODB, number]))
    with pytest.raises(
        ClientError, match="DAX or by the table behind it, reason unknown"
    ) as caught:
        once.get_item(**ONE)
    assert caught.value.response["Error"]["Code"] == code
    assert caught.value.response["ViaDax"] is True


def test_a_throttle_is_backed_off(node, client):
    node.will(THROTTLED, THROTTLED, NOTHING)
    client.update_item(**ONE, UpdateExpression="REMOVE a")
    assert [call.method for call in node.calls] == ["updateItem"] * 3


def test_a_throttle_after_the_write_was_applied_is_not_taken_for_a_refusal(node, client):
    node.will(success({Part.Attributes: node.values_of(item())}))
    node.overrides["defineAttributeList"] = THROTTLED

    with pytest.raises(ConnectionClosedError):
        client.update_item(**ONE, UpdateExpression="REMOVE a", ReturnValues="ALL_NEW")

    assert len(node.calls) == 1


def test_a_refusal_of_the_librarys_own_question_reaches_the_caller(node, client):
    node.overrides["defineKeySchema"] = failure([4, 37, 38, 42], "no dax:DefineKeySchema")
    with pytest.raises(ClientError, match=r"AccessDeniedException.*no dax:DefineKeySchema"):
        client.get_item(**ONE)


def test_a_cancelled_transaction_has_its_reasons_in_order_with_the_item(node, client):
    old = node.values_of({"total": {"N": "1E+2"}})
    node.will(cancelled("None", None, None, "ConditionalCheckFailed", "It failed", old))

    with pytest.raises(client.exceptions.TransactionCanceledException) as caught:
        client.transact_write_items(TransactItems=TRANSACTION)

    assert caught.value.response["CancellationReasons"] == [
        {"Code": "None"},
        {
            "Code": "ConditionalCheckFailed",
            "Message": "It failed",
            "Item": key() | {"total": {"N": "100"}},
        },
    ]


def test_a_throttled_transaction_is_repeated_with_its_token(node, client):
    node.will(cancelled("None", None, None, "ThrottlingError", "", None), success([None, [], {}]))

    client.transact_write_items(TransactItems=TRANSACTION)

    first, second = (call.arguments[-1][Asked.ClientRequestToken] for call in node.calls)
    assert first == second


def test_a_write_that_the_library_refuses_is_not_sent_round_dax_or_quoted(node, client, dynamodb):
    with pytest.raises(ClientError, match=r"ValidationException.*contains duplicates$"):
        client.batch_write_item(RequestItems={"orders": [{"PutRequest": {"Item": item()}}] * 2})
    with pytest.raises(ClientError, match=r"ValidationException.*DAX client cannot send"):
        client.update_item(
            **ONE,
            UpdateExpression="SET a = if_not_exists(a, list_append(:l, :l))",
            ExpressionAttributeValues={":l": {"L": []}},
        )
    assert node.calls == dynamodb.scan(TableName="orders")["Items"] == []
