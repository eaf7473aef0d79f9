"""Puts the stages together. This is the only module that knows more than one of them.

Each optional part is imported when it is first needed: every import is paid for at a cold start.
"""

from collections.abc import Callable, Collection
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from botocore.client import BaseClient
from botocore.config import Config
from botocore.session import Session

from sunward.core import (
    MAX_CONCURRENT_REQUESTS,
    Catalog,
    Item,
    Meter,
    Params,
    Stage,
    Table,
    bare_name,
)
from sunward.runtime.settings import Settings
from sunward.stages.naming import NamingStage
from sunward.stages.throttling import ThrottleStage
from sunward.stages.transports.dynamodb import DynamoDBTransport

if TYPE_CHECKING:
    from sunward.ownership import ControlTable, Ownership, Scopes
    from sunward.stages.cache import Connection, Invalidator, Keys, SharedSchemas, Store
    from sunward.stages.sharding import Stamper

TIMEOUTS = Config(
    connect_timeout=1,
    read_timeout=4,
    tcp_keepalive=True,
    max_pool_connections=MAX_CONCURRENT_REQUESTS,
)

_BATCH_SECONDS = 5.0
"""How long the cache may take over a whole batch of stream records, or a page of a flush."""


def regional_client(settings: Settings, session: Session, validate: bool) -> BaseClient:
    config = TIMEOUTS.merge(Config(parameter_validation=validate))
    return session.create_client("dynamodb", settings.region, config=config)


