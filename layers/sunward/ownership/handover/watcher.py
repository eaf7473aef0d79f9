"""Automatic failover. Each region runs a watcher at all times, and often two at once."""

import logging
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from botocore.exceptions import BotoCoreError, ClientError

from sunward.core.concurrency import concurrently
from sunward.ownership import (
    Address,
    NoQuorum,
    OwnershipStore,
    QuorumThrottled,
    RegionRow,
    RowChanged,
    View,
    lag_behind,
)
from sunward.ownership.handover import decisions, failover, transitions
from sunward.ownership.handover.failover import DEFER_SECONDS, SILENCE_SECONDS, Verdict
from sunward.ownership.handover.pauses import Pauses
from sunward.ownership.handover.switch import begin_switches, copy_tombstones

HEARTBEAT_SECONDS = 3
"""The time from the start of one round to the start of the next."""

_RETRY_SECONDS = 1
_SHORTEST_SLEEP = 0.05

logger = logging.getLogger("sunward")


@dataclass
class Watcher:
    """Writes this region's heartbeat, and seizes the scopes of an owner that has failed.

    Make a new watcher for each run. What a watcher has seen is valid only while it keeps looking.
    """

    store: OwnershipStore
    regions: Collection[str]
    scopes: Collection[str]
    probe: Callable[[str, Address], Verdict]
    on_resumed: Callable[[View, str], None]
    """Is called with each scope that this watcher resumes, and the view from before that."""
    max_failover_lag: float

    def __post_init__(self) -> None:
        self._region, self._clock = self.store.region, self.store.clock
        self._pauses = Pauses(self.store)
        self._silences = failover.Silences(self._region)
        self._writable_at = -math.inf
        self._has_reported = False

    def run(self, seconds: float, overtime: float = 0) -> None:
        """Watch for `seconds`, and for up to `overtime` more while an owner seems to be lost.

        A new run would have to time that owner's silence afresh.
        """
        stop_at = self._clock.monotonic() + seconds
        while (began := self._clock.monotonic()) < stop_at + self._silences.is_timing * overtime:
            due_in: float = _RETRY_SECONDS
            with _may_fail("read the tables"):
                due_in = self._round()
            rest = began + HEARTBEAT_SECONDS - self._clock.monotonic()
            self._clock.sleep(max(min(due_in, rest), _SHORTEST_SLEEP))

    def _round(self) -> float:
        """Read the tables once, and do what is due. Returns the most seconds to wait afterwards.

        A step that fails is tried again in the next round, and does not hold up the other steps.
        """
        view, silent = self._read()
        with _may_fail("resume a scope"):
            for scope in self._pauses.advance(view):
                self.on_resumed(view, scope)
        with _may_fail("copy a tombstone"):
            copy_tombstones(self.store, view)

        regions = sorted({self._region, *(view.states[scope].owner for scope in silent)})
        verdicts = dict(concurrently(lambda region: (region, self._check(view, region)), regions))
        by_scope = {scope: verdicts[view.states[scope].owner] for scope in silent}
        lost = self._silences.see_probes(by_scope, self._clock.monotonic())

        has_paused = False
        if verdicts[self._region].passes:
            with _may_fail("seize a scope"):
                has_paused = self._fail_over(view, lost)
            with _may_fail("switch failover"):
                on = decisions.wants_automatic(view, self.regions)
                has_paused |= begin_switches(self.store, view, on=on)
        if not self._has_reported:
            with _may_fail("report its run"):
                self.store.control.put_row(RegionRow.WATCHER, {"at": self._clock.time()})
                self._has_reported = True
        if has_paused:
            return 0  # read the new pause at once, to start timing its drain
        left = self._pauses.seconds_left
        return math.inf if left is None else left

    def _read(self) -> tuple[View, list[str]]:
        """A new view, and its silent scopes."""
        began = self._clock.monotonic()
        try:
            view = self.store.read(with_quorum=True).limited_to(self.scopes)
        except (NoQuorum, QuorumThrottled):
            self._silences.miss_read(began)
            raise
        return view, self._silences.see_read(view, began, self._clock.monotonic())

    def _check(self, view: View, region: str) -> Verdict:
        """Probe a region. If it is this one and it passes, beat without waiting for any other."""
        address = view.addresses.get(region)
        verdict = self.probe(region, address) if address else Verdict.UNKNOWN
        if region == self._region and verdict.passes:
            if verdict is Verdict.WRITABLE:
                self._writable_at = self._clock.monotonic()
            with _may_fail("write its heartbeat"):
                self._beat(view)
        return verdict

    def _beat(self, view: View) -> None:
        self.store.beat(failover.heartbeat_of(view, self._region, self._clock.time()))
        # A watcher of release 0.2.0 hears only a count in each scope's row. Without the count it
        # would seize the scope whenever its own network failed.
        if failover.has_old_watcher(view, self.regions, self._clock.time()):
            rows = failover.watched_rows(view).items()
            owned = [scope for scope, row in rows if row.state.owner == self._region]
            with suppress(RowChanged):
                concurrently(lambda scope: self.store.quorum.count_heartbeat(view, scope), owned)

    def _fail_over(self, view: View, lost: Mapping[str, float]) -> bool:
        """Seize each lost scope that this region should. Returns whether there was any."""
        # A region that is too busy to run any probe could not serve the scopes either.
        if self._clock.monotonic() - self._writable_at > SILENCE_SECONDS:
            return False
        now = self._clock.time()
        seized = {
            scope: transitions.fail_over(view.states[scope], self._region, now)
            for scope, seconds in lost.items()
            if failover.may_fail_over(view.states[scope], now)
            and seconds >= self._patience(view, view.states[scope].owner)
        }
        for scope in self.store.record_each(view, seized):
            logger.warning("Failing %s over from %s.", scope, view.owner(scope))
        return bool(seized)

    def _patience(self, view: View, owner: str) -> float:
        """For how many seconds the owner must be lost, before this region takes over."""
        if lag_behind(view, owner) > self.max_failover_lag:
            return math.inf
        defers = failover.has_fresher_standby(view, self._region, owner, self._silences.beating)
        return SILENCE_SECONDS + (DEFER_SECONDS if defers else 0)


@contextmanager
def _may_fail(step: str) -> Iterator[None]:
    try:
        yield
    except (ClientError, BotoCoreError) as error:
        logger.warning("The watcher could not %s: %s", step, error)
