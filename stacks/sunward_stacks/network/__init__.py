"""A region's VPC, and where in it the functions run."""

from sunward_stacks.network.vpc import Network, Placement
