"""The caller never sees a receipt."""

from contextlib import closing

import pytest
from botocore.exceptions import ClientError

import sunward
from tests.layers.stages.receipts.rig import (
    RECEIPTS,
    adding,
    balances,
    cancelled,
    code,
    refuse,
    transact,
)
from tests.support.answers import TABLE_ARN, answer, error, throttling


def test_a_cancellation_has_only_the_callers_reasons(world):
    client = world.us.connected(sunward.client)
    with closing(client), pytest.raises(client.exceptions.TransactionCanceledException) as caught:
        client.transact_write_items(TransactItems=[adding(ConditionExpression="n > :n")])
    assert str(caught.value).endswith("[ConditionalCheckFailed]")
    assert len(caught.value.response["CancellationReasons"]) == 1
    assert "None" not in str(caught.value.response)


@pytest.mark.parametrize("name", [RECEIPTS, TABLE_ARN + RECEIPTS])
def test_its_capacity_is_left_out(world, name):
    consumed = [{"TableName": each, "CapacityUnits": 2} for each in (name, "shop-orders")]
    refuse(world.us, lambda: answer({"ConsumedCapacity": consumed}))
    response = transact(world.us, ReturnConsumedCapacity="TOTAL").json
    assert response == {"ConsumedCapacity": [{"TableName": "orders", "CapacityUnits": 2}]}


@pytest.mark.parametrize(
    ("refusal", "expected"),
    [
        (lambda: cancelled("None", "ThrottlingError"), "ThrottlingException"),
        (lambda: cancelled("None", "TransactionConflict"), "TransactionInProgressException"),
        (lambda: throttling("TableWriteAccountLimitExceeded", RECEIPTS), "ThrottlingException"),
        (lambda: cancelled("ThrottlingError", "None"), "TransactionCanceledException"),
    ],
)
def test_a_lasting_refusal_and_its_metrics_do_not_name_it(world, refusal, expected, caplog):
    metrics = []
    refuse(world.us, refusal, times=1000)
    with (
        closing(
            world.us.connected(sunward.client, on_metric=lambda *m: metrics.append(m))
        ) as client,
        pytest.raises(ClientError, match=expected) as caught,
    ):
        client.transact_write_items(TransactItems=[adding()])
    seen = f"{caught.value.response} {sunward.diagnose(caught.value)} {metrics} {caplog.text}"
    assert RECEIPTS not in seen
    assert len(caught.value.response.get("CancellationReasons", [0])) == 1


def test_an_invalid_request_is_refused_in_words_that_do_not_quote_it(world):
    world.us.wire.intercept = lambda name, params: (
        name == "TransactWriteItems" and error("ValidationException", message=str(params))
    )
    refusal = transact(world.us)
    assert (code(refusal), RECEIPTS in refusal.json["message"]) == ("ValidationException", False)


@pytest.mark.parametrize("cause", ["ResourceNotFoundException", "AccessDeniedException"])
def test_without_its_table_a_transaction_is_refused_with_the_fix(world, cause):
    world.us.wire.intercept = lambda _, params: RECEIPTS in str(params) and error(cause)
    refusal = transact(world.us)
    assert (code(refusal), balances(world.us)) == (cause, [])
    assert f"table {RECEIPTS} for its receipt. Deploy the data stack" in refusal.json["message"]


def test_another_missing_table_is_not_blamed_on_it(world):
    refuse(world.us, lambda: error("ResourceNotFoundException"))
    assert transact(world.us).json["message"] == "ResourceNotFoundException"


@pytest.mark.parametrize(
    ("path", "operation", "purpose", "status"),
    [
        ("/dynamodb", "Scan", "comparison", 200),
        ("/dynamodb", "Scan", "", 400),
        ("/dynamodb", "DeleteItem", "comparison", 400),
        ("/dynamodb/Scan", "Scan", "comparison", 400),
        ("/dynamodb/Scan/orders", "Scan", "comparison", 400),
    ],
)
def test_the_api_serves_the_table_only_to_a_comparison(world, path, operation, purpose, status):
    key = {"token": {"S": "a"}, "scope": {"S": "b"}}
    body = {"TableName": RECEIPTS} | ({} if operation == "Scan" else {"Key": key})
    headers = {"Sunward-Operation": operation, "Sunward-Purpose": purpose}
    assert world.us.request("POST", path, body, headers).status == status
