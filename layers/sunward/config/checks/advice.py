"""Risks in a valid config. `sunward check` and synthesis both report them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from sunward.config.checks.shards import PARTITION_WRITES, how_to_shard, shard_writes, shards_needed
from sunward.config.schema import Config, IndexConfig, TableConfig
from sunward.core.modes import Engine
from sunward.core.options import caching_of

_REGION_SETS = (
    {"us-east-1", "us-east-2", "us-west-2"},
    {"eu-central-1", "eu-west-1", "eu-west-2", "eu-west-3"},
    {"ap-northeast-1", "ap-northeast-2", "ap-northeast-3"},
)
_DAX_ZONES = 3


class Advice(NamedTuple):
    code: str
    where: str
    """The config key or section."""
    finding: str
    fix: str = ""
    """Empty if the finding is only informational."""


def advise(config: Config) -> Iterator[Advice]:
    yield from _regions(config)
    yield from _quorum(config)
    yield from _memory(config)
    if config.cache.engine is Engine.DAX:
        yield from _dax(config)
    for name, table in config.tables.items():
        yield from _versions(config, name)
        yield from _stamping(config, name)
        yield from _local_indexes(f"tables.{name}.local_indexes", table)
        yield from _encryption(config, name)
        for index, settings in table.indexes.items():
            where = f"tables.{name}.indexes.{index}"
            yield from _write_capacity(f"{where}.capacity", table, index)
            yield from _shards_needed(where, settings)
            yield from _unfinished_growth(f"{where}.write_shards", settings)


def _regions(config: Config) -> Iterator[Advice]:
    if config.data_region is None:
        yield Advice(
            "no-data-region",
            "data_region",
            "It is not set, so the tables' stack is in whichever region is listed first. "
            "If that changes, the next deploy tries to make the tables again.",
            f'Set data_region = "{config.tables_region}", and never change it.',
        )
    if config.has_rival_writers:
        yield Advice(
            "any-region",
            "routing.write_mode",
            'With "any-region", a condition sees only its own region\'s copy of an item. Two '
            "conditional writes in different regions can both succeed, and the last writer wins.",
            'Use "one-region" or "your-region" wherever a lost update would matter.',
        )


def _quorum(config: Config) -> Iterator[Advice]:
    is_used = config.has_quorum_table or any(table.is_strong for table in config.tables.values())
    if is_used and not any(set(config.voters) <= each for each in _REGION_SETS):
        yield Advice(
            "quorum-regions",
            "regions",
            f"AWS's pages disagree on whether {', '.join(config.voters)} can form a quorum. "
            "DynamoDB's guide allows them, and CloudFormation's wants three from one set: "
            f"{'; or '.join(', '.join(sorted(each)) for each in _REGION_SETS)}.",
            "Deploy it to a sandbox first, or choose from one set, which also makes the quorum "
            "quicker.",
        )


def _memory(config: Config) -> Iterator[Advice]:
    caching = {name: caching_of(config.cache, each.cache) for name, each in config.tables.items()}
    if ttls := {
        name: each.memory_ttl for name, each in caching.items() if each.enabled and each.memory_ttl
    }:
        yield Advice(
            "memory-tier",
            "memory_ttl",
            f"A read of {', '.join(ttls)} can be {max(ttls.values()):g} s behind another "
            "process's write. The API runs as many processes, so its caller may not read back "
            "what it has just written.",
            "Where that matters, read strongly or with Cache-Control: no-cache, or set "
            "memory_ttl = 0 in that table's cache section.",
        )


def _dax(config: Config) -> Iterator[Advice]:
    nodes, network = config.cache.chosen_nodes, config.network
    crowded = [r for r in config.regions if network.zone_count(r) < _DAX_ZONES <= nodes]
    if crowded:
        example = ", ".join(f'"{crowded[0]}{letter}"' for letter in "abc")
        yield Advice(
            "dax-zones",
            "network.zones",
            f"DAX's {nodes} nodes share two zones in {', '.join(crowded)}, so losing one zone "
            f"can take {math.ceil(nodes / 2)} of them. AWS advises three zones for production.",
            f"Name three for each region, as in zones.{crowded[0]} = [{example}]. If it is "
            "deployed, list its present two first, and expect only new nodes to use the third. "
            "A VPC of your own needs subnets in three.",
        )
    yield Advice(
        "dax-attribute-names",
        "cache.engine",
        "DAX remembers every top-level attribute name for good. Names that are data, such as "
        "ids or timestamps, end by exhausting its memory. The config cannot show whether your "
        "items have any.",
        'Keep such names inside a map attribute, or use engine = "valkey".',
    )


def _versions(config: Config, name: str) -> Iterator[Advice]:
    table = config.tables[name]
    if table.versioned and config.has_rival_writers and not table.is_strong:
        yield Advice(
            "versions-in-any-region",
            f"tables.{name}.versioned",
            'With "any-region", If-Match is a condition, and sees only its own region. Two edits '
            "of one version can both succeed in different regions, and one is then lost.",
            'Use "one-region" or "your-region", or a table with consistency = "strong".',
        )


def _stamping(config: Config, name: str) -> Iterator[Advice]:
    if not config.tables[name].sharded_indexes:
        return
    where = f"tables.{name}.stamp_from_stream"
    if not config.stamps_from_stream(name):
        yield Advice(
            "unstamped-writes",
            where,
            "It is off, so an item written without Sunward, as from the console, stays out of "
            "the table's sharded indexes.",
            f"Write only through Sunward, or run `sunward backfill {name}` after such writes.",
        )
    elif config.has_rival_writers and not config.tables[name].is_strong:
        yield Advice(
            "stamp-may-overwrite",
            where,
            f"A stamp made in {config.tables_region} replicates the whole item. With "
            '"any-region", it can overwrite a newer write from another region.',
            f"Turn it off, unless only {config.tables_region} ever writes the items that are "
            "written without Sunward.",
        )


def _local_indexes(where: str, table: TableConfig) -> Iterator[Advice]:
    if table.local_indexes and not table.existing:
        yield Advice(
            "local-indexes",
            where,
            "A local index limits each partition key to 10 GB and to one partition's throughput, "
            "and cannot be added, changed or removed once its table exists.",
            "Use a global index, unless its queries must be strongly consistent.",
        )


def _encryption(config: Config, name: str) -> Iterator[Advice]:
    table = config.tables[name]
    if table.kms_keys and config.cache.engine.has_nodes and table.cache.enabled:
        yield Advice(
            "cached-without-kms",
            f"tables.{name}.kms_keys",
            "The cache keeps copies of its items under a key of AWS's own, and goes on serving "
            "them until their TTL if yours is disabled.",
            f"If your key must cover every copy, set tables.{name}.cache.enabled = false.",
        )


def _write_capacity(where: str, table: TableConfig, index: str) -> Iterator[Advice]:
    own = table.index_capacity(index)
    for key in ("min_writes", "max_writes"):
        units, tables_units = getattr(own, key), getattr(table.capacity, key)
        if units and units < (tables_units or math.inf):
            theirs = f"is {tables_units:,}" if tables_units else "is unlimited"
            yield Advice(
                "index-write-capacity",
                f"{where}.{key}",
                f"It is {units:,}, and the table's {theirs}. When an index cannot keep up, "
                "DynamoDB refuses writes to its table.",
                "Remove it, so that the index takes the table's, unless few writes touch "
                "this index.",
            )


def _shards_needed(where: str, index: IndexConfig) -> Iterator[Advice]:
    if not (index.expected_writes and index.busiest_key_share):
        return
    # Rounded first, or 25,000 * 0.14 would be a little over 3,500.
    busiest = math.ceil(round(index.expected_writes * index.busiest_key_share, 6))
    needed = shards_needed(busiest)
    finding = (
        f"Its busiest key takes {busiest:,} write units a second, so it needs "
        f"{f'{needed:,} shards' if needed > 1 else 'no shards'}. It has {index.shards or 'none'}. "
        f"That allows each shard {shard_writes():g} of a partition's {PARTITION_WRITES:,} units, "
        "and assumes that expected_writes is the peak of all regions together, with a change to "
        "the index's key counted twice."
    )
    if needed <= (index.shards or 1):
        yield Advice("enough-shards", where, finding)
        return
    fix = how_to_shard(needed, index.write_shards or index.shards)
    yield Advice("too-few-shards", where, finding, fix)


def _unfinished_growth(where: str, index: IndexConfig) -> Iterator[Advice]:
    if index.write_shards:
        yield Advice(
            "write-shards-set",
            where,
            f"It is still set: queries read {index.shards} shards, and writes use "
            f"{index.write_shards}.",
            f"Once every region runs with shards = {index.shards}, remove it and deploy again.",
        )
