"""Rules that span several keys: conflicts, which are errors, and advice, which is not."""

from sunward.config.checks.advice import Advice, advise
from sunward.config.checks.conflicts import all_conflicts
from sunward.config.checks.shards import PARTITION_WRITES, how_to_shard, shard_writes, shards_needed
