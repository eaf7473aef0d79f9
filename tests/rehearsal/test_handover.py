"""Runs after the steps that expect `data_region` to be the owner."""

import pytest

from tests.layers.stages.receipts.rig import adding
from tests.rehearsal.account import eventually
from tests.support.tables import order

BODY = {"TransactItems": [adding(1, key=order("once"))], "ClientRequestToken": "rehearsal"}
TRANSACTION = "POST", "/dynamodb/TransactWriteItems", BODY


@pytest.fixture(scope="module")
def operator(deployed):
    """Has only what docs/reference/permissions.md lists for `status` and `handover`."""
    routes = ("GET/admin/cache", "GET/admin/control/*", "POST/admin/control/*")
    return deployed.operator("on-call", *routes)


@pytest.fixture(scope="module")
def successor(operator, caller, config):
    caller.send(config.regions[0], "PUT", "/tables/orders/items/last/1", {})
    assert caller.send(config.regions[0], *TRANSACTION).status == 200
    handover = operator.sunward("handover", config.regions[-1])
    assert handover.returncode == 0, handover.stdout + handover.stderr
    assert "No items of" not in handover.stdout
    return config.regions[-1]


def test_writes_follow_a_planned_handover(caller, config, successor):
    for region in config.regions:
        answer = caller.send(region, "PUT", f"/tables/orders/items/moved/{region}", {})
        assert (answer.status, answer.headers["Sunward-Region"]) == (200, successor)


def test_the_new_owner_does_not_apply_a_transaction_again(caller, successor):
    assert caller.send(successor, *TRANSACTION).status == 200
    assert (
        caller.send(successor, "GET", "/tables/orders/items/once/1?consistent=true").body["n"] == 1
    )


def test_sunward_status_shows_every_regions_view(operator, config, successor):
    regions = operator.status()["regions"]

    owners = {name: found["scopes"]["primary"]["owner"] for name, found in regions.items()}
    assert owners == dict.fromkeys(config.regions, successor)


def test_deploying_again_changes_nothing(deployed, config, successor):
    assert deployed.deploy().count("(no changes)") == len(config.regions) + 1
    assert deployed.control_table(config.tables_region).states["primary"].owner == successor


def test_enrolling_again_does_not_move_the_owner_back(deployed, caller, config, successor):
    """What a deploy does when the API's URL has changed."""
    region = config.tables_region
    before = deployed.control_table(region)
    task = {"task": "enrol", **before.addresses[region]._asdict()}

    assert deployed.invoke(region, deployed.function(region, "control")["FunctionArn"], task) == {}

    after = deployed.control_table(region)  # the monitors' rows may have changed meanwhile
    assert (after.states, after.addresses) == (before.states, before.addresses)
    assert after.rows.get((region, "scope#primary")) == before.rows.get((region, "scope#primary"))
    eventually(
        lambda: caller.send(region, "GET", "/owners").body["owners"], {"primary": successor}.__eq__
    )
