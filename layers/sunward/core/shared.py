"""Interfaces that let other stages use a region's cache without importing the cache stage."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from sunward.core.pipeline import Params, Request
from sunward.core.values import Item

WAITING_TAG = "{held}"
"""The hash tag of the counters of waiting writes. Every Valkey user needs access to them."""

LONGEST_MARK_SECONDS = 900
"""How long after a write its reads may go to the owner, while the write has not replicated."""

NO_REGION = "-"
"""The region of a mark that is never compared, and lasts only for `read_your_writes`."""


class Mark(NamedTuple):
    """A forwarded write that may not have replicated to this region. Times are the wall clock's."""

    table_name: str
    key: Item
    """The written item's key. With no sort key, the mark stands for any item of the partition."""
    region: str
    """The region that took the write."""
    written_at: float
    due_at: float
    """When a read should next compare the item here and in the owner."""
    is_repeated: bool = False
    """The key was marked again before its earlier mark was cleared."""
    after: Item | None = None
    """For a whole partition, the key up to which its items are known to have replicated."""
    stored: Any = None
    """What `Markers` needs to find this mark again, and to tell it from a later one."""


Revision = tuple[Mark, Mark | None]
"""A mark and its replacement. None clears the mark."""


class Markers(Protocol):
    """The markers of a region. An item's or a partition's marker lists its marks."""

    def mark(self, write: Request, region: str) -> None:
        """Marks what a write to `region` changes. Never raises: the write's outcome matters more.

        A new mark replaces one with the same key and region. It is due after `read_your_writes`.
        """

    def find(self, reads: Sequence[tuple[str, Params]], deadline: float) -> list[list[Mark]] | None:
        """The marks of each read, or None if the cache is out of reach.

        A read is a table's name, with a query or a request for one key.
        """

    def revise(self, revisions: Sequence[Revision], deadline: float) -> None:
        """Replaces or clears marks that `find` gave.

        A mark whose key has been marked again since then stays. This never raises.
        """


class Counters(Protocol):
    """Short-lived counters, shared by every process in a region."""

    def add(
        self, changes: Mapping[str, int], read: Sequence[str], deadline: float
    ) -> list[int] | None:
        """Makes the changes, and returns the values of `read`. None if the cache is out of reach.

        Each name has a `{hash tag}`. Names with the same tag are stored on one node.
        """
