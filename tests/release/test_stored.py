"""What users have stored: items with their stamps and versions, cursors, and ownership's rows.

Today's code must read what a release wrote. It must also write what that release reads, because
regions upgrade one at a time.
"""

import re
from contextlib import closing
from itertools import product

import pytest

import sunward
from tests.release.promises import CONFIGS, assert_kept, promised
from tests.support.configs import config_from
from tests.support.region import MotoRegion
from tests.support.world import DOWN, EU, US, World, change

ORDERS = "/tables/orders/items"
BY_STATUS = "/tables/orders/indexes/by-status/items?key=new"
NOTE = "/tables/notes/items/1"


@pytest.fixture
def region(aws, cache_url):
    text = (CONFIGS / "stored.toml").read_text().replace(', "eu-west-1"', "")
    return MotoRegion(config_from(text), cache_url)


def store(region, tables):
    for table, items in tables.items():
        for item in items:
            region.boto3.put_item(TableName=table, Item=item)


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


class TestItems:
    """The release stored eight orders and a note. Its cursors follow the third order, in a tie."""

    @pytest.fixture(autouse=True)
    def released_items(self, region):
        store(region, promised("stored", "items"))

    def test_a_versioned_item_opens_and_its_next_version_has_the_same_form(self, region):
        note = region.get(NOTE)
        assert note.json == {"id": "1", "text": "Zoë"}
        edits = [region.put(NOTE, **{"If-Match": note.headers["ETag"]}) for _ in range(2)]
        assert [edit.status for edit in edits] == [200, 412]
        (item,) = region.everything()["notes"]
        assert re.fullmatch(r"us-east-1\.[0-9a-f]{20}", item["_sunward_version"]["S"])

    @pytest.mark.parametrize("target", [f"{ORDERS}?key=ada", BY_STATUS, f"{BY_STATUS}&order=desc"])
    def test_a_rest_cursor_resumes(self, region, target):
        released = promised("stored", "pages")[target]
        seen, cursor = released["read"], released["cursor"]
        while cursor:
            page = region.get(f"{target}&limit=2&cursor={cursor}").json
            seen, cursor = seen + [item["orderId"] for item in page["items"]], page["cursor"]
        assert sorted(seen) == list("01234567")

    def test_a_last_evaluated_key_of_a_sharded_index_resumes(self, region):
        released = promised("stored", "pages")["Query"]
        with closing(region.connected(sunward.client)) as client:
            pages = client.get_paginator("query").paginate(**released["next"])
            rest = [item["orderId"]["S"] for page in pages for item in page["Items"]]
        assert sorted(released["read"] + rest) == list("01234567")


def schedule(world):
    world.us.task("tick")


def drain(world):
    change(world.us, "begin", scopes=["primary"], to=EU)


def force(world):
    """The old owner is not told directly, as release 0.2.0 could not be."""
    world.us.gateway = lambda request, serve: DOWN if request.method == "POST" else serve()
    change(world.eu, "force", scopes=["primary"])


def switch_on(world):
    """Each region takes the other for release 0.2.0, which reads the count of heartbeats."""
    for replica, region in product(world.regions, (US, EU)):
        key = {"region": {"S": region}, "row": {"S": "address"}}
        replica.boto3.update_item(
            TableName="shop.control", Key=key, UpdateExpression="REMOVE has_heartbeat"
        )
    world.us.watch(12)


def fail_over(world):
    world.us.gateway = lambda *_: DOWN
    world.eu.watch(50)


MOMENTS = {
    "scheduled": ("scheduled", [schedule]),
    "draining": ("scheduled", [schedule, drain]),
    "forced": ("scheduled", [schedule, drain, force]),
    "switched on": ("quorum", [switch_on]),
    "draining in the quorum table": ("quorum", [switch_on, drain]),
    "failed over": ("quorum", [switch_on, fail_over]),
}
"""For each moment whose rows were recorded: its config, and the steps that lead to it."""


class TestOwnershipRows:
    @pytest.fixture
    def world(self, aws, cache_url, clock, moment):
        clock.wall = 1_932_000_000.0
        config = CONFIGS / f"{MOMENTS[moment][0]}.toml"
        with closing(World(config.read_text(), cache_url, clock)) as world:
            world.us.seconds_left = 10.5  # too little for a tick to wait out a handover in
            yield world

    def rows(self, world):
        found = {}
        for table in {"shop.control", "shop.quorum"} & {
            *world.us.boto3.list_tables()["TableNames"]
        }:
            for row in world.us.boto3.scan(TableName=table)["Items"]:
                if "url" in row:
                    row["url"] = {"S": re.sub(r":\d+$", "", row["url"]["S"])}
                key = " ".join(row[name]["S"] for name in ("region", "row", "scope") if name in row)
                found.setdefault(table, {})[key] = row
        return found

    def writes(self, world):
        """What each region says to a write that it may not forward."""
        headers = {"Sunward-Forward": "never", "Sunward-Timeout": "0.5"}
        answers = [each.put("/tables/users/items/ada", **headers) for each in world.regions]
        return [each.json.get("code", "written") for each in answers]

    @pytest.mark.parametrize("moment", MOMENTS)
    def test_they_are_written_as_they_were(self, world, moment):
        for step in MOMENTS[moment][1]:
            step(world)
            world.replicate()
        assert_kept(self.rows(world), "rows", f"0.2.0 {moment}")

    @pytest.mark.parametrize(
        ("release", "moment"),
        [("0.2.0", moment) for moment in MOMENTS] + [("0.1.0", each) for each in [*MOMENTS][:3]],
    )
    def test_released_rows_decide_who_writes_at_once_and_six_hours_later(
        self, world, release, moment
    ):
        rows = promised("rows", f"{release} {moment}")
        for region in world.regions:
            store(region, {table: each.values() for table, each in rows.items()})
        world.deploy()
        found = {"at once": self.writes(world)}
        world.skip(6 * 3600)  # past the schedule's next move
        for region in world.regions * 2:
            region.seconds_left = 90
            region.task("tick")
            world.replicate()
        found["later"] = self.writes(world)
        history = world.eu.get("/admin/control/history").json["events"]
        found["history"] = {f"{each['kind']} to {each['target']}": True for each in history}
        assert_kept(found, "rows", f"{release} {moment}: what follows")
