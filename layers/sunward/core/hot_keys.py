"""What the stage that sees throttling shares with the cache that keeps its counts."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from sunward.core.schema import Table

ITEM_GROUPS = tuple(f"items-{number}" for number in range(8))
"""Writes are counted by a hash of their item too, which shows if nearly all are to one item."""


class CountedKey(NamedTuple):
    """One partition key value of a table or an index, for reads or for writes."""

    table: Table
    index_name: str | None
    access: str
    digest: str
    shown: str
    """The value as one line of JSON, of a bounded length."""


class HotKeys(Protocol):
    """Counts that every process in a region adds to. Neither method raises."""

    def add(
        self, key: CountedKey, at: float, kind: str, units: int, totals: Mapping[str, int]
    ) -> None:
        """`units` are kept by kind and second, and `totals` only summed. Does no I/O."""

    def send_if_due(self) -> None: ...
