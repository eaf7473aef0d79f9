"""Reading your writes. Items never replicate in these worlds, so only the owner has them."""

import time
from contextlib import closing

import pytest
import valkey

from sunward_cli.local.http.messages import HttpResponse
from tests.layers.stages.routing.lagging import headers
from tests.support.answers import throttling
from tests.support.ports import free_port
from tests.support.tables import by_status, order, query
from tests.support.world import DOWN, EU, ONE_REGION, US, World, change

ADA, ADAS, BOB = (
    "/tables/orders/items/ada/1",
    "/tables/orders/items?key=ada",
    "/tables/orders/items/bob/1",
)
PUT = {"TableName": "orders", "Item": order(status="new")}
WRITES = {
    "put_item": PUT,
    "update_item": {"TableName": "orders", "Key": order()},
    "batch_write_item": {"RequestItems": {"orders": [{"PutRequest": {"Item": order()}}]}},
    "transact_write_items": {"TransactItems": [{"Put": PUT}]},
}


def get(client, *key):
    return client.get_item(TableName="orders", Key=order(*key))


def batch(client, *customers):
    return client.batch_get_item(RequestItems={"orders": {"Keys": list(map(order, customers))}})


def forwards(world):
    return [each for each in world.us.received if each.path == "/dynamodb"]


def found(client):
    return [
        "Item" in get(client),
        len(batch(client, "ada", "bob")["Responses"]["orders"]) == 1,
        client.query(**query(TableName="orders"))["Count"] == 1,
    ]


@pytest.mark.parametrize("method", WRITES)
def test_a_client_reads_each_kind_of_write_past_what_was_cached(client, method):
    assert found(client) == [False] * 3
    getattr(client, method)(**WRITES[method])
    assert found(client) == [True] * 3
    client.delete_item(TableName="orders", Key=order())
    assert found(client) == [False] * 3


def test_other_keys_indexes_and_scans_stay_in_the_region(world, client):
    client.put_item(**PUT)
    reads = [
        get(client, "ada", "2"),
        get(client, "bob"),
        client.query(**query("bob", TableName="orders")),
        client.query(**by_status("old", TableName="orders")),
        client.scan(TableName="orders"),
        client.get_item(TableName="users", Key={"customerId": {"S": "ada"}}),
    ]
    assert {headers(each)["sunward-region"] for each in reads} == {EU}
    assert len(forwards(world)) == 1


def test_with_the_owner_lost_a_client_is_answered_and_told(world, client):
    client.put_item(**PUT)
    assert "sunward-stale" not in headers(get(client))
    world.us.gateway = lambda *_: DOWN
    for response in (get(client), batch(client, "ada", "bob")):
        assert (headers(response)["sunward-stale"], response.get("UnprocessedKeys", {})) == (
            "possible",
            {},
        )


def test_keys_that_the_owner_leaves_unprocessed_come_back_as_they_were_asked(world, client):
    client.put_item(**PUT)
    left = (
        b'{"Keys": [{"customerId": {"S": "ada"}, "orderId": {"S": "1"}}], "ConsistentRead": true}'
    )

    def unprocessed(request, serve):
        name = b"shop-orders" if b"shop-orders" in request.body else b"orders"
        return HttpResponse(
            200, {}, b'{"Responses": {}, "UnprocessedKeys": {"%b": %b}}' % (name, left)
        )

    world.us.gateway = unprocessed
    assert batch(client, "ada")["UnprocessedKeys"] == {"orders": {"Keys": [order()]}}


def test_a_write_of_unknown_outcome_is_read_too(world, client):
    get(client)
    world.us.gateway = lambda request, serve: serve()._replace(status=502, body=b"")
    with pytest.raises(client.exceptions.InternalServerError):
        client.put_item(**PUT)
    world.us.gateway = lambda request, serve: serve()
    assert "Item" in get(client)


def test_every_caller_in_the_region_reads_it_and_nothing_is_stored(world):
    assert [world.eu.get(ADA).cache for _ in range(2)] == ["miss", "hit"]
    world.eu.put(ADA)
    world.eu.restart()
    for target, more in ((ADA, {}), (ADA, {}), (ADAS, {}), (ADA, {"Cache-Control": "no-cache"})):
        answer = world.eu.get(target, **more)
        assert (answer.status, answer.cache, answer.headers["Sunward-Region"]) == (
            200,
            "bypass",
            US,
        )
    assert world.eu.call("GetItem", TableName="orders", Key=order()).json == {"Item": order()}


def test_a_refused_write_shows_why_at_the_next_read(world):
    world.us.put(ADA)
    assert world.eu.get(ADA).status == 404
    assert world.eu.put(ADA, **{"If-None-Match": "*"}).status == 412
    assert world.eu.get(ADA).status == 200


def test_only_a_batchs_marked_keys_go_and_each_to_its_own_home(homes):
    homes.eu.put("/tables/orders/items/eu%23cy/1")
    homes.eu.boto3.put_item(TableName="shop-orders", Item=order("us#bob"))
    homes.eu.put("/tables/orders/items/us%23ada/1")
    keys = list(map(order, ("us#ada", "us#bob", "eu#cy", "homeless")))
    for cache in ({}, {"Cache-Control": "no-cache"}):
        read = {"RequestItems": {"orders": {"Keys": keys}}}
        answer = homes.eu.request("POST", "/dynamodb/BatchGetItem", read, cache)
        assert sorted(answer.json["Responses"]["orders"], key=keys.index) == keys[:3]
        assert b"us#bob" not in homes.us.received[-1].body


