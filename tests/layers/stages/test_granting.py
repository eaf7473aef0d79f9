"""A caller whose grant is narrowed to some tables, or to reading."""

import json
from contextlib import ExitStack, closing

import pytest
from botocore.exceptions import ClientError

import sunward
from sunward.config.schema import settings_json
from sunward.runtime import pack_settings
from tests.support.tables import order, outcome
from tests.support.world import US

USER = {"customerId": {"S": "ada"}}
BOTH = [
    {"Put": {"TableName": "orders", "Item": order()}},
    {"Put": {"TableName": "users", "Item": USER}},
]


@pytest.fixture
def passive(world):
    """Makes a client in the region that forwards, given its variables."""
    with ExitStack() as cleanup:

        def make(**variables):
            world.eu.env |= variables
            client = world.eu.connected(sunward.client, on_metric=lambda *_: None)
            return cleanup.enter_context(closing(client))

        yield make


def paths(world):
    return [each.path for each in world.us.received]


def test_a_reader_is_told_why_it_cannot_write_and_forwards_only_by_a_reads_own_path(world, passive):
    client = passive(SUNWARD_READ_ONLY="true")
    world.us.put("/tables/users/items/ada")

    with pytest.raises(ClientError, match=r"AccessDenied.*may only read shop-orders"):
        client.transact_write_items(TransactItems=BOTH)

    assert client.get_item(TableName="users", Key=USER, ConsistentRead=True)["Item"] == USER
    assert paths(world) == ["/dynamodb/GetItem"]


def test_a_caller_of_one_table_gets_no_other_though_it_is_cached(world, passive):
    assert [world.eu.get("/tables/users/items/ada").cache for _ in "12"] == ["miss", "hit"]
    assert outcome(passive().get_item(TableName="users", Key=USER)) == "hit"
    client = passive(SUNWARD_TABLES="orders")

    for name in ("users", "shop-users"):
        with pytest.raises(ClientError, match="grant leaves out shop-users"):
            client.get_item(TableName=name, Key=USER)
    with pytest.raises(ClientError, match="grant leaves out shop-users"):
        client.transact_write_items(TransactItems=BOTH)

    written = client.put_item(TableName="orders", Item=order())
    assert written["ResponseMetadata"]["HTTPHeaders"]["sunward-region"] == US
    assert paths(world) == ["/dynamodb/PutItem/orders"]


@pytest.mark.parametrize(
    ("path", "headers"),
    [
        ("TransactWriteItems/orders", {}),
        ("TransactWriteItems/users~orders~x%2Forders", {}),
        ("TransactGetItems/orders~users", {"Sunward-Operation": "TransactWriteItems"}),
        ("TransactGetItems", {"X-Amz-Target": "DynamoDB_20120810.TransactWriteItems"}),
    ],
)
def test_the_api_does_no_more_than_the_path_that_iam_saw(world, path, headers):
    body = {"TransactItems": BOTH}
    assert world.us.request("POST", f"/dynamodb/{path}", body, headers).status == 400
    assert world.us.everything() == {"orders": [], "users": []}
    assert world.us.request("POST", "/dynamodb/TransactWriteItems/orders~users", body).status == 200


def test_list_tables_pages_through_the_configs_names(world, connect):
    paginator = connect(world.urls).get_paginator("list_tables")
    found = [page["TableNames"] for page in paginator.paginate(PaginationConfig={"PageSize": 1})]
    assert found == [["orders"], ["users"]]
    assert world.us.request("POST", "/dynamodb/ListTables/users", {}).json["TableNames"] == [
        "users"
    ]
    assert world.us.call("ListTables", Limit=0).json["__type"].endswith("ValidationException")


def test_a_container_reads_a_later_releases_settings_unless_their_format_is_later(world, passive):
    later = json.loads(settings_json(world.eu.config))
    users = later["tables"]["users"]
    for part in (later, later["cache"], later["routing"], users["options"], users["caching"]):
        part["new_option"] = 1
    later["tables"] = {"people": users}

    def packed(**more):
        return pack_settings(json.dumps(later | more).encode())

    passive(SUNWARD_PACKED_SETTINGS=packed()).put_item(TableName="people", Item=USER)
    assert world.us.everything()["users"] == [USER]
    with pytest.raises(ValueError, match="for a later Sunward"):
        passive(SUNWARD_PACKED_SETTINGS=packed(format=2))
