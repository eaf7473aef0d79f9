"""The markers that one `sunward.connect` client keeps, in memory, for its own writes.

The client does not know any table's key. So a write marks every attribute that could be part of a
key, and a read meets a marker if all of its key attributes are marked. At worst, a read is strong
when it need not be.
"""

import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, cast

from sunward.core.clock import Clock
from sunward.core.concurrency import after_fork
from sunward.core.expressions import queried_values
from sunward.core.malformed import Malformed, reads_request
from sunward.core.operations import bare_name, changes_in, keys_in, reads_in
from sunward.core.pipeline import Request
from sunward.core.schema import MAX_PARTITION_KEY_BYTES, KeyAttribute, KeyType
from sunward.core.shared import LONGEST_MARK_SECONDS
from sunward.core.values import Item, key_bytes

MAX_MARKERS = 100_000
"""The most markers that are kept.

Past this, the oldest marker is dropped. If that marker is still recent, every read counts as marked
for as long as the marker would have been recent.
"""

UNKNOWN_REGION = "?"
"""Stands for the region of a write that got no answer."""


class _Marker(NamedTuple):
    write_number: int
    expires_at: float
    recent_until: float
    region: str
    earlier: tuple[tuple[str, float], ...] = ()
    """Each other region that took an earlier write, with when its marker would have expired."""


class Met(NamedTuple):
    """What the markers say of one read."""

    write_number: int
    """The number of the client's latest write that the read must reflect."""
    is_recent: bool
    """A write is younger than the time that the owner's answer gave."""
    regions: set[str]
    """The regions that took the writes."""


class ClientMarkers:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._markers: OrderedDict[int, _Marker] = OrderedDict()
        """By name, oldest first."""
        self._write_count = 0
        self._all_recent_until = 0.0
        self._new_lock()
        after_fork(self._new_lock)

    def mark(self, write: Request, region: str, seconds: float) -> None:
        """Marks what the write changes. The markers count as recent for `seconds`."""
        try:
            written = changes_in(write.operation, write.params)
            names = [name for each in written for name in _names(each.table_name, each.attributes)]
        except Malformed:  # then nothing was written
            return
        markers = self._markers
        with self._lock:
            now = self._clock.monotonic()
            self._write_count += 1
            expires_at = now + LONGEST_MARK_SECONDS
            new = _Marker(self._write_count, expires_at, now + seconds, region)
            for name in names:
                markers[name] = _merged(markers.pop(name, new), new)
            while markers and (
                len(markers) > MAX_MARKERS or next(iter(markers.values())).expires_at < now
            ):
                dropped = markers.popitem(last=False)[1]
                self._all_recent_until = max(self._all_recent_until, dropped.recent_until)

    def met_by(self, read: Request) -> Met | None:
        """What the markers say of the items that the read asks for. None if it meets no marker."""
        now, met, regions = self._clock.monotonic(), list[_Marker](), set[str]()
        with suppress(Malformed), self._lock:
            for names in _names_read(read) if self._markers else ():
                if now < self._all_recent_until:
                    return Met(self._write_count, True, {UNKNOWN_REGION})
                found = sorted(filter(None, map(self._markers.get, names)))
                if not found or len(found) < len(names) or found[0].expires_at < now:
                    continue
                # A write of this key marked every name, so the oldest marker is new enough.
                met.append(oldest := found[0])
                regions.add(oldest.region)
                # An item's latest write supersedes its earlier ones, whichever region took them.
                is_one_write = oldest.write_number == found[-1].write_number
                if read.operation == "Query" or not is_one_write or oldest.region == UNKNOWN_REGION:
                    regions.update(region for region, until in oldest.earlier if now < until)
        if not met:
            return None
        return Met(max(met).write_number, any(now < each.recent_until for each in met), regions)

    def _new_lock(self) -> None:
        self._lock = threading.RLock()  # re-entrant, as a signal's handler may write too


def _merged(old: _Marker, new: _Marker) -> _Marker:
    """The new marker, with whatever the old one still asks of a read."""
    earlier = dict([*old.earlier, (old.region, old.expires_at)])
    earlier.pop(new.region, None)
    if not earlier and old.recent_until <= new.recent_until:
        return new
    recent_until = max(old.recent_until, new.recent_until)
    return new._replace(recent_until=recent_until, earlier=tuple(earlier.items()))


def _names_read(request: Request) -> Iterator[list[int]]:
    """The marker names of each key or partition that the request reads eventually.

    A query may also test its sort key. An update or a delete does not mark a local index's sort
    key, so each attribute that a query of an index tests is taken for the partition key in turn.
    """
    for table, read in reads_in(request.params):
        if read.get("ConsistentRead"):
            continue
        if "IndexName" in read:
            yield from ([name] for name in _names(table, queried_values(read)))
        else:
            yield from (_names(table, key) for key in keys_in(read) or [queried_values(read)])


@reads_request
def _names(table: str, attributes: Item) -> list[int]:
    """The marker name, which is a hash, of each attribute that could be part of a key."""
    names = []
    for name, value in attributes.items():
        ((kind, content),) = value.items()
        if kind in ("S", "N", "B") and len(content) <= MAX_PARTITION_KEY_BYTES:
            attribute = KeyAttribute(name, cast(KeyType, kind))
            names.append(hash((bare_name(table), attribute, key_bytes(attribute, value))))
    return names
