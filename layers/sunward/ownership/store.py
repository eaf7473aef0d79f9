"""One interface to each scope's state, whichever table has it."""

from collections.abc import Mapping
from contextlib import suppress

from sunward.core.clock import Clock
from sunward.core.concurrency import concurrently
from sunward.core.errors import TableNotFound
from sunward.core.pipeline import Params, Stage
from sunward.ownership.rows import Heartbeat, RegionRow, heartbeat_fields
from sunward.ownership.states import Epoch, ScopeState
from sunward.ownership.tables import READ_SECONDS, ControlTable, QuorumTable, RowChanged
from sunward.ownership.view import View


class OwnershipStore:
    """Reads and records scopes' states for one region.

    With manual failover, a scope's state is in the control table. With automatic failover it is in
    the quorum table, and the control table has a tombstone that says so.
    """

    def __init__(self, dynamodb: Stage, control_table: str, region: str, clock: Clock) -> None:
        self.control = ControlTable(dynamodb, control_table, region, clock)
        self.quorum = QuorumTable(dynamodb, quorum_table_name(control_table), region, clock)
        self.region = region
        self.clock = clock

    def read(self, context: Params | None = None, *, with_quorum: bool = False) -> View:
        """Read the control table, and then the quorum table if a tombstone points there.

        The `failover` setting has no say, because regions are not deployed at the same instant.
        `with_quorum` reads the quorum table regardless, to find a scope whose tombstone has not
        replicated to this region.
        """
        deadline = self.clock.monotonic() + READ_SECONDS
        view = self.control.read(context)
        if not (with_quorum or any(state.is_tombstone for state in view.states.values())):
            return view
        try:
            return view.with_quorum_rows(self.quorum.read(deadline, context))
        except TableNotFound:  # scopes with no tombstone can still be written
            return view._replace(is_quorum_deleted=True)

    def record(self, view: View, scope: str, state: ScopeState) -> None:
        """Write a state to its table. Raises `RowChanged` if the row has changed since `view`."""
        (self.quorum if state.automatic else self.control).record(view, scope, state)

    def record_each(self, view: View, states: Mapping[str, ScopeState]) -> list[str]:
        """Write these states at the same time. Returns the scopes whose rows had not changed."""

        def record(scope: str) -> str | None:
            with suppress(RowChanged):
                self.record(view, scope, states[scope])
                return scope
            return None

        return list(filter(None, concurrently(record, states)))

    def record_all(self, view: View, states: Mapping[str, ScopeState]) -> None:
        """As `record_each`, and then raise `RowChanged` if any row had changed."""
        if len(self.record_each(view, states)) < len(states):
            raise RowChanged

    def beat(self, heartbeat: Heartbeat) -> None:
        """Write this region's heartbeat to both tables.

        The quorum table shows it everywhere at once, and the control table only after the lag. The
        quorum table is written first, so that the difference never understates that lag.
        """
        self.quorum.beat(heartbeat)
        self.control.put_row(RegionRow.HEARTBEAT, heartbeat_fields(heartbeat))

    def record_tombstone(self, view: View, scope: str, state: ScopeState) -> None:
        """Point this region's control row at the quorum table, with the epoch of `state`."""
        tombstone = ScopeState(state.epoch, state.owner, state.owner, moved_to=self.quorum.name)
        self.control.record(view, scope, tombstone)

    def seed(self, first_owners: Mapping[str, str]) -> None:
        """Give each scope that has no owner its first, at an epoch below that of any handover."""
        view = self.control.read()
        unowned = sorted(first_owners.keys() - view.states.keys())
        self.record_each(view, {s: ScopeState(Epoch(), first_owners[s]) for s in unowned})


def quorum_table_name(control_table_name: str) -> str:
    return control_table_name.removesuffix("control") + "quorum"
