"""The settings of a client that runs on its own."""

from collections.abc import Container, Mapping
from dataclasses import KW_ONLY, dataclass, field
from urllib.parse import urlsplit

from sunward.core import Caching, Table
from sunward.runtime import CacheSettings

_VALKEY_SCHEMES = ("valkey", "valkeys", "redis", "rediss")
_DAX_SCHEMES = ("dax", "daxs")
_LONGEST = 365 * 24 * 3600


@dataclass(frozen=True, kw_only=True)
class TableCache:
    """How one table differs from the rest of a `Cache`."""

    enabled: bool = True
    item_ttl: float | None = None
    query_ttl: float | None = None
    keep_pages: bool = False
    """Writes leave this table's pages until their TTL, as with DAX."""

    def __post_init__(self) -> None:
        _check_seconds(item_ttl=self.item_ttl or 0, query_ttl=self.query_ttl or 0)


@dataclass(frozen=True)
class Cache:
    """A cache, and how to use it. Times are in seconds."""

    url: str = field(repr=False)
    """`valkey://[user:password@]host:port`, `valkeys://…` for TLS, or a DAX cluster's `daxs://…`."""
    _: KW_ONLY
    item_ttl: float = 300
    """0 keeps an item until it is evicted or written."""
    query_ttl: float = 300
    """0 turns the query cache off."""
    tables: Mapping[str, TableCache] = field(default_factory=dict)
    settle: float = 2
    """How long an index may lag behind its table."""
    timeout: float = 0.5
    required_for_writes: bool = False
    """Fail a write that cannot reach the cache, as DAX does."""
    cluster: bool = False
    read_from_replicas: bool = False
    """A read may then miss a write that has just returned."""
    reader_url: str | None = field(default=None, repr=False)
    """The replicas' address, outside cluster mode."""

    def __post_init__(self) -> None:
        _check_seconds(
            item_ttl=self.item_ttl,
            query_ttl=self.query_ttl,
            settle=self.settle,
            timeout=self.timeout,
        )
        if not self.timeout:
            raise ValueError("timeout is 0: give the cache some time, such as 0.5")
        for url in (self.url, self.reader_url or self.url):
            parts = urlsplit(url.strip())
            if parts.scheme not in _VALKEY_SCHEMES + _DAX_SCHEMES or not parts.hostname:
                raise ValueError(
                    "Give the cache's URL as valkey://host:6379, valkeys://… or daxs://…"
                )
        if not all(isinstance(table, TableCache) for table in self.tables.values()):
            raise TypeError("tables must map each table's name to a sunward.TableCache")
        if bool(self.reader_url) != (self.read_from_replicas and not self.cluster):
            raise ValueError(
                "Give reader_url when, and only when, reading replicas outside a cluster"
            )
        if _is_dax(self.url):
            _check_dax_can_honour(self)


def _check_seconds(**times: float) -> None:
    for name, value in times.items():
        if not (isinstance(value, int | float) and 0 <= value <= _LONGEST):
            raise ValueError(f"{name} is {value!r}: give seconds, from 0 to a year")


def _is_dax(url: str) -> bool:
    return urlsplit(url.strip()).scheme in _DAX_SCHEMES


def _check_dax_can_honour(cache: Cache) -> None:
    changed = [
        name
        for name in ("item_ttl", "query_ttl", "settle", "timeout", "cluster", "read_from_replicas")
        if getattr(cache, name) != getattr(Cache, name)
    ]
    changed += [
        f"tables[{name!r}]"
        for name, table in cache.tables.items()
        if table != TableCache(enabled=table.enabled)
    ]
    if changed:
        raise ValueError(f"DAX takes its settings from its cluster: remove {', '.join(changed)}")


def cache_settings(cache: Cache) -> CacheSettings:
    return CacheSettings(
        url=cache.url.strip(),
        reader_url=cache.reader_url and cache.reader_url.strip(),
        engine="dax" if _is_dax(cache.url) else "valkey",
        cluster=cache.cluster,
        read_from_replicas=cache.read_from_replicas,
        required_for_writes=cache.required_for_writes,
        settle=cache.settle,
        timeout=cache.timeout,
    )


def caching_of(cache: Cache, excluded: Container[str], table: Table) -> Caching:
    """`excluded` holds the names of tables that are never cached, whatever `cache` says."""
    own = cache.tables.get(table.name, TableCache())
    return Caching(
        own.enabled and table.name not in excluded,
        cache.item_ttl if own.item_ttl is None else own.item_ttl,
        cache.query_ttl if own.query_ttl is None else own.query_ttl,
        own.keep_pages,
    )
