"""Stamps: the hidden attributes that say which shard of each index an item is in.

A stamp depends on the item's primary key alone, so a write can carry it without knowing the item.
"""

import re
from collections.abc import Callable
from hashlib import blake2b

from sunward.core.errors import ConditionFailed
from sunward.core.expressions import with_placeholders
from sunward.core.pipeline import Params, Request, Stage
from sunward.core.schema import Index, Table
from sunward.core.values import Item, identity

# SET is a reserved word, so as a bare word it can only begin its clause.
_SET = re.compile(r"(?<![\w#:])SET(?!\w)", re.IGNORECASE)
_CLAUSE = re.compile(r"\s*(SET|REMOVE|ADD|DELETE)\b", re.IGNORECASE)
_PLACEHOLDERS = ("ExpressionAttributeNames", "ExpressionAttributeValues")
_LEGACY = frozenset({"AttributeUpdates", "Expected", "ConditionalOperator"})
_EXPRESSIONS = frozenset({"UpdateExpression", "ConditionExpression"})


def key_hash(table: Table, item: Item) -> int:
    return int.from_bytes(blake2b(identity(table.key, item), digest_size=8).digest())


def stamp(index: Index, shard: int) -> Item:
    return {index.shard_attribute: {"N": str(shard)}}


def stamps(table: Table, item: Item) -> Item:
    hashed = key_hash(table, item)
    values: Item = {}
    for index in table.sharded_indexes:
        values |= stamp(index, hashed % index.write_shards)
    return values


def stamped(table: Table, action: str, write: Params) -> Params:
    if action == "Put":
        return {**write, "Item": {**write["Item"], **stamps(table, write["Item"])}}
    if action != "Update" or _is_invalid(write):
        return write
    values = stamps(table, write["Key"])
    if _LEGACY & write.keys() and _EXPRESSIONS.isdisjoint(write):
        updates = {name: {"Value": value, "Action": "PUT"} for name, value in values.items()}
        return {**write, "AttributeUpdates": {**write.get("AttributeUpdates", {}), **updates}}
    write, equalities = with_placeholders(write, values)
    clause, expression = "SET " + ", ".join(equalities), write.get("UpdateExpression", "")
    joined, found = _SET.subn(f"{clause},", expression, 1)
    return {**write, "UpdateExpression": joined if found else " ".join([clause, joined]).rstrip()}


def _is_invalid(update: Params) -> bool:
    """Whether the update has an empty or missing part that adding a stamp would hide."""
    placeholders = [update[field] for field in _PLACEHOLDERS if field in update]
    if not all(placeholders) or (placeholders and _EXPRESSIONS.isdisjoint(update)):
        return True
    return "UpdateExpression" in update and not _CLAUSE.match(update["UpdateExpression"])


class Stamper:
    """Stamps items that were written without Sunward, and so are missing from a sharded index.

    A stamp replicates the whole item, so from any region but its owner it could undo a write.
    """

    def __init__(self, pipeline: Stage, owns: Callable[[Table, Item | None], bool]) -> None:
        self._pipeline = pipeline
        self._owns = owns

    def may_stamp(self, table: Table) -> bool:
        return self._owns(table, None)

    def is_due(self, table: Table, item: Item) -> bool:
        """Accepts any shard that queries read, so stamping never loops or moves items."""
        lacking = (
            not _is_in_a_shard(each, item) for each in table.sharded_indexes if each.holds(item)
        )
        return any(lacking) and self._owns(table, item)

    def stamp(self, table: Table, item: Item, deadline: float) -> bool:
        """False if the item has been deleted or stamped since it was seen."""
        request = Request("UpdateItem", _empty_update(table, item), deadline, forward=False)
        try:
            self._pipeline.send(request)
        except ConditionFailed:
            return False
        return True


def _is_in_a_shard(index: Index, item: Item) -> bool:
    shard = item.get(index.shard_attribute, {}).get("N", "")
    return shard.isdecimal() and int(shard) < index.shards


def _empty_update(table: Table, item: Item) -> Params:
    """The shard stage adds the stamps, as it does to every write."""
    names, values, lacking = {"#key": table.partition_key.name}, {}, []
    for number, index in enumerate(table.sharded_indexes):
        if _is_in_a_shard(index, item):
            continue
        names[f"#{number}"] = index.shard_attribute
        lacking.append(f"attribute_not_exists(#{number})")
        if index.shard_attribute in item:
            values[f":{number}"] = item[index.shard_attribute]
            lacking.append(f"#{number} = :{number}")
    either = lacking[0] if len(lacking) == 1 else f"({' OR '.join(lacking)})"
    return {
        "TableName": table.name,
        "Key": {name: item[name] for name, _ in table.key},
        "ConditionExpression": f"attribute_exists(#key) AND {either}",
        "ExpressionAttributeNames": names,
        **({"ExpressionAttributeValues": values} if values else {}),
    }
