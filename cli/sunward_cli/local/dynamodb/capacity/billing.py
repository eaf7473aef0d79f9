"""What a request turned out to cost."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any

from sunward.core import Item, Params, identity, item_size, keys_in, reads_in, wire, writes_in
from sunward_cli.local.dynamodb.capacity.buckets import Charge
from sunward_cli.local.dynamodb.capacity.costs import Costs, Tables, read_units

ItemChange = dict[str, Any]
"""The `dynamodb` part of a stream record."""


def write_charges(
    tables: Tables, operation: str, params: Params, changes: Iterable[tuple[str, ItemChange]]
) -> Iterator[Charge]:
    """`changes` has each stream record's table. A write that left none costs only the table."""
    by_item = {}
    for name, encoded in changes:
        change = _decoded(encoded)
        by_item[name, identity(tables[name].table.key, change["Keys"])] = change
    times = 2 if operation == "TransactWriteItems" else 1
    for write in writes_in(operation, params):
        costs, given = tables[write.table_name], write.attributes
        change = by_item.get((costs.name, identity(costs.table.key, given)), {})
        own, *of_indexes = costs.of_write(given, change.get("OldImage"), change.get("NewImage"))
        yield own._replace(units=own.units * times)
        yield from of_indexes


def replication_charges(costs: Costs, encoded: ItemChange) -> list[Charge]:
    change = _decoded(encoded)
    return costs.of_write(change["Keys"], change.get("OldImage"), change.get("NewImage"))


def read_charges(tables: Tables, operation: str, params: Params, answer: Any) -> Iterator[Charge]:
    for position, (name, read) in enumerate(reads_in(params)):
        costs = tables[name]
        if operation in ("Query", "Scan"):
            yield costs.of_read(read, {}, read_units(operation, read, _page_size(answer)))
            continue
        items: Sequence[Item]
        if operation == "BatchGetItem":
            items = answer["Responses"].get(name, [])
        else:
            found = answer["Responses"][position] if "Responses" in answer else answer
            items = [found.get("Item", {})]
        for key, item in zip_longest(keys_in(read), items):
            yield costs.of_read(read, key, read_units(operation, read, item_size(item or {})))


def _page_size(page: Any) -> float:
    """Items that a filter dropped are taken to be as large as those that it kept."""
    items = page.get("Items")
    size: float = sum(map(item_size, items)) * page["ScannedCount"] / len(items) if items else 0
    return size


def _decoded(change: ItemChange) -> ItemChange:
    copy: ItemChange = wire.loads(wire.dumps(change))
    return copy
