"""How an old owner learns of a forced handover while nothing replicates."""

import pytest

import sunward
from tests.support.answers import error
from tests.support.commands import says
from tests.support.world import DOWN, EU, US, change, claim, writer

ADA = "/tables/users/items/ada"
PRIMARY = {"scopes": ["primary"]}


def paths(region):
    return [request.path for request in region.received]


def refuse(region, *refused):
    region.gateway = lambda request, serve: DOWN if request.path in refused else serve()


@pytest.fixture
def forced(world):
    """`EU` has been forced, and `US` has not heard."""
    world.stalled |= set(world.regions)
    with world.us.unreachable():
        change(world.eu, "force", **PRIMARY)
    assert claim(world.us)["owner"] == US
    for region in world.regions:
        region.received.clear()
    return world


def test_forcing_tells_the_old_owner_at_once(world):
    world.stalled |= set(world.regions)
    change(world.eu, "force", **PRIMARY)
    assert writer(world, world.us) == EU


def test_the_old_owners_tick_asks(forced):
    forced.us.task("terms")
    assert writer(forced, forced.us) == EU
    assert claim(forced.us) == claim(forced.eu)


def test_the_new_owners_tick_tells_until_the_old_owner_has_recorded_it(forced):
    forced.eu.task("terms")
    assert writer(forced, forced.us) == EU
    assert paths(forced.us).count("/admin/control/terms") == 1
    forced.eu.task("terms")
    assert paths(forced.us).count("/admin/control/terms") == 1


def test_a_silent_peer_is_asked_every_five_seconds_and_a_well_one_once_a_tick(world):
    world.us.task("terms")
    assert paths(world.eu).count("/terms") == 1
    with world.eu.unreachable():
        world.us.task("terms")
    assert paths(world.eu).count("/terms") == 1 + 12


def test_the_status_names_a_healthy_peer_that_keeps_refusing_to_be_asked(world):
    refuse(world.eu, "/terms")
    named = []
    for _ in range(4):
        world.us.task("terms")
        named.append(f"cannot call GET /terms in {EU}" in says(world, "status")[1])
    assert named == [False, False, False, True]
    refuse(world.eu)
    world.us.task("terms")
    assert "GET /terms" not in says(world, "status")[1]


def test_a_peer_whose_replication_is_silent_is_asked_every_five_seconds(world):
    world.skip(100)
    world.us.task("terms")
    assert paths(world.eu).count("/terms") == 12


class TestARegionThatWasDown:
    @pytest.mark.parametrize("seconds", [89, -30])
    def test_takes_no_write_and_its_control_function_records_why(self, forced, seconds):
        forced.skip(seconds)
        assert forced.us.put(ADA).headers["Sunward-Region"] == EU
        assert (forced.us.everything()["users"], claim(forced.us)["owner"]) == ([], EU)

    def test_takes_no_write_or_strong_read_from_a_connected_client(self, forced):
        forced.skip(91)
        client, key = forced.us.connected(sunward.client), {"customerId": {"S": "ada"}}
        client.put_item(TableName="users", Item=key)
        assert client.get_item(TableName="users", Key=key, ConsistentRead=True)["Item"] == key
        assert forced.us.everything()["users"] == []

    def test_remembers_the_news_when_neither_its_control_function_nor_the_peer_answers(
        self, forced
    ):
        forced.skip(91)
        refuse(forced.us, "/terms/check")
        assert writer(forced, forced.us) == EU
        refuse(forced.eu, "/terms")
        forced.skip(10)
        assert (writer(forced, forced.us), claim(forced.us)["owner"]) == (EU, US)

    def test_writes_if_nobody_answers_and_asks_again_only_after_five_seconds(self, world):
        world.skip(91)
        with world.eu.unreachable():
            asked = [(writer(world, world.us), len(world.eu.received)) for _ in range(4)]
        assert asked == [(US, 1), (US, 1), (US, 1), (US, 2)]


def test_a_write_asks_nobody_while_the_tick_runs_even_if_the_standby_is_lost(world):
    with world.eu.unreachable():
        for _ in range(3):
            world.us.task("terms")
            world.eu.received.clear()
            assert (writer(world, world.us), world.eu.received) == (US, [])


def test_a_tick_that_could_not_record_the_news_leaves_the_writes_asking(forced):
    forced.skip(91)
    forced.us.wire.intercept = lambda name, params: (
        name == "PutItem" and "owner" in params["Item"] and error("AccessDeniedException")
    )
    with pytest.raises(Exception, match="AccessDenied"):
        forced.us.task("terms")
    assert writer(forced, forced.us) == EU


@pytest.mark.parametrize("first_answers", [True, False])
@pytest.mark.parametrize("order", [1, -1])
def test_the_later_of_two_forced_handovers_wins(world, order, first_answers):
    first, last = world.regions[::order]
    world.stalled |= set(world.regions)
    with last.unreachable():
        for _ in range(2):
            change(first, "force", **PRIMARY)
    world.skip(5)
    first.gateway = lambda _, serve: serve() if first_answers else DOWN
    change(last, "force", **PRIMARY)
    world.stalled.clear()
    world.replicate()
    assert {claim(region)["owner"] for region in world.regions} == {last.settings.region}


def test_the_command_carries_the_news_between_regions_that_cannot_reach_each_other(world):
    world.stalled |= set(world.regions)
    for region in world.regions:
        region.gateway = lambda request, serve: DOWN if request.header("Authorization") else serve()
    code, said = says(world, "handover", EU, "--force", "--yes")
    assert (code, "could not be told" in said, claim(world.us)["owner"]) == (0, False, EU)


def test_the_command_names_a_region_that_it_could_not_tell(world):
    with world.us.unreachable():
        assert f"{US} could not be told" in says(world, "handover", EU, "--force", "--yes")[1]


def test_the_news_is_no_evidence_that_replication_works(forced):
    def ask_when_probed():
        forced.us.control.driver.terms.ask()

    forced.us.on_probe = ask_when_probed
    assert "did not reach" in change(forced.eu, "begin", **PRIMARY, to=US).json["detail"]


def test_the_route_that_workloads_may_call_believes_nothing_in_the_request(forced):
    terms = forced.eu.get("/terms").body
    with forced.eu.unreachable():
        assert forced.us.request("POST", "/terms/check", terms).status == 200
    assert claim(forced.us)["owner"] == US


@pytest.mark.parametrize(
    "spoilt",
    [{"term": "2"}, {"term": -1}, {"term": 10**17}, {"forcer": "mars-1"}, {"forced_at": "now"}],
)
def test_a_term_that_would_spoil_the_row_is_refused(forced, spoilt):
    term = forced.eu.get("/terms").json["terms"]["primary"] | {"forced_at": 1} | spoilt
    answer = change(forced.us, "terms", terms={"primary": term})
    assert (answer.problem, claim(forced.us)["owner"]) == ((400, "invalid_request"), US)
