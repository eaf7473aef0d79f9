"""Hidden attributes, which are shard stamps and versions: adding them to writes, and hiding them.

A write carries them without reading its item first, so they cost no further request.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping

from sunward.core.errors import MALFORMED
from sunward.core.expressions import with_placeholders
from sunward.core.operations import rewrite_writes, writes_in
from sunward.core.pipeline import Params, Request
from sunward.core.schema import Table
from sunward.core.values import Item

# SET is a reserved word, so as a bare word it can only begin its clause.
_SET = re.compile(r"(?<![\w#:])SET(?!\w)", re.IGNORECASE)
_CLAUSE = re.compile(r"\s*(SET|REMOVE|ADD|DELETE)\b", re.IGNORECASE)
_PLACEHOLDERS = ("ExpressionAttributeNames", "ExpressionAttributeValues")
_LEGACY = frozenset({"AttributeUpdates", "Expected", "ConditionalOperator"})
_EXPRESSIONS = frozenset({"UpdateExpression", "ConditionExpression"})

# The fields on the way to a list of key attributes, in a table, a backup or an import.
_DESCRIPTIONS = (
    "Table",
    "TableDescription",
    "BackupDescription",
    "SourceTableFeatureDetails",
    "ImportTableDescription",
    "TableCreationParameters",
)


def with_hidden(
    request: Request, tables: Mapping[str, Table], attributes_of: Callable[[Table, Item], Item]
) -> Request:
    """The write, with more attributes for each item of these tables that it puts or updates.

    `attributes_of` takes the table and at least the item's key.
    """

    def extended(action: str, table_name: str, write: Params) -> Params:
        if not (table := tables.get(table_name)):
            return write
        if action == "Put":
            return {**write, "Item": {**write["Item"], **attributes_of(table, write["Item"])}}
        if action != "Update" or _is_invalid(write):
            return write
        return _also_setting(write, attributes_of(table, write["Key"]))

    try:
        return request.with_params(rewrite_writes(request.operation, request.params, extended))
    except MALFORMED:
        return request  # DynamoDB will refuse it, and say why


def _also_setting(update: Params, attributes: Item) -> Params:
    if _LEGACY & update.keys() and _EXPRESSIONS.isdisjoint(update):
        puts = {name: {"Value": value, "Action": "PUT"} for name, value in attributes.items()}
        return {**update, "AttributeUpdates": {**update.get("AttributeUpdates", {}), **puts}}
    update, equalities = with_placeholders(update, attributes)
    clause, expression = "SET " + ", ".join(equalities), update.get("UpdateExpression", "")
    joined, found = _SET.subn(f"{clause},", expression, 1)
    return {**update, "UpdateExpression": joined if found else " ".join([clause, joined]).rstrip()}


def _is_invalid(update: Params) -> bool:
    """Whether the update has an empty or missing part that adding an attribute would mend."""
    placeholders = [update[field] for field in _PLACEHOLDERS if field in update]
    if not all(placeholders) or (placeholders and _EXPRESSIONS.isdisjoint(update)):
        return True
    return "UpdateExpression" in update and not _CLAUSE.match(update["UpdateExpression"])


def hide(response: Params, hidden: Collection[str]) -> None:
    """Remove these attributes, in place, from any operation's response or error."""
    for item in _items_in(response):
        for name in hidden:
            item.pop(name, None)
    if response.get("Attributes") == {}:
        del response["Attributes"]
    for part in _descriptions_in(response):
        for field in part.keys() & {"AttributeDefinitions", "KeySchema"}:
            part[field] = [each for each in part[field] if each["AttributeName"] not in hidden]


def _items_in(response: Params) -> Iterator[Item]:
    yield from response.get("Items", ())
    for field in ("Item", "Attributes", "LastEvaluatedKey"):
        if item := response.get(field):
            yield item
    for field in ("Responses", "CancellationReasons", "SearchResults"):
        parts = response.get(field, ())
        if isinstance(parts, dict):  # BatchGetItem's, by table
            yield from (item for items in parts.values() for item in items)
            continue
        for part in filter(None, parts):
            yield from (each["Item"] for each in (part, part.get("Error", ())) if "Item" in each)
    if left := response.get("UnprocessedItems"):
        yield from (each.attributes for each in writes_in("BatchWriteItem", {"RequestItems": left}))


def _descriptions_in(parent: Params) -> Iterator[Params]:
    yield from parent.get("GlobalSecondaryIndexes", ())
    for field in _DESCRIPTIONS:
        if part := parent.get(field):
            yield part
            yield from _descriptions_in(part)
