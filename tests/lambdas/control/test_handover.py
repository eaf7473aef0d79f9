import time
from contextlib import closing
from datetime import UTC, datetime

import boto3
import pytest

from sunward_cli.local.http.messages import HttpResponse
from sunward_lambdas.handlers import control
from tests.support.world import DOWN, EU, FIRST_RELEASE_STATUS, ONE_REGION, US, World, change, claim

PRIMARY = {"scopes": ["primary"]}
SCHEDULED = f"""{ONE_REGION}
[routing.schedule]
time_zone = "europe/london"
moves = {{ "8:00" = "{EU}", "14:00" = "{US}" }}
"""


def report_latency(milliseconds):
    dimensions = {"TableName": "shop-users", "ReceivingRegion": EU}
    datum = {
        "MetricName": "ReplicationLatency",
        "Dimensions": [{"Name": name, "Value": value} for name, value in dimensions.items()],
        "Timestamp": time.time() - 90,
        "Value": milliseconds,
    }
    boto3.client("cloudwatch", US).put_metric_data(Namespace="AWS/DynamoDB", MetricData=[datum])


def test_the_owner_changes_only_after_the_whole_wait(world):
    assert (
        change(world.us, "begin", **PRIMARY, to=" EU-West-1").json["scopes"]["primary"]["wait"]
        == 13
    )
    world.skip(10)
    assert change(world.us, "advance").json["scopes"]["primary"]["owner"] == US
    world.skip(3)
    assert change(world.us, "advance").json["scopes"]["primary"]["owner"] == EU


def test_a_wall_clock_that_jumps_does_not_shorten_the_drain(world):
    change(world.us, "begin", **PRIMARY, to=EU)
    world.skip(3600)
    assert change(world.us, "advance").json["scopes"]["primary"]["owner"] == EU
    assert world.clock.elapsed >= 8


def test_recent_latency_lengthens_the_wait_and_too_much_refuses_it(world):
    report_latency(2000)
    change(world.us, "begin", **PRIMARY, to=EU)
    assert claim(world.us)["wait"] == 8 + 20
    change(world.us, "cancel", **PRIMARY)
    report_latency(31_000)
    assert "31 s behind" in change(world.us, "begin", **PRIMARY, to=EU).json["detail"]
    assert claim(world.us)["successor"] is None


def test_a_second_handover_is_refused_until_the_first_is_cancelled(world):
    change(world.us, "begin", **PRIMARY, to=EU)
    assert change(world.us, "begin", **PRIMARY, to=EU).problem == (409, "conflict")
    change(world.us, "cancel", **PRIMARY)
    world.skip(60)
    world.us.task("tick")
    assert world.us.put("/tables/orders/items/ada/1").headers["Sunward-Region"] == US


def test_only_the_owner_begins_one_and_only_to_a_healthy_region(world):
    assert change(world.eu, "begin", **PRIMARY, to=EU).json["owner"] == US
    world.eu.gateway = lambda *_: DOWN
    assert "not healthy" in change(world.us, "begin", **PRIMARY, to=EU).json["detail"]


@pytest.mark.parametrize(
    "body",
    [{}, {"scopes": "primary", "to": EU}, {"scopes": ["x"], "to": EU}, {**PRIMARY, "to": "x"}],
)
def test_a_wrong_request_changes_nothing(world, body):
    assert change(world.us, "begin", **body).problem == (400, "invalid_request")
    assert claim(world.us)["epoch"]["step"] == 0


def test_a_forced_handover_wins_and_a_deploy_leaves_it(world):
    change(world.us, "begin", **PRIMARY, to=EU)
    change(world.us, "cancel", **PRIMARY)
    change(world.eu, "force", **PRIMARY)
    world.deploy()
    assert [claim(region)["owner"] for region in world.regions] == [EU, EU]


def writes_in(region, key="ada"):
    region.seconds_left = 1.2  # so that a write that is held is soon refused
    answer = region.put(f"/tables/orders/items/{key}/1")
    region.seconds_left = 28
    return answer.status == 200 and answer.headers["Sunward-Region"]


