"""Two writes of one item, of which one replaced the other without having seen it."""

from typing import NamedTuple

from sunward.core import Item
from sunward_cli.commands.reconcile.journal import Change, History


class Write(NamedTuple):
    region: str
    at: int | None
    """None if its record has expired."""
    item: Item | None
    """None for a deletion."""


class Conflict(NamedTuple):
    lost: Write
    """The last of that region's writes that the other had not seen."""
    kept: Write
    base: Item | None
    """The item as both regions last had it."""
    is_certain: bool
    is_settled: bool = True
    """If not, replication has yet to choose, and `kept` is only the later of the two."""


def origin_of(change: Change, there: History) -> Change | None:
    """The same change in the other region, if its version says that it was made there."""
    return next(iter(there.giving(change.new)), None) if change.writer == there.region else None


def new_side(history: History, change: Change) -> Write:
    return Write(history.region, change.at, history.images(change)[1])


def old_side(history: History, change: Change) -> Write:
    previous = history.before(change)
    return Write(history.region, previous.at if previous else None, history.images(change)[0])


def undecided(writes: list[Write], base: Item | None, is_certain: bool) -> Conflict:
    earlier, later = sorted(writes, key=lambda write: write.at or 0)
    return Conflict(earlier, later, base, is_certain, is_settled=False)