def test_a_hit_takes_one_command(aws, server):
    with closing(World(ONE_REGION, server.url)) as world, valkey.from_url(server.url) as cache:
        world.eu.put(ADA)
        world.eu.get(BOB), world.eu.get(BOB)
        cache.config_resetstat()
        assert world.eu.get(BOB).cache == "hit"
        used = {name: each["calls"] for name, each in cache.info("commandstats").items()}
        assert used == {"cmdstat_mget": 1, "cmdstat_config|resetstat": 1}


def test_a_marker_outlasts_a_flush_and_has_a_ttl(aws, each_cache_url):
    with closing(World(ONE_REGION, each_cache_url)) as world:
        world.eu.put(ADA)
        assert world.eu.request("POST", "/admin/flush").status == 200
        with valkey.from_url(each_cache_url) as cache:
            assert [880 < cache.ttl(key) <= 900 for key in cache.keys("*:hold")] == [True] * 2
        assert world.eu.get(ADA).status == 200


def cannot_ask(world, **headers):
    answer = world.eu.get(ADA, **headers)
    assert world.eu.get(ADA, **headers).cache == "bypass"
    return (answer.status, answer.headers["Sunward-Region"], answer.headers.get("Sunward-Stale"))


STALE = (404, EU, "possible")


def test_a_caller_that_forbids_forwarding_is_told(world):
    world.eu.put(ADA)
    assert cannot_ask(world, **{"Sunward-Forward": "never"}) == STALE
    assert len(forwards(world)) == 1


def test_a_handover_holds_no_read(world):
    world.eu.put(ADA)
    change(world.us, "begin", scopes=["primary"], to=EU)
    world.replicate()
    before = world.clock.elapsed
    assert (cannot_ask(world), world.clock.elapsed) == (STALE, before)


def test_a_region_that_has_forced_a_handover_may_lack_what_it_forwarded(world):
    world.eu.put(ADA)
    change(world.eu, "force", scopes=["primary"])
    world.skip(2)
    assert cannot_ask(world) == STALE


def test_an_owner_that_is_slow_twice_is_left_alone_for_a_while(world):
    def slow(operation, _):
        return operation == "GetItem" and (world.clock.sleep(1.2) or throttling())

    world.eu.put(ADA)
    world.us.wire.intercept = slow
    assert cannot_ask(world) == cannot_ask(world) == STALE
    assert len(forwards(world)) == 1 + 2
    world.us.wire.intercept = None
    world.clock.sleep(15)
    world.eu.put(ADA)
    assert world.eu.get(ADA).status == 200


def test_an_owner_that_hangs_fails_no_read_and_stops_no_write(world):
    world.eu.put(ADA)
    world.us.gateway = lambda request, serve: time.sleep(1) or serve()
    assert cannot_ask(world, **{"Sunward-Timeout": "0.6"}) == STALE
    world.us.gateway = lambda request, serve: serve()
    assert world.eu.put(BOB).status == 200


def test_without_its_cache_a_region_says_that_it_cannot_know(aws):
    with closing(World(ONE_REGION, f"valkey://127.0.0.1:{free_port()}")) as world:
        assert world.eu.put(ADA).status == 200
        assert cannot_ask(world) == STALE


def test_a_handover_compares_the_successors_own_copy(world, capsys):
    world.eu.put("/tables/users/items/ada")
    world.us.deliver()
    answer = world.us.request("POST", "/compare", {"scopes": ["primary"], "to": EU})
    assert answer.json["tables"]["users"] == "different"
    assert "PossiblyStaleReads" not in capsys.readouterr().out
    world.eu.get("/tables/users/items/ada", **{"Sunward-Forward": "never"})
    assert '"PossiblyStaleReads":1' in capsys.readouterr().out


def test_zero_turns_it_off_for_every_client(aws, cache_url, connect):
    with closing(World(f"routing.read_your_writes = 0\n{ONE_REGION}", cache_url)) as world:
        client = connect(world.urls[::-1], choose="order")
        world.eu.put(ADA)
        client.put_item(**PUT)
        assert (world.eu.get(ADA).status, found(client)) == (404, [False] * 3)


def test_connect_needs_no_cache_and_follows_the_setting(aws, clock, connect):
    with closing(World(f"routing.read_your_writes = 20\n{ONE_REGION}", None, clock)) as world:
        client = connect(world.urls[::-1], choose="order")
        client.put_item(**PUT)
        assert found(client) == [True] * 3
        world.eu.boto3.put_item(TableName="shop-orders", Item=PUT["Item"])
        clock.sleep(19.9)
        assert headers(get(client))["sunward-region"] == US
        clock.sleep(0.2)
        assert headers(get(client))["sunward-region"] == EU


def test_connect_keeps_its_hits_in_the_owners_region(world, connect):
    client = connect(world.urls, choose="order")
    client.put_item(**PUT)
    assert headers(get(client))["x-cache"] == "hit"


def test_connect_reads_everything_strongly_rather_than_forget_a_write(world, connect, monkeypatch):
    monkeypatch.setattr("sunward.clients.connect.markers.MAX_MARKERS", 3)
    client = connect(world.urls[::-1], choose="order")
    client.put_item(**PUT)
    client.put_item(TableName="orders", Item=order("cy", "2", note="x"))
    assert "Item" in get(client)
    world.clock.sleep(5.1)
    assert "Item" not in get(client)
