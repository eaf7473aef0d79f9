"""Sending writes, strong reads and marked reads to the region that owns their items."""

from sunward.stages.routing.advice import AdviceStage
from sunward.stages.routing.forwarder import Forwarder
from sunward.stages.routing.marked import MarkedReadStage, OwnerReads
from sunward.stages.routing.stage import RoutingStage
from sunward.stages.routing.waiting import WaitingLimit
