"""Turning automatic failover on and off, by moving a scope's state between the two tables.

The owner leaves a tombstone in one table. After a drain, `Pauses` writes the state to the other.
"""

from contextlib import suppress

from sunward.core.concurrency import concurrently
from sunward.ownership import OwnershipStore, RowChanged, View
from sunward.ownership.handover import decisions, transitions


def begin_switches(store: OwnershipStore, view: View, *, on: bool) -> bool:
    """Begin to switch each of this region's scopes that needs it. Returns whether any did."""
    due, now = decisions.due_to_switch(view, store.region, on), store.clock.time()

    def begin(scope: str) -> None:
        state = due[scope]
        to_control = transitions.begin_switch(state, store.control.name, now)
        with suppress(RowChanged):
            if on:
                # A tombstone in the control table cannot be taken back, so first see that the
                # quorum table takes a write. This row only points back, and so decides nothing.
                store.quorum.record(view, scope, to_control._replace(epoch=state.epoch))
                store.record(view, scope, transitions.begin_switch(state, store.quorum.name, now))
            else:
                store.record(view, scope, to_control)

    concurrently(begin, due)
    return bool(due)


def copy_tombstones(store: OwnershipStore, view: View) -> None:
    """Write a tombstone for each scope in the quorum table whose own has not replicated here.

    Without one, this region's API functions would go on believing the control table.
    """

    def copy(scope: str) -> None:
        with suppress(RowChanged):
            store.record_tombstone(view, scope, view.states[scope])

    in_quorum = (scope for scope, state in view.states.items() if state.automatic)
    concurrently(copy, [scope for scope in in_quorum if not view.replicated[scope].is_tombstone])
