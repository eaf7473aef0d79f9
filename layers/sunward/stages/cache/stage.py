"""Sends reads and writes through the cache, and everything else past it."""

from sunward.core import READS, WRITES, CacheOptions, Catalog, Clock, Meter, Reply, Request, Stage
from sunward.stages.cache.reads import Reader
from sunward.stages.cache.store import Store
from sunward.stages.cache.writes import Writer


class CacheStage:
    def __init__(
        self,
        following: Stage,
        store: Store,
        catalog: Catalog,
        options: CacheOptions,
        region: str,
        meter: Meter,
        clock: Clock,
    ) -> None:
        self._following = following
        reader = Reader(following, store, catalog, options, region, meter, clock)
        writer = Writer(following, store, catalog, options, region, clock)
        self._by_operation: dict[str, Stage] = {
            **dict.fromkeys(READS, reader),
            **dict.fromkeys(WRITES, writer),
        }

    def send(self, request: Request) -> Reply:
        return self._by_operation.get(request.operation, self._following).send(request)
