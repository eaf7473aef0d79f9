"""Moving a scope to another region. Only the control function needs this."""

from sunward.ownership.handover.probe import PROBE_SECONDS, NoAnswer, Probe, SuccessorNotReady
from sunward.ownership.handover.steps import AlreadyDraining, Handovers, NotOwner, moves_around
