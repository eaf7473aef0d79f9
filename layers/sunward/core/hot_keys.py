"""What the stage that sees throttling shares with the cache that keeps its counts."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from sunward.core.schema import Table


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
        self, key: CountedKey, at: float, units: Mapping[str, int], totals: Mapping[str, int]
    ) -> None:
        """`units` are kept for the second of `at`, and `totals` only summed. Does no I/O."""

    def send_if_due(self, deadline: float) -> None: ...
