"""Timing a drain, and ending the pause that follows a seizure or a switch."""

import math
from collections.abc import Hashable, Iterable

from sunward.core.clock import Clock
from sunward.ownership import DRAIN_SECONDS, Epoch, OwnershipStore, View
from sunward.ownership.handover import decisions, transitions
from sunward.ownership.handover.history import Event, remember


class DrainTimer:
    """Times each drain on this process's monotonic clock, from when this process first saw it.

    A time in a row cannot be trusted for this: it comes from a wall clock, which may be wrong.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._ends: dict[Hashable, float] = {}

    def follow(self, drains: Iterable[Hashable]) -> None:
        """Takes a key for each drain in the latest view. Starts new timers, and drops the rest."""
        end = self._clock.monotonic() + DRAIN_SECONDS
        self._ends = {drain: self._ends.get(drain, end) for drain in drains}

    def seconds_left(self, drain: Hashable) -> float:
        return max(self._ends.get(drain, math.inf) - self._clock.monotonic(), 0)


class Pauses:
    """Resumes each seized or switching scope after a drain, whichever process paused it."""

    def __init__(self, store: OwnershipStore) -> None:
        self._store = store
        self._timer = DrainTimer(store.clock)
        self._waiting: list[tuple[str, Epoch]] = []

    def advance(self, view: View) -> list[str]:
        """Resume the scopes whose drain this process has timed in full, and return them."""
        states = decisions.resumable(view, self._store.region)
        pauses = [(scope, state.epoch) for scope, state in states.items()]
        self._timer.follow(pauses)
        self._waiting = [pause for pause in pauses if self._timer.seconds_left(pause)]
        drained = (scope for scope, epoch in pauses if (scope, epoch) not in self._waiting)
        resumed = self._store.record_each(view, {s: transitions.resume(states[s]) for s in drained})
        now = self._store.clock.time()
        remember(self._store.control, [Event.of_pause(s, states[s], now) for s in resumed])
        return resumed

    @property
    def seconds_left(self) -> float | None:
        """How long until `advance` can resume a scope. None if it is waiting for none."""
        return min(map(self._timer.seconds_left, self._waiting), default=None)
