"""`Diagnosis.key`, which is only ever the key of the caller's own request."""

import json
from contextlib import closing

import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

import sunward
from tests.support.answers import TABLE_ARN, error, throttling
from tests.support.tables import ORDERS, READINGS, by_status, order


def refusal(call, **params):
    with sunward.deadline(0.2), pytest.raises(ClientError) as caught:
        call(**params)
    return caught.value


def item(status, customer="ada"):
    return order(customer, status=status, createdAt="1")


def test_each_cause_has_its_own_key_and_no_text_has_any(client, wire, caplog):
    reasons = [
        {"reason": f"{kind}WriteKeyRangeThroughputExceeded", "resource": TABLE_ARN + resource}
        for kind, resource in (("Index", f"{ORDERS}/index/by-status"), ("Table", ORDERS))
    ]
    wire.intercept = lambda *_: error("ThrottlingException", throttlingReasons=reasons)
    raised = refusal(client.put_item, TableName=ORDERS, Item=item("secret", "secret too"))
    found = sunward.diagnose(raised)
    assert found.key == {"status": {"S": "secret"}}
    assert found.others[0].key == {"customerId": {"S": "secret too"}}
    assert "secret" not in f"{found} {found!r} {raised} {raised!r} {caplog.text}"
    other = sunward.diagnose(refusal(client.put_item, TableName=ORDERS, Item=item("paid")))
    assert {found, other} == {found}, "programs that group diagnoses still can"


def test_a_binary_key_leaves_the_error_valid_json(client, wire):
    wire.intercept = lambda *_: throttling("TableReadKeyRangeThroughputExceeded", READINGS)
    sensor = {"sensor": {"B": b"\xff"}}
    raised = refusal(client.get_item, TableName=READINGS, Key={**sensor, "at": {"N": "1"}})
    copy = ClientError(json.loads(json.dumps(raised.response)), "GetItem")
    assert sunward.diagnose(copy).key == sensor


def test_a_request_that_shows_no_key_or_several_has_none(client, wire):
    def batch(*statuses):
        puts = [{"PutRequest": {"Item": item(each, str(n))}} for n, each in enumerate(statuses)]
        return sunward.diagnose(refusal(client.batch_write_item, RequestItems={ORDERS: puts})).key

    wire.intercept = lambda *_: throttling()
    assert (batch("new", "new"), batch("new", "paid")) == ({"status": {"S": "new"}}, None)
    assert sunward.diagnose(refusal(client.delete_item, TableName=ORDERS, Key=order())).key is None


def test_a_request_that_is_held_back_never_gets_another_callers_key(region, clock):
    region.wire.intercept = lambda *_: throttling("IndexWriteProvisionedThroughputExceeded")
    once = Config(retries={"total_max_attempts": 1})
    with closing(region.connected(sunward.client, config=once)) as client:
        for number in range(40):
            raised = refusal(client.put_item, TableName=ORDERS, Item=item(f"caller-{number}"))
            assert sunward.diagnose(raised).key == {"status": {"S": f"caller-{number}"}}
            assert str(raised.response).count("caller-") == 1
            clock.sleep(0.1)
    assert len(region.wire.calls) < 30, "the others were held back"


def test_the_key_crosses_a_forward_and_every_protocol_without_its_stamp(world, connect):
    world.us.wire.intercept = lambda operation, _: operation == "PutItem" and throttling()
    world.eu.seconds_left = 1.5
    body = {"status": "new", "createdAt": "1"}
    (cause,) = world.eu.put("/tables/orders/items/ada/1", body).json["causes"]
    assert cause["key"] == {"status": "new"}
    put = {"TableName": "orders", "Item": item("new")}
    attributes = [{"Name": "status", "Type": "S", "Value": "new"}]
    assert world.eu.call("PutItem", **put).json["ThrottledKeys"] == [
        {"TableName": ORDERS, "IndexName": "by-status", "Attributes": attributes}
    ]
    with closing(world.eu.connected(sunward.client)) as forwarding:
        for client in (forwarding, connect(world.urls)):
            with sunward.deadline(2), pytest.raises(ClientError) as caught:
                client.put_item(**put)
            assert sunward.diagnose(caught.value).key == {"status": {"S": "new"}}


def test_a_query_of_a_sharded_index(world):
    reason = "IndexReadKeyRangeThroughputExceeded"
    world.us.wire.intercept = lambda _, params: "IndexName" in params and throttling(reason)
    with closing(world.us.connected(sunward.client)) as client:
        raised = refusal(client.query, **by_status("new"))
    assert sunward.diagnose(raised).key == {"status": {"S": "new"}}
