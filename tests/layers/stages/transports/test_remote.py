"""Forwards and `sunward.connect`, when X-Amz-Target does not reach the function."""

from contextlib import closing

import pytest
from botocore.exceptions import ClientError

import sunward
from sunward_cli.local.http.messages import HttpResponse
from tests.support.answers import error
from tests.support.tables import order
from tests.support.world import ONE_REGION, World

ADA = "/tables/orders/items/ada/1"
SCAN = {"TableName": "users"}
DENIED = HttpResponse(403, {}, b'{"code": "access_denied"}')

AMAZONS, SUNWARDS = "X-Amz-Target", "Sunward-Operation"


@pytest.fixture
def world(aws, cache_url):
    with closing(World(ONE_REGION, cache_url)) as world:
        yield world


def lose(region, *headers, allowed=lambda path: True):
    """A region on 0.1.0 is one that loses Sunward-Operation."""

    def gateway(request, serve):
        for name in headers:
            request.headers.pop(name, None)
        return serve() if allowed(request.path) else DENIED

    region.gateway = gateway


def posted(region):
    return [request.path for request in region.received if request.method == "POST"]


def documented_policy(path):
    return not path.startswith("/dynamodb/")


@pytest.mark.parametrize("lost", [AMAZONS, SUNWARDS])
def test_either_header_is_enough(world, lost):
    lose(world.us, lost, allowed=documented_policy)
    assert world.eu.put(ADA).status == 200
    with closing(sunward.connect(world.urls)) as client:
        client.put_item(TableName="orders", Item=order("bob"))
    assert world.us.order_ids() == ["ada", "bob"]
    assert posted(world.us) == ["/dynamodb"] * 2


def test_a_region_that_gets_neither_is_told_in_the_path_from_then_on(world):
    lose(world.us, AMAZONS, SUNWARDS)
    world.us.wire.calls.clear()
    assert [world.eu.put(ADA).status for _ in range(2)] == [200, 200]
    assert posted(world.us) == ["/dynamodb", "/dynamodb/PutItem", "/dynamodb/PutItem"]
    assert world.us.wire.operations().count("PutItem") == 2


def test_a_caller_that_may_not_use_the_path_recovers_once_the_region_is_upgraded(world):
    lose(world.us, AMAZONS, SUNWARDS, allowed=documented_policy)
    with closing(sunward.connect(world.us.server.url)) as client:
        with pytest.raises(ClientError, match="AccessDenied"):
            client.put_item(TableName="orders", Item=order())
        lose(world.us, AMAZONS, allowed=documented_policy)
        client.put_item(TableName="orders", Item=order())
    assert world.us.order_ids() == ["ada"]


def test_a_request_names_exactly_one_operation(region):
    for path, headers, cause in [
        ("/dynamodb", {}, "no operation"),
        ("/dynamodb/Scan", {SUNWARDS: "Query"}, "different"),
        ("/dynamodb", {SUNWARDS: "Scan", AMAZONS: "DynamoDB_20120810.Query"}, "different"),
    ]:
        refused = region.request("POST", path, SCAN, headers).json
        assert refused["__type"].endswith("#UnknownOperationException")
        assert cause in refused["message"]


def test_an_invalid_request_is_forwarded_for_the_owners_dynamodb_to_refuse(world):
    world.us.wire.intercept = lambda _, params: "Limit" in params and error("ValidationException")
    refused = world.eu.call("Scan", **SCAN, ConsistentRead=True, Limit=0).json
    assert refused["message"] == "ValidationException"
