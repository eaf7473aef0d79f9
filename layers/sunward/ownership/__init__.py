"""Who may write what: scopes, their epochs, and the tables that record them."""

from sunward.ownership.control import (
    Address,
    ControlTable,
    NoQuorum,
    RowChanged,
    View,
    forced_at,
    quorum_table_name,
)
from sunward.ownership.owners import Ownership
from sunward.ownership.rows import CONTROL_KEY, QUORUM_KEY
from sunward.ownership.scopes import Scope, Scopes
from sunward.ownership.states import (
    DRAIN_SECONDS,
    FAILOVER_INTERVAL,
    LAG_MULTIPLE,
    LATE_SECONDS,
    PRIMARY,
    SILENT_SECONDS,
    VIEW_SECONDS,
    WRITE_SECONDS,
    Epoch,
    Move,
    ScopeState,
)
