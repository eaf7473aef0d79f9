"""What the control function does between requests: handovers, and routing controls."""

from sunward_lambdas.control.driver import LAG_MULTIPLE, Driver
from sunward_lambdas.control.peers import STATUS_PATH
from sunward_lambdas.control.recovery import ClusterFailed, RoutingControls
