"""Narrowed grants, the proxy, CORS and sign-in, with IAM enforced. The last region is the owner."""

import json
from contextlib import closing

import boto3
import pytest

from tests.layers.stages.receipts.rig import adding
from tests.rehearsal.account import HOST_APP, Caller, eventually
from tests.support.configs import ROOT
from tests.support.programs import serving
from tests.support.tables import order

ORIGIN = "https://app.example.com"
MORE = f"""
[api]
cors_origins = ["{ORIGIN}"]
sign_in = true

[tables.notes]
partition_key = "customerId"
"""
APP = ["--app", f"{HOST_APP} tests/rehearsal/workloads_app.py"]
NOTE = {"customerId": {"S": "granted"}}
UNTOLD = {"SUNWARD_READ_ONLY": "", "SUNWARD_TABLES": ""}


@pytest.fixture(scope="module", autouse=True)
def owner(deployed, caller, config, tmp_path_factory):
    path = tmp_path_factory.mktemp("workloads") / "sunward.toml"
    path.write_text((ROOT / "sunward.toml").read_text() + MORE)
    deployed.cdk("deploy", "--all", "--require-approval", "never", *APP, "-c", f"config={path}")
    yield caller.send(config.regions[0], "GET", "/owners").body["owners"]["primary"]
    deployed.destroy("own-*", "--exclusively")


@pytest.fixture(scope="module")
def passive(config, owner):
    (region,) = set(config.regions) - {owner}
    return region


@pytest.fixture
def call(deployed):
    def call(region, function, method, pretend=None, **params):
        event = {"method": method, "params": params, "pretend": pretend or {}}
        return deployed.invoke(region, function, event)

    return call


def is_stored(caller, owner, customer):
    return (
        caller.send(owner, "GET", f"/tables/orders/items/{customer}/1?consistent=true").status
        != 404
    )


def test_a_read_only_function_reads_strongly_through_a_forward(call, caller, owner, passive):
    caller.send(owner, "PUT", "/tables/orders/items/readable/1", {})
    key = order("readable")
    read = call(passive, "reader", "get_item", TableName="orders", Key=key, ConsistentRead=True)
    assert read == {"Region": owner, "Item": key}


def test_a_read_only_function_is_refused_a_write_also_one_that_would_be_forwarded(
    call, caller, owner, passive
):
    put = {"TableName": "orders", "Item": order("unwritable")}
    assert "read_only=True" in call(passive, "reader", "put_item", **put)["Message"]

    direct = call(owner, "reader", "put_item", UNTOLD, **put)
    assert (direct["Code"], "dynamodb:PutItem" in direct["Message"]) == (
        "AccessDeniedException",
        True,
    )
    for pretend in (UNTOLD, UNTOLD | {"SUNWARD_TABLES": "orders"}):
        forwarded = call(passive, "reader", "put_item", pretend, **put)
        assert forwarded["Code"] == "AccessDeniedException"
        assert f"The API of {owner} refused it" in forwarded["Message"]
    assert not is_stored(caller, owner, "unwritable")


def test_a_function_of_one_table_writes_that_and_no_other(call, caller, owner, passive):
    for region in (owner, passive):
        assert call(region, "clerk", "put_item", TableName="notes", Item=NOTE)["Region"] == owner
        for pretend in (None, UNTOLD, {"SUNWARD_TABLES": "notes~orders"}):
            put = {"TableName": "orders", "Item": order("beyond-the-clerk")}
            assert (
                call(region, "clerk", "put_item", pretend, **put)["Code"] == "AccessDeniedException"
            )
    assert not is_stored(caller, owner, "beyond-the-clerk")


def test_a_function_of_one_table_writes_receipts_that_a_forward_finds(call, caller, owner, passive):
    add = adding(1, "notes", {"customerId": {"S": "counted"}})
    for region in (owner, passive, owner):
        params = {"TransactItems": [add], "ClientRequestToken": "clerk"}
        assert call(region, "clerk", "transact_write_items", **params)["Region"] == owner
    assert caller.send(owner, "GET", "/tables/notes/items/counted?consistent=true").body["n"] == 1


def test_the_proxy_finds_the_regions_and_signs_as_its_user(deployed, owner):
    """The user has only what docs/reference/permissions.md lists for the proxy."""
    user = deployed.operator("proxy", "POST/dynamodb", "GET/owners")
    environment = user.environment | {"SUNWARD_PROXY_KEY": "0123456789abcdef"}
    with serving("-m", "sunward_cli", "proxy", env=environment) as port:
        keyed = boto3.Session("0123456789abcdef", "unused")
        with closing(keyed.client("dynamodb", endpoint_url=f"http://127.0.0.1:{port}")) as client:
            written = client.put_item(TableName="notes", Item=NOTE)
            assert written["ResponseMetadata"]["HTTPHeaders"]["sunward-region"] == owner
            assert client.list_tables()["TableNames"] == ["notes", "orders"]


def test_a_preflight_needs_no_signature_and_errors_can_be_read(deployed, caller, passive):
    page, path = {"Origin": ORIGIN}, "/tables/notes/items/nobody"
    answers = [
        Caller(deployed).send(passive, "OPTIONS", path, headers=page),
        Caller(deployed).send(passive, "GET", path, headers=page),
        Caller(deployed).send(passive, "GET", "/health", headers=page),
        caller.send(passive, "GET", path, headers=page),
    ]
    assert [(each.status, each.headers.get("Access-Control-Allow-Origin")) for each in answers] == [
        (status, ORIGIN) for status in (204, 403, 200, 404)
    ]


def test_a_user_is_signed_in_to_read_two_tables_in_a_chosen_region(
    deployed, caller, owner, passive
):
    body = {"tables": ["notes", "orders"], "key": "guest", "read_only": True, "region": passive}
    issued = caller.send(owner, "POST", "/sign-in", body).body
    user, note = Caller.signed_in(deployed, issued), "/tables/notes/items/guest"
    caller.send(owner, "PUT", note, {})

    eventually(lambda: user.send(passive, "GET", note).status, (200).__eq__)
    assert user.send(passive, "GET", "/tables/orders/items?key=guest").status == 200
    assert user.send(passive, "GET", "/tables/orders/items?key=other").status == 403
    assert user.send(passive, "PUT", note, {}).status == 403
    assert user.send(owner, "GET", note).status == 403
    put = {"TableName": "notes", "Item": {"customerId": {"S": "guest"}}}
    assert "only for reading" in json.dumps(
        user.send(passive, "POST", "/dynamodb/PutItem", put).body
    )
