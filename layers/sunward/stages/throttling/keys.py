"""Throttle keys: the tables, indexes and partitions that DynamoDB throttles separately.

A delete, or an update that leaves an index's key alone, may or may not touch that index. It is
assumed not to, until that index throttles the request.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from sunward.core.diagnosis import Diagnosis
from sunward.core.errors import MALFORMED
from sunward.core.expressions import assigned_value, queried_partition
from sunward.core.operations import READS, Write, keys_in, reads_in, writes_in
from sunward.core.pipeline import Params, Request
from sunward.core.schema import Catalog, Keyed, Table, if_describable
from sunward.core.values import Value, key_bytes

ALL_PARTITIONS = b""
_UNSEEN_PARTITION = b"?"


class ThrottleKey(NamedTuple):
    arn: str
    index_name: str | None
    access: str
    partition: bytes
    """`ALL_PARTITIONS` for the limits on all of a table or an index."""


def keys_used(request: Request, catalog: Catalog) -> Counter[ThrottleKey]:
    """Counts the request's items under each throttle key."""
    keys: Counter[ThrottleKey] = Counter()
    with suppress(*MALFORMED):
        for write in writes_in(request.operation, request.params):
            if table := if_describable(catalog, write.table_name, request):
                keys.update(_written(table, write))
        for name, read in reads_in(request.params) if request.operation in READS else ():
            if table := if_describable(catalog, name, request):
                keys.update(_read(table, read))
    return keys


def keys_blamed(
    cause: Diagnosis, used: Counter[ThrottleKey], catalog: Catalog, request: Request
) -> list[ThrottleKey]:
    table = if_describable(catalog, cause.table, request) if cause.table else None
    if not table or not cause.access or cause.limit == "unknown":
        return []
    whole = ThrottleKey(table.arn, cause.index, cause.access, ALL_PARTITIONS)
    if cause.limit != "key-range":
        return [whole]
    partitions = [key for key in used if key != whole == key._replace(partition=ALL_PARTITIONS)]
    return partitions or [whole._replace(partition=_UNSEEN_PARTITION)]


def table_partitions(request: Request, catalog: Catalog) -> set[ThrottleKey]:
    """The keys to blame for a cancelled transaction, whose error names no limit or index."""
    return {key for key in keys_used(request, catalog) if key.partition and not key.index_name}


def _written(table: Table, write: Write) -> Iterator[ThrottleKey]:
    def value_of(name: str) -> Value | None:
        return write.attributes.get(name) or assigned_value(write.params, name)

    yield from _keys_for(table, table, "write", value_of(table.partition_key.name))
    for index in table.indexes.values():
        value = value_of(index.partition_key.name)
        if write.action == "Put":
            touches = index.holds(write.attributes)
        else:
            touches = any(assigned_value(write.params, name) for name, _ in index.key)
        if touches:
            yield from _keys_for(table, index, "write", value, value_of(index.shard_attribute))


def _read(table: Table, read: Params) -> Iterator[ThrottleKey]:
    if keys := keys_in(read):
        for key in keys:
            yield from _keys_for(table, table, "read", key[table.partition_key.name])
    elif "IndexName" not in read:
        value = queried_partition(read, table.partition_key.name)
        yield from _keys_for(table, table, "read", value)
    elif index := table.indexes.get(read["IndexName"]):
        value = queried_partition(read, index.partition_key.name)
        shard = queried_partition(read, index.shard_attribute)
        yield from _keys_for(table, index, "read", value, shard)


def _keys_for(
    table: Table, keyed: Keyed, access: str, value: Value | None, shard: Value | None = None
) -> Iterator[ThrottleKey]:
    index = None if keyed is table else keyed.name
    yield ThrottleKey(table.arn, index, access, ALL_PARTITIONS)
    if value:
        number = shard["N"].encode() if shard else b""
        partition = number + b"=" + key_bytes(keyed.partition_key, value)
        yield ThrottleKey(table.arn, index, access, partition)
