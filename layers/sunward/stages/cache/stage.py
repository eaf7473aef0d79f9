"""Sends reads and writes through the cache, and everything else past it."""

from collections.abc import Callable

from sunward.core import READS, WRITES, Catalog, Meter, Reply, Request, Stage
from sunward.runtime import CacheSettings
from sunward.stages.cache.keys import Keys
from sunward.stages.cache.plans import Planner
from sunward.stages.cache.reads import Reader
from sunward.stages.cache.schemas import SharedSchemas
from sunward.stages.cache.store import Store
from sunward.stages.cache.writes import Writer


class CacheStage:
    def __init__(
        self,
        following: Stage,
        store: Store,
        keys: Keys,
        catalog: Catalog,
        settings: CacheSettings,
        region: str,
        meter: Meter,
        forget: Callable[[str], None] = lambda name: None,
    ) -> None:
        """`forget` makes a catalog that learns its tables describe one again."""
        self._following = following
        planner = Planner(catalog, keys, settings.settle)
        reader = Reader(
            following, store, planner, forget, region, meter, settings.read_from_replicas
        )
        schemas = SharedSchemas(store, keys, region)
        writer = Writer(
            following, store, catalog, forget, keys, schemas, settings.required_for_writes
        )
        self._by_operation: dict[str, Stage] = {
            **dict.fromkeys(READS, reader),
            **dict.fromkeys(WRITES, writer),
        }

    def send(self, request: Request) -> Reply:
        return self._by_operation.get(request.operation, self._following).send(request)
