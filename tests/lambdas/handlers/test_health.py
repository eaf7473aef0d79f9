from contextlib import closing
from types import SimpleNamespace

import orjson
import pytest
from botocore.session import get_session

from sunward.config.schema import settings_json
from sunward.runtime.settings import parse_settings
from sunward_cli.local.http.messages import HttpResponse
from sunward_cli.local.http.servers import HttpServer
from sunward_lambdas.handlers import health as health_function
from sunward_lambdas.handlers.health import Health
from tests.support.accelerator import Accelerator
from tests.support.answers import error
from tests.support.configs import config_from
from tests.support.world import EU, ONE_REGION, US, World, change


@pytest.fixture
def world(aws):
    with closing(World(ONE_REGION, None)) as world:
        yield world


def statuses(world, path="/health/writes"):
    return [region.health.handle(path)["statusCode"] for region in world.regions]


def fail(region, operation, code, status=400):
    region.wire.intercept = lambda name, _: name == operation and error(code, status)


@pytest.mark.parametrize(
    ("failure", "status"),
    [(None, 200), ("ThrottlingException", 200), ("ResourceNotFoundException", 503)],
)
def test_health_is_whether_the_table_answers(region, failure, status):
    region.wire.intercept = lambda *_: failure and error(failure)
    response = Health(region.settings, region.session).handle("/health")
    assert response["statusCode"] == status
    assert "shop" not in str(response)


@pytest.mark.parametrize(("pause", "status"), [(0, 200), (0.05, 503)])
def test_a_table_that_trickles_its_answer_is_given_up_on(monkeypatch, pause, status):
    env = {"AWS_REGION": US, "SUNWARD_TABLE_ARN_PREFIX": "", "SUNWARD_CACHE_URL": ""}
    settings = parse_settings(orjson.loads(settings_json(config_from(ONE_REGION))), env)
    with closing(HttpServer()) as dynamodb, closing(Accelerator(dynamodb.url)) as relay:
        dynamodb.serve(lambda _: HttpResponse(200, {}, b"{}".ljust(100)))
        relay.pause = pause
        monkeypatch.setenv("AWS_ENDPOINT_URL_DYNAMODB", relay.url)
        assert Health(settings, get_session()).handle("/health")["statusCode"] == status


def test_a_flood_of_checks_is_not_a_flood_of_reads(region):
    health = Health(region.settings, region.session)
    for _ in range(50):
        health.handle("/health")
    assert len(region.wire.calls) < 5


def test_the_owner_stays_healthy_however_often_its_verdict_expires(world):
    for _ in range(4):
        assert statuses(world) == [200, 503]
        world.skip(2)


@pytest.mark.parametrize(
    ("operation", "path"),
    [("GetItem", "/health"), ("GetItem", "/health/writes"), ("Scan", "/health/writes")],
)
@pytest.mark.parametrize("clock", ["time", "monotonic"])
def test_a_verdict_stands_for_two_seconds_of_either_clock_and_then_turns(
    world, monkeypatch, operation, path, clock
):
    now = {"time": 0, "monotonic": 0}
    clocks = SimpleNamespace(time=lambda: now["time"], monotonic=lambda: now["monotonic"])
    monkeypatch.setattr("sunward.core.clock.time", clocks)

    def status_after(seconds):
        now[clock] += seconds
        return world.us.health.handle(path)["statusCode"]

    assert status_after(0) == 200
    fail(world.us, operation, "InternalServerError", 500)
    assert [status_after(1.9), status_after(0.2)] == [200, 503]
    world.us.wire.intercept = None
    assert [status_after(1.9), status_after(0.2)] == [503, 200]


def test_the_write_verdict_follows_the_owner_there_and_back(world):
    assert statuses(world) == [200, 503]
    world.hand_over(world.us, EU)
    assert (statuses(world), statuses(world, "/health")) == ([503, 200], [200, 200])
    change(world.us, "force", scopes=["primary"])
    world.replicate()
    assert statuses(world) == [200, 503]


def test_a_throttled_control_table_changes_no_verdict(world):
    statuses(world)
    for region in world.regions:
        fail(region, "Scan", "ThrottlingException")
    world.skip(2)
    assert statuses(world) == [200, 503]


@pytest.mark.parametrize("method", ["GET", "HEAD"])
def test_a_passive_region_knows_the_write_check_under_any_base_path(world, monkeypatch, method):
    monkeypatch.setattr(health_function, "_health", lambda: world.eu.health)
    for path, status in {
        "/health/writes": 503,
        "/health/writes/": 503,
        "/shop/v1/health/writes": 503,
        "/health/": 200,
        "/writes/health": 200,
    }.items():
        response = health_function.handler({"httpMethod": method, "path": path}, None)
        assert (response["statusCode"], bool(response["body"])) == (status, method == "GET")
