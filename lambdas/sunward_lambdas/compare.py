"""`POST /compare`: whether the items written last in this region are the same in another.

The control function calls it before it completes a handover, and every minute for the monitor.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import orjson
from botocore.exceptions import BotoCoreError, ClientError

from sunward.core import (
    Clock,
    Item,
    Params,
    Request,
    Stage,
    Table,
    TableNotFound,
    concurrently,
    fingerprint,
    identity,
)
from sunward.protocol import Code
from sunward.runtime import Settings
from sunward_lambdas.http import Answer, Call, Document, Problem

if TYPE_CHECKING:
    from sunward.stages.cache import RecentWrites, Sample

SAMPLE_ITEMS = 16
"""How many of a table's latest items are compared, unless a handover has more scopes than this."""
LIVE_SAMPLE_ITEMS = 4
"""The sample for a `live` comparison, which is smaller because the monitor makes one a minute."""
SCANNED_ITEMS = 2000
"""The most items that a comparison scans in each region. The tables have equal shares."""

_MOST_SUSPECTS = 50
"""How many of the items that differ between two scans are read again."""
_WAIT_SECONDS = 4
_READ_SECONDS = 2
_CACHE_SECONDS = 2.5
"""How long a handover keeps asking for the sample. It outlasts the cache's circuit breaker."""
_POLL_SECONDS = 0.5

Keys = dict[bytes, Item]
"""Each key, by its identity."""
Images = dict[bytes, bytes]
"""A fingerprint of each item, by the identity of its key."""


class _Unread(Exception):
    """The other region could not be read, or time ran out with keys still unprocessed."""


@dataclass
class Comparer:
    pipeline: Stage
    recent: "RecentWrites | None"
    transport_to: Callable[[str], Stage]
    clock: Clock

    def post(self, call: Call) -> Answer:
        """Answer each table's result, and no item data.

        A result is "same", "different", "uncompared" if nothing could show either, "unread" if the
        other region could not be read, or "failed" if this region could not.
        """
        settings = call.settings
        if not (settings.routing.first_owners and settings.other_regions):
            detail = "No region here hands over to another."
            raise Problem(Code.NOT_SUPPORTED, detail, "It takes owners, and two regions.")
        body = Document(call, "scopes", "to", "live")
        scopes = body.choices("scopes", settings.routing.first_owners)
        remote = self.transport_to(body.choice("to", settings.other_regions))
        live = body.value("live", bool, False)
        stop_at = self.clock.monotonic() + _WAIT_SECONDS
        deadline = min(call.deadline, stop_at + _READ_SECONDS)
        # The reads must not be forwarded. Otherwise the other region would answer a marked read
        # with the owner's copy of the item, and the two would always match.
        request = Request(
            "BatchGetItem", {}, deadline, use_cache=False, is_comparison=True, forward=False
        )

        def compare(table: Table) -> str | None:
            comparison = TableComparison(
                settings, table, scopes, self.pipeline, remote, request, stop_at, live, self.clock
            )
            return comparison.result(self.recent)

        tables = settings.awaited_tables
        results = {
            name: result or "uncompared"
            for name, result in zip(tables, concurrently(compare, tables.values()), strict=True)
            if result or name in settings.tables  # a system with no transactions has no receipts
        }
        return call.answer(200, orjson.dumps({"tables": results}))


