"""An item's ETag, and the preconditions of a write as DynamoDB's condition.

The tag is the item's version. An item that has none yet is tagged by its content, which no
condition can test. So that item is read, and then written only if it still has no version.
"""

from functools import cached_property

from sunward.core import VERSION, Item, Params, Table, fingerprint, is_version
from sunward.protocol import Code, Header
from sunward_lambdas.http import (
    IF_MATCH,
    IF_NONE_MATCH,
    Call,
    Problem,
    Tags,
    checked_tags_in,
    refuse_headers,
    tags_in,
    version_mismatch,
)

_BY_CONTENT = "unversioned."

_EXISTS, _IS_ABSENT = "attribute_exists(#key)", "attribute_not_exists(#key)"
_NEVER = f"{_EXISTS} AND {_IS_ABSENT}"


def etag_header(call: Call, table: Table, item: Item) -> dict[str, str]:
    """For the item that the call has just read or written."""
    return {Header.ETAG: f'"{_tag(call, item)}"'} if table.versioned else {}


def _tag(call: Call, item: Item) -> str:
    return call.version or _BY_CONTENT + fingerprint(item).hex()


class Preconditions:
    def __init__(self, call: Call, table: Table, key: Item, *, may_create: bool = False) -> None:
        if not table.versioned:
            only_if_new = may_create and tags_in(call.headers, IF_NONE_MATCH) == Tags(is_any=True)
            refuse_headers(call.headers, IF_MATCH, *([] if only_if_new else [IF_NONE_MATCH]))
        self._call = call
        self._table = table
        self._key = key
        self._wanted = checked_tags_in(call.headers, IF_MATCH)
        self._unwanted = checked_tags_in(call.headers, IF_NONE_MATCH)

    def __bool__(self) -> bool:
        return bool(self._wanted or self._unwanted)

    def added_to(self, write: Params) -> Params:
        if not self:
            return write
        values = dict(write.get("ExpressionAttributeValues", {}))
        conditions = [write["ConditionExpression"]] if "ConditionExpression" in write else []
        if self._wanted:
            conditions.append(self._matching(self._wanted, values))
        if self._unwanted:
            conditions.append(f"NOT ({self._matching(self._unwanted, values)})")
        # DynamoDB refuses redundant parentheses, and names and values that go unused.
        condition = " AND ".join(f"({each})" if conditions[1:] else each for each in conditions)
        ours = {"#key": self._table.partition_key.name, "#version": VERSION}
        names = {short: name for short, name in ours.items() if short in condition}
        return {
            **write,
            "ConditionExpression": condition,
            "ExpressionAttributeNames": write.get("ExpressionAttributeNames", {}) | names,
            **({"ExpressionAttributeValues": values} if values else {}),
        }

    def check(self, item: Item) -> None:
        """For the item that the call has just read."""
        tag = _tag(self._call, item) if self else None
        if self._wanted and not self._wanted.match(tag):
            raise version_mismatch()
        if self._unwanted and self._unwanted.match(tag):
            raise _matched(self._unwanted)

    def failure(self) -> Problem:
        """For a write whose condition failed. With both headers, `If-Match` takes the blame."""
        return (
            _matched(self._unwanted) if self._unwanted and not self._wanted else version_mismatch()
        )

    def _matching(self, tags: Tags, values: Item) -> str:
        if tags.is_any:
            return _EXISTS
        options = []
        for version in sorted(filter(is_version, tags.listed)):
            values[placeholder := f":version{len(values)}"] = {"S": version}
            options.append(f"#version = {placeholder}")
        by_content = {tag for tag in tags.listed if tag.startswith(_BY_CONTENT)}
        if by_content and self._current_tag in by_content:
            options.append(f"{_EXISTS} AND attribute_not_exists(#version)")
        return " OR ".join(options) or _NEVER

    @cached_property
    def _current_tag(self) -> str | None:
        read = {"TableName": self._table.name, "Key": self._key, "ConsistentRead": True}
        item = self._call.send("GetItem", read).get("Item")
        return _tag(self._call, item) if item else None


def _matched(unwanted: Tags) -> Problem:
    if unwanted.is_any:
        hint = "Use another key, or drop If-None-Match to replace it."
        return Problem(Code.ITEM_EXISTS, "An item with this key already exists.", hint)
    detail = "If-None-Match names the item's ETag."
    return Problem(Code.PRECONDITION_FAILED, detail, "Drop If-None-Match to write it anyway.")
