"""The /dynamodb route, driven by a stock boto3 client."""

import boto3
import pytest

from tests.support.answers import answer
from tests.support.tables import create_table

KEY = {"key": {"S": "ada"}}


@pytest.fixture
def client(region):
    def through_the_api(request, **_):
        target = {"X-Amz-Target": request.headers["X-Amz-Target"].decode()}
        response = region.request("POST", "/dynamodb", request.body, target)
        return answer(response.body, response.status, **response.headers)

    client = boto3.client("dynamodb", endpoint_url="http://127.0.0.1:9")
    client.meta.events.register("before-send", through_the_api)
    return client


def test_every_served_operation_works_under_the_callers_name(client):
    item = {**KEY, "photo": {"B": b"\xff\x00"}}
    put = client.put_item(TableName="users", Item=item, ReturnConsumedCapacity="TOTAL")
    assert put["ConsumedCapacity"]["TableName"] == "users"
    assert client.get_item(TableName="users", Key=KEY)["Item"] == item
    assert client.scan(TableName="shop-users")["Items"] == [item]
    batch = client.batch_get_item(RequestItems={"users": {"Keys": [KEY]}})
    assert batch["Responses"] == {"users": [item]}
    together = client.transact_get_items(
        TransactItems=[{"Get": {"TableName": "users", "Key": KEY}}]
    )
    assert together["Responses"] == [{"Item": item}]
    client.batch_write_item(RequestItems={"users": [{"DeleteRequest": {"Key": KEY}}]})
    assert "Item" not in client.get_item(TableName="users", Key=KEY)
    described = client.describe_table(TableName="users")["Table"]
    assert (described["TableName"], described["CreationDateTime"].year > 2000) == ("users", True)


def test_a_failed_condition_is_boto3s_own_exception_with_the_item(client):
    put = {
        "TableName": "users",
        "Item": {**KEY, "photo": {"B": b"\xff"}},
        "ConditionExpression": "attribute_not_exists(photo)",
        "ReturnValuesOnConditionCheckFailure": "ALL_OLD",
    }
    client.put_item(**put)
    with pytest.raises(client.exceptions.ConditionalCheckFailedException) as caught:
        client.put_item(**put)
    assert caught.value.response["Item"] == put["Item"]


def test_a_cancelled_transaction_keeps_its_reasons_in_order(client):
    check = {"TableName": "users", "Key": KEY, "ConditionExpression": "attribute_exists(photo)"}
    put = {"TableName": "users", "Item": {"key": {"S": "bob"}}}
    with pytest.raises(client.exceptions.TransactionCanceledException) as caught:
        client.transact_write_items(TransactItems=[{"Put": put}, {"ConditionCheck": check}])
    codes = [reason["Code"] for reason in caught.value.response["CancellationReasons"]]
    assert codes == ["None", "ConditionalCheckFailed"]


def test_bad_requests_are_refused_and_change_nothing(region):
    create_table(region.boto3, "private", "key")
    put = {"TableName": "users", "Item": KEY}

    def holding(value):
        return {**put, "Item": {**KEY, "a": value}}

    def nested(levels):
        value = '{"L":[' * levels + "]}" * levels
        return '{"TableName":"users","Item":{"key":{"S":"a"},"a":' + value + "}}"

    elsewhere = {"TransactItems": [{"Put": put}, {"Put": {**put, "TableName": "private"}}]}
    twice = {
        "RequestItems": {name: [{"PutRequest": {"Item": KEY}}] for name in ("users", "shop-users")}
    }
    for operation, body, exception, cause in [
        ("PutItem", "{", "SerializationException", "cannot be read"),
        ("PutItem", holding({"B": "?"}), "SerializationException", "base64"),
        ("PutItem", [], "SerializationException", "not an object"),
        ("PutItem", holding({"N": 1}), "SerializationException", "not a string"),
        ("PutItem", {**put, "Item": {"key": {"N": "1"}}}, "ValidationException", "Type mismatch"),
        ("PutItem", holding({"S": "x" * 410_000}), "ValidationException", "maximum allowed size"),
        ("PutItem", nested(400), "ValidationException", "32 levels"),
        ("PutItem", {**put, "TableName": "private"}, "ResourceNotFoundException", "not found"),
        ("TransactWriteItems", elsewhere, "ResourceNotFoundException", "not found"),
        ("BatchWriteItem", twice, "ValidationException", "two ways"),
        ("DeleteTable", {"TableName": "users"}, "UnknownOperationException", "DeleteTable"),
        ("ExecuteStatement", {"Statement": "x"}, "UnknownOperationException", "PartiQL"),
    ]:
        response = region.request("POST", f"/dynamodb/{operation}", body)
        assert (response.status, response.json["__type"].split("#")[1]) == (400, exception), cause
        assert cause in response.json["message"]
    assert region.everything()["users"] == region.boto3.scan(TableName="private")["Items"] == []
