"""What paging through a sharded index reads."""

import pytest

from tests.layers.stages.sharding.twins import pages, put, query, thing

MEGABYTE = 2**20
NOTHING = {"FilterExpression": "attribute_exists(nothing)"}
LOADS = {
    "200 B, Limit 10": (200, 100, None, {"Limit": 10}),
    "200 B, Limit 100": (200, 600, None, {"Limit": 100}),
    "200 B, Limit 100, filter": (200, 600, None, {"Limit": 100, **NOTHING}),
    "200 B, Limit 100, one tie": (200, 600, {"S": "same"}, {"Limit": 100}),
    "20 KB": (20_000, 300, None, {}),
    "20 KB, projection": (20_000, 300, None, {"ProjectionExpression": "n"}),
    "20 KB, filter": (20_000, 300, None, NOTHING),
    "20 KB, count": (20_000, 300, None, {"Select": "COUNT"}),
    "100 KB": (100_000, 60, None, {}),
}


@pytest.mark.parametrize("load", LOADS)
def test_a_page_reads_about_what_it_covers(make_twins, load):
    size, count, at, more = LOADS[load]
    twins = make_twins()
    twins.item_bytes = size
    client = twins.client(8)
    put(client, [thing(n, at, size) for n in range(count)])
    found = list(pages(client.query, query(**more, ReturnConsumedCapacity="TOTAL")))
    most_reads = 1.6 if "FilterExpression" in more else 1.5
    assert twins.scanned / count < (3 if count / len(found) < 2 * 8 else most_reads)
    assert sum(page["ConsumedCapacity"]["CapacityUnits"] for page in found) == twins.units
    if "Limit" not in more:
        most = 1.9 if "FilterExpression" in more else 1.1
        assert all(0.9 < page["ScannedCount"] * size / MEGABYTE < most for page in found[:-1])


def test_small_items_at_first_do_not_have_every_shard_read_a_megabyte(make_twins):
    twins = make_twins()
    client = twins.client(8)
    put(client, [thing(n, padding=20_000 * (n >= 60)) for n in range(400)])
    assert client.query(**query())["Count"] == 60 + 53
    assert twins.scanned < 60 + 3 * 53


def test_a_projected_page_ends_near_a_megabyte_where_reads_have_a_flat_price(make_twins):
    client = make_twins().client(8)
    put(client, [thing(n, padding=50_000) for n in range(60)])
    page = client.query(**query(ProjectionExpression="n"))
    assert (page["Count"], "ConsumedCapacity" in page) == (21, False)


@pytest.mark.parametrize("forward", [True, False])
def test_a_long_tie_within_two_bounds_is_not_read_again_for_each_page(
    make_twins, forgetful, forward
):
    twins = make_twins()
    client = twins.client(4)
    put(client, [thing(n, {"S": "m"}) for n in range(300)])
    bounded = query(
        KeyConditionExpression="kind = :a AND begins_with(#at, :m)",
        ExpressionAttributeNames={"#at": "at"},
        ExpressionAttributeValues={":a": {"S": "a"}, ":m": {"S": "m"}},
    )
    found = pages(client.query, bounded | {"Limit": 20, "ScanIndexForward": forward})
    assert sum(page["Count"] for page in found) == 300
    assert twins.scanned < 2 * 300


def test_a_narrow_range_is_not_read_past_its_end(make_twins):
    twins = make_twins()
    client = twins.client(4)
    put(client, map(thing, range(100)))
    values = {":a": {"S": "a"}, ":end": {"S": "00010"}}
    narrow = query(
        KeyConditionExpression="kind = :a AND #at < :end",
        ExpressionAttributeNames={"#at": "at"},
        ExpressionAttributeValues=values,
    )
    start = client.query(**narrow, Limit=4)["LastEvaluatedKey"]
    twins.scanned = 0
    assert client.query(**narrow, ExclusiveStartKey=start)["Count"] == twins.scanned == 6


@pytest.mark.parametrize("limit", [1, 10])
def test_with_no_sort_key_a_page_that_one_shard_can_fill_reads_no_other(make_twins, limit):
    twins = make_twins(None)
    client = twins.client(8)
    put(client, map(thing, range(200)))
    assert client.query(**query(Limit=limit))["Count"] == twins.scanned == limit
