"""The settings file that functions read in place of the config. `sunward.runtime` parses it."""

from typing import Any

import orjson

from sunward.config.schema.root import Config
from sunward.config.schema.tables import IndexConfig, KeyedConfig, TableConfig


def settings_json(config: Config) -> bytes:
    return orjson.dumps(
        {
            "name": config.name,
            "regions": config.regions,
            "data_region": config.tables_region,
            "routing": {
                **config.routing.model_dump(include={"write_mode", "replication_wait", "schedule"}),
                "enforced": config.checks_ownership,
                "homes": config.scopes_by_prefix,
                "first_owners": config.first_owners,
                "control_table": config.control_table_name,
            },
            "cache": {
                "cluster": config.cache.node_groups > 1,
                **config.cache.model_dump(
                    include={
                        "engine",
                        "settle",
                        "timeout",
                        "read_from_replicas",
                        "required_for_writes",
                    }
                ),
            },
            "tables": {name: _table(config, name, table) for name, table in config.tables.items()},
        }
    )


def _table(config: Config, name: str, table: TableConfig) -> dict[str, Any]:
    return {
        "name": config.physical_name(name),
        **_key(table),
        "indexes": {index: _index(settings) for index, settings in table.indexes.items()},
        "stamps_from_stream": config.stamps_from_stream(name),
        "caching": {
            **config.cache.model_dump(include={"item_ttl", "query_ttl"}),
            **table.cache.model_dump(exclude_none=True),
        },
    }


def _index(index: IndexConfig) -> dict[str, Any]:
    shards = index.shards or 0
    return {**_key(index), "shards": shards, "write_shards": index.write_shards or shards}


def _key(keyed: KeyedConfig) -> dict[str, Any]:
    return {
        "partition_key": list(keyed.partition_key),
        "sort_key": keyed.sort_key and list(keyed.sort_key),
    }
