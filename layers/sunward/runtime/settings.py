"""The settings a function runs with: a file made from the config, plus what only a deploy knows."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from sunward.core import (
    Cache,
    Engine,
    Index,
    KeyAttribute,
    RoutingOptions,
    Table,
    TableCache,
    WriteMode,
)

FILE_NAME = "settings.json"
"""The layer build puts the file at the top of the `sunward` package."""

FILE_VARIABLE = "SUNWARD_SETTINGS"
"""Names another file, for code that runs outside the layer."""

TABLE_ARN_PREFIX_VARIABLE = "SUNWARD_TABLE_ARN_PREFIX"
"""`arn:{partition}:dynamodb:{region}:{account}:table/`"""

CACHE_URL_VARIABLE = "SUNWARD_CACHE_URL"
"""`valkeys://{user}@{host}:{port}`, `valkey://` without TLS, or `daxs://…`. Unset: no cache."""

CACHE_READER_URL_VARIABLE = "SUNWARD_CACHE_READER_URL"
"""The replicas' address, when they are to be read outside cluster mode."""

CACHE_IAM_VARIABLE = "SUNWARD_CACHE_IAM_NAME"
"""The replication group's id. When set, the URL's user authenticates with IAM."""

SIGN_IN_ROLE_VARIABLE = "SUNWARD_SIGN_IN_ROLE"
"""The ARN of the role that `POST /sign-in` issues credentials of."""

RECOVERY_VARIABLE = "SUNWARD_RECOVERY_CONTROLLER"
"""JSON: the cluster's `endpoints`, and the ARNs of the routing `controls`, both by region."""


class _DeployedCache(Cache):
    def __post_init__(self) -> None:
        """The config's checks have run instead. They allow more, such as TTLs for DAX."""


class Schedule(NamedTuple):
    time_zone: str
    moves: Mapping[str, str]
    """Regions, by `HH:MM`."""


@dataclass(frozen=True, kw_only=True)
class Routing(RoutingOptions):
    write_mode: WriteMode = WriteMode.ANY_REGION
    enforced: bool = False
    """Whether writes are checked. With one region and one scope, there is nothing to check."""
    has_moving_primary: bool = False
    homes: Mapping[str, str] = field(default_factory=dict)
    """Scopes, by the prefix of their partition keys."""
    first_owners: Mapping[str, str] = field(default_factory=dict)
    """By scope."""
    control_table: str = ""
    schedule: Schedule | None = None


class Settings(NamedTuple):
    name: str
    region: str
    regions: tuple[str, ...]
    tables: Mapping[str, Table]
    """By the name that callers use."""
    cache: Cache | None
    arn_prefix: str = ""
    data_region: str = ""
    routing: Routing = Routing()
    cache_iam_name: str | None = None
    sign_in_role: str = ""
    recovery_controller: str = ""

    @property
    def engine(self) -> Engine:
        return Engine.of(self.cache.url.strip()) if self.cache else Engine.NONE


def load_settings() -> Settings:
    path = Path(os.environ.get(FILE_VARIABLE) or Path(__file__).parents[1] / FILE_NAME)
    return parse_settings(orjson.loads(path.read_bytes()), os.environ)


def parse_settings(document: Mapping[str, Any], environ: Mapping[str, str]) -> Settings:
    arn_prefix = environ[TABLE_ARN_PREFIX_VARIABLE]
    url, reader_url = environ.get(CACHE_URL_VARIABLE), environ.get(CACHE_READER_URL_VARIABLE)
    return Settings(
        name=document["name"],
        region=environ["AWS_REGION"],
        regions=tuple(document["regions"]),
        tables={name: _table(table, arn_prefix) for name, table in document["tables"].items()},
        cache=_DeployedCache(url, reader_url=reader_url, **document["cache"]) if url else None,
        arn_prefix=arn_prefix,
        data_region=document["data_region"],
        routing=_routing(**document["routing"]),
        cache_iam_name=environ.get(CACHE_IAM_VARIABLE),
        sign_in_role=environ.get(SIGN_IN_ROLE_VARIABLE, ""),
        recovery_controller=environ.get(RECOVERY_VARIABLE, ""),
    )


def _routing(write_mode: str, schedule: Mapping[str, Any] | None, **routing: Any) -> Routing:
    daily = Schedule(**schedule) if schedule else None
    return Routing(**routing, write_mode=WriteMode(write_mode), schedule=daily)


def _table(table: Mapping[str, Any], arn_prefix: str) -> Table:
    return Table(
        table["name"],
        *_key(table),
        arn=arn_prefix + table["name"],
        indexes={name: _index(name, index) for name, index in table["indexes"].items()},
        caching=TableCache(**table["caching"]),
        **table["options"],
    )


def _index(name: str, index: Mapping[str, Any]) -> Index:
    return Index(name, *_key(index), index["shards"], index["write_shards"], index["shards"] > 0)


def _key(keyed: Mapping[str, Any]) -> tuple[KeyAttribute, KeyAttribute | None]:
    sort_key = keyed["sort_key"]
    return KeyAttribute(*keyed["partition_key"]), KeyAttribute(*sort_key) if sort_key else None