class TestEvidence:
    def test_a_stall_refuses_it_and_never_pauses_a_write(self, world):
        world.stalled.add(world.eu)
        meanwhile = []

        def write_meanwhile(request, serve):
            world.skip(2)
            meanwhile.append(writes_in(world.us))
            return serve()

        world.eu.gateway = write_meanwhile
        refused = change(world.us, "begin", **PRIMARY, to=EU)
        assert refused.problem == (409, "conflict")
        assert f"Replication did not reach {EU}" in refused.json["detail"]
        assert (set(meanwhile), claim(world.us)["successor"]) == ({US}, None)
        world.stalled.clear()
        world.hand_over(world.us, EU)

    def test_it_waits_for_a_late_change_and_through_a_failed_answer(self, world):
        world.stalled.add(world.eu)
        answers = []

        def recovering(request, serve):
            if request.path.endswith("/status"):
                answers.append(DOWN if not answers else serve())
                if len(answers) == 2:
                    world.stalled.clear()
                return answers[-1]
            return serve()

        world.eu.gateway = recovering
        assert change(world.us, "begin", **PRIMARY, to=EU).status == 200
        assert len(answers) == 3

    @pytest.mark.parametrize(
        ("response", "cause"),
        [
            (HttpResponse(403, {}, b"{}"), "with 403"),
            *(
                (HttpResponse(200, {}, body), "something other than a status")
                for body in (b"<p>", b"[]", b"{}")
            ),
            (FIRST_RELEASE_STATUS, f"Upgrade {EU}"),
        ],
    )
    def test_a_successor_that_cannot_be_asked_is_refused(self, world, response, cause):
        world.eu.answer_status_with(response)
        assert cause in change(world.us, "begin", **PRIMARY, to=EU).json["detail"]

    def test_a_higher_epoch_that_was_forced_confirms_nothing(self, world):
        world.stalled.add(world.us)
        with world.us.unreachable():
            change(world.eu, "force", **PRIMARY)
        assert "forced handover" in change(world.us, "begin", **PRIMARY, to=EU).json["detail"]

    def test_a_stall_only_on_the_way_back_leaves_the_successor_writing(self, world):
        world.stalled.add(world.us)
        world.hand_over(world.us, EU)
        assert [writes_in(region) for region in world.regions] == [EU, EU]
        assert change(world.eu, "begin", **PRIMARY, to=US).problem == (409, "conflict")

    @pytest.mark.parametrize("edit", [(b'"europe"', b'"other"'), (b'"term":0', b'"term":"9"')])
    def test_several_scopes_are_refused_together_if_one_is_not_confirmed(self, homes, edit):
        homes.hand_over(homes.eu, US, "europe")

        def edited(request, serve):
            response = serve()
            return response._replace(body=response.body.replace(*edit))

        homes.eu.gateway = edited
        assert change(homes.us, "begin", scopes=["america", "europe"], to=EU).status == 409
        assert [writes_in(homes.us, key) for key in ("us%23a", "eu%23a")] == [US, US]

    @pytest.mark.parametrize("fault", ["Replication did not reach", "not healthy"])
    def test_the_owner_resumes_if_its_successor_fails_during_the_drain(self, world, fault):
        change(world.us, "begin", **PRIMARY, to=EU)
        world.replicate()
        if fault == "not healthy":
            world.eu.gateway = lambda *_: DOWN
        world.stalled.add(world.eu)
        world.skip(14)
        world.us.task("tick")
        world.skip(2)
        assert fault in claim(world.us)["abandoned"]
        assert [writes_in(region) for region in world.regions] == [US, US]

        world.eu.gateway, world.stalled = lambda request, serve: serve(), set()
        world.hand_over(world.us, EU)
        assert claim(world.eu)["abandoned"] is None

    def test_it_does_not_resume_beside_a_successor_that_was_forced_meanwhile(self, world):
        change(world.us, "begin", **PRIMARY, to=EU)
        world.stalled.update(world.regions)
        change(world.eu, "force", **PRIMARY)
        world.skip(14)
        world.us.task("tick")
        world.skip(2)
        assert [writes_in(region) for region in world.regions] == [EU, EU]

    def test_a_probe_does_not_end_a_drain_that_began_after_it(self, world):
        change(world.us, "begin", **PRIMARY, to=EU)
        world.skip(14)
        other_instance = world.us.build(control).driver

        def begin_afresh(request, serve):
            if request.path.endswith("/status"):
                world.eu.gateway = lambda request, serve: serve()
                other_instance.handovers.cancel(["primary"])
                other_instance.begin(["primary"], EU)
            return serve()

        world.eu.gateway = begin_afresh
        after = change(world.us, "advance").json["scopes"]["primary"]
        assert (after["owner"], after["successor"]) == (US, EU)

    def test_a_cancel_that_the_successor_never_hears_of_leaves_a_writer(self, world):
        change(world.us, "begin", **PRIMARY, to=EU)
        world.replicate()
        world.stalled.add(world.eu)
        change(world.us, "cancel", **PRIMARY)
        world.skip(60)
        assert [writes_in(region) for region in world.regions] == [US, US]

    def test_a_cancel_that_is_too_late_for_one_scope_still_resumes_another(self, homes):
        change(homes.us, "begin", scopes=["america"], to=EU)
        assert change(homes.us, "cancel", scopes=["europe", "america"]).status == 421
        assert claim(homes.us, "america")["successor"] is None


