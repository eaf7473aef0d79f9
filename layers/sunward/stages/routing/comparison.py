"""Finding out whether marked writes have replicated, by comparing their items in two regions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from sunward.core.operations import keys_in
from sunward.core.pipeline import Params, Reply, Request
from sunward.core.schema import Table
from sunward.core.shared import Mark, Revision
from sunward.core.values import Item, fingerprint, identity
from sunward.core.versions import version_of

MAX_KEYS = 100
"""The most keys that one read compares in each table. Later reads compare the rest."""

PAGE_ITEMS = 500
"""The most items that one read compares, of a partition that is marked as a whole."""

Send = Callable[[Request], Reply]


@dataclass
class Comparison:
    """Compares this region's copy of one table with the copy in a region that has the writes.

    A match can be chance. If an item is made and then deleted, this region matches before either
    write has arrived, and would later show the item. Unless versions rule that out, such a match
    counts only once `has_caught_up` says that replication has passed the time of the write.
    """

    table: Table
    request: Request
    """The marked read, whose time limit the comparison shares."""
    here: Send
    there: Send
    is_owner_there: bool
    """Only the owner serves a strong read. A former owner gives its own copy to an eventual one."""
    has_caught_up: Callable[[Mark], bool]

    def progress(self, marks: Sequence[Mark]) -> list[Revision]:
        """Each mark that made progress, with what is left of it. None means it has replicated."""
        of_items = [mark for mark in marks if len(mark.key) == len(self.table.key)]
        of_partitions = [mark for mark in marks if len(mark.key) < len(self.table.key)]
        revisions = self._compare_items(of_items[:MAX_KEYS]) if of_items else []
        for mark in filter(self.has_caught_up, of_partitions):
            revisions += self._compare_page(mark)
        return revisions

    def _compare_items(self, marks: Sequence[Mark]) -> list[Revision]:
        name, key = self.table.name, self.table.key
        keys = list({identity(key, mark.key): mark.key for mark in marks}.values())
        if len(keys) == 1:  # only a GetItem gives the owner's version
            replies = self._read_both("GetItem", {"TableName": name, "Key": keys[0]})
        else:
            replies = self._read_both("BatchGetItem", {"Keys": keys})
        theirs, ours = (self._images(reply, keys) for reply in replies)

        def has_replicated(mark: Mark) -> bool:
            at = identity(key, mark.key)
            if at not in theirs or theirs[at] != ours.get(at):
                return False
            content, version = theirs[at]
            may_be_chance = not content or mark.is_repeated or self.table.versioned
            return bool(version) or not may_be_chance or self.has_caught_up(mark)

        return [(mark, None) for mark in marks if has_replicated(mark)]

    def _compare_page(self, mark: Mark) -> list[Revision]:
        """Compares the next page of a partition that had too many marked keys to list."""
        ((name, value),) = mark.key.items()
        query = {
            "TableName": self.table.name,
            "KeyConditionExpression": "#key = :key",
            "ExpressionAttributeNames": {"#key": name},
            "ExpressionAttributeValues": {":key": value},
            "Limit": PAGE_ITEMS,
            **({"ExclusiveStartKey": mark.after} if mark.after else {}),
        }
        pages = [reply.response for reply in self._read_both("Query", query)]
        theirs, ours = ([self._content(item) for item in page["Items"]] for page in pages)
        cut_short = [page["Items"] for page in pages if "LastEvaluatedKey" in page]
        if not cut_short:
            return [(mark, None)] if theirs == ours else []
        # The two pages may end at different items, so compare up to the earlier end.
        shorter = min(cut_short, key=len)
        if not shorter or theirs[: len(shorter)] != ours[: len(shorter)]:
            return []
        return [
            (mark, mark._replace(after={name: shorter[-1][name] for name, _ in self.table.key}))
        ]

    def _read_both(self, operation: str, read: Params) -> tuple[Reply, Reply]:
        def request(is_strong: bool) -> Request:
            params = {**read, "ConsistentRead": is_strong}
            if operation == "BatchGetItem":
                params = {"RequestItems": {self.table.name: params}}
            copy = self.request.with_params(params, operation)
            return replace(copy, use_cache=False, is_comparison=True)

        return self.there(request(self.is_owner_there)), self.here(request(True))

    def _images(self, reply: Reply, keys: list[Item]) -> dict[bytes, tuple[bytes, str | None]]:
        """The content and version of each key that was read. An absent item has empty content."""
        name, key, response = self.table.name, self.table.key, reply.response
        images: dict[bytes, tuple[bytes, str | None]] = {
            identity(key, each): (b"", None) for each in keys
        }
        if item := response.get("Item"):
            images[identity(key, item)] = self._content(item), version_of(item) or reply.version
        for item in response.get("Responses", {}).get(name, ()):
            images[identity(key, item)] = self._content(item), None
        for unread in keys_in(response.get("UnprocessedKeys", {}).get(name, {})):
            del images[identity(key, unread)]
        return images

    def _content(self, item: Item) -> bytes:
        return fingerprint({name: item[name] for name in item.keys() - self.table.hidden})
