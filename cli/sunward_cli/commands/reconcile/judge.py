"""Judging one item by its history in two regions.

A record does not say whether its region made the change or was sent it. A new version does, so
those changes are judged exactly. An item with any other change can only be cleared or suspected.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from sunward.core import Table, region_of, version_of
from sunward.ownership import LATE_SECONDS
from sunward_cli.commands.reconcile.conflicts import (
    Conflict,
    Write,
    new_side,
    old_side,
    origin_of,
    undecided,
)
from sunward_cli.commands.reconcile.handovers import Overlap
from sunward_cli.commands.reconcile.journal import ABSENT, Change, History
from sunward_cli.commands.reconcile.suspects import Suspicion


@dataclass
class Judge:
    table: Table
    overlap: Overlap
    old: History
    new: History
    """In the old owner and in the new."""

    def conflicts(self) -> list[Conflict]:
        found = [*self._replaced(self.old, self.new), *self._replaced(self.new, self.old)]
        found = found or list(self._unsettled())
        if self.is_exact or not self.overlap.scopes:
            return found
        return Suspicion(self.table, self.overlap, self.old, self.new).added_to(found)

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

    def _replaced(self, here: History, there: History) -> Iterator[Conflict]:
        """Wherever a write arrived from a region that never had the image that it replaced."""
        base = None
        for change in here:
            if there.had(change.old):
                base = change
            elif change.at >= self.overlap.start and (origin := origin_of(change, there)):
                lost, kept = old_side(here, change), new_side(there, origin)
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
            sides.append(new_side(here, last))
        if all(side.item for side in sides):
            bases = (each for each in self.new if self.old.had(each.old))
            base = max(bases, default=None)
            yield undecided(sides, self.new.images(base)[0] if base else None, self.is_exact)
