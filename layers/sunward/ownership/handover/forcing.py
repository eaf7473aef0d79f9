"""A forced handover: this region takes scopes without asking their owner."""

from collections.abc import Collection

from sunward.ownership import Epoch, OwnershipStore, ScopeState, View
from sunward.ownership.handover import decisions, transitions
from sunward.ownership.handover.history import Event, remember
from sunward.ownership.handover.switch import copy_tombstones

_NO_OWNER = ScopeState(Epoch(), "")


class NotSeizable(Exception):
    """The caller would accept only a seizure, and a scope's failover is manual."""


def force(
    store: OwnershipStore,
    view: View,
    scopes: Collection[str],
    only_seize: bool = False,
    has_heard_all: bool = True,
) -> None:
    """Seize each scope that can be seized, and force the others.

    A seized scope takes no write until `Pauses` resumes it. `has_heard_all` says whether `view` has
    the terms of every region.
    """
    seizable = decisions.seizable(view)
    if only_seize and (others := set(scopes) - seizable):
        raise NotSeizable(f"Failover of {min(others)!r} is not automatic, so it cannot be seized.")
    copy_tombstones(store, view)
    now = store.clock.time()
    # A region that did not answer may have been forced earlier, to a term that nobody here knows.
    # The Unix time is higher than any such term, so the later handover wins.
    least_term = 0 if has_heard_all else int(now)

    def taken(scope: str) -> ScopeState:
        if scope in seizable:
            return transitions.seize(view.states[scope], store.region, now)
        return transitions.force(view.states.get(scope, _NO_OWNER), store.region, now, least_term)

    states = {scope: taken(scope) for scope in scopes}
    store.record_all(view, states)
    remember(store.control, [Event.of_taking(scope, state) for scope, state in states.items()])