class TestSchedule:
    @pytest.fixture
    def world(self, aws, cache_url):
        with closing(World(SCHEDULED, cache_url)) as world:
            self.tick_at(world, "2031-03-29 07:00")
            yield world

    def tick_at(self, world, when):
        world.skip(
            datetime.fromisoformat(when).replace(tzinfo=UTC).timestamp() - world.clock.time()
        )
        for _ in range(2):
            for region in world.regions:
                region.seconds_left = 10.5  # too little to wait out a handover in
                region.task("tick")
            world.skip(14)
            world.replicate()
        owner, move = (claim(world.eu)[name] for name in ("owner", "next_move"))
        return owner, move and f"{datetime.fromtimestamp(float(move['at']), UTC):%d %H:%M}"

    def test_the_primary_follows_local_time(self, world):
        assert self.tick_at(world, "2031-03-29 07:59") == (US, "29 08:00")
        assert self.tick_at(world, "2031-03-29 08:00") == (EU, "29 14:00")
        assert self.tick_at(world, "2031-03-29 14:00") == (US, "30 07:00")  # summer time begins

    def test_a_move_to_an_unhealthy_region_is_skipped_and_counted(self, world, capsys):
        world.eu.gateway = lambda *_: DOWN
        assert self.tick_at(world, "2031-03-29 08:00") == (US, "29 14:00")
        assert capsys.readouterr().out.count('"SkippedHandovers":') == 1

    def test_a_move_into_a_stall_is_skipped_and_counted(self, world, capsys):
        world.stalled.add(world.eu)
        self.tick_at(world, "2031-03-29 08:00")
        assert (claim(world.us)["successor"], claim(world.us)["next_move"]["to"]) == (None, US)
        assert claim(world.us)["abandoned"] is None
        assert capsys.readouterr().out.count('"SkippedHandovers":1') == 1

    def test_a_move_that_is_abandoned_is_counted_too(self, world, capsys):
        world.skip(3600)
        world.us.task("tick")
        world.stalled.add(world.eu)
        self.tick_at(world, "2031-03-29 08:01")
        assert (claim(world.us)["owner"], bool(claim(world.us)["abandoned"])) == (US, True)
        assert capsys.readouterr().out.count('"SkippedHandovers":1') == 1

    def test_it_never_undoes_a_forced_handover(self, world):
        change(world.eu, "force", **PRIMARY)
        assert self.tick_at(world, "2031-03-29 14:00") == (EU, None)
        change(world.eu, "begin", **PRIMARY, to=EU)
        assert self.tick_at(world, "2031-03-29 15:00") == (EU, "30 07:00")
        assert self.tick_at(world, "2031-03-30 13:00") == (US, "31 07:00")
