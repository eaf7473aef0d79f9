"""How many shards a key value needs. `sunward check` and `sunward hot` share the rule."""

import math

from sunward.config.schema import MAX_SHARDS

PARTITION_WRITES = 1000


def shard_writes(partition_writes: float = PARTITION_WRITES) -> float:
    """Half, as bursts exceed an average, and two shards can land on one partition."""
    return partition_writes / 2


def shards_needed(units: float, partition_writes: float = PARTITION_WRITES) -> int:
    return math.ceil(units / shard_writes(partition_writes))


def how_to_shard(needed: int, write_shards: int | None) -> str:
    """`write_shards` is how many shards take writes now, if the index has any."""
    if needed > MAX_SHARDS:
        return f"An index can have {MAX_SHARDS} shards: choose a partition key with more values."
    if write_shards:
        return (
            f"Set shards = {needed}. If the index is deployed, also set write_shards = "
            f"{write_shards}, and remove that in a second deploy."
        )
    return (
        f"Set shards = {needed}. If the index is deployed, its key cannot change: "
        "add a sharded one beside it, and backfill."
    )
