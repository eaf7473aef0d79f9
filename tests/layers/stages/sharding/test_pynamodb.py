"""PynamoDB, which builds its own start keys, on a sharded index behind the cache."""

import json

import pytest
from pynamodb.attributes import NumberAttribute, UnicodeAttribute
from pynamodb.connection import Connection
from pynamodb.indexes import AllProjection, GlobalSecondaryIndex
from pynamodb.models import Model


class ByStatus(GlobalSecondaryIndex):
    class Meta:
        index_name = "by-status"
        projection = AllProjection()

    status = UnicodeAttribute(hash_key=True)
    created = UnicodeAttribute(range_key=True, attr_name="createdAt")


class Order(Model):
    class Meta:
        table_name = "orders"

    customer = UnicodeAttribute(hash_key=True, attr_name="customerId")
    number = UnicodeAttribute(range_key=True, attr_name="orderId")
    status = UnicodeAttribute()
    created = UnicodeAttribute(attr_name="createdAt")
    total = NumberAttribute()
    by_status = ByStatus()


@pytest.fixture(autouse=True)
def _orders(client, monkeypatch):
    """Twelve, in three ties."""
    monkeypatch.setattr(Connection, "client", client)
    with Order.batch_write() as batch:
        for n in range(12):
            batch.save(Order("ada", str(n), status="new", created="abc"[n // 4], total=n))


def totals(orders):
    return sorted(order.total for order in orders)


def test_it_reads_every_page():
    found = list(Order.by_status.query("new", page_size=5, scan_index_forward=False))
    assert "".join(order.created for order in found) == "ccccbbbbaaaa"
    assert totals(found) == list(range(12))
    assert Order.by_status.count("new", Order.created >= "b", Order.total < 10) == 6


@pytest.mark.parametrize("operation", ["query", "scan"])
def test_another_process_resumes_from_a_key_taken_within_a_page(forgetful, operation):
    read, arguments = getattr(Order.by_status, operation), ["new"] * (operation == "query")
    first = read(*arguments, limit=6, page_size=4)
    found = list(first)
    start = json.loads(json.dumps(first.last_evaluated_key))
    assert start.keys() == {"status", "createdAt", "customerId", "orderId"}
    found += read(*arguments, page_size=4, last_evaluated_key=start)
    assert totals(found) == list(range(12))
