"""Judging one item by its history in two regions.

A record does not say whether its region made the change or was sent it. A new version does, so
those changes are judged exactly. An item with any other change can only be cleared or suspected.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, zip_longest
from typing import NamedTuple

from sunward.core import Item, Table, Value, region_of, version_of
from sunward.ownership import LATE_SECONDS
from sunward_cli.commands.reconcile.handovers import Overlap
from sunward_cli.commands.reconcile.journal import ABSENT, Change, History

_ADDITIVE_TYPES = {"N", "L"}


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


@dataclass
class Judge:
    table: Table
    overlap: Overlap
    old: History
    new: History
    """In the old owner and in the new."""

    def conflicts(self) -> list[Conflict]:
        found = [*self._replaced(self.old, self.new), *self._replaced(self.new, self.old)]
        if found := found or list(self._unsettled()):
            return found
        return [] if self.is_exact or not self.overlap.scopes else list(self._suspected())

    @cached_property
    def is_exact(self) -> bool:
        """Whether versions say which of the two regions made each change."""
        return self._writers <= {self.old.region, self.new.region}

    @cached_property
    def has_recent_unversioned_change(self) -> bool:
        changes = chain(self.old, self.new)
        return any(each.at >= self.overlap.start and not each.writer for each in changes)

    def is_behind(self, until: float) -> bool:
        """Whether the two streams end differently, though no write is simply on its way."""
        lasts = [each for each in (self.old.last, self.new.last) if each]
        ends = {each.new for each in lasts}
        if len(lasts) == 1 and (first := self.old.first or self.new.first):
            ends.add(first.old)  # where the other region has stayed
        ours = self.old.last
        is_old_owners = ours and ours.at <= self.overlap.stopped_by and not self.new.had(ours.new)
        is_late = max(each.at for each in lasts) < until - LATE_SECONDS
        return len(ends) > 1 and bool(is_old_owners or is_late)

    @cached_property
    def _writers(self) -> set[str | None]:
        return {each.writer for each in chain(self.old, self.new)}

    # By versions.

    def _replaced(self, here: History, there: History) -> Iterator[Conflict]:
        """Wherever a write arrived from a region that never had the image that it replaced."""
        base = None
        for change in here:
            if there.had(change.old):
                base = change
            elif change.at >= self.overlap.start and (origin := _origin(change, there)):
                lost, kept = _old_side(here, change), _new_side(there, origin)
                shared = here.images(base)[0] if base else None
                yield Conflict(lost, kept, shared, self._is_certain(here, change, lost))

    def _is_certain(self, here: History, change: Change, lost: Write) -> bool:
        """A third region may have passed the write on, and a stamp is no write of the user's."""
        if self._writers - {None, self.old.region, self.new.region}:
            return False
        if previous := here.before(change):
            return previous.writer == here.region or previous.new == ABSENT
        return region_of(version_of(lost.item or {}) or "") == here.region

    def _unsettled(self) -> Iterator[Conflict]:
        """If each region's last change is its own, and the other has not had it."""
        sides = []
        for here, there in ((self.old, self.new), (self.new, self.old)):
            if not (last := here.last) or last.writer != here.region or there.had(last.new):
                return
            sides.append(_new_side(here, last))
        if all(side.item for side in sides):
            bases = (each for each in self.new if self.old.had(each.old))
            base = max(bases, default=None)
            yield _undecided(sides, self.new.images(base)[0] if base else None, self.is_exact)

    # Without them.

    def _suspected(self) -> Iterator[Conflict]:
        """Clears the item only if the new owner began from the old owner's last write.

        That image must occur once, as an item that went back to it had writes in between.
        """
        first = next(filter(self._may_be_new_owners, self.new), None)
        if not (first and self.old.first) or self._only_deleted_alike():
            return
        last = max(
            (each for each in self.old if self._may_be_old_owners(each, first)), default=None
        )
        image = last.new if last else self.old.first.old
        is_repeated = last and (self.old.first.old == image or self.old.giving(image)[0] != last)
        if image != first.old or is_repeated:
            yield self._suspect(last, first)

    def _only_deleted_alike(self) -> bool:
        """Whether the histories agree, and all that both regions may have done is to delete it."""
        return all(
            ours
            and theirs
            and ours.new == theirs.new
            and (theirs.writer or theirs.new == ABSENT or theirs.at < self.overlap.start)
            for ours, theirs in zip_longest(self.old, self.new)
        )

    def _may_be_new_owners(self, change: Change) -> bool:
        if change.at < self.overlap.start or _origin(change, self.old):
            return False
        is_earlier = change.at + 1 <= self.overlap.at
        return not (is_earlier and self.old.giving(change.new))

    def _may_be_old_owners(self, change: Change, first: Change) -> bool:
        """False for a change that is plainly the new owner's, from `first` on, arriving."""
        if change.at > self.overlap.stopped_by:
            return False
        origins = self.new.giving(change.new, first)
        if change.writer:
            return not (origins and change.writer == self.new.region)
        # Long before the old owner heard, nothing was reaching it.
        if len(origins) != 1 or change.at < self.overlap.stopped_by - LATE_SECONDS:
            return True
        (origin,) = origins
        follows = change.at > origin.at or (change.at == origin.at and change.old == origin.old)
        return not follows or self._may_add(*self.old.images(change))

    def _may_add(self, old: Item | None, new: Item | None) -> bool:
        """Whether making this change twice could differ from making it once, as with a counter."""
        if not new:
            return False
        fixed = {*self.table.stamps, *(name for name, _ in self.table.key)}
        changed = {name: value for name, value in new.items() if name not in fixed}
        if old:
            return _differs_additively({"M": old}, {"M": changed})
        return bool(changed) and all(value.keys() <= _ADDITIVE_TYPES for value in changed.values())

    def _suspect(self, last: Change | None, first: Change) -> Conflict:
        base, following = self.new.images(first)[0], self.old.after(last)
        if last:
            ours = _new_side(self.old, last)
            if arrivals := self.new.giving(last.new, first):
                arrival = arrivals[-1]
                if arrival != first:
                    return Conflict(_old_side(self.new, arrival), ours, base, False)
                return Conflict(ours, _new_side(self.new, first), base, False)
        else:
            assert following
            ours = _old_side(self.old, following)
        if following and (origins := self.new.giving(following.new, first)):
            return Conflict(ours, _new_side(self.new, origins[0]), base, False)
        assert self.new.last
        return _undecided([ours, _new_side(self.new, self.new.last)], base, False)


def _origin(change: Change, there: History) -> Change | None:
    """The same change in the other region, if its version says that it was made there."""
    return next(iter(there.giving(change.new)), None) if change.writer == there.region else None


def _new_side(history: History, change: Change) -> Write:
    return Write(history.region, change.at, history.images(change)[1])


def _old_side(history: History, change: Change) -> Write:
    previous = history.before(change)
    return Write(history.region, previous.at if previous else None, history.images(change)[0])


def _undecided(writes: list[Write], base: Item | None, is_certain: bool) -> Conflict:
    earlier, later = sorted(writes, key=lambda write: write.at or 0)
    return Conflict(earlier, later, base, is_certain, is_settled=False)


def _differs_additively(old: Value, new: Value) -> bool:
    if "M" not in new:
        return new != old and new.keys() <= _ADDITIVE_TYPES
    parts = old.get("M", {})
    return any(_differs_additively(parts.get(name, {}), each) for name, each in new["M"].items())
