"""Who may write what: scopes, their epochs, and the control table that records them."""

from sunward.ownership.control import (
    CONTROL_KEY,
    READ_SECONDS,
    Address,
    ControlTable,
    Ownership,
    RowChanged,
    View,
)
from sunward.ownership.scopes import Scope, Scopes
from sunward.ownership.states import (
    DRAIN_SECONDS,
    LAG_MULTIPLE,
    PRIMARY,
    VIEW_SECONDS,
    WRITE_SECONDS,
    Epoch,
    Move,
    ScopeState,
)
