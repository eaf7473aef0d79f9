"""A planned handover compares the items that were written last."""

from contextlib import closing

import pytest

from sunward_cli.local.http.messages import HttpResponse
from tests.layers.stages.receipts.rig import RECEIPTS, copy, transact
from tests.support.world import EU, ONE_REGION, US, World, change, claim

PRIMARY = {"scopes": ["primary"]}


def write(region, *names, **item):
    for name in names:
        assert region.put(f"/tables/users/items/{name}", item).status == 200
    region.deliver()


def drained(world, **scopes):
    change(world.us, "begin", **(scopes or PRIMARY), to=EU)
    world.skip(14)
    return change(world.us, "advance").json["scopes"]


def compare(world, **more):
    return world.us.request("POST", "/compare", {**PRIMARY, "to": EU, **more}).json["tables"]


def test_it_waits_for_items_that_differ_and_hands_over_once_they_arrive(world):
    write(world.us, "ada")
    assert drained(world)["primary"]["owner"] == US
    world.copy_items()
    after = change(world.us, "advance").json["scopes"]["primary"]
    assert (after["owner"], after["uncompared"]) == (EU, "orders")


def test_at_the_time_limit_it_resumes_writing_and_names_the_table(world):
    write(world.us, "ada")
    drained(world)
    world.skip(15)
    world.us.task("tick")
    state = claim(world.us)
    assert (state["owner"], state["successor"]) == (US, None)
    assert state["abandoned"] == f"The latest writes to users were not found in {EU}."
    world.skip(2)
    assert world.us.put("/tables/users/items/bob").headers["Sunward-Region"] == US


def test_a_deletion_that_has_not_arrived_counts(world):
    write(world.us, "ada")
    world.copy_items()
    world.us.request("DELETE", "/tables/users/items/ada")
    world.us.deliver()
    assert compare(world)["users"] == "different"


def test_the_order_of_a_set_does_not(world):
    write(world.us, "ada", tags=[{"$ss": ["a", "b"]}])
    item = {"customerId": {"S": "ada"}, "tags": {"L": [{"SS": ["b", "a"]}]}}
    world.eu.boto3.put_item(TableName="shop-users", Item=item)
    assert compare(world)["users"] == "same"


def test_the_sample_is_bounded_and_always_has_the_last_write(world):
    write(world.us, *range(60))
    world.copy_items()
    assert compare(world)["users"] == "same"
    reads = [params for name, params in world.eu.wire.calls if name == "BatchGetItem"]
    (count,) = (len(each["RequestItems"]["shop-users"]["Keys"]) for each in reads)
    assert 16 <= count <= 32
    world.skip(1)
    write(world.us, "last")
    assert compare(world, live=True)["users"] == "different"


def test_while_writes_go_on_an_item_that_keeps_changing_there_is_not_behind(world):
    write(world.us, "ada", n=100)
    arriving = iter(range(100))

    def lagging(request, serve):
        item = {"customerId": {"S": "ada"}, "n": {"N": str(next(arriving))}}
        world.eu.boto3.put_item(TableName="shop-users", Item=item)
        return serve()

    world.eu.gateway = lagging
    assert (compare(world, live=True)["users"], compare(world)["users"]) == ("same", "different")


def test_a_successor_that_cannot_be_read_is_not_taken_to_agree(world):
    write(world.us, "ada")
    world.copy_items()
    refusal = HttpResponse(403, {}, b"{}")
    world.eu.gateway = lambda request, serve: refusal if request.body else serve()
    assert drained(world)["primary"]["owner"] == US


def test_another_homes_items_are_left_out(homes):
    homes.us.boto3.put_item(TableName="shop-users", Item={"customerId": {"S": "eu#bob"}})
    homes.us.deliver()
    assert drained(homes, scopes=["america"])["america"]["owner"] == EU


@pytest.fixture
def uncached(aws):
    with closing(World(ONE_REGION, None)) as world:
        world.us.compares_scans = True
        yield world


def test_with_no_sample_a_small_table_is_compared_whole(uncached):
    write(uncached.us, "ada", "bob")
    assert compare(uncached) == {"orders": "uncompared", "users": "different"}
    uncached.copy_items()
    assert compare(uncached)["users"] == "same"
    uncached.us.request("DELETE", "/tables/users/items/ada")
    assert compare(uncached)["users"] == "different"


def test_one_page_of_a_large_table_can_show_only_that_it_is_behind(uncached, monkeypatch):
    monkeypatch.setattr("sunward_lambdas.compare.SCANNED_ITEMS", 6)
    write(uncached.us, *range(5))
    assert compare(uncached)["users"] == "different"
    uncached.copy_items()
    assert compare(uncached)["users"] == "uncompared"
    state = drained(uncached)["primary"]
    assert (state["owner"], state["uncompared"]) == (EU, "orders, users")


def test_the_monitor_never_scans(uncached):
    write(uncached.us, "ada")
    assert compare(uncached, live=True)["users"] == "uncompared"


def test_a_scan_finds_a_deletion_that_the_sample_has_lost(world):
    world.us.compares_scans = True
    write(world.us, "ada", "bob")
    world.copy_items()
    for name in ("ada", *range(20)):
        world.us.put(f"/tables/users/items/{name}")
        world.us.request("DELETE", f"/tables/users/items/{name}")
    world.us.deliver()
    assert compare(world)["users"] == "different"


@pytest.mark.parametrize("cached", [True, False])
def test_it_waits_for_the_receipts(request, cached):
    world = request.getfixturevalue("world" if cached else "uncached")
    transact(world.us)
    world.us.deliver()
    copy(world, "shop-orders")
    assert compare(world, live=cached)[RECEIPTS] == "different"
    assert drained(world)["primary"]["owner"] == US
    copy(world, RECEIPTS)
    assert change(world.us, "advance").json["scopes"]["primary"]["owner"] == EU


def test_a_successor_that_runs_without_receipts_can_still_take_over(world):
    transact(world.us)
    world.us.deliver()
    copy(world, "shop-orders")
    world.eu.settings = world.eu.settings._replace(receipts=None)
    world.eu.restart()
    state = drained(world)["primary"]
    assert (state["owner"], state["uncompared"]) == (EU, f"{RECEIPTS}, users")
