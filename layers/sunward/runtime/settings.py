"""The settings a function runs with: a file made from the config, plus what only a deploy knows."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from sunward.core import Caching, Index, KeyAttribute, Table

FILE_NAME = "settings.json"
"""The layer build puts the file beside this module."""

FILE_VARIABLE = "SUNWARD_SETTINGS"
"""Names another file, for code that runs outside the layer."""

TABLE_ARN_PREFIX_VARIABLE = "SUNWARD_TABLE_ARN_PREFIX"
"""`arn:{partition}:dynamodb:{region}:{account}:table/`"""

CACHE_URL_VARIABLE = "SUNWARD_CACHE_URL"
"""`valkeys://{user}@{host}:{port}`, `valkey://` without TLS, or `daxs://…`. Unset: no cache."""

CACHE_READER_URL_VARIABLE = "SUNWARD_CACHE_READER_URL"
"""The replicas' address, when they are to be read outside cluster mode."""

CACHE_IAM_VARIABLE = "SUNWARD_CACHE_IAM_NAME"
"""The replication group's id. When set, the URL's user signs in with IAM."""

SIGN_IN_ROLE_VARIABLE = "SUNWARD_SIGN_IN_ROLE"
"""The ARN of the role that `POST /sign-in` lends out."""

RECOVERY_VARIABLE = "SUNWARD_RECOVERY_CONTROLLER"
"""JSON: the cluster's `endpoints`, and the ARNs of the routing `controls`, both by region."""


class CacheSettings(NamedTuple):
    url: str
    iam_name: str | None = None
    reader_url: str | None = None
    engine: str = "valkey"
    cluster: bool = False
    read_from_replicas: bool = False
    required_for_writes: bool = False
    settle: float = 2
    timeout: float = 0.5


PRIMARY = "primary"
"""The one scope of `one-region`. Control rows are named after it."""

MAX_REPLICATION_WAIT = 300
"""Seconds. Writes stop for this long, so a handover that needs more is refused."""


class Schedule(NamedTuple):
    time_zone: str
    moves: Mapping[str, str]
    """Regions, by `HH:MM`."""


class Routing(NamedTuple):
    write_mode: str = "any-region"
    enforced: bool = False
    """Whether writes are checked. With one region and one scope, there is nothing to check."""
    homes: Mapping[str, str] = {}
    """Scopes, by the prefix of their partition keys."""
    first_owners: Mapping[str, str] = {}
    """By scope."""
    control_table: str = ""
    replication_wait: float = 0
    schedule: Schedule | None = None


class Settings(NamedTuple):
    name: str
    region: str
    regions: tuple[str, ...]
    tables: Mapping[str, Table]
    """By the name that callers use."""
    cache: CacheSettings | None
    arn_prefix: str = ""
    data_region: str = ""
    routing: Routing = Routing()


def load_settings() -> Settings:
    path = Path(os.environ.get(FILE_VARIABLE) or Path(__file__).with_name(FILE_NAME))
    return parse_settings(orjson.loads(path.read_bytes()), os.environ)


def parse_settings(document: Mapping[str, Any], environ: Mapping[str, str]) -> Settings:
    arn_prefix = environ[TABLE_ARN_PREFIX_VARIABLE]
    url = environ.get(CACHE_URL_VARIABLE)
    iam_name, reader_url = environ.get(CACHE_IAM_VARIABLE), environ.get(CACHE_READER_URL_VARIABLE)
    return Settings(
        name=document["name"],
        region=environ["AWS_REGION"],
        regions=tuple(document["regions"]),
        tables={name: _table(table, arn_prefix) for name, table in document["tables"].items()},
        cache=CacheSettings(url, iam_name, reader_url, **document["cache"]) if url else None,
        arn_prefix=arn_prefix,
        data_region=document["data_region"],
        routing=_routing(**document["routing"]),
    )


def _routing(schedule: Mapping[str, Any] | None, **routing: Any) -> Routing:
    return Routing(**routing, schedule=Schedule(**schedule) if schedule else None)


def _table(table: Mapping[str, Any], arn_prefix: str) -> Table:
    return Table(
        table["name"],
        *_key(table),
        arn=arn_prefix + table["name"],
        indexes={name: _index(name, index) for name, index in table["indexes"].items()},
        caching=Caching(**table["caching"]),
        stamps_from_stream=table["stamps_from_stream"],
    )


def _index(name: str, index: Mapping[str, Any]) -> Index:
    return Index(name, *_key(index), index["shards"], index["write_shards"], index["shards"] > 0)


def _key(keyed: Mapping[str, Any]) -> tuple[KeyAttribute, KeyAttribute | None]:
    sort_key = keyed["sort_key"]
    return KeyAttribute(*keyed["partition_key"]), KeyAttribute(*sort_key) if sort_key else None
