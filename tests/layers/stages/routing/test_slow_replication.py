"""A write is read back for as long as its replication takes, and is then cached again."""

from contextlib import closing

import pytest
import valkey

import sunward
from sunward.stages.cache import invalidation
from sunward_cli.local.http.messages import HttpResponse
from tests.layers.stages.routing.lagging import headers, replicate_items, wait, write_row
from tests.support.tables import by_status, order, query
from tests.support.world import DOWN, EU, ONE_REGION, US, World, change

ADA, ADAS = "/tables/orders/items/ada/1", "/tables/orders/items?key=ada"
MORE = """
[tables.orders.local_indexes.by-total]
sort_key = "total"

[tables.notes]
partition_key = "id"
versioned = true

[tables.readings]
partition_key = "device:binary"
sort_key = "at:number"
"""


@pytest.fixture
def world(aws, cache_url, clock):
    with closing(World(ONE_REGION + MORE, cache_url, clock)) as world:
        yield world


def reads(client):
    """Each kind of covered read of one order."""
    asked = {"TableName": "orders", "Key": order()}
    return [
        client.get_item(**asked),
        client.get_item(**asked, ProjectionExpression="note"),
        client.batch_get_item(RequestItems={"orders": {"Keys": [order(), order("bob")]}}),
        client.query(**query(TableName="orders")),
        client.query(**query(TableName="orders", IndexName="by-total")),
    ]


def notes(client):
    """The notes that those reads give. A flagged read gives "stale"."""

    def note(response):
        items = response.get("Items") or response.get("Responses", {}).get("orders") or [{}]
        found = response.get("Item", items[0]).get("note", {}).get("S")
        return "stale" if "sunward-stale" in headers(response) else found

    return set(map(note, reads(client)))


def put(client, note):
    client.put_item(TableName="orders", Item=order(note=note, total="1"))


def served(answer):
    return answer.headers["Sunward-Region"], answer.cache, answer.headers.get("Sunward-Stale")


def is_cached(world, target=ADA):
    """Whether the third read is a hit. The first may clear a marker, and the second fills."""
    return [world.eu.get(target).cache for _ in range(3)][-1] == "hit"


class TestEveryClient:
    def test_each_read_has_the_write_until_it_replicates_and_is_then_a_hit(self, world, client):
        assert notes(client) == {None}
        put(client, "new")
        for seconds in (6, 880):
            wait(world, seconds)
            assert notes(client) == {"new"}
        replicate_items(world)
        wait(world, 2)
        assert notes(client) == {"new"}, "the table has the write, and the stream is late"
        world.eu.deliver()
        assert notes(client) == {"new"}
        assert {headers(each)["x-cache"] for each in reads(client)} == {"hit"}

    def test_an_item_that_was_made_and_deleted_does_not_come_back(self, world, client):
        put(client, "new")
        client.delete_item(TableName="orders", Key=order())
        world.clock.sleep(6)
        assert notes(client) == notes(client) == {None}
        world.eu.boto3.put_item(TableName="shop-orders", Item=order(note="new", total="1"))
        world.eu.deliver()
        assert notes(client) == {None}
        replicate_items(world)
        world.eu.deliver()
        wait(world, 6)
        assert notes(client) == notes(client) == {None}
        assert {headers(each)["x-cache"] for each in reads(client)} == {"hit"}

    def test_a_forced_move_that_left_the_write_behind_flags_each_read(self, world, client):
        put(client, "new")
        wait(world, 6)
        world.us.gateway = lambda *_: DOWN
        change(world.eu, "force", scopes=["primary"])
        wait(world, 20)
        assert notes(client) == {"stale"}


