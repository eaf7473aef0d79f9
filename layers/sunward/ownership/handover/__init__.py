"""Moving a scope to another region. The API function needs none of this."""

from sunward.ownership.handover.evidence import (
    CONFIRM_SECONDS,
    Comparison,
    Evidence,
    NoAnswer,
    SuccessorNotReady,
)
from sunward.ownership.handover.history import Event, events_in
from sunward.ownership.handover.schedule import moves_around
from sunward.ownership.handover.seizure import Drains
from sunward.ownership.handover.steps import AlreadyDraining, Handovers, NotOwner, NotSeizable
from sunward.ownership.handover.switch import begin_switches, is_wanted
from sunward.ownership.handover.watcher import HEARTBEAT_SECONDS, WATCHER_ROW, Watcher
