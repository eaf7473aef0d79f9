"""A forwarded transaction whose answer is lost. moto ignores tokens, so `tokens` honours them."""

import json
from contextlib import closing

import pytest
from botocore.exceptions import ClientError

import sunward
from sunward_cli.local.http.messages import HttpResponse
from tests.support.answers import error, throttling
from tests.support.tables import order
from tests.support.tokens import honour_tokens
from tests.support.world import DOWN, EU, change

INCREMENT = {
    "TableName": "orders",
    "Key": order(),
    "UpdateExpression": "ADD n :one",
    "ExpressionAttributeValues": {":one": {"N": "1"}},
}
TRANSACTION = {"TransactItems": [{"Update": INCREMENT}]}
LOST = HttpResponse(502, {}, b"")


@pytest.fixture(autouse=True)
def tokens(world):
    for region in world.regions:
        honour_tokens(region)


def lose_the_first_answer(world, then=lambda serve: serve()):
    def first(request, serve):
        if not request.body:
            return serve()
        world.us.gateway = lambda request, serve: then(serve)
        serve()
        return LOST

    world.us.gateway = first


def sent(world):
    return [json.loads(each.body) for each in world.us.received if each.path == "/dynamodb"]


def counters(world):
    return [[item["n"]["N"] for item in each.everything()["orders"]] for each in world.regions]


@pytest.mark.parametrize("caller", ["protocol", "connected function", "connect"])
def test_it_is_sent_again_and_applied_once(world, connect, caller):
    lose_the_first_answer(world)
    if caller == "protocol":
        assert world.eu.call("TransactWriteItems", **TRANSACTION).status == 200
    elif caller == "connect":
        connect(world.urls, choose="order").transact_write_items(**TRANSACTION)
    else:
        with closing(world.eu.connected(sunward.client)) as client:
            client.transact_write_items(**TRANSACTION)
    first, second = sent(world)
    assert (first, bool(first["ClientRequestToken"])) == (second, True)
    assert counters(world) == [["1"], []]


def test_the_callers_own_token_is_kept(world):
    lose_the_first_answer(world)
    world.eu.call("TransactWriteItems", **TRANSACTION, ClientRequestToken="order-1")
    assert [each["ClientRequestToken"] for each in sent(world)] == ["order-1"] * 2


def test_the_first_attempt_leaves_time_for_a_repeat(world):
    lose_the_first_answer(world)
    world.eu.call("TransactWriteItems", **TRANSACTION)
    assert [round(float(each.header("Sunward-Timeout")) + 0.5) for each in world.us.received] == [
        5,
        10,
    ]


def test_a_failed_condition_settles_it(world):
    lose_the_first_answer(world)
    update = {**INCREMENT, "ConditionExpression": "attribute_exists(n)"}
    answer = world.eu.call("TransactWriteItems", TransactItems=[{"Update": update}])
    assert answer.json["__type"].endswith("#TransactionCanceledException")


@pytest.mark.parametrize("refusal", [DOWN, LOST, HttpResponse(429, {}, b"{}")])
def test_another_refusal_leaves_the_outcome_unknown(world, refusal):
    lose_the_first_answer(world, lambda serve: refusal)
    assert world.eu.call("TransactWriteItems", **TRANSACTION).status == 504
    assert (len(sent(world)), counters(world)) == (4, [["1"], []])


def test_it_waits_for_a_first_attempt_that_is_still_under_way(world):
    honouring, answers = world.us.wire.intercept, []

    def in_progress(name, _):
        return "Transact" in name and error("TransactionInProgressException")

    def repeat(serve):
        answers.append(None)
        world.us.wire.intercept = honouring if len(answers) > 1 else in_progress
        return serve()

    lose_the_first_answer(world, repeat)
    assert world.eu.call("TransactWriteItems", **TRANSACTION).status == 200
    assert (len(sent(world)), counters(world)) == (3, [["1"], []])


def test_it_never_goes_to_a_new_owner(world):
    def hand_over(serve):
        world.us.gateway = lambda request, serve: serve()  # forcing calls the old owner
        assert change(world.eu, "force", scopes=["primary"]).status == 200
        world.replicate()
        return serve()

    lose_the_first_answer(world, hand_over)
    assert world.eu.call("TransactWriteItems", **TRANSACTION).status == 504
    assert counters(world) == [["1"], []]
    assert world.eu.put("/tables/users/items/ada").headers["Sunward-Region"] == EU


def test_connect_does_not_repeat_it_through_a_write_name(world, connect):
    lose_the_first_answer(world)
    with pytest.raises(ClientError, match="may or may not"):
        connect(world.urls[1], writes=world.urls[0]).transact_write_items(**TRANSACTION)
    assert len(sent(world)) == 1


def test_a_throttled_transaction_still_gets_all_of_its_time(world):
    honouring, until = world.us.wire.intercept, world.clock.elapsed + 5

    def throttle_at_first(name, params):
        is_throttled = "Transact" in name and world.clock.elapsed < until
        return throttling() if is_throttled else honouring(name, params)

    world.us.wire.intercept = throttle_at_first
    assert world.eu.call("TransactWriteItems", **TRANSACTION).status == 200
    assert (len(sent(world)), counters(world)) == (2, [["1"], []])
