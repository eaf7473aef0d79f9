"""What the owner's DynamoDB takes or gives, every region does, though Lambda carries only 6 MB."""

import random
import zlib
from contextlib import closing

import pytest
from botocore.exceptions import ClientError

import sunward
from sunward.core import wire
from sunward_cli.local.functions import MAX_PAYLOAD_BYTES
from sunward_cli.local.http.messages import HttpResponse
from tests.support.answers import answer, error

pytestmark = pytest.mark.slow

VALUES = {
    "cyrillic": {"S": "я" * 200_000},
    "escapes": {"S": '\x01"' * 200_000},
    "binary": {"B": random.Random(0).randbytes(400_000)},
}


def item(number, value=VALUES["binary"]):
    return {"customerId": {"S": str(number)}, "value": value}


def puts(count, value=VALUES["binary"]):
    return [{"PutRequest": {"Item": item(number, value)}} for number in range(count)]


@pytest.fixture
def passive(world):
    def as_lambda(request, serve):
        response = serve()
        answer_growth = 4 / 3 if "Sunward-Encoding" in response.headers else 1  # as base64
        assert len(request.body) * 4 / 3 < MAX_PAYLOAD_BYTES
        assert len(response.body) * answer_growth < MAX_PAYLOAD_BYTES
        return response

    world.us.gateway = as_lambda
    with closing(world.eu.connected(sunward.client, on_metric=lambda *_: None)) as client:
        yield client


def answer_with(world, *answers):
    """The owner's DynamoDB answers so in turn. Returns the requests that reach it."""
    received = []

    def dynamodb(_, params):
        if params.get("TableName") != "shop.control":
            received.append(wire.loads(wire.dumps(params)))
            return answers[len(received) - 1]
        return None

    world.us.wire.intercept = dynamodb
    return received


@pytest.mark.parametrize("value", VALUES.values(), ids=VALUES)
def test_a_transaction_of_4_mb_is_written_and_read(world, passive, value):
    items = [item(number, value) for number in range(10)]
    found = {"Responses": [{"Item": each} for each in items]}
    received = answer_with(world, answer({}), answer(found))
    passive.transact_write_items(
        TransactItems=[{"Put": {"TableName": "users", "Item": each}} for each in items]
    )
    *puts_sent, receipt = (each["Put"] for each in received[0]["TransactItems"])
    assert ([put["Item"] for put in puts_sent], receipt["TableName"]) == (items, "shop.receipts")
    gets = [{"Get": {"TableName": "users", "Key": {"customerId": e["customerId"]}}} for e in items]
    assert passive.transact_get_items(TransactItems=gets)["Responses"] == found["Responses"]


def test_text_that_fits_the_api_is_forwarded_whole_and_uncompressed(world):
    received = answer_with(world, answer({}))
    written = world.eu.call("BatchWriteItem", RequestItems={"users": puts(5, VALUES["cyrillic"])})
    assert (written.status, len(received[0]["RequestItems"]["shop-users"])) == (200, 5)
    assert "Sunward-Encoding" not in world.us.received[0].headers


def test_the_rest_of_a_large_batch_is_sent_too(world, passive):
    cost = {"ConsumedCapacity": [{"TableName": "shop-users", "CapacityUnits": 1}]}
    received = answer_with(world, answer(cost), answer(cost))
    written = passive.batch_write_item(RequestItems={"users": puts(8)})
    assert [put for each in received for put in each["RequestItems"]["shop-users"]] == puts(8)
    assert not written.get("UnprocessedItems")
    assert written["ConsumedCapacity"] == [{"TableName": "users", "CapacityUnits": 2}]


def test_a_later_part_that_is_refused_comes_back_and_one_that_is_lost_raises(world, passive):
    answer_with(world, answer({}), error("AccessDeniedException"))
    left = passive.batch_write_item(RequestItems={"users": puts(8)})["UnprocessedItems"]
    assert left == {"users": puts(8)[4:]}
    answers = iter([HttpResponse(200, {}, b"{}"), HttpResponse(502, {}, b"")])
    world.us.gateway = lambda *_: next(answers)
    with pytest.raises(ClientError, match="may or may not"):
        passive.batch_write_item(RequestItems={"users": puts(8)})


def test_the_rest_of_a_batch_read_is_asked_for_while_it_shrinks(world, passive):
    keys = [{"customerId": {"S": name}} for name in "abc"]

    def part(found, left):
        unprocessed = {"shop-users": {"Keys": left, "ConsistentRead": True}}
        document = {"Responses": {"shop-users": found}, "UnprocessedKeys": unprocessed}
        return HttpResponse(200, {}, wire.dumps(document))

    answers = iter([part(keys[:1], keys[1:]), part(keys[1:2], keys[2:]), part([], keys[2:])])
    world.us.gateway = lambda *_: next(answers)
    read = passive.batch_get_item(RequestItems={"users": {"Keys": keys, "ConsistentRead": True}})
    assert (read["Responses"]["users"], read["UnprocessedKeys"]["users"]["Keys"]) == (
        keys[:2],
        keys[2:],
    )


def test_a_request_past_the_limits_is_refused_with_the_cause(world, passive):
    large = item(0, {"S": "x" * 17_000_000})
    with pytest.raises(ClientError, match=r"ValidationException.*16 MB"):
        passive.put_item(TableName="users", Item=large)
    assert world.us.received == []
    for body in (b" " * 17_000_000 + b"{}", b"[" + b"[]," * 500_000 + b"[]]"):
        packed = zlib.compress(body, 1), {"Sunward-Encoding": "deflate"}
        refused = world.us.request("POST", "/dynamodb/PutItem", *packed)
        assert refused.json["Problem"] == "request_too_large"


@pytest.mark.parametrize(
    ("body", "said"), [(b'{"message": "Request Too Long"}', "Too Long"), (b"<html>", "Too Large")]
)
def test_a_bare_error_of_the_gateway_gets_a_code_and_a_message(world, passive, body, said):
    world.us.gateway = lambda *_: HttpResponse(413, {}, body)
    with pytest.raises(ClientError, match=f"ValidationException.*{said}"):
        passive.put_item(TableName="users", Item=item(0, {"S": "x"}))
