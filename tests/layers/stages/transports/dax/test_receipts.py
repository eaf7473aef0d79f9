"""A transaction through DAX has its receipt."""

from contextlib import closing

import pytest

from tests.layers.stages.receipts.rig import RECEIPTS, adding, code, transact
from tests.layers.stages.transports.dax.fake_node import success
from tests.layers.stages.transports.dax.test_errors import cancelled
from tests.support.world import EU, US, World

# The scripted node gives every table the same key, so this table has the key of the receipts.
CONFIG = f"""
name = "shop"
regions = ["{US}", "{EU}"]
cache.engine = "dax"
tables.orders = {{ partition_key = "token", sort_key = "scope" }}
"""
ADD = adding(key={"token": {"S": "ada"}, "scope": {"S": "1"}})


@pytest.fixture
def region(aws, node):
    node.overrides["defineKeySchema"] = success({"token": "S", "scope": "S"})
    with closing(World(CONFIG, node.url)) as world:
        yield world.us


def test_the_receipt_goes_through_dax_and_its_reason_is_hidden(node, region):
    node.will(cancelled("ConditionalCheckFailed", "It failed", None, "None", None, None))
    reasons = transact(region, ADD).json["CancellationReasons"]
    assert [each["Code"] for each in reasons] == ["ConditionalCheckFailed"]
    assert RECEIPTS in str(node.calls[0].arguments)


def test_a_receipt_that_dax_returns_is_believed(node, region):
    stored = node.values_of({"at": {"N": "1"}, "table:shop-orders": {"S": "another digest"}})
    node.will(cancelled("None", None, None, "ConditionalCheckFailed", "It failed", stored))
    assert code(transact(region, ADD)) == "IdempotentParameterMismatchException"
    assert "GetItem" not in region.wire.operations()
