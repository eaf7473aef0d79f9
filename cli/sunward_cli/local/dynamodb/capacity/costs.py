"""The capacity units that reads and writes cost a table and its indexes."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any

from sunward.config import Config
from sunward.config.schema import TableConfig
from sunward.core import (
    WRITE_UNIT_BYTES,
    Item,
    KeyAttribute,
    Params,
    identity,
    item_size,
    keys_in,
    queried_partition,
    reads_in,
    wire,
    writes_in,
)
from sunward_cli.local.dynamodb.capacity.buckets import Access, Charge, Resource
from sunward_cli.local.dynamodb.emulator import Record, table_of
from sunward_cli.tables import written_tables

READ_UNIT_BYTES = 4096


def read_units(operation: str, read: Params, size: float) -> float:
    blocks = max(math.ceil(size / READ_UNIT_BYTES), 1)
    if operation == "TransactGetItems":
        return blocks * 2
    return blocks if read.get("ConsistentRead") else blocks / 2


class Unmodelled(Exception):
    """The model cannot price a request, which is invalid or is for a table outside the config."""


class TableCosts:
    """Works out the charges for one table. `name` is its physical name."""

    def __init__(self, name: str, table: TableConfig) -> None:
        self.name = name
        self.table = table
        self._indexes = table.all_indexes

    def of_write(self, key: Item, old: Item | None, new: Item | None) -> list[Charge]:
        """The charges for changing an item from `old` to `new`. The table's charge comes first.

        An index is charged only if its entry changes, and twice if the entry's key changes.
        """
        charges = [self._write(None, key, old, new)]
        for index in self._indexes:
            before, after = self._entry(index, old), self._entry(index, new)
            if before == after:
                continue
            index_key = self._index_key(index)
            if before and after and identity(index_key, before) == identity(index_key, after):
                charges.append(self._write(index, after, before, after))
            else:
                charges += (self._write(index, each, each) for each in (before, after) if each)
        return charges

    def of_read(self, read: Params, key: Item, units: float) -> Charge:
        """The charge for one read. `key` is the item's key, or empty for a query or a scan."""
        index = read.get("IndexName")
        if index is not None and index not in self._indexes:
            raise Unmodelled
        attributes = self._partition_key(index)
        values = key or {
            name: value for name, _ in attributes if (value := queried_partition(read, name))
        }
        partition = identity(attributes, values) if values else None
        return Charge(self._resource(index, "read"), partition, units)

    def _write(self, index: str | None, key: Item, *images: Item | None) -> Charge:
        size = max(item_size(image or key) for image in images)
        partition = identity(self._partition_key(index), key)
        units = math.ceil(size / WRITE_UNIT_BYTES)
        return Charge(self._resource(index, "write"), partition, units)

    def _resource(self, index: str | None, access: Access) -> Resource:
        """The resource to charge. A local index draws on its table's capacity."""
        return Resource(self.name, None if index in self.table.local_indexes else index, access)

    def _entry(self, index: str, item: Item | None) -> Item | None:
        """The item as the index stores it, or None if the item is not in the index."""
        if not item or not all(kind in item.get(name, ()) for name, kind in self._index_key(index)):
            return None
        if (projection := self._indexes[index].projection) == "all":
            return item
        names = [name for name, _ in (*self.table.key, *self._index_key(index))]
        if isinstance(projection, list):
            names += projection
        return {name: item[name] for name in names if name in item}

    def _partition_key(self, index: str | None) -> tuple[KeyAttribute, ...]:
        return self.table.stored_partition_key(index) if index else (self.table.partition_key,)

    def _index_key(self, index: str) -> tuple[KeyAttribute, ...]:
        return (*self._partition_key(index), *self._indexes[index].sort_keys)


class CostsByTable:
    """Looks up a table's costs by its physical name or its ARN. Raises `Unmodelled` for others."""

    def __init__(self, config: Config) -> None:
        self._costs = {
            name: TableCosts(name, table) for name, table in written_tables(config).items()
        }

    def __getitem__(self, name: str) -> TableCosts:
        if not (costs := self._costs.get(str(name).rpartition("/")[2])):
            raise Unmodelled
        return costs


def write_charges(
    tables: CostsByTable, operation: str, params: Params, records: Iterable[Record]
) -> Iterator[Charge]:
    """The charges for a write request, worked out from the stream records that it made.

    A write that changed nothing has no record. It is charged to the table, and to no index.
    """
    by_item = {}
    for record in records:
        name, change = table_of(record), _change_in(record)
        by_item[name, identity(tables[name].table.key, change["Keys"])] = change
    times = 2 if operation == "TransactWriteItems" else 1
    for write in writes_in(operation, params):
        costs, given = tables[write.table_name], write.attributes
        change = by_item.get((costs.name, identity(costs.table.key, given)), {})
        own, *of_indexes = costs.of_write(given, change.get("OldImage"), change.get("NewImage"))
        yield own._replace(units=own.units * times)
        yield from of_indexes


def replication_charges(tables: CostsByTable, record: Record) -> list[Charge]:
    costs, change = tables[table_of(record)], _change_in(record)
    return costs.of_write(change["Keys"], change.get("OldImage"), change.get("NewImage"))


def read_charges(
    tables: CostsByTable, operation: str, params: Params, answer: Any
) -> Iterator[Charge]:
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
    """The bytes that a query or a scan read.

    Items that a filter dropped are assumed to be the same size as the items returned.
    """
    items = page.get("Items")
    size: float = sum(map(item_size, items)) * page["ScannedCount"] / len(items) if items else 0
    return size


def _change_in(record: Record) -> Any:
    """The record's keys and images, with their binary values decoded from base64."""
    return wire.loads(wire.dumps(record["dynamodb"]))
