"""Who the gateway says is calling. The tests of sign-in cover which keys a caller reaches."""

from contextlib import closing

import pytest

from sunward_lambdas.http import session_name
from tests.support.tables import query
from tests.support.world import YOUR_REGION, World

SERVICE_ROUTES = [
    ("GET", "/owners"),
    ("POST", "/admin/flush"),
    ("GET", "/admin/control/status"),
    ("POST", "/sign-in"),
]


@pytest.fixture
def region(aws, cache_url):
    with closing(World(YOUR_REGION, cache_url)) as world:
        world.us.wire.calls.clear()
        yield world.us


def sign_in(region):
    name = session_name([region.settings.tables["orders"].name], b"us#ada", read_only=False)
    region.caller = f"arn:aws:sts::123456789012:assumed-role/signed-in/{name}"


@pytest.mark.parametrize("caller", [None, ""])
def test_a_caller_with_no_arn_is_refused_by_every_function(region, caller):
    region.caller = caller
    for method, target in [("GET", "/tables/users/items/us%23ada"), *SERVICE_ROUTES]:
        assert region.request(method, target).problem == (403, "forbidden")
    assert region.call("Scan", TableName="users").json["__type"].endswith("#AccessDeniedException")
    assert region.wire.calls == []


def test_a_signed_in_caller_reaches_only_the_data_routes(region):
    sign_in(region)
    assert region.get("/tables/orders/items/us%23ada/1").problem == (404, "item_not_found")
    for method, target in SERVICE_ROUTES:
        assert region.request(method, target).problem == (403, "forbidden")


def test_a_member_of_another_operation_does_not_stand_in_for_the_key(region):
    sign_in(region)
    own = {"customerId": {"S": "us#ada"}, "orderId": {"S": "1"}}
    for more in ({"Key": own}, {"RequestItems": {"orders": {"Keys": [own]}}}):
        assert region.call("Scan", TableName="orders", **more).json["Problem"] == "forbidden"


def test_a_key_condition_past_4_kb_is_refused_unread(region):
    sign_in(region)
    longest = "customerId = :c".ljust(4096)
    assert region.call("Query", **query("us#ada", KeyConditionExpression=longest)).status == 200
    refused = region.call("Query", **query("us#ada", KeyConditionExpression=longest + " "))
    assert "4,096 bytes" in refused.json["message"]
