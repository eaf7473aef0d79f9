"""Steady writes through every region, and what became of each."""

import itertools
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from sunward.core import in_a_thread
from sunward.ownership import Scope
from sunward_cli.commands.drill.interruption import Interrupted
from sunward_cli.commands.drill.items import MARK, OwnItem
from sunward_cli.commands.drill.results import Failed
from sunward_cli.commands.drill.system import WAIT_SECONDS, System
from sunward_cli.commands.drill.timeline import Fate, Write
from sunward_cli.wording import listed

WRITES_A_SECOND = 5
"""Through each region, to each item."""

_SET = f"{MARK}_writes"
_WATCH_SECONDS = 0.5


class Stream(NamedTuple):
    """Each write adds its number to one item, so a write that missed another erases it."""

    item: OwnItem
    regions: list[str]
    writes: dict[int, Write]


class Load:
    def __init__(self, system: System, scope: Scope, owner: str | None) -> None:
        """Writes the first eventual table, within `scope`, and the first strong one."""
        self._system = system
        self._numbers = itertools.count(1)
        self._stopping = threading.Event()
        self._streams: list[Stream] = []
        tables, regions = system.settings.tables, system.regions
        for name in list(system.settings.eventual_tables)[:1]:
            if owner:
                item = system.items.new(name, owner, scope)
                self._streams.append(Stream(item, regions, {}))
            else:  # with no owner, two regions' writes of one item would be lost on any day
                self._streams += [Stream(system.items.new(name, r, None), [r], {}) for r in regions]
        for name in [name for name, table in tables.items() if table.is_strong][:1]:
            self._streams.append(Stream(system.items.new(name, regions[0], None), regions, {}))

    @contextmanager
    def running(self) -> Iterator[None]:
        for stream in self._streams:
            self._system.put(stream.item)
            for region in self._system.regions:
                self._system.await_arrival(stream.item, region)
        threads = [in_a_thread(self._watch)] + [
            in_a_thread(partial(self._write, stream, region))
            for stream in self._streams
            for region in stream.regions
        ]
        try:
            yield
        finally:
            self._stopping.set()
            for thread in threads:  # a write still under way could outlive its item's removal
                thread.result()

    def _write(self, stream: Stream, region: str) -> None:
        system = self._system
        with suppress(Interrupted):
            while not self._stopping.is_set():
                number, began = next(self._numbers), system.clock.monotonic()
                update = partial(system.call, region, "UpdateItem", stream.item.add(_SET, number))
                with suppress(Failed):  # no answer, which the timeline shows as unknown
                    stream.writes[number], _ = system.record(stream.item, region, update)
                system.clock.sleep(max(began + 1 / WRITES_A_SECOND - system.clock.monotonic(), 0))

    def _watch(self) -> None:
        with suppress(Interrupted):
            while not self._stopping.is_set():
                states = self._system.states()
                self._system.timeline.saw(
                    {
                        s: state.owner if state and not state.successor else None
                        for s, state in states.items()
                    }
                )
                self._system.clock.sleep(_WATCH_SECONDS)

    def acknowledged(self, table: str | None = None) -> list[Write]:
        streams = (each for each in self._streams if table in (None, each.item.table))
        writes = (write for stream in streams for write in list(stream.writes.values()))
        return [write for write in writes if write.applied_by]

    def await_writes(self, regions: list[str], owner: str | None = None) -> None:
        """Until each region has had a new write of each stream acknowledged, by any `owner`."""
        since = self._system.timeline.now()

        def silent() -> list[str]:
            return [
                f"{stream.item.table} through {region}"
                for stream in self._streams
                for region in stream.regions
                if region in regions
                and not any(
                    write.sent_to == region
                    and write.began >= since
                    and write.applied_by
                    == (region if stream.item.schema.is_strong else owner or region)
                    for write in list(stream.writes.values())
                )
            ]

        if self._system.wait_for(lambda: not silent()) is None:
            raise Failed(
                f"For {WAIT_SECONDS} s, no write to {listed(silent())} was applied"
                + (f" by {owner}." if owner else "."),
                "See `sunward status --check`, and the API function's log in that region.",
            )

    def pauses(self, began: float, ended: float) -> dict[str, float]:
        """By table: the longest time with no write acknowledged, of those that touch this one."""
        pauses = {}
        for table in dict.fromkeys(stream.item.table for stream in self._streams):
            times = sorted(write.ended for write in self.acknowledged(table))
            gaps = (b - a for a, b in itertools.pairwise(times) if b > began and a < ended)
            pauses[table] = max(gaps, default=0)
        return pauses

    def lost(self) -> list[Write]:
        """Once the regions agree: the acknowledged writes that they lack, marked so."""
        lost = []
        for stream in self._streams:
            kept = self._agreed(stream.item)
            for number, write in stream.writes.items():
                if write.fate is Fate.REFUSED and number in kept:
                    raise Failed(
                        f"A write to {write.table} that {write.sent_to} refused was applied.",
                        "A caller that repeats it would apply it twice. Report this.",
                    )
                if write.fate is Fate.ACKNOWLEDGED and number not in kept:
                    write.fate = Fate.LOST
                    lost.append(write)
        return lost

    def _agreed(self, item: OwnItem) -> frozenset[int]:
        system, copies = self._system, set[frozenset[int]]()

        def agree() -> bool:
            copies.clear()
            for region in system.regions:
                copy = (
                    system.get(region, item, strong=item.schema.is_strong, cached=False).item or {}
                )
                copies.add(frozenset(map(int, copy.get(_SET, {}).get("NS", ()))))
            return len(copies) == 1

        if system.wait_for(agree) is None:
            raise Failed(
                f"The regions' copies in {item.table} still differ after {WAIT_SECONDS} s.",
                "Replication is stalled, so what was lost is not known. See `sunward status`.",
            )
        return copies.pop()