class Assembly:
    def __init__(
        self,
        settings: Settings,
        session: Session,
        meter: Meter,
        client: BaseClient | None = None,
        *,
        serves_callers: bool = True,
        usual_endpoint: bool = False,
        validate: bool = True,
    ) -> None:
        """A function that does not serve callers waits longer for the cache, and never skips it.

        `usual_endpoint` says that `client` has been pointed elsewhere. Cache keys still go by the
        endpoint that the stack's other functions use.

        Without `validate`, DynamoDB refuses an invalid request, and not botocore.
        """
        self.settings = settings
        self.client = client or regional_client(settings, session, validate)
        self.catalog: Catalog = {table.name: table for table in settings.tables.values()}
        self.forget: Callable[[str], None] = lambda name: None
        """Set with `catalog`, for one that learns its tables."""
        self.transport = DynamoDBTransport(self.client)
        self.has_valkey = bool(settings.cache and settings.cache.engine == "valkey")
        self._config: Any = self.client.meta.config
        self._session = session
        self._meter = meter
        self._serves_callers = serves_callers
        self._usual_endpoint = usual_endpoint
        self._validate = validate

    def pipeline(self, own: "Assembly | None" = None) -> Stage:
        """Name, route, cache, shard, throttle, then DynamoDB or DAX.

        `own` adds a cache that a connected function has brought. It sees forwarded writes too.
        """
        stage = self._through_dax(own._through_dax(self.transport) if own else self.transport)
        stage = self._routed(self._cached(self._sharded(self._throttled(stage))))
        stage = own._cached(stage) if own else stage
        return NamingStage(stage, self.settings.tables) if self.settings.tables else stage

    def _through_dax(self, stage: Stage) -> Stage:
        cache = self.settings.cache
        if not cache or cache.engine != "dax":
            return stage
        from sunward.stages.transports.dax import DaxTransport

        region = self.settings.region
        timeout = (self._config.connect_timeout, self._config.read_timeout)
        return DaxTransport(cache.url, self._session, region, stage, self.catalog, timeout)

    def _cached(self, stage: Stage) -> Stage:
        cache, region = self.settings.cache, self.settings.region
        if not cache or not self.has_valkey:
            return stage
        from sunward.stages.cache import CacheStage

        stage = CacheStage(
            stage, self.store, self.keys, self.catalog, cache, region, self._meter, self.forget
        )
        return self._without_stamps(stage)  # a standalone client of 0.1.0 caches them

    def raw(self) -> Stage:
        """The tables as they are stored, stamps and all."""
        return self._throttled(self.transport)

    def stamper(self) -> "Stamper":
        """It needs no cache: a stamp changes no item, and its own record retires the pages."""
        from sunward.stages.sharding import Stamper

        return Stamper(self._routed(self._sharded(self.raw())), self._owns)

    def _owns(self, table: Table, item: Item | None) -> bool:
        """Whether this region owns the item or, given none, any item. Without owners, one does."""
        settings = self.settings
        if not settings.routing.enforced:
            return settings.region == settings.data_region
        scopes = [self.scopes.home(item[table.partition_key.name])] if item else None
        states = self.ownership.view().states
        return any(
            states[scope].owner == settings.region
            for scope in scopes or settings.routing.first_owners
            if scope in states
        )

    def _routed(self, stage: Stage) -> Stage:
        if not self.settings.routing.enforced:
            return stage
        from sunward.stages.routing import RouteStage

        doors = lru_cache(self._door)  # each keeps its connections alive
        region = self.settings.region
        return RouteStage(stage, self.scopes, self.ownership, doors, region, self._meter)

    def _door(self, region: str, url: str) -> Stage:
        from sunward.stages.transports.remote import RemoteTransport

        model = self.client.meta.service_model
        return RemoteTransport.at(url, region, self._session, model, self._validate)

    def _throttled(self, stage: Stage) -> Stage:
        counters = None
        if self.has_valkey:
            from sunward.stages.cache import SharedCounters

            counters = SharedCounters(self.connection, self.keys)
        attempts = self._config.retries.get("total_max_attempts")
        return ThrottleStage(stage, self.catalog, self._meter, counters, attempts)

    def _sharded(self, stage: Stage) -> Stage:
        if not self._sharded_tables:
            return stage
        from sunward.stages.sharding import ShardStage

        return self._without_stamps(ShardStage(stage, self._sharded_tables, self.settings.region))

    def _without_stamps(self, stage: Stage) -> Stage:
        if not self._sharded_tables:
            return stage
        from sunward.stages.sharding import HideStampsStage

        return HideStampsStage(stage, self._sharded_tables)

    @cached_property
    def _sharded_tables(self) -> list[Table]:
        return [table for table in self.settings.tables.values() if table.sharded_indexes]

    def invalidator(self) -> "Invalidator":
        from sunward.stages.cache import Invalidator

        return Invalidator(self.store, self.keys)

    def hide_stamps(self, response: Params, table_names: Collection[str]) -> None:
        """For what does not pass through the pipeline. With no names, it may be any table's."""
        names = set(map(bare_name, table_names))
        if tables := [table for table in self._sharded_tables if not names or table.name in names]:
            from sunward.stages.sharding import hide_stamps

            hide_stamps(response, {stamp for table in tables for stamp in table.stamps})

    def announce(self, table: Table, deadline: float) -> None:
        if self.has_valkey:
            self._schemas.announce(table, deadline)

    def table_changed(self, name: str, arn: str | None, deadline: float) -> None:
        self.forget(name)
        if self.has_valkey:
            self._schemas.changed(name, arn, deadline)

    def close(self) -> None:
        if self.has_valkey:
            self.store.close()

    @cached_property
    def scopes(self) -> "Scopes":
        from sunward.ownership import Scopes

        keys = {table.name: table.partition_key.name for table in self.settings.tables.values()}
        return Scopes(self.settings.routing.homes, keys)

    @cached_property
    def control(self) -> "ControlTable":
        from sunward.ownership import ControlTable

        dynamodb = ThrottleStage(self.transport, {}, self._meter)
        return ControlTable(dynamodb, self.settings.routing.control_table, self.settings.region)

    @cached_property
    def ownership(self) -> "Ownership":
        from sunward.ownership import Ownership

        return Ownership(self.control)

    @cached_property
    def connection(self) -> "Connection":
        from sunward.stages.cache import Connection, servers_for

        assert self.settings.cache
        servers = servers_for(self.settings.cache, self._session, self.settings.region)
        timeout = self.settings.cache.timeout
        if self._serves_callers:
            return Connection(servers, self._meter, timeout)
        return Connection(servers, self._meter, max(timeout, _BATCH_SECONDS), rests=False)

    @cached_property
    def store(self) -> "Store":
        from sunward.stages.cache import Store, backlog_for

        assert self.settings.cache
        backlog = backlog_for(self.settings.cache.url) if self._serves_callers else None
        return Store(self.connection, backlog)

    @cached_property
    def _schemas(self) -> "SharedSchemas":
        from sunward.stages.cache import SharedSchemas

        return SharedSchemas(self.store, self.keys, self.settings.region)

    @cached_property
    def keys(self) -> "Keys":
        from sunward.stages.cache import Keys

        usual = self._usual_endpoint and regional_client(
            self.settings, self._session, self._validate
        )
        return Keys((usual or self.client).meta.endpoint_url)
