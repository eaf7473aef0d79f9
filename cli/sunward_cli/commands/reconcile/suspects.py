"""An item with a change that has no version: clearing it, or choosing the images to show."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest

from sunward.core import Item, Table, Value
from sunward.ownership import LATE_SECONDS
from sunward_cli.commands.reconcile.conflicts import (
    Conflict,
    new_side,
    old_side,
    origin_of,
    undecided,
)
from sunward_cli.commands.reconcile.handovers import Overlap
from sunward_cli.commands.reconcile.journal import ABSENT, Change, History

_ADDITIVE_TYPES = {"N", "L"}


@dataclass
class Suspicion:
    table: Table
    overlap: Overlap
    old: History
    new: History

    def added_to(self, found: list[Conflict]) -> list[Conflict]:
        """Clears the item only if the new owner began from the old owner's last write.

        That image must occur once, as an item that went back to it had writes in between.
        """
        first = next(filter(self._may_be_new_owners, self.new), None)
        if not (first and self.old.first) or self._only_deleted_alike():
            return found
        own = (each for each in self.old if self._may_be_old_owners(each, first))
        last = max(own, default=None)
        image = last.new if last else self.old.first.old
        is_repeated = last and (self.old.first.old == image or self.old.giving(image)[0] != last)
        if image == first.old and not is_repeated:
            return found
        return [*found, *self._likely(first)] or [self._last_and_first(last, first)]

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
        if change.at < self.overlap.start or origin_of(change, self.old):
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

    def _likely(self, first: Change) -> Iterator[Conflict]:
        """Wherever an image that the other region lacked gave way to one that it already had."""
        base, _ = self.new.images(first)
        start, stopped_by = self.overlap.start, self.overlap.stopped_by
        for change in self.old:
            if change.at < start or self.new.had(change.old, first):
                continue
            lost, origin = old_side(self.old, change), self.new.latest_giving(change.new, change.at)
            if origin and origin >= first and (lost.at or 0) <= stopped_by:
                yield Conflict(lost, new_side(self.new, origin), base, False)
        since = next((each for each in self.old if each.at >= start), None)
        for change in self.new:
            if change <= first or (since and self.old.had(change.old, since)):
                continue
            origin = self.old.latest_giving(change.new, min(change.at, stopped_by))
            if origin and origin.at >= start and change.writer != self.new.region:
                yield Conflict(old_side(self.new, change), new_side(self.old, origin), base, False)

    def _last_and_first(self, last: Change | None, first: Change) -> Conflict:
        """For when each region had every image of the other's, or one has yet to arrive."""
        base, following = self.new.images(first)[0], self.old.after(last)
        if last:
            ours = new_side(self.old, last)
            if arrivals := self.new.giving(last.new, first):
                return Conflict(ours, new_side(self.new, arrivals[-1]), base, False)
        else:
            assert following
            ours = old_side(self.old, following)
        if following and (origins := self.new.giving(following.new, first)):
            return Conflict(ours, new_side(self.new, origins[0]), base, False)
        assert self.new.last
        return undecided([ours, new_side(self.new, self.new.last)], base, False)


def _differs_additively(old: Value, new: Value) -> bool:
    if "M" not in new:
        return new != old and new.keys() <= _ADDITIVE_TYPES
    parts = old.get("M", {})
    return any(_differs_additively(parts.get(name, {}), each) for name, each in new["M"].items())
