"""Clearing the marks of writes that have replicated, so that their items can be cached again."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from botocore.exceptions import BotoCoreError, ClientError

from sunward.core.breaker import Breaker
from sunward.core.clock import Clock
from sunward.core.errors import is_outage
from sunward.core.pipeline import Request, Stage
from sunward.core.schema import Table
from sunward.core.shared import LONGEST_MARK_SECONDS, NO_REGION, Mark, Markers, Revision
from sunward.ownership import ScopeState
from sunward.stages.routing.comparison import Comparison
from sunward.stages.routing.forwarder import Forwarder

COMPARISON_PAUSE = 1.0
"""The seconds between comparisons of one mark, so that a stall does not multiply reads."""

FORMER_OWNER_PAUSE = 30.0
"""How long a process leaves a former owner alone after a comparison with that region fails."""


@dataclass
class MarkClearer:
    replica: Stage
    tables: Mapping[str, Table]
    forwarder: Forwarder
    markers: Markers
    region: str
    clock: Clock

    def __post_init__(self) -> None:
        self._former_owners: dict[str, Breaker] = defaultdict(
            partial(Breaker, self.clock, [FORMER_OWNER_PAUSE])
        )

    def source(self, mark: Mark, state: ScopeState) -> str:
        """The region that is sure to have the marked write.

        That is the owner, unless a forced move may have left the write with a former owner.
        """
        is_unknown = mark.region == NO_REGION and state.owner != self.region
        return mark.region if state.forced and not is_unknown else state.owner

    def clear(self, marks: list[Mark], state: ScopeState, request: Request) -> list[Mark]:
        """Compares one scope's due marks, clears those that have replicated, and gives the rest.

        Raises if the owner is out of reach.
        """
        now = self.clock.time()
        revisions: dict[int, Revision] = {}  # by the mark's id, since a mark cannot be hashed
        due: dict[tuple[str, str], list[Mark]] = defaultdict(list)
        for mark in (mark for mark in marks if mark.due_at <= now):
            source = self.source(mark, state)
            is_over = mark.region == NO_REGION or now - mark.written_at > LONGEST_MARK_SECONDS
            if is_over or source == self.region:
                revisions[id(mark)] = mark, None
            elif request.forward and not self._former_owners[source].is_open:
                revisions[id(mark)] = mark, mark._replace(due_at=now + COMPARISON_PAUSE)
                due[source, mark.table_name].append(mark)
        try:
            for (source, _), group in due.items():
                progress = self._compare(group, source, source == state.owner, request)
                revisions.update((id(old), (old, new)) for old, new in progress)
        finally:
            self.markers.revise(list(revisions.values()), request.deadline)
        cleared = {id(old) for old, new in revisions.values() if new is None}
        return [mark for mark in marks if id(mark) not in cleared]

    def _compare(
        self, marks: list[Mark], source: str, is_owner: bool, request: Request
    ) -> list[Revision]:
        """Compares the marked items of one table, here and in `source`."""
        if not is_owner:  # a former owner may well hang, so keep half of the time for the read
            limit = (self.clock.monotonic() + request.cutoff) / 2
            request = replace(request, deadline=limit, cutoff=limit)
        comparison = Comparison(
            self.tables[marks[0].table_name],
            request,
            self.replica.send,
            partial(self.forwarder.send, owner=source),
            is_owner,
            partial(self._has_caught_up, request),
        )
        try:
            return comparison.progress(marks)
        except (ClientError, BotoCoreError) as error:
            if not is_owner:
                self._former_owners[source].open(1)
            elif is_outage(error):
                raise
            return []

    def _has_caught_up(self, request: Request, mark: Mark) -> bool:
        """Whether a control row has arrived that the mark's region wrote after the marked write.

        It is also true if that region has never written such a row, as then none may ever come.
        """
        heard_at = self.forwarder.ownership.view(request.context).heard_from(mark.region)
        return heard_at is None or heard_at >= mark.written_at
