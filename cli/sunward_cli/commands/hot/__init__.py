"""`sunward hot`: the key values that were throttled lately, and what would cure each."""