class TestComparison:
    def test_a_key_that_is_marked_during_a_comparison_stays_marked(self, world):
        world.eu.put(ADA, {"n": 1})
        replicate_items(world)
        wait(world, 6)

        def write_meanwhile(request, serve):
            world.us.gateway = lambda request, serve: serve()
            answer = serve()
            world.eu.put(ADA, {"n": 2})
            return answer

        world.us.gateway = write_meanwhile
        world.eu.get(ADA)
        assert world.eu.get(ADA).json["n"] == 2

    def test_a_value_that_was_changed_and_changed_back_is_no_proof(self, world):
        world.us.put(ADA, {"n": 1})
        replicate_items(world)
        world.eu.put(ADA, {"n": 2})
        world.eu.put(ADA, {"n": 1})
        world.clock.sleep(6)
        assert not is_cached(world)
        wait(world, 2)
        assert is_cached(world)

    def test_the_same_content_with_an_older_version_is_not_a_match(self, world):
        note = "/tables/notes/items/1"
        world.us.put(note)
        replicate_items(world, "shop-notes")
        tag = world.eu.put(note).headers["ETag"]
        wait(world, 6)
        assert [world.eu.get(note).headers["ETag"] for _ in range(2)] == [tag] * 2
        replicate_items(world, "shop-notes")
        wait(world, 2)
        assert is_cached(world, note)

    def test_keys_that_the_owner_leaves_unprocessed_are_not_a_match(self, world):
        world.eu.put(ADA), world.eu.put(ADA + "2")
        wait(world, 6)
        left = b'{"Responses": {}, "UnprocessedKeys": %b}'
        world.us.gateway = lambda request, serve: (
            HttpResponse(200, {}, left % request.body.partition(b":")[2][:-1])
            if b"RequestItems" in request.body
            else serve()
        )
        assert [len(world.eu.get(ADAS).json["items"]) for _ in range(2)] == [2, 2]

    def test_a_stall_costs_one_comparison_a_second_and_none_at_first(self, world):
        def calls_for_three_reads():
            world.us.received.clear()
            assert not is_cached(world)
            return len(world.us.received)

        world.eu.put(ADA)
        assert calls_for_three_reads() == 3
        wait(world, 6)
        assert calls_for_three_reads() == 4

    def test_binary_and_number_keys_are_compared_however_they_are_spelt(self, world):
        item = {"device": {"B": b"\xff \n,"}, "at": {"N": "1.50"}}
        key = {**item, "at": {"N": "15E-1"}}
        with closing(world.eu.connected(sunward.client, on_metric=lambda *_: None)) as client:

            def outcomes():
                wait(world, 6)
                answers = [client.get_item(TableName="readings", Key=key) for _ in range(3)]
                return headers(answers[-1])["x-cache"]

            client.put_item(TableName="readings", Item=item)
            assert outcomes() == "bypass"
            replicate_items(world, "shop-readings")
            assert outcomes() == "hit"

    def test_a_key_that_dynamodb_refuses_does_not_block_its_partition(self, world):
        assert world.eu.call("PutItem", TableName="orders", Item=order(number="")).status == 400
        assert is_cached(world, ADAS)

    def test_a_write_that_never_left_is_forgotten_without_a_comparison(self, world):
        with world.us.unreachable():
            assert world.eu.put(ADA).status == 503
            wait(world, 6)
            assert is_cached(world)

    def test_a_write_that_never_replicates_is_given_up_after_15_minutes(self, world):
        world.eu.put(ADA)
        wait(world, 901)
        assert is_cached(world)


class TestPartitions:
    def write(self, world, numbers):
        puts = [{"PutRequest": {"Item": order(number=f"{n:03}")}} for n in numbers]
        for start in range(0, len(puts), 25):
            world.eu.call("BatchWriteItem", RequestItems={"orders": puts[start : start + 25]})

    @pytest.mark.parametrize("count", [3, 150])
    def test_it_is_read_from_the_owner_until_its_last_key_arrives(
        self, world, cache_url, monkeypatch, count
    ):
        monkeypatch.setattr("sunward.stages.routing.comparison.PAGE_ITEMS", 60)
        self.write(world, range(count))
        with valkey.from_url(cache_url) as cache:
            longest = max(map(cache.strlen, cache.keys("*:hold")))
        assert longest < invalidation.MAX_MARKER_BYTES + 200
        replicate_items(world, only=lambda item: item["orderId"]["S"] != f"{count - 2:03}")
        for _ in range(4):
            wait(world, 6)
            assert served(world.eu.get(ADAS)) == (US, "bypass", None)
        replicate_items(world)
        wait(world, 2)
        assert is_cached(world, ADAS)

    def test_marks_that_wait_in_the_backlog_stay_few_and_cover_every_key(self):
        marks = [invalidation.NewMark(US, f"partition,{n}", n, n) for n in range(1000)]
        pending = invalidation.Deletion("token")
        for mark in marks:
            pending = pending.merged(invalidation.Deletion("token", marks=(mark,)))
        whole, *rest = pending.marks
        assert (whole.key, len(rest) <= 100) == ("partition", True)
        assert rest == marks[whole.written_at + 1 :]


