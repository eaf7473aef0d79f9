"""The control function's logic: handovers and routing controls."""

from sunward_lambdas.control.driver import Driver
from sunward_lambdas.control.peers import PeerClient
from sunward_lambdas.control.recovery import ClusterFailed, RoutingControls
