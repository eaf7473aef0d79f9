"""The stream function, deployed as "invalidator". It passes each change to its consumers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from botocore.session import Session

from sunward.core import Clock, StreamChange, Table, wire
from sunward.runtime import (
    EmbeddedMetrics,
    Settings,
    ValkeyCache,
    open_cache,
    open_dynamodb,
    open_recent_writes,
)
from sunward.stages.cache import CacheUnreachable, Store, invalidate_changes
from sunward_lambdas.handlers import entry_point
from sunward_lambdas.logs import logger, traceback_of

Consumer = Callable[[Sequence[StreamChange]], None]
"""Takes one batch of changes, in the stream's order.

If a consumer raises, the later ones do not run, and Lambda delivers the whole batch again to all
of them. So a consumer must be safe to repeat, and one that keeps failing blocks its stream.
"""


@dataclass
class StreamHandler:
    tables: Mapping[str, Table]
    """By physical name."""
    consumers: Sequence[Consumer]
    metrics: EmbeddedMetrics
    clock: Clock

    def handle(self, event: Mapping[str, Any], context: object) -> None:
        try:
            self._consume(event["Records"])
        except CacheUnreachable:
            raise
        except Exception as error:
            # Lambda logs the message of what is raised, and this error's could quote an item.
            logger.error("Sunward has a bug.", traceback=traceback_of(error))
            raise RuntimeError(f"The batch failed on {type(error).__name__}.") from None
        finally:
            self.metrics.flush()

    def _consume(self, records: Sequence[Mapping[str, Any]]) -> None:
        changes = [change for record in records if (change := self._change(record))]
        for consume in self.consumers:
            consume(changes)
        self.metrics("StreamRecords", len(changes), {})
        if records:
            oldest = records[0]["dynamodb"]["ApproximateCreationDateTime"]
            self.metrics("InvalidatorLag", max(self.clock.time() - oldest, 0) * 1000, {})

    def _change(self, record: Mapping[str, Any]) -> StreamChange | None:
        name = record["eventSourceARN"].split("/")[1]
        if name not in self.tables:
            # A deploy that removes a table can update this function before its event source.
            logger.warning("Skipped a record of a table that is not configured.", table=name)
            return None
        images = record["dynamodb"]
        wire.decode_binary(images)
        table = self.tables[name]
        return StreamChange(table, images["Keys"], images.get("OldImage"), images.get("NewImage"))


def _invalidate(store: Store, receipts: Table | None, changes: Sequence[StreamChange]) -> None:
    """Invalidates the changed items. Receipts are never cached, and are followed for handovers."""
    invalidate_changes(store, [change for change in changes if change.table is not receipts])


def build(settings: Settings, session: Session, clock: Clock) -> StreamHandler:
    metrics, tables = EmbeddedMetrics(settings.name, clock), settings.tables.values()
    dynamodb = open_dynamodb(settings, session, clock)
    opened = open_cache(settings, dynamodb, session, metrics, clock, background=True)
    # They run in this order. Invalidation is first, since readers see stale answers until it ends.
    consumers: list[Consumer] = []
    if isinstance(opened, ValkeyCache):
        consumers.append(partial(_invalidate, opened.store, settings.receipts))
    if recent := open_recent_writes(settings, opened, clock):
        consumers.append(recent.record)
    if any(table.stamp_from_stream for table in tables):
        from sunward_lambdas.stamping import build_stamper, stamp_changes

        stamper = build_stamper(settings, dynamodb, opened, session, metrics, clock)
        consumers.append(lambda changes: stamp_changes(stamper, changes, metrics, clock))
    followed = {table.name: table for table in (*tables, *settings.awaited_tables.values())}
    return StreamHandler(followed, consumers, metrics, clock)


handler = entry_point(build)
