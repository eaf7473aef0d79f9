"""The forms that a sharded index's `ExclusiveStartKey` can have.

It is an ordinary key of the index, with or without the stamp. Or it is a cursor from version
0.1.0, which holds the last key that was taken from each shard.
"""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Sequence
from typing import Literal

from botocore.exceptions import ClientError

from sunward.core import wire
from sunward.core.errors import MALFORMED, InvalidRequest
from sunward.core.schema import Index, KeyAttribute, Table
from sunward.core.values import Item
from sunward.stages.sharding.conditions import as_stored

Position = Item | Literal["start", "end"]

_ATTRIBUTE = "_shards"
_MAX_BYTES = 4 * 1024 * 1024


def full_key(table: Table, index: Index) -> tuple[KeyAttribute, ...]:
    return tuple(dict.fromkeys((*index.key, *table.key)))


def read_key(operation: str, table: Table, index: Index, start: Item) -> tuple[Item, int | None]:
    """The ordinary key, and its shard if it has a stamp."""
    try:
        key = dict(start)
        stamp = key.pop(index.shard_attribute, None)
        return _checked(table, index, key), int(stamp["N"]) if stamp else None
    except MALFORMED:
        raise _invalid(operation, table, index) from None


def is_cursor(start: Item) -> bool:
    return start.keys() == {_ATTRIBUTE}


def to_cursor(positions: Sequence[Position]) -> Item:
    return {_ATTRIBUTE: {"S": b64encode(zlib.compress(wire.dumps(positions))).decode()}}


def from_cursor(table: Table, index: Index, cursor: Item) -> list[Position]:
    try:
        packed = b64decode(cursor[_ATTRIBUTE]["S"], validate=True)
        given = wire.loads(zlib.decompressobj().decompress(packed, _MAX_BYTES))[: index.shards]
        positions = [
            each if each in ("start", "end") else _checked(table, index, each) for each in given
        ]
    except (*MALFORMED, zlib.error, RecursionError):
        raise _invalid("Query", table, index) from None
    # Regions can disagree on `shards` while an index grows. The new shards are still empty.
    return positions + ["start"] * (index.shards - len(positions))


def _checked(table: Table, index: Index, key: Item) -> Item:
    attributes = full_key(table, index)
    if len(key) != len(attributes):
        raise ValueError("not the index's key")
    return {each.name: as_stored(each, key[each.name]) for each in attributes}


def _invalid(operation: str, table: Table, index: Index) -> ClientError:
    wanted = ", ".join(f"{name} ({kind})" for name, kind in full_key(table, index))
    message = (
        "The provided starting key is invalid. This index is sharded, and takes a "
        f"LastEvaluatedKey or a key with exactly these attributes: {wanted}."
    )
    return InvalidRequest.of(operation, message)