class TestChangeOfOwner:
    def test_after_a_planned_handover_the_new_owner_trusts_its_table(self, world):
        world.eu.put(ADA)
        replicate_items(world)
        world.hand_over(world.us, EU)
        world.eu.put(ADA, {"n": 2})
        assert served(world.eu.get(ADA)) == (EU, "bypass", None)
        assert is_cached(world)

    def test_after_a_forced_one_it_flags_reads_until_it_matches_the_old_owner(self, world):
        world.eu.put(ADA)
        change(world.eu, "force", scopes=["primary"])
        wait(world, 20)
        assert served(world.eu.get(ADA)) == (EU, "bypass", "possible")
        replicate_items(world)
        wait(world, 2)
        assert served(world.eu.get(ADA)) == (EU, "bypass", None)
        assert is_cached(world)

    def test_a_returning_owner_reads_back_a_write_that_it_forwarded(self, world):
        with world.us.unreachable():
            change(world.eu, "force", scopes=["primary"])
        world.skip(100)
        world.us.gateway = lambda request, serve: DOWN if "terms" in request.path else serve()
        assert world.us.put(ADA).headers["Sunward-Region"] == EU
        assert served(world.us.get(ADA)) == (EU, "bypass", None)

    def test_an_old_owner_that_is_down_is_not_asked_at_every_read(self, world):
        world.eu.put(ADA)
        world.us.gateway = lambda *_: DOWN
        change(world.eu, "force", scopes=["primary"])
        wait(world, 20)
        world.us.received.clear()
        for _ in range(3):
            assert served(world.eu.get(ADA)) == (EU, "bypass", "possible")
            wait(world, 2)
        assert [each.path for each in world.us.received].count("/dynamodb") == 1


class TestSharedCache:
    def test_a_reader_that_cannot_clear_a_marker_stops_asking_the_owner(self, world, cache_url):
        world.eu.put(ADA, {"note": "new", "total": "1"})
        world.eu.env["SUNWARD_READ_ONLY"] = "true"
        with (
            closing(world.eu.connected(sunward.client, on_metric=lambda *_: None)) as reader,
            valkey.from_url(cache_url) as cache,
        ):
            markers = {key: cache.get(key) for key in cache.keys("*:hold")}
            wait(world, 6)
            assert notes(reader) == {"new"}
            replicate_items(world)
            wait(world, 2)
            assert notes(reader) == {"new"}
            world.us.received.clear()
            assert (notes(reader), world.us.received) == ({"new"}, [])
            assert {key: cache.get(key) for key in markers} == markers

    def test_a_forward_by_release_0_2_0_is_honoured_and_shortens_no_marker(self, world, cache_url):
        world.eu.put(ADA)
        replicate_items(world)
        world.eu.put(ADA + "2")
        with valkey.from_url(cache_url) as cache:
            keys = [key.replace(b":hold", b":forwarded") for key in cache.keys("*:hold")]
            cache.mset(dict.fromkeys(keys, "1"))  # as that release marks
            wait(world, 6)
            assert [served(world.eu.get(ADA)) for _ in range(2)] == [(US, "bypass", None)] * 2
            cache.delete(*keys)  # as its markers expire
        assert is_cached(world)
        assert len(world.eu.get(ADAS).json["items"]) == 2


class TestConnect:
    @pytest.fixture
    def client(self, world, connect):
        return connect(world.urls[::-1], choose="order")

    def test_the_owner_lengthens_its_time_by_the_known_lag(self, world, client):
        write_row(world, to=world.us, lags={"S": f'{{"{EU}": 40}}'})
        wait(world, 2)
        asked = {"TableName": "orders", "Item": order()}
        for region in world.regions:
            assert region.call("PutItem", **asked).headers["Sunward-Read-Your-Writes"] == "45"

    def test_a_global_index_is_tried_in_the_owner_once(self, world, client):
        client.put_item(TableName="orders", Item=order(status="new", createdAt="1"))
        world.us.received.clear()
        for _ in range(2):
            found = headers(client.query(**by_status("new", TableName="orders")))
            assert (found["sunward-region"], found.get("sunward-stale")) == (EU, None)
        assert len(world.us.received) == 1

    def test_an_update_is_read_through_a_local_index_whose_key_it_does_not_name(
        self, world, client
    ):
        world.us.put(ADA, {"total": "1"})
        replicate_items(world)
        client.delete_item(TableName="orders", Key=order())
        asked = query(TableName="orders", IndexName="by-total")
        asked["KeyConditionExpression"] += " AND #t = :t"
        asked["ExpressionAttributeValues"][":t"] = {"S": "1"}
        assert client.query(**asked, ExpressionAttributeNames={"#t": "total"})["Items"] == []

    def test_an_answer_from_before_a_second_write_confirms_nothing(self, world, client):
        put(client, "first")
        replicate_items(world)
        assert notes(client) == {"first"}
        put(client, "second")
        wait(world, 6)
        assert notes(client) == {"second"}

    def test_an_item_that_is_written_again_after_a_forced_move_is_not_flagged(self, world, client):
        put(client, "first")
        world.us.gateway = lambda *_: DOWN
        change(world.eu, "force", scopes=["primary"])
        wait(world, 20)
        put(client, "second")
        flags = ["sunward-stale" in headers(each) for each in reads(client)]
        assert flags == [False, False, False, True, True]  # the partition may lack other items
