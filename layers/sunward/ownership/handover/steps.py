"""Handover steps. Each is one conditional write, so any process can take the next."""

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from sunward.core.clock import Clock
from sunward.core.concurrency import concurrently
from sunward.ownership.control import ControlTable, RowChanged, View
from sunward.ownership.handover.probe import Probe, SuccessorNotReady
from sunward.ownership.states import DRAIN_SECONDS, Epoch, Move, ScopeState


class NotOwner(Exception):
    def __init__(self, scope: str, owner: str | None) -> None:
        super().__init__(f"{owner or 'No region'} owns {scope!r}.")
        self.owner = owner


class AlreadyDraining(Exception):
    def __init__(self, scope: str, successor: str) -> None:
        super().__init__(f"{scope!r} is already being handed over to {successor}.")


class Handovers:
    """Methods raise `RowChanged` if another process in this region wrote the row first."""

    def __init__(self, control: ControlTable, clock: Clock) -> None:
        self._control = control
        self._clock = clock
        self._region = control.region

    def seed(self, first_owners: Mapping[str, str]) -> None:
        """Records first owners at the lowest epoch, so that they never override a handover."""
        view = self._control.read()
        for scope in first_owners.keys() - view.states.keys():
            with suppress(RowChanged):
                self._control.record(view, scope, ScopeState(Epoch(), first_owners[scope]))

    def begin(
        self, scopes: Collection[str], successor: str, replication_wait: float, probe: Probe
    ) -> None:
        """Raises `SuccessorNotReady` before any write is paused.

        Handing a scope to its own owner only clears `forced`.
        """
        view = self._movable(scopes)
        if successor != self._region:
            probe.require(view, scopes, successor)
            view = self._movable(scopes)
        for scope in scopes:
            state = self._draining(view.states[scope], successor, replication_wait)
            self._control.record(view, scope, state)
        self._set_ends(self._control.read())

    def advance(self, probe: Probe, on_abandoned: Callable[[str, str], None]) -> float | None:
        """Take the steps that are due. Returns when to call again, or None if nothing drains.

        `on_abandoned` takes a successor that failed its last probe, and the cause.
        """
        view = self._control.read()
        self._set_ends(view)
        draining = self._draining_in(view)
        drained: dict[str, list[str]] = {}
        for scope, state in draining.items():
            ends_at = state.ends_at
            if state.successor and ends_at is not None and self._clock.time() >= ends_at:
                drained.setdefault(state.successor, []).append(scope)

        def finish(successor: str) -> None:
            with suppress(RowChanged):
                if cause := self._finish(view, drained[successor], successor, probe):
                    on_abandoned(successor, cause)

        concurrently(finish, drained)
        return min((state.ends_at or 0 for state in draining.values()), default=None)

    def cancel(self, scopes: Collection[str]) -> None:
        """Cancels what it can, then raises `NotOwner` if another region owns any scope."""
        view = self._control.read()
        for scope, state in self._draining_in(view).items():
            if scope in scopes:
                self._control.record(view, scope, state.settled())
        for scope in scopes:
            self._own(view, scope)

    def force(self, scopes: Iterable[str]) -> None:
        view = self._control.read()
        for scope in scopes:
            term = view.states[scope].epoch.term if scope in view.states else 0
            state = ScopeState(Epoch(term + 1, self._region), self._region, forced=True)
            self._control.record(view, scope, state)

    def follow(
        self,
        scope: str,
        latest: Move,
        upcoming: Move,
        wait_for: Callable[[str], float],
        probe: Probe,
    ) -> None:
        """Record the next scheduled move, and begin one that is due.

        `wait_for` gives the replication wait for a successor. `SuccessorNotReady` means that the
        move was skipped for good.
        """
        view = self._control.read()
        if not (state := self._behind_schedule(view, scope, upcoming)):
            return
        wait = skipped = None
        if state.next_move and state.next_move.at <= latest.at and latest.to != self._region:
            try:
                wait = wait_for(latest.to)
                probe.require(view, [scope], latest.to)
            except SuccessorNotReady as error:
                wait, skipped = None, error
            view = self._control.read()
            if not (state := self._behind_schedule(view, scope, upcoming)):
                return
        state = state.next() if wait is None else self._draining(state, latest.to, wait)
        self._control.record(view, scope, state._replace(next_move=upcoming))
        if skipped:
            raise skipped

    def note_controls_moved(self, view: View, scope: str) -> None:
        if not (state := self._own(view, scope)).controls_moved:
            self._control.record(view, scope, state.next(controls_moved=True))

    def _own(self, view: View, scope: str) -> ScopeState:
        if (owner := view.owner(scope)) != self._region:
            raise NotOwner(scope, owner)
        return view.states[scope]

    def _movable(self, scopes: Iterable[str]) -> View:
        view = self._control.read()
        for scope, state in {scope: self._own(view, scope) for scope in scopes}.items():
            if state.successor:
                raise AlreadyDraining(scope, state.successor)
        return view

    def _behind_schedule(self, view: View, scope: str, upcoming: Move) -> ScopeState | None:
        state = view.states.get(scope)
        if not state or state.owner != self._region or state.successor or state.forced:
            return None
        return None if state.next_move == upcoming else state

    def _draining(self, state: ScopeState, successor: str, replication_wait: float) -> ScopeState:
        if successor == self._region:
            return state.next(forced=False)
        wait = DRAIN_SECONDS + replication_wait
        return state.next(successor=successor, wait=wait, abandoned=None)

    def _draining_in(self, view: View) -> dict[str, ScopeState]:
        return {s: c for s, c in view.states.items() if c.owner == self._region and c.successor}

    def _set_ends(self, view: View) -> None:
        for scope, state in self._draining_in(view).items():
            if state.ends_at is None:
                with suppress(RowChanged):
                    ends_at = self._clock.time() + state.wait
                    self._control.record(view, scope, state.next(ends_at=ends_at))

    def _finish(self, view: View, scopes: list[str], successor: str, probe: Probe) -> str | None:
        """Hand over each scope, or resume it if the successor failed during the drain.

        Returns the cause, if any was resumed. A scope that was taken by force meanwhile is handed
        over, since resuming it would make two writers.
        """
        evidence = probe.run(view, scopes, successor)
        latest, cause = self._control.read(), None
        draining = self._draining_in(latest)
        for scope in scopes:
            state = draining.get(scope)
            if not state or state.ends_at != view.states[scope].ends_at:
                continue  # that drain is over, and this may be a new one
            if scope in evidence.unconfirmed:
                cause = evidence.cause
                state = state.settled(abandoned=cause)
            else:
                state = state.settled(owner=state.successor, forced=False, controls_moved=False)
            self._control.record(latest, scope, state)
        return cause


def moves_around(time_zone: str, daily: Mapping[str, str], now: float) -> tuple[Move, Move]:
    """The latest move and the next, given the regions by `HH:MM`.

    When clocks change, a time that comes twice means the first, and one that is skipped comes an
    hour later.
    """
    zone = ZoneInfo(time_zone)
    today = datetime.fromtimestamp(now, zone).date()
    moves = [
        Move(
            datetime.combine(today + timedelta(days), time.fromisoformat(at), zone).timestamp(), to
        )
        for days in range(-2, 3)
        for at, to in daily.items()
    ]
    return max(m for m in moves if m.at <= now), min(m for m in moves if m.at > now)
