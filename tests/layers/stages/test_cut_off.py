"""A region that knows it is cut off says so, and `sunward.connect` goes elsewhere."""

import threading
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest

import sunward
from tests.layers.stages.routing.lagging import headers, wait, write_row
from tests.support.answers import error
from tests.support.tables import order
from tests.support.waiting import eventually
from tests.support.world import AUTOMATIC, EU, ONE_REGION, US, World

ADA, BALANCE = "/tables/orders/items/ada/1", "/tables/balances/items/ada"


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """A read waits for its check, however busy the machine is."""
    monkeypatch.setattr("sunward.stages.cut_off.stage.WAIT_SECONDS", 20)


def flag(region, target=ADA):
    return region.get(target).headers.get("Sunward-Stale")


def test_a_region_that_hears_nothing_from_the_owner_flags_its_eventual_reads(world, capsys):
    assert [flag(world.eu), flag(world.eu)] == [None, None]
    world.skip(100)
    hit = world.eu.get(ADA)
    assert (hit.cache, hit.headers["Sunward-Stale"]) == ("hit", "possible")
    assert '"PossiblyStaleReads":1' in capsys.readouterr().out
    assert flag(world.eu, "/tables/orders/items") == "possible"
    assert [flag(world.eu, f"{ADA}?consistent=true"), flag(world.us)] == [None, None]
    wait(world, 20)
    assert flag(world.eu) is None


def test_a_connected_function_flags_its_memory_hits(aws, cache_url, clock):
    with (
        closing(World(f"cache.memory_ttl = 300\n{ONE_REGION}", cache_url, clock)) as world,
        closing(world.eu.connected(sunward.client, on_metric=lambda *_: None)) as client,
    ):
        client.get_item(TableName="orders", Key=order())
        world.skip(100)
        found = headers(client.get_item(TableName="orders", Key=order()))
    assert (found["sunward-tier"], found["sunward-stale"]) == ("memory", "possible")


def test_only_the_silent_owners_homes_are_flagged(homes):
    homes.skip(100)
    items = "/tables/orders/items"
    theirs = [f"{items}/us%23a/1", f"{items}?key=us%23a", items]
    ours = [f"{items}/eu%23a/1", f"{items}?key=eu%23a"]
    assert [flag(homes.eu, each) for each in theirs + ours] == ["possible"] * 3 + [None] * 2


def test_an_owner_without_a_quorum_flags_every_table(automatic):
    assert [flag(automatic.us), flag(automatic.us, BALANCE)] == [None, None]
    automatic.us.has_quorum = False
    wait(automatic, 20)
    assert [flag(automatic.us), flag(automatic.us, BALANCE)] == ["possible"] * 2
    assert [flag(automatic.eu), flag(automatic.eu, BALANCE)] == [None, None]


@pytest.mark.parametrize("routing", ['failover = "manual"', 'write_mode = "any-region"'])
def test_a_strong_table_shows_a_lost_quorum_with_no_quorum_table(aws, cache_url, clock, routing):
    text = AUTOMATIC.replace('failover = "automatic"', routing)
    with closing(World(text, cache_url, clock)) as world:
        assert flag(world.eu, BALANCE) is None
        for has_quorum, expected in ((False, "possible"), (True, None)):
            world.eu.has_quorum = has_quorum
            wait(world, 20)
            assert flag(world.eu, BALANCE) == expected


def test_one_failed_read_of_the_quorum_table_is_not_a_lost_quorum(automatic):
    failures = [error("InternalServerError", 500)]
    automatic.us.wire.intercept = lambda _, params: (
        params.get("TableName") == "shop.quorum" and failures and failures.pop()
    )
    assert (flag(automatic.us), failures) == (None, [])


def test_hits_read_no_table_between_checks(world):
    flag(world.eu)
    world.eu.wire.calls.clear()
    assert [world.eu.get(ADA).cache for _ in range(5)] == ["hit"] * 5
    assert not world.eu.wire.calls


@contextmanager
def hanging(region, table, monkeypatch):
    """Makes reads of the table hang. Gives a list of the waits that ran out."""
    released, has_hung, waits = threading.Event(), threading.Event(), []

    class Step(threading.Event):
        def wait(self, seconds):
            """Runs out as soon as the check has reached the table, and no sooner."""
            eventually(lambda: self.is_set() or has_hung.is_set())
            waits.extend([] if self.is_set() else [seconds])
            return self.is_set()

    def hang(_, params):
        if params.get("TableName") == table:
            has_hung.set()
            released.wait(20)

    region.wire.intercept = hang
    stand_in = SimpleNamespace(Event=Step, Thread=threading.Thread)
    monkeypatch.setattr("sunward.stages.cut_off.stage.threading", stand_in)
    try:
        yield waits
    finally:
        released.set()
        for thread in threading.enumerate():
            if thread.name == "sunward-cut-off":
                thread.join()


def test_a_control_table_that_hangs_holds_up_only_one_read(world, monkeypatch):
    flag(world.eu)
    with hanging(world.eu, "shop.control", monkeypatch) as waits:
        for _ in range(3):
            world.skip(16)
            assert world.eu.get(ADA).cache == "hit"
    assert len(waits) == 1


def test_a_new_instance_flags_its_first_read_though_the_quorum_hangs(automatic, monkeypatch):
    wait(automatic, 20)
    with hanging(automatic.us, "shop.quorum", monkeypatch):
        assert flag(automatic.us, "/tables/orders/items") == "possible"


class TestConnect:
    def read(self, client):
        found = headers(client.get_item(TableName="orders", Key=order()))
        return found["sunward-region"], found.get("sunward-stale")

    def test_it_reads_elsewhere_until_the_region_is_well(self, world, connect):
        client = connect(world.urls[::-1], choose="order")
        assert self.read(client) == (EU, None)
        world.skip(100)
        world.eu.received.clear()
        assert [self.read(client) for _ in range(3)] == [(US, None)] * 3
        assert len(world.eu.received) == 1
        write_row(world)
        world.skip(20)
        assert self.read(client) == (EU, None)

    def test_with_no_better_region_it_passes_the_flag_on(self, world, connect):
        client = connect(world.urls[::-1], choose="order")
        self.read(client)
        world.skip(100)
        with world.us.unreachable():
            assert [self.read(client) for _ in range(2)] == [(EU, "possible")] * 2
