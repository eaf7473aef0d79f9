"""What one reading of the control table, and perhaps of the quorum table, shows."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import orjson

from sunward.core.pipeline import Params
from sunward.ownership.rows import (
    HEARTBEAT_PREFIX,
    SCOPE_PREFIX,
    Address,
    Heartbeat,
    QuorumRow,
    RegionRow,
    heartbeat_in,
    quorum_row_in,
    state_in,
)
from sunward.ownership.states import ScopeState

_TIMED_ROWS = RegionRow.HEARTBEAT, RegionRow.TERMS, RegionRow.MONITOR


class View(NamedTuple):
    """One region's knowledge of the owners. Writes of rows are conditional on what a view saw."""

    states: dict[str, ScopeState]
    """Each scope's state, from whichever table decides."""
    replicated: dict[str, ScopeState]
    """Each scope's state with the highest epoch in this region's replica of the control table."""
    quorum: dict[str, QuorumRow]
    """Each scope's row in the quorum table. Empty if that table was not read."""
    addresses: dict[str, Address]
    """By region."""
    rows: dict[tuple[str, str], Params]
    """The fields of every row of the control table, by region and row name."""
    heartbeats: dict[str, Heartbeat]
    """Each region's heartbeat in the quorum table. Empty if that table was not read."""
    is_quorum_deleted: bool = False

    @classmethod
    def of_control_rows(cls, rows: Iterable[Params]) -> Self:
        view = cls({}, {}, {}, {}, {}, {})
        for fields in rows:
            region, row = fields["region"], fields["row"]
            view.rows[region, row] = fields
            if row == RegionRow.ADDRESS:
                known = {name: fields[name] for name in Address._fields if name in fields}
                view.addresses[region] = Address(**known)
            elif row.startswith(SCOPE_PREFIX):
                scope, state = row.removeprefix(SCOPE_PREFIX), state_in(fields, automatic=False)
                if scope not in view.states or state.epoch > view.states[scope].epoch:
                    view.states[scope] = view.replicated[scope] = state
        return view

    def with_quorum_rows(self, rows: Iterable[Params]) -> Self:
        """This view, with the quorum table's state for each scope that the quorum table decides."""
        view = self._replace(states=dict(self.replicated), quorum={}, heartbeats={})
        for fields in rows:
            if (scope := fields["scope"]).startswith(HEARTBEAT_PREFIX):
                view.heartbeats[scope.removeprefix(HEARTBEAT_PREFIX)] = heartbeat_in(fields)
                continue
            row = view.quorum[scope] = quorum_row_in(fields)
            if scope in view.states and _quorum_decides(row.state, view.states[scope]):
                view.states[scope] = row.state
        return view

    def limited_to(self, scopes: Iterable[str]) -> Self:
        return self._replace(states={s: self.states[s] for s in scopes if s in self.states})

    def owner(self, scope: str) -> str | None:
        return self.states[scope].owner if scope in self.states else None

    def heard_from(self, region: str) -> float | None:
        """The time, on that region's clock, of its latest row in the control table's replica."""
        rows = (self.rows.get((region, name)) for name in _TIMED_ROWS)
        return max((row["at"] for row in rows if row), default=None)

    def behind(self, region: str) -> dict[str, list[str]]:
        """For each peer, the tables that the monitor of `region` last found to be behind there."""
        text = self.rows.get((region, RegionRow.MONITOR), {}).get("behind", "{}")
        return dict(orjson.loads(text))

    def unanswered(self, region: str) -> dict[str, float]:
        """For each peer that is not giving `region` its terms, the time at which that began."""
        text = self.rows.get((region, RegionRow.TERMS), {}).get("unanswered", "{}")
        return dict(orjson.loads(text))

    def owned_by(self, region: str) -> dict[str, ScopeState]:
        """The states of the scopes that `region` owns, in any phase."""
        return {scope: state for scope, state in self.states.items() if state.owner == region}


def _quorum_decides(in_quorum: ScopeState, in_control: ScopeState) -> bool:
    """Whether a scope's row in the quorum table outranks its best row in the control table.

    A tombstone in the quorum table hands the decision to the control table, unless the control
    table has only a tombstone too. A switch is then under way, and the later tombstone says which.
    """
    if in_quorum.is_tombstone and not in_control.is_tombstone:
        return False
    return in_quorum.epoch >= in_control.epoch
