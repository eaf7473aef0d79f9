"""The invalidator function: follows this region's streams, to retire answers and stamp items."""

import time
from collections.abc import Mapping
from functools import cache
from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session, get_session

from sunward.core import identity, wire
from sunward.runtime import Assembly, EmbeddedMetrics, Settings, load_settings
from sunward.stages.cache import Change
from sunward_lambdas.logs import logger

STAMPING_SECONDS = 10


class StreamHandler:
    """A batch succeeds or fails whole: it is safe to repeat."""

    def __init__(self, settings: Settings, session: Session) -> None:
        self._tables = {table.name: table for table in settings.tables.values()}
        self._metrics = EmbeddedMetrics(settings.name)
        assembly = Assembly(settings, session, self._metrics, serves_callers=False)
        self._invalidator = assembly.invalidator() if assembly.has_valkey else None
        stamps = any(table.stamps_from_stream for table in self._tables.values())
        self._stamper = assembly.stamper() if stamps else None

    def handle(self, event: Mapping[str, Any]) -> None:
        records = event["Records"]
        changes = [change for record in records if (change := self._change(record))]
        try:
            if self._invalidator:
                self._invalidator.handle(changes)
            self._stamp(changes)
            self._metrics("StreamRecords", len(changes), {})
            if records:
                oldest = records[0]["dynamodb"]["ApproximateCreationDateTime"]
                self._metrics("InvalidatorLag", max(time.time() - oldest, 0) * 1000, {})
        finally:
            self._metrics.flush()

    def _stamp(self, changes: list[Change]) -> None:
        """Failing the batch would hold up invalidation, so what cannot be stamped is alarmed."""
        if not self._stamper:
            return
        deadline = time.monotonic() + STAMPING_SECONDS
        latest = {(each.table.name, identity(each.table.key, each.key)): each for each in changes}
        for table, _, _, item in latest.values():
            if not (item and table.stamps_from_stream):
                continue
            try:
                if not self._stamper.is_due(table, item):
                    continue
                if stamped := time.monotonic() < deadline:
                    self._stamper.stamp(table, item, deadline)
            except (ClientError, BotoCoreError) as error:
                stamped = False
                logger.warning("A stamp failed.", table=table.name, error=type(error).__name__)
            self._metrics("StampedItems" if stamped else "UnstampedItems", 1, {"table": table.name})

    def _change(self, record: Mapping[str, Any]) -> Change | None:
        name = record["eventSourceARN"].split("/")[1]
        if name not in self._tables:
            # A deploy that removes a table can reach this function before its event source.
            logger.warning("Skipped a record of a table that is not configured.", table=name)
            return None
        images = record["dynamodb"]
        wire.decode_binary(images)
        table = self._tables[name]
        return Change(table, images["Keys"], images.get("OldImage"), images.get("NewImage"))


@cache
def _stream_handler() -> StreamHandler:
    return StreamHandler(load_settings(), get_session())


def handler(event: dict[str, Any], context: LambdaContext) -> None:
    _stream_handler().handle(event)