@dataclass
class TableComparison:
    """The comparison of one table."""

    settings: Settings
    table: Table
    scopes: Collection[str]
    here: Stage
    there: Stage
    request: Request
    stop_at: float
    live: bool
    """Writes are going on, so a busy item may never be the same in both regions."""
    clock: Clock
    _existing: set[bytes] = field(default_factory=set)
    """The keys of the items that have been seen in this region."""

    def result(self, recent: "RecentWrites | None") -> str | None:
        """The table's result. None if no item was found to compare."""
        try:
            if recent and (sample := self._sample(recent)):
                return self._compare(sample)
            if self.live:
                return "failed" if recent else None
            return self.compare_scans()
        except (ClientError, BotoCoreError):
            return "failed"
        except _Unread as error:
            # A region that runs without receipts does not serve them, and would not consult them.
            is_unserved = isinstance(error.__cause__, TableNotFound)
            return (
                "uncompared" if is_unserved and self.table is self.settings.receipts else "unread"
            )

    def _sample(self, recent: "RecentWrites") -> "Sample | None":
        """The keys to compare. None if the cache is down.

        A handover asks several times, since a scan is a poor substitute for the sample.
        """
        size = LIVE_SAMPLE_ITEMS if self.live else max(SAMPLE_ITEMS, len(self.scopes))
        last_try = self.clock.monotonic() + (0 if self.live else _CACHE_SECONDS)
        while not (sample := recent.sample(self.table, self.scopes, size, self.request.deadline)):
            if self.clock.monotonic() >= last_try:
                break
            self.clock.sleep(_POLL_SECONDS)
        return sample

    def _compare(self, sample: "Sample") -> str | None:
        """Compares the sample's items. A handover also scans, if they may lack the last write."""
        if not self._become_the_same(self._keys(sample.latest + sample.others)):
            return "different"
        # An item that is absent from both regions shows nothing.
        is_same = not self._existing.isdisjoint(self._keys(sample.latest))
        is_sure = is_same and not sample.ends_with_deletion
        scanned = None if self.live or is_sure else self.compare_scans()
        return "same" if is_same and scanned != "different" else scanned

    def compare_scans(self) -> str | None:
        """Compares the first page of a scan in each region.

        A page does not favour recent writes. So it can show that any table is behind, but shows
        that a table is the same only if it holds all of that table.
        """
        (ours, ours_is_whole), (theirs, theirs_is_whole) = concurrently(
            self._scan, (self.here, self.there)
        )
        our_images, their_images = self._images(ours), self._images(theirs)
        keys = self._keys(ours + theirs).items()
        suspects = [(at, key) for at, key in keys if our_images.get(at) != their_images.get(at)]
        if not self._become_the_same(dict(suspects[:_MOST_SUSPECTS])):
            return "different"
        if ours_is_whole and not ours:
            return None
        is_whole = ours_is_whole and theirs_is_whole and len(suspects) <= _MOST_SUSPECTS
        return "same" if is_whole else "uncompared"

    def _scan(self, stage: Stage) -> tuple[list[Item], bool]:
        """The scopes' items on the table's first page, and whether that page is the whole table."""
        limit = SCANNED_ITEMS // len(self.settings.awaited_tables)
        page = self._send(stage, "Scan", TableName=self.table.name, Limit=limit)
        scope_of = partial(self.settings.scope_of, self.table)
        items = [item for item in page["Items"] if scope_of(item) in self.scopes]
        return items, "LastEvaluatedKey" not in page

    def _become_the_same(self, pending: Keys) -> bool:
        """Whether every item is the same in both regions by `stop_at`.

        In a `live` comparison an item also passes if it changes in the other region, which shows
        that replication is working.
        """
        first = None
        while True:
            theirs = self._read(self.there, pending)
            ours = self._read(self.here, pending)
            self._existing.update(ours)
            first = theirs if first is None else first
            pending = {
                at: key
                for at, key in pending.items()
                if ours.get(at) != theirs.get(at)
                and not (self.live and theirs.get(at) != first.get(at))
            }
            if not pending or self.clock.monotonic() >= self.stop_at:
                return not pending
            self.clock.sleep(_POLL_SECONDS)

    def _read(self, stage: Stage, keys: Keys) -> Images:
        name, images = self.table.name, Images()
        left = {name: {"Keys": list(keys.values())}} if keys else {}
        while left:
            response = self._send(stage, "BatchGetItem", RequestItems=left)
            images |= self._images(response["Responses"].get(name, ()))
            left = response.get("UnprocessedKeys", {})
            if left and self.clock.monotonic() >= self.request.deadline:
                raise _Unread
        return images

    def _send(self, stage: Stage, operation: str, **params: object) -> Params:
        try:
            return stage.send(self.request.with_params(params, operation)).response
        except (ClientError, BotoCoreError) as error:
            if stage is self.there:
                raise _Unread from error
            raise

    def _keys(self, items: Iterable[Item]) -> Keys:
        key = self.table.key
        return {identity(key, item): {name: item[name] for name, _ in key} for item in items}

    def _images(self, items: Iterable[Item]) -> Images:
        return {identity(self.table.key, item): fingerprint(item) for item in items}
