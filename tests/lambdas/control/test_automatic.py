"""Automatic failover through the real handlers. The simulation in `failover` covers its races."""

import dataclasses
from contextlib import closing

import pytest
from botocore.exceptions import ClientError

from sunward_cli.local.http.messages import HttpResponse
from sunward_lambdas.handlers import control
from tests.support.answers import answer
from tests.support.world import (
    AUTOMATIC,
    DOWN,
    EU,
    STRONG,
    US,
    YOUR_REGION,
    World,
    change,
    claim,
    writer,
)

ADA = "/tables/users/items/ada"
PRIMARY = {"scopes": ["primary"]}


def events(region):
    found = region.get("/admin/control/history").json["events"]
    return [(each["kind"], each["source"], each["target"]) for each in found]


def redeploy(world, region, failover):
    routing = dataclasses.replace(region.settings.routing, failover=failover)
    region.settings = region.settings._replace(routing=routing)
    region.control = region.build(control)
    world.deploy()


def test_a_standby_takes_over_and_the_old_owner_forwards_when_it_returns(automatic):
    world = automatic
    world.us.gateway = lambda *_: DOWN
    world.eu.watch(17)
    assert claim(world.eu)["owner"] == US
    world.eu.watch(30)
    assert writer(world, world.eu) == EU
    assert [region.get("/health/writes").status for region in world.regions] == [503, 200]
    assert writer(world, world.us) == EU  # with nothing replicated
    assert events(world.eu) == [("switched-on", US, US), ("automatic", US, EU)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("gateway", "lambdas_answer", "owner"),
    [
        (HttpResponse(429, {}, b"{}"), None, US),
        (HttpResponse(500, {}, b"{}"), 429, US),
        (HttpResponse(500, {}, b"{}"), 503, EU),
        (HttpResponse(500, {}, b"{}"), None, EU),
        (HttpResponse(502, {}, b"{}"), None, EU),
    ],
)
def test_only_an_outage_fails_a_probe_and_never_a_throttle(
    automatic, gateway, lambdas_answer, owner
):
    automatic.us.gateway = lambda *_: gateway
    if lambdas_answer:
        automatic.eu.lambda_ = lambda run: answer({}, lambdas_answer)
    automatic.eu.watch(30)
    assert claim(automatic.eu)["owner"] == owner


def test_an_owner_without_a_quorum_stops_writing_and_goes_on_reading(automatic):
    automatic.us.has_quorum = False
    automatic.skip(2)
    refused = automatic.us.put(ADA)
    assert (refused.problem, "no quorum" in refused.json["detail"]) == ((503, "unavailable"), True)
    statuses = [
        automatic.us.get(path).status for path in (ADA, "/health", "/health/writes", "/probe")
    ]
    assert statuses == [404, 200, 503, 503]


def test_forcing_needs_the_quorum_and_waits_a_drain(automatic):
    automatic.eu.has_quorum = False
    assert change(automatic.eu, "force", **PRIMARY).problem == (503, "unavailable")
    automatic.eu.has_quorum, began = True, automatic.clock.elapsed
    state = change(automatic.eu, "force", **PRIMARY).json["scopes"]["primary"]
    assert (state["owner"], state["successor"], state["automatic"]) == (EU, None, True)
    assert automatic.clock.elapsed - began > 7.99
    assert events(automatic.eu)[-1] == ("forced", US, EU)


def test_a_force_that_was_promised_to_be_a_seizure_is_refused_if_it_cannot_be(world):
    assert change(world.eu, "force", **PRIMARY, only_seize=True).problem == (409, "conflict")


def test_a_planned_handover_still_needs_replication_to_reach_the_successor(automatic):
    automatic.stalled.add(automatic.eu)
    assert "did not reach" in change(automatic.us, "begin", **PRIMARY, to=EU).json["detail"]
    automatic.stalled.clear()
    automatic.hand_over(automatic.us, EU)
    assert (writer(automatic, automatic.us), claim(automatic.us)["automatic"]) == (EU, True)


def test_it_is_switched_off_when_one_region_is_and_on_when_all_are(automatic):
    world = automatic
    redeploy(world, world.eu, "manual")
    world.us.seconds_left = 90
    world.us.task("tick")
    world.replicate()
    for region in world.regions:
        region.has_quorum = False
    assert [writer(world, region) for region in world.regions] == [US, US]
    world.us.has_quorum = world.eu.has_quorum = True
    world.us.watch(12)
    assert not claim(world.us)["automatic"]
    redeploy(world, world.eu, "automatic")
    world.us.watch(12)
    assert [kind for kind, _, _ in events(world.us)] == [
        "switched-on",
        "switched-off",
        "switched-on",
    ]


def test_a_standby_that_never_got_the_tombstone_still_takes_over(aws, cache_url):
    with closing(World(AUTOMATIC, cache_url)) as world:
        world.us.watch(12)
        world.us.gateway = lambda *_: DOWN
        world.eu.watch(30)
        assert writer(world, world.eu) == EU


def test_after_the_quorum_table_is_deleted_a_forced_handover_restores_writes(automatic):
    automatic.us.boto3.delete_table(TableName="shop.quorum")
    automatic.skip(2)
    assert "Force a handover" in automatic.us.put(ADA).json["detail"]
    change(automatic.us, "force", **PRIMARY)
    assert writer(automatic, automatic.us) == US


def test_the_tombstone_names_no_region_as_the_owner_so_the_first_release_never_writes(automatic):
    key = {"region": {"S": US}, "row": {"S": "scope#primary"}}
    row = automatic.us.boto3.get_item(TableName="shop.control", Key=key)["Item"]
    assert (row["owner"], row["format"]) == ({"S": "shop.quorum"}, {"N": "1"})


class TestHomes:
    @pytest.fixture
    def world(self, aws, cache_url, clock):
        text = f'witness = "us-west-2"\n{YOUR_REGION}failover = "automatic"\n{STRONG}'
        with closing(World(text, cache_url, clock)) as world:
            for region in world.regions:
                region.watch(12)
                world.replicate()
            yield world

    def test_only_the_lost_regions_homes_move_and_sign_in_follows(self, world, connect):
        def sign_in(table="users"):
            return world.eu.request("POST", "/sign-in", {"table": table, "key": "us#ada"}).json

        client, key = connect(sign_in=sign_in), {"customerId": {"S": "us#ada"}}
        client.put_item(TableName="users", Item=key)
        assert sign_in("balances")["region"] == EU
        world.us.gateway = lambda *_: DOWN
        with pytest.raises(ClientError):
            client.put_item(TableName="users", Item=key)
        world.eu.watch(30)
        assert [claim(world.eu, home)["owner"] for home in ("america", "europe")] == [EU, EU]
        assert not claim(world.eu, "europe")["forced"]
        client.put_item(TableName="users", Item=key)
        assert len(world.eu.everything()["users"]) == 1
