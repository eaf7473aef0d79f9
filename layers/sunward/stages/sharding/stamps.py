"""Stamps: the hidden attributes that say which shard of each index an item is in.

A stamp depends on the item's primary key alone, so a write can carry it without knowing the item.
"""

import re
from hashlib import blake2b

from sunward.core import Index, Item, Params, Table, identity, with_placeholders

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
    """In a way that a stamp would hide from DynamoDB, by filling in what is empty or missing."""
    placeholders = [update[field] for field in _PLACEHOLDERS if field in update]
    if not all(placeholders) or (placeholders and _EXPRESSIONS.isdisjoint(update)):
        return True
    return "UpdateExpression" in update and not _CLAUSE.match(update["UpdateExpression"])
