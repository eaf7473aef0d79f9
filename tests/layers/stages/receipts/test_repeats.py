"""A repeated transaction is applied once, in whichever region and by whichever route it arrives."""

from contextlib import closing

import pytest

import sunward
from sunward.protocol import session_name
from tests.layers.stages.receipts.rig import (
    RECEIPTS,
    adding,
    balances,
    cancelled,
    code,
    copy,
    hand_over,
    receipts,
    refuse,
    transact,
)
from tests.support.answers import TABLE_ARN, error, throttling
from tests.support.tables import order
from tests.support.tokens import honour_tokens
from tests.support.world import EU, ONE_REGION, World

MISMATCH = "IdempotentParameterMismatchException"


def with_settings(region, **changes):
    region.settings = region.settings._replace(**changes)
    region.restart()


@pytest.mark.parametrize("asked", ["us", "eu"])
def test_a_new_owner_does_not_apply_a_repeat(world, asked):
    transact(world.us)
    hand_over(world)
    assert (code(transact(getattr(world, asked))), balances(world.eu)) == ("ok", [10])
    assert (code(transact(world.eu, token="order-2")), balances(world.eu)) == ("ok", [20])


@pytest.mark.parametrize("moves", [False, True])
@pytest.mark.parametrize(
    "other", [adding(11), adding(table="users", key={"customerId": {"S": "a"}})]
)
def test_another_request_with_the_token_is_refused(world, moves, other):
    transact(world.us)
    if moves:
        hand_over(world)
    assert code(transact(world.eu, other)) == MISMATCH
    assert [each.everything()["users"] for each in world.regions] == [[], []]


@pytest.mark.parametrize(("age", "balance"), [(1, 10), (599, 10), (602, 20)])
@pytest.mark.parametrize("moves", [False, True])
def test_a_receipt_counts_for_ten_minutes_although_it_is_still_stored(world, moves, age, balance):
    began = world.clock.time()
    transact(world.us)
    if moves:
        hand_over(world)
    world.skip(max(began + age - world.clock.time(), 0))
    owner = world.eu if moves else world.us
    assert (code(transact(owner)), balances(owner)) == ("ok", [balance])
    (receipt,) = receipts(owner)
    assert int(receipt["expires"]["N"]) > int(receipt["at"]["N"]) + 600


def test_a_repeat_succeeds_although_its_own_condition_now_fails(world):
    once = adding(ConditionExpression="attribute_not_exists(n)")
    transact(world.us, once)
    hand_over(world)
    assert code(transact(world.eu, once)) == "ok"


@pytest.mark.parametrize("reason", ["ValidationError", "TransactionConflict"])
def test_a_repeat_succeeds_if_dynamodb_stops_before_the_receipts_condition(world, reason):
    transact(world.us)
    hand_over(world)
    refuse(world.eu, lambda: cancelled(reason, "None"))
    assert (code(transact(world.eu)), balances(world.eu)) == ("ok", [10])


def test_a_cancelled_transaction_leaves_no_receipt_and_may_be_tried_again(world):
    needing = adding(ConditionExpression="attribute_exists(customerId)")
    assert (code(transact(world.us, needing)), receipts(world.us)) == (
        "TransactionCanceledException",
        [],
    )
    world.us.put("/tables/orders/items/ada/1")
    assert (code(transact(world.us, needing)), balances(world.us)) == ("ok", [10])


def test_a_token_that_dynamodb_knows_from_a_cancelled_attempt_is_replaced(world):
    world.us.wire.intercept = lambda _, params: (
        params.get("ClientRequestToken") == "order-1" and error(MISMATCH)
    )
    for _ in range(2):
        assert (code(transact(world.us)), balances(world.us)) == ("ok", [10])


def test_transactions_without_a_token_are_each_applied(world):
    for _ in range(2):
        world.us.call("TransactWriteItems", TransactItems=[adding()])
    assert balances(world.us) == [20]


@pytest.mark.parametrize("versioned", [False, True])
def test_an_attempt_whose_answer_dynamodb_loses_is_not_applied_again(aws, cache_url, versioned):
    text = ONE_REGION.replace('"orderId"\n', f'"orderId"\nversioned = {str(versioned).lower()}\n')
    with closing(World(text, cache_url)) as world:
        honour_tokens(world.us)
        honouring = world.us.wire.intercept

        def apply_and_lose(operation, params):
            if operation == "TransactWriteItems":
                world.us.wire.intercept = honouring
                world.us.boto3.transact_write_items(**params)
                world.skip(1)
                return error("InternalServerError", 500)
            return None

        world.us.wire.intercept = apply_and_lose
        answer = world.us.call("TransactWriteItems", TransactItems=[adding()])
        assert (code(answer), balances(world.us)) == ("ok", [10])


@pytest.mark.parametrize(
    "refusal",
    [
        lambda: cancelled("None", "TransactionConflict"),
        lambda: cancelled("ConditionalCheckFailed", "TransactionConflict"),
        lambda: cancelled("ConditionalCheckFailed", "ThrottlingError"),
        lambda: throttling("TableWriteKeyRangeThroughputExceeded", RECEIPTS),
    ],
)
def test_a_conflict_or_a_throttle_on_the_receipt_is_retried(world, refusal):
    refuse(world.us, refusal, times=5)
    assert (code(transact(world.us)), balances(world.us)) == ("ok", [10])


