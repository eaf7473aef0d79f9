"""When a standby may take over. Nothing here reads a table, a peer or a clock."""

import math
from collections.abc import Collection, Mapping
from enum import Enum, auto

from sunward.ownership import (
    FAILOVER_INTERVAL,
    Heartbeat,
    QuorumRow,
    ScopeState,
    View,
    lag_behind,
)

SILENCE_SECONDS = 15
"""For how long an owner must both miss its heartbeats and fail its probes, to lose a scope."""

DEFER_SECONDS = 15
"""How much longer a standby waits, while a fresher one is still beating."""

_BEATING_SECONDS = 10
"""A standby is still beating if its heartbeat has changed within this time."""

_LAST_OLD_RUN_SECONDS = 180
"""How long after a deploy a run of the old watcher may last, with a margin for skewed clocks."""


class Verdict(Enum):
    """What a probe shows of a region."""

    WRITABLE = auto()
    THROTTLED = auto()
    """The region is alive, but too busy to run the probe."""
    FAILED = auto()
    UNKNOWN = auto()
    """The answer shows nothing of whether the region could take a write."""

    @property
    def passes(self) -> bool:
        """A throttled probe passes, so that no amount of traffic causes a failover."""
        return self in (Verdict.WRITABLE, Verdict.THROTTLED)


def heartbeat_of(view: View, region: str, now: float) -> Heartbeat:
    """The heartbeat that the viewing `region` should write now."""
    owners = {state.owner for state in view.states.values()} - {region}
    lags = {owner: round(lag_behind(view, owner), 1) for owner in sorted(owners)}
    return Heartbeat(now, lags, view.behind(region))


def watched_rows(view: View) -> dict[str, QuorumRow]:
    """The rows of the scopes that would fail over if their owner were lost."""
    states = view.states.items()
    return {s: view.quorum[s] for s, state in states if state.automatic and not state.is_paused}


def has_old_watcher(view: View, regions: Collection[str], now: float) -> bool:
    """Whether a watcher of release 0.2.0 may be running in any of these regions."""
    addresses = (view.addresses[region] for region in regions if region in view.addresses)
    return any(
        not address.has_heartbeat or now - (address.upgraded_at or 0) < _LAST_OLD_RUN_SECONDS
        for address in addresses
    )


def may_fail_over(state: ScopeState, now: float) -> bool:
    return not (state.failed_over_at and now - state.failed_over_at < FAILOVER_INTERVAL)


def has_fresher_standby(view: View, region: str, owner: str, beating: Collection[str]) -> bool:
    """Whether one of the `beating` regions has more of the owner's writes than `region` has."""

    def rank(standby: str, lag: float) -> tuple[bool, float]:
        reports = (view.heartbeats.get(each) for each in (owner, standby))
        return any(each and each.behind.get(standby) for each in reports), lag

    own = rank(region, round(lag_behind(view, owner), 1))
    others = (each for each in beating if each not in (region, owner))
    return any(rank(each, view.heartbeats[each].lags.get(owner, math.inf)) < own for each in others)


class Silences:
    """What one watcher has seen of the other regions, from round to round.

    Every `now` is a time on the watcher's monotonic clock.
    """

    def __init__(self, region: str) -> None:
        self._region = region
        self._signs: dict[str, tuple[QuorumRow, Heartbeat | None]] = {}
        """For each scope, its row and its owner's heartbeat. Any change is a sign of life."""
        self._silent_since: dict[str, float] = {}
        self._failing_since: dict[str, float] = {}
        self._read_at = 0.0
        self._heartbeats: Mapping[str, Heartbeat] = {}
        self._beat_at: dict[str, float] = {}
        self._blind_since: float | None = None
        self._blind_seconds = 0.0

    def miss_read(self, began: float) -> None:
        """Notes that the quorum table could not be read.

        The time until it can be read again is not counted, because the same fault may have stopped
        the owner's heartbeat.
        """
        self._blind_since = began if self._blind_since is None else self._blind_since

    def see_read(self, view: View, began: float, ended: float) -> list[str]:
        """Returns the silent scopes: those that have shown no sign of life since the last read."""
        if self._blind_since is not None:
            self._blind_seconds += began - self._blind_since
            self._blind_since = None
        self._read_at, ended = self._counted(began), self._counted(ended)
        signs = {
            scope: (row, view.heartbeats.get(row.state.owner))
            for scope, row in watched_rows(view).items()
            if row.state.owner != self._region
        }
        silent = [scope for scope in signs if signs[scope] == self._signs.get(scope)]
        self._silent_since = {s: self._silent_since[s] if s in silent else ended for s in signs}
        for region, heartbeat in view.heartbeats.items():
            if self._heartbeats.get(region, heartbeat) != heartbeat:
                self._beat_at[region] = ended
        self._signs, self._heartbeats = signs, view.heartbeats
        return silent

    def see_probes(self, verdicts: Mapping[str, Verdict], now: float) -> dict[str, float]:
        """Takes the verdict on each silent scope's owner.

        Returns, for each scope whose owner failed, the seconds for which the scope has been silent
        and the owner has failed every probe.
        """
        now = self._counted(now)
        failing = [scope for scope in verdicts if verdicts[scope] is Verdict.FAILED]
        self._failing_since = {scope: self._failing_since.get(scope, now) for scope in failing}
        return {
            scope: min(self._read_at - self._silent_since[scope], now - since)
            for scope, since in self._failing_since.items()
        }

    @property
    def is_timing(self) -> bool:
        """Whether some owner is silent and failing."""
        return bool(self._failing_since)

    @property
    def beating(self) -> list[str]:
        """The regions whose heartbeat has changed lately."""
        since = self._read_at - _BEATING_SECONDS
        return [r for r in self._heartbeats if self._beat_at.get(r, -math.inf) >= since]

    def _counted(self, now: float) -> float:
        return now - self._blind_seconds
