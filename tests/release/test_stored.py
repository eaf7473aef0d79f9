"""Stored formats, both ways: today's code reads what the release wrote, and writes what it reads.

Regions upgrade one at a time, and clients that share a cache later still.
"""

import json
import re
from contextlib import closing

import pytest
import valkey

import sunward
from tests.release.promises import CONFIGS, assert_kept, promised
from tests.support.configs import config_from
from tests.support.region import MotoRegion
from tests.support.world import EU, World, change

ORDERS = "/tables/orders/items"
BY_STATUS = "/tables/orders/indexes/by-status/items?key=new"
READS = [
    f"{ORDERS}/ada/1",
    f"{ORDERS}/ada/absent",
    "/tables/readings/items/_-8/1.50",
    f"{ORDERS}?key=ada",
    ORDERS,
    BY_STATUS,
]
RELEASED_SHARDED_PAGE = (
    "sunward:1:arn:aws:dynamodb:us-east-1:123456789012:table/shop-orders:"
    "{16a5425478625a60e80a37a2be484ec1}:Query:460b82c994a4df660b354ff0ec0af213"
)
"""The releases page it with different keys, so they share its token and not the page."""


@pytest.fixture
def region(aws, cache_url):
    text = (CONFIGS / "stored.toml").read_text().replace(', "eu-west-1"', "")
    return MotoRegion(config_from(text), cache_url)


def test_each_key_keeps_its_shard(region):
    for number in range(8):
        region.put(f"{ORDERS}/Zo%C3%AB/{number}")
        region.put(f"/tables/readings/items/_-8/{number}.50")
    shards = {
        f"{table} {item[sort][kind]}": item["_shard_by-status"]["N"]
        for table, sort, kind in (("orders", "orderId", "S"), ("readings", "at", "N"))
        for item in region.everything()[table]
    }
    assert_kept(shards, "stored", "shards")


class TestCursors:
    """Each cursor was made after the first three of these orders, within a tie."""

    @pytest.fixture(autouse=True)
    def orders(self, region):
        for number in range(8):
            region.put(f"{ORDERS}/ada/{number}", {"status": "new", "createdAt": str(number // 2)})

    def test_a_cursor_of_a_table_is_spelt_as_it_was(self, region):
        targets = (ORDERS, f"{ORDERS}?key=ada", f"{ORDERS}?key=ada&from=1&order=desc")
        found = {
            target: region.get(f"{target}{'&' if '?' in target else '?'}limit=3").json["cursor"]
            for target in targets
        }
        assert_kept(found, "stored", "cursors")

    @pytest.mark.parametrize("target", [f"{ORDERS}?key=ada", BY_STATUS, f"{BY_STATUS}&order=desc"])
    def test_a_released_rest_cursor_resumes(self, region, target):
        released = promised("stored", "pages")[target]
        seen, cursor = released["read"], released["cursor"]
        while cursor:
            page = region.get(f"{target}&limit=2&cursor={cursor}").json
            seen, cursor = seen + [item["orderId"] for item in page["items"]], page["cursor"]
        assert sorted(seen) == list("01234567")

    def test_a_released_key_of_a_sharded_index_resumes(self, region):
        released = promised("stored", "pages")["Query"]
        with closing(region.connected(sunward.client)) as client:
            pages = client.get_paginator("query").paginate(**released["next"])
            rest = [item["orderId"]["S"] for page in pages for item in page["Items"]]
        assert sorted(released["read"] + rest) == list("01234567")


class TestCache:
    @pytest.fixture
    def cache(self, region, cache_url):
        with valkey.from_url(cache_url, decode_responses=True) as cache:
            yield cache

    @pytest.fixture
    def released_entries(self, cache):
        """The tables stay empty, so an item can only come from the cache."""
        token = "0123456789abcdef012345671700000000000"
        entries = promised("stored", "cache")
        for key, entry in entries.items():
            cache.set(key, token + (entry and entry[0] + json.dumps(entry[1])))
        return entries

    def write(self, region):
        region.put(READS[0], {"status": "new", "createdAt": "1"})
        region.put(READS[2])

    def test_keys_and_values_are_written_as_they_were(self, region, cache):
        self.write(region)
        cache.flushall()
        for target in READS * 2:  # a miss returns before its fill has run
            region.get(target)
        found = {}
        for key in cache.scan_iter("sunward:1:*}"):
            token = cache.get(key)
            assert re.fullmatch(r"[0-9a-f]{24}[0-9]{13}", token), "random, then milliseconds"
            found[key] = ""
            for answer in cache.scan_iter(f"{key}:*"):
                held = cache.get(answer).removeprefix(token)
                found[answer] = [held[0], json.loads(held[1:])]
        assert RELEASED_SHARDED_PAGE not in found
        assert_kept(found, "stored", "cache", but=RELEASED_SHARDED_PAGE)

    def test_released_entries_are_hits(self, region, released_entries):
        answers = {target: region.get(target) for target in READS}
        assert [target for target in READS if answers[target].cache != "hit"] == [BY_STATUS]
        found = {
            target: json.loads(answer.body) if answer.status == 200 else answer.status
            for target, answer in answers.items()
        }
        assert_kept(found, "stored", "cached answers", but=BY_STATUS)

    def test_a_write_invalidates_released_entries(self, region, cache, released_entries):
        before = {key: cache.get(key) for key, entry in released_entries.items() if not entry}
        self.write(region)
        region.request("DELETE", READS[1])
        assert [key for key, token in before.items() if cache.get(key) == token] == []


class TestControlRows:
    @pytest.fixture
    def world(self, aws, cache_url, clock):
        clock.wall = 1_932_000_000.0
        with closing(World((CONFIGS / "scheduled.toml").read_text(), cache_url, clock)) as world:
            world.us.seconds_left = 10.5  # too little for a tick to wait out a handover in
            yield world

    def rows(self, region):
        rows = region.boto3.scan(TableName="shop.control")["Items"]
        found = {f"{row['region']['S']} {row['row']['S']}": row for row in rows}
        for row in found.values():
            if "url" in row:
                row["url"] = {"S": re.sub(r":\d+$", "", row["url"]["S"])}
        return found

    def test_they_are_written_as_they_were(self, world):
        found = {}
        world.us.task("tick")
        found["scheduled"] = self.rows(world.us)
        change(world.us, "begin", scopes=["primary"], to=EU)
        found["draining"] = self.rows(world.us)
        change(world.eu, "force", scopes=["primary"])
        world.replicate()
        found["forced"] = self.rows(world.us)
        assert_kept(found, "stored", "control rows")

    @pytest.mark.parametrize("moment", ["scheduled", "draining", "forced"])
    def test_released_rows_are_understood(self, world, moment):
        for row in promised("stored", "control rows")[moment].values():
            world.us.boto3.put_item(TableName="shop.control", Item=row)
        status = json.loads(world.us.get("/admin/control/status").body)
        assert_kept(status["scopes"], "stored", f"ownership when {moment}")
