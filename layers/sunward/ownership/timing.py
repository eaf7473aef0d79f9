"""The durations on which every region must agree."""

VIEW_SECONDS = 2.0
"""How long a view of the owners permits writes, counted from when its read began."""

WRITE_SECONDS = 5.0
"""How long one attempt at a write may take, counted from its check of the owner."""

DRAIN_SECONDS = VIEW_SECONDS + WRITE_SECONDS + 1
"""How long after an owner is told to stop its last write can still land.

The extra second allows for clock skew. No other region may write until a drain has passed.
"""

ASK_SECONDS = 2.0
"""How long a region waits for a peer to say which terms it knows of."""

FAILOVER_INTERVAL = 600
"""The fewest seconds between two automatic failovers of one scope."""

LATE_SECONDS = 60
"""The replication lag at which a person should look. The usual lag is about a second."""

LAG_MULTIPLE = 10
"""A planned handover waits this many times the recent replication lag, as AWS advises."""
