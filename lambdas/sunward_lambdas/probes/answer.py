"""How the API function answers a probe."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import orjson
from botocore.exceptions import BotoCoreError, ClientError

from sunward.core import (
    AccessDenied,
    Clock,
    ConditionFailed,
    Request,
    Stage,
    Table,
    TableNotFound,
    TransactionConflict,
    concurrently,
    is_throttle,
    message_of,
)
from sunward.protocol import Code
from sunward.runtime import Settings
from sunward_lambdas.http import Answer, Call, Problem

_TABLE_SECONDS = 1
_DAX_SECONDS = 2.5
"""Longer than for a table, because a new function instance must first find the DAX nodes."""


class Findings(NamedTuple):
    """What stands in the way of this region's writes."""

    failures: list[str]
    """What the region cannot do, such as "write orders". A failover would cure these."""
    failed_tables: list[str]
    """The tables that the failures are about. Empty if a failure affects every table."""
    unusable: list[str]
    """The tables that are missing or forbidden, as they are while a deploy adds or removes one."""


@dataclass
class ProbeAnswers:
    settings: Settings
    dynamodb: Stage
    """A bare transport, so that a probe is not routed, retried or cached."""
    pipeline: Stage
    read_owners: Callable[[], object] | None
    """Reads the owners as a write would, but with no cache. None if ownership is not checked."""
    reaches_cache: Callable[[], bool] | None
    """None unless the cache is a Valkey that is `required_for_writes`."""
    clock: Clock

    def reaches_table(self, *harmless: type[ClientError]) -> bool:
        """Whether the first table can be read, both directly and through DAX if there is one.

        Valkey is not checked, because reads succeed without it.
        """
        if not _works(partial(self._read, self.dynamodb, _TABLE_SECONDS), *harmless):
            return False
        through_dax = partial(self._read, self.pipeline, _DAX_SECONDS)
        return not self.settings.engine.is_proxy or _works(through_dax, *harmless)

    def check_writes(self) -> Findings:
        """Try a write of each table, and whatever else a write needs.

        A strong table is left out. It has no owner, so no move would mend it.
        """
        tables = self.settings.awaited_tables
        needs = self._needs()
        checks = {name: partial(self._write, table) for name, table in tables.items()} | needs
        works = dict(zip(checks, concurrently(lambda run: run(), checks.values()), strict=True))
        unmet = [need for need in needs if not works[need]]
        failed = [name for name in tables if works[name] is False]
        unusable = [name for name in tables if works[name] is None]
        if self.settings.eventual_tables.keys() <= set(unusable):  # no deploy removes every table
            failed, unusable = failed + unusable, []
        failures = [f"write {', '.join(failed)}"] if failed else []
        return Findings(failures + unmet, [] if unmet else failed, unusable)

    def get(self, call: Call) -> Answer:
        """`GET /probe`, which the watchers and the monitors call."""
        found, region = self.check_writes(), self.settings.region
        if found.failures:
            detail = f"{region} cannot {' or '.join(found.failures)}."
            hint = "See `sunward status`."
            raise Problem(Code.UNAVAILABLE, detail, hint, tables=found.failed_tables)
        answer: dict[str, object] = {"status": "ok"}
        if found.unusable:
            detail = (
                f"{region} finds these tables missing or forbidden: {', '.join(found.unusable)}."
            )
            answer |= {"detail": detail, "tables": found.unusable}
        return call.answer(200, orjson.dumps(answer), headers={"Cache-Control": "no-store"})

    def _needs(self) -> dict[str, Callable[[], bool | None]]:
        """The check of each thing that an owner needs, by what fails without it."""
        needs = {
            "read who owns what": self.read_owners and partial(_works, self.read_owners),
            "reach its cache, which writes require": self.reaches_cache,
            "read its first table": self._serves_reads,
        }
        return {need: check for need, check in needs.items() if check}

    def _write(self, table: Table) -> bool | None:
        """Whether the table takes a write. None if it is missing or forbidden.

        The write's condition cannot hold, so it stores nothing and makes no stream record.
        """
        put = {
            "TableName": table.name,
            "Item": table.probe_read["Key"],
            "ConditionExpression": "attribute_exists(#key) AND attribute_not_exists(#key)",
            "ExpressionAttributeNames": {"#key": table.partition_key.name},
        }
        try:
            self.dynamodb.send(Request("PutItem", put, self.clock.monotonic() + _TABLE_SECONDS))
        except (ConditionFailed, TransactionConflict):
            return True
        except (TableNotFound, AccessDenied) as error:
            # DynamoDB also denies access when a table's key is disabled, which no deploy explains.
            return False if "KMS" in message_of(error) else None
        except (ClientError, BotoCoreError) as error:
            return is_throttle(error)
        return True

    def _serves_reads(self) -> bool:
        """As `reaches_table`, except that a deploy may be removing the table that is read."""
        return self.reaches_table(TableNotFound, AccessDenied)

    def _read(self, stage: Stage, seconds: float) -> None:
        table = next(iter(self.settings.tables.values()))
        stage.send(Request("GetItem", table.probe_read, self.clock.monotonic() + seconds))


def _works(step: Callable[[], object], *harmless: type[ClientError]) -> bool:
    try:
        step()
    except harmless:
        return True
    except (ClientError, BotoCoreError) as error:
        # A throttle passes: moving the traffic elsewhere would only throttle the next region.
        return is_throttle(error)
    return True
