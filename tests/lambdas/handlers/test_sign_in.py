import json
from urllib.parse import quote

import pytest

from sunward_lambdas import handlers
from tests.support.tables import order, query
from tests.support.world import EU

MINE, OTHER = 'eu#Zoë/*?${x}"', "eu#other"
BOTH = {":c": {"S": MINE}, ":o": {"S": OTHER}}


def sign_in(region, key=MINE):
    """The answer, and what was asked of STS."""
    asked = {}
    region.session.register("provide-client-params.sts", lambda params, **_: asked.update(params))
    region.sign_in = region.build(handlers.sign_in)  # a client copies its session's event handlers
    return region.request("POST", "/sign-in", {"table": "orders", "key": key}), asked


@pytest.fixture
def signed_in(homes):
    name = sign_in(homes.us)[1]["RoleSessionName"]
    homes.eu.put(f"/tables/orders/items/{quote(OTHER)}/1")
    homes.eu.caller = f"arn:aws:sts::123456789012:assumed-role/signed-in/{name}"
    return homes.eu


def test_any_region_lends_credentials_for_the_homes_data_routes(homes):
    answer, asked = sign_in(homes.us)
    assert (answer.json["region"], answer.json["endpoint"]) == (EU, homes.eu.server.url)
    (statement,) = json.loads(asked["Policy"])["Statement"]
    for resource in statement["Resource"]:
        api, _, _, route = resource.split("/", 3)
        assert api == f"arn:aws:execute-api:{EU}:123456789012:abc"
        assert route.startswith(("tables/orders/", "dynamodb"))


@pytest.mark.parametrize("key", ["homeless", "", 7, "eu#" + "x" * 2048])
def test_a_key_that_cannot_be_used_gets_no_credentials(homes, key):
    answer, asked = sign_in(homes.us, key)
    assert (answer.status, asked) == (400, {})


def test_its_own_key_works_through_rest_and_dynamodb(signed_in):
    key = quote(MINE, safe="")
    assert signed_in.put(f"/tables/orders/items/{key}/1").status == 200
    assert len(signed_in.get(f"/tables/orders/items?key={key}&from=0&to=2").json["items"]) == 1
    assert signed_in.call("Query", **query(MINE)).json["Count"] == 1
    legacy = {"customerId": {"ComparisonOperator": "EQ", "AttributeValueList": [{"S": MINE}]}}
    assert signed_in.call("Query", TableName="orders", KeyConditions=legacy).json["Count"] == 1


def test_rest_refuses_all_else_though_it_is_cached(signed_in):
    for path in (
        f"orders/items/{quote(OTHER)}/1",
        f"orders/items?key={quote(OTHER)}",
        "orders/items",
        f"orders/indexes/by-status/items?key={quote(MINE)}",
        f"users/items/{quote(MINE, safe='')}",
    ):
        assert signed_in.get(f"/tables/{path}").problem == (403, "forbidden")


def test_the_protocol_refuses_all_else(signed_in, homes):
    def asking(condition, **more):
        return query(KeyConditionExpression=condition, ExpressionAttributeValues=BOTH, **more)

    deletes = [{"Delete": {"TableName": "orders", "Key": order(key)}} for key in (MINE, OTHER)]
    for operation, params in (
        ("Scan", {"TableName": "orders"}),
        ("DescribeTable", {"TableName": "orders"}),
        ("PutItem", {"TableName": "orders", "Item": order("us#forwarded")}),
        ("BatchGetItem", {"RequestItems": {"orders": {"Keys": [order(MINE), order(OTHER)]}}}),
        ("TransactWriteItems", {"TransactItems": deletes}),
        ("Query", query(MINE, IndexName="by-status")),
        ("Query", query(MINE, ExclusiveStartKey=order(OTHER))),
        ("Query", asking("customerId = :o AND orderId = :c")),
        ("Query", asking("customerId = :o AND customerId = :c")),
        ("Query", asking("orderId = :o OR customerId = :c")),
        (
            "Query",
            asking("#a = :o AND customerId = :c", ExpressionAttributeNames={"#a": "customerId"}),
        ),
        ("Query", asking("orderId = :c", ExpressionAttributeNames={"orderId": "customerId"})),
    ):
        assert signed_in.call(operation, **params).json["__type"].endswith("AccessDeniedException")
    assert (signed_in.order_ids(), homes.us.received) == ([OTHER], [])
