"""Local indexes and keys of several attributes, through REST, the cache, routing and pacing."""

from contextlib import closing, suppress

import pytest
from botocore.config import Config
from openapi_spec_validator import validate

import sunward
from tests.support.answers import answer, error, throttling
from tests.support.configs import INDEXES, SHOP, config_from
from tests.support.region import MotoRegion
from tests.support.tables import ORDERS, cached_client, order, outcome, query
from tests.support.world import EU, ONE_REGION, US, World

BY_TOTAL = "/tables/orders/indexes/by-total/items"
BY_SHOP = "/tables/orders/indexes/by-shop/items"


@pytest.fixture
def region(aws, cache_url, clock):
    return MotoRegion(config_from(SHOP + INDEXES), cache_url, clock=clock)


def ids(response):
    assert response.status == 200, response.body
    return [item["orderId"] for item in response.json["items"]]


def stock(region):
    for number, (status, day, rank) in enumerate(
        [("new", "mon", 10), ("new", "mon", 9), ("new", "tue", 1), ("paid", "mon", 1)]
    ):
        body = {"shop": "soho", "status": status, "day": day, "rank": rank, "total": 20 - number}
        assert region.put(f"/tables/orders/items/ada/{number}", body).status == 200
    region.deliver()


def test_a_local_index_is_queried_in_its_own_order_and_can_be_read_strongly(region):
    stock(region)
    assert ids(region.get(f"{BY_TOTAL}?key=ada&from=18")) == ["2", "1", "0"]
    assert region.get(f"{BY_TOTAL}?key=ada&consistent=true").cache == "bypass"
    refused = region.get(f"{BY_SHOP}?key=soho&key=new&consistent=true")
    assert refused.problem == (400, "invalid_parameter")
    assert region.put("/tables/orders/items/ada/9", {"total": "a"}).problem == (400, "invalid_key")
    validate(region.get("/openapi.json").json)


@pytest.mark.parametrize("change", [("PATCH", {"total": None}), ("DELETE", b"")])
def test_a_local_indexs_page_is_fresh_at_once_and_outlasts_other_keys_writes(region, change):
    """With no stream and no wait, neither of which a global index could do without."""
    stock(region)
    page = f"{BY_TOTAL}?key=ada"
    assert region.get(page).cache == "miss"
    assert region.wire.calls[-1][1]["ConsistentRead"] is True
    region.put("/tables/orders/items/bob/1", {"total": 1})
    region.clock.sleep(10)
    assert region.get(page).cache == "hit"

    method, body = change
    region.request(method, "/tables/orders/items/ada/0", body)

    assert ids(region.get(page)) == ["3", "2", "1"]


def test_a_standalone_client_discovers_a_local_index(region, cache_url):
    asked = query(IndexName="by-total", ReturnConsumedCapacity="INDEXES")
    with cached_client(cache_url) as client:
        client.query(**asked)
        client.put_item(TableName=ORDERS, Item=order("bob"))
        hit = client.query(**asked)
        assert (outcome(hit), "LocalSecondaryIndexes" in hit["ConsumedCapacity"]) == ("hit", True)
        client.put_item(TableName=ORDERS, Item=order() | {"total": {"N": "1"}})
        assert client.query(**asked)["Count"] == 1


def test_a_region_reads_its_forwarded_write_through_a_local_index(aws, cache_url, clock):
    with closing(World(ONE_REGION + INDEXES, cache_url, clock)) as world:
        before = world.eu.get(f"{BY_TOTAL}?key=ada")
        assert (ids(before), before.headers["Sunward-Region"]) == ([], EU)
        world.eu.put("/tables/orders/items/ada/1", {"total": 5})
        for headers in ({}, {"Cache-Control": "no-cache"}):
            after = world.eu.get(f"{BY_TOTAL}?key=ada", **headers)
            assert (ids(after), after.headers["Sunward-Region"]) == (["1"], US)


def test_key_is_repeated_for_each_attribute_and_a_range_is_of_the_next(region):
    stock(region)
    new = f"{BY_SHOP}?key=soho&key=new"
    assert ids(region.get(new)) == ["1", "0", "2"]
    assert ids(region.get(f"{new}&begins_with=t")) == ["2"]
    assert ids(region.get(f"{new}&key=mon&order=desc")) == ["0", "1"]
    assert ids(region.get(f"{new}&key=mon&from=10")) == ["0"]
    cursor = region.get(f"{new}&limit=1").json["cursor"]
    assert ids(region.get(f"{new}&cursor={cursor}")) == ["0", "2"]
    assert region.get(f"{BY_SHOP}?key=soho&key=paid&cursor={cursor}").status == 400


@pytest.mark.parametrize("keys", ["key=a", "key=a&key=b&key=c&key=1"])
def test_too_few_or_too_many_keys_are_refused_with_the_attributes_in_order(region, keys):
    refused = region.get(f"{BY_SHOP}?{keys}")
    assert refused.problem == (400, "invalid_parameter")
    assert "'shop', 'status', and perhaps 'day'" in refused.json["hint"]


def test_a_write_invalidates_the_partitions_that_it_joins_and_leaves_and_no_other(region):
    stock(region)
    new, paid, sent = (f"{BY_SHOP}?key=soho&key={each}" for each in ("new", "paid", "sent"))
    for _ in ("while the index may lag", "once it has settled"):
        for page in (new, paid, sent):
            region.get(page)
        region.clock.sleep(10)

    region.patch("/tables/orders/items/ada/2", {"status": "paid"})
    region.deliver()

    assert (ids(region.get(new)), ids(region.get(paid))) == (["1", "0"], ["3", "2"])
    assert region.get(sent).cache == "hit"


def test_a_full_item_collection_is_named(region):
    region.wire.intercept = lambda *_: error("ItemCollectionSizeLimitExceededException")
    assert region.put("/tables/orders/items/ada/1").problem == (413, "item_collection_full")


def paced(region, refusal, hot, other):
    """How many of each request are held back, once DynamoDB has refused `hot` for a while."""
    counts, current = [0, 0], 0

    def on_metric(name, value, _):
        counts[current] += name == "PacedAttempts"

    once = Config(retries={"total_max_attempts": 1})
    with closing(region.connected(sunward.client, config=once, on_metric=on_metric)) as client:
        for _ in range(60):
            for current, send in enumerate((hot, other)):
                region.wire.intercept = lambda *_, at=current: answer({}) if at else refusal()
                with suppress(client.exceptions.ThrottlingException):
                    send(client)
            region.clock.sleep(0.02)
    return counts


def test_pacing_tells_apart_partitions_that_share_their_first_attribute(aws, clock):
    def putting(status):
        item = order(shop="soho", status=status, day="mon") | {"rank": {"N": "1"}}
        return lambda client: client.put_item(TableName="orders", Item=item)

    region = MotoRegion(config_from(SHOP + INDEXES), None, clock=clock)
    hot, other = paced(
        region, lambda: throttling(resource=f"{ORDERS}/index/by-shop"), *map(putting, "ab")
    )
    assert (hot > 0, other) == (True, 0)


def test_a_local_indexs_reads_are_paced_as_its_tables_partition(aws, clock):
    def reading(customer):
        return lambda client: client.query(**query(customer, IndexName="by-total"))

    region = MotoRegion(config_from(SHOP + INDEXES), None, clock=clock)
    refusal = "TableReadKeyRangeThroughputExceeded", ORDERS
    hot, other = paced(region, lambda: throttling(*refusal), *map(reading, ("ada", "bob")))
    assert (hot > 0, other) == (True, 0)