def test_the_route_and_the_spelling_of_a_repeat_do_not_matter(world):
    def put(table, binary, *tags, order_of=list):
        item = order() | {"blob": {"B": binary}, "SS": {"M": {"tags": {"SS": list(tags)}}}}
        return {
            "Put": dict(order_of([("TableName", table), ("Item", dict(order_of(item.items())))]))
        }

    with closing(world.us.connected(sunward.client)) as client:
        actions = (put("orders", "text", "a", "b"), adding(key=order(number="2")))
        client.transact_write_items(TransactItems=actions, ClientRequestToken="order-1")
    hand_over(world)
    for name in ("shop-orders", TABLE_ARN + "shop-orders"):
        again = put(name, b"text", "b", "a", order_of=reversed), adding(10, name, order(number="2"))
        answer = transact(world.eu, *again, ReturnConsumedCapacity="TOTAL")
        assert answer.json == {"ConsumedCapacity": [{"TableName": name, "CapacityUnits": 0}]}
    assert balances(world.eu) == [10]


def test_a_new_owner_that_stamps_differently_knows_the_repeat(aws, cache_url):
    with closing(World(ONE_REGION, cache_url)) as world:
        transact(world.us)
        hand_over(world)
        orders = world.eu.settings.tables["orders"]
        plain = type(orders)(orders.name, *orders.key, orders.arn)
        with_settings(world.eu, tables=world.eu.settings.tables | {"orders": plain})
        assert (code(transact(world.eu)), balances(world.eu)) == ("ok", [10])


def test_a_repeat_invalidates_what_the_new_owner_had_cached(world):
    assert world.eu.get("/tables/orders/items/ada/1").status == 404
    transact(world.us)
    hand_over(world)
    transact(world.eu)
    assert world.eu.get("/tables/orders/items/ada/1").json["n"] == 10


def test_a_token_is_apart_in_each_home(homes):
    for region, customer in zip(homes.regions, ("us#ada", "eu#bob"), strict=True):
        transact(region, adding(key=order(customer)))
    copy(homes, "shop-orders", RECEIPTS)
    homes.hand_over(homes.us, EU, "america")
    assert code(transact(homes.eu, adding(key=order("us#ada")))) == "ok"
    assert (balances(homes.eu), len(receipts(homes.eu))) == ([10, 10], 2)


def test_a_signed_in_caller_cannot_use_up_anothers_token_and_keeps_its_own(world):
    def as_customer(name, region):
        session = session_name(["shop-orders"], name.encode(), read_only=False)
        region.caller = f"arn:aws:sts::123456789012:assumed-role/signed-in/{session}"
        return code(transact(region, adding(key=order(name))))

    developer = world.us.caller
    assert [as_customer("eve", world.us), as_customer("ada", world.eu)] == ["ok", "ok"]
    world.us.caller = world.eu.caller = developer
    hand_over(world)
    assert [as_customer("eve", world.us), as_customer("ada", world.eu)] == ["ok", "ok"]
    assert balances(world.eu) == [10, 10]


@pytest.mark.parametrize("first_has_receipts", [False, True])
def test_code_with_and_without_receipts_may_share_a_region(world, first_has_receipts):
    table = world.us.settings.receipts
    with_settings(world.us, receipts=table if first_has_receipts else None)
    transact(world.us)
    with_settings(world.us, receipts=None if first_has_receipts else table)
    expected = MISMATCH if first_has_receipts else "ok"
    assert (code(transact(world.us)), balances(world.us)) == (expected, [10])


@pytest.mark.parametrize(("actions", "stored"), [(99, 1), (100, 0)])
def test_a_full_transaction_keeps_dynamodbs_token(world, actions, stored):
    many = [adding(key=order(number=str(number))) for number in range(actions)]
    assert [code(transact(world.us, *many)) for _ in range(2)] == ["ok", "ok"]
    assert all(len(params.get("TransactItems", ())) <= 100 for _, params in world.us.wire.calls)
    assert (balances(world.us), len(receipts(world.us))) == ([10] * actions, stored)


def test_a_transaction_that_its_receipt_makes_too_large_keeps_dynamodbs_token(world):
    honouring = world.us.wire.intercept
    world.us.wire.intercept = lambda name, params: (
        error("ValidationException")
        if params.get("TransactItems", [])[1:]
        else honouring(name, params)
    )
    assert [code(transact(world.us)) for _ in range(2)] == ["ok", "ok"]
    assert (code(transact(world.us, adding(11))), balances(world.us)) == (MISMATCH, [10])


def test_with_receipts_off_a_transaction_is_sent_as_it_was_given(aws, cache_url):
    with closing(World(f"routing.transaction_receipts = false\n{ONE_REGION}", cache_url)) as world:
        transact(world.us)
        _, sent = world.us.wire.calls[-1]
    assert (len(sent["TransactItems"]), sent["ClientRequestToken"]) == (1, "order-1")
