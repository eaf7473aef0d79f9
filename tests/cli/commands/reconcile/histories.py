"""Seeded histories of a failover, on a model of a global table that knows which writes it lost.

A write is lost if the item that survives does not descend from it. The model has what
`sunward reconcile` must do without: each write's origin and parent.
"""

import heapq
import itertools
import random
from typing import NamedTuple

from sunward.core import VERSION
from sunward.ownership.handover import Event
from tests.cli.commands.reconcile.streams import NEW, OLD, START, FakeTarget

KEYS = "abcdef"
STAMP = "_shard_by-status"
WORKLOADS = {
    "versioned, puts and updates": ("put", "status", "count"),
    "versioned, every kind": ("put", "put", "status", "count", "delete", "outside", "stamp"),
    "unversioned": ("put", "put", "status", "count", "delete", "stamp"),
}


class Write(NamedTuple):
    at: float
    region: str
    kind: str
    item: dict | None
    parent: "Write | None"

    def lineage(self):
        write = self
        while write:
            yield write
            write = write.parent


class History:
    def __init__(self, seed):
        chance = self.chance = random.Random(seed)
        self.workload = list(WORKLOADS)[seed % len(WORKLOADS)]
        self.target = FakeTarget(page_size=chance.choice([1, 3, 1000]), listed_at_once=2)
        self.writes = {key: [] for key in KEYS}
        first = {key: Write(0, OLD, "put", self._existing(key), None) for key in KEYS}
        self.replicas = {OLD: dict(first), NEW: dict(first)}
        self._due, self._order = [], itertools.count()
        self._plan()
        while self._due:
            self.now, _, step, arguments = heapq.heappop(self._due)
            step(*arguments)

    def _plan(self):
        chance = self.chance
        taken = START + chance.random()
        self.stall = taken - chance.choice([0, 1, 5, 40, 600, 7200]) * chance.random()
        self.mended = taken + chance.choice([0, 3, 60, 3600]) * chance.random()
        is_forced = chance.random() < 0.6
        kind = "forced" if is_forced else "automatic"
        self.events = [Event(taken, "primary", kind, OLD, NEW)]
        heard = self.mended + chance.uniform(0.1, 3)
        if is_forced:
            self.target.hear(self.events[0], heard)
        last_write = (heard if is_forced else taken) + 7
        periods = [(OLD, self.stall - 90, self.stall), (OLD, self.stall - 1, self.stall + 2)]
        if chance.random() < 0.5:  # it is cut off, and not down
            periods.append((OLD, self.stall, last_write))
        if chance.random() < 0.5:  # it takes writes on its return, until it hears
            periods.append((OLD, last_write - 10, last_write))
        resumed, self.end = taken if is_forced else taken + 8, self.mended + 200
        periods += [(NEW, resumed, resumed + 3), (NEW, resumed, self.end), (NEW, heard, heard + 9)]
        if chance.random() < 0.3:
            self.events.append(Event(self.end + 20, "primary", "planned", NEW, OLD))
            periods.append((OLD, self.end + 20, self.end + 60))
        for region, start, end in periods:
            start = max(start, resumed) if region == NEW else start
            for _ in range(chance.randrange(7)):
                self._at(chance.uniform(start, max(start, end)), self._write, region)
        for _ in range(chance.randrange(4)):
            self._at(chance.uniform(self.stall - 90, self.end), self._split)

    def _at(self, time, step, *arguments):
        heapq.heappush(self._due, (time, next(self._order), step, arguments))

    def _existing(self, key):
        """From before the table was versioned, if it is."""
        return self.chance.choice([None, {"id": {"S": key}, "status": {"S": "new"}}])

    def _write(self, region):
        key, kind = self.chance.choice(KEYS), self.chance.choice(WORKLOADS[self.workload])
        parent = self.replicas[region][key]
        item = self._changed(key, kind, parent.item)
        if item and self.workload != "unversioned" and kind not in ("outside", "stamp"):
            item[VERSION] = {"S": f"{region}.{self.chance.getrandbits(80):020x}"}
        if item == parent.item:
            return  # DynamoDB neither records nor replicates a write that changes nothing
        write = Write(self.now, region, kind, item, parent)
        self.writes[key].append(write)
        self._apply(region, key, write)
        sent = self.mended if self.stall <= self.now < self.mended else self.now
        self._at(sent + self.chance.uniform(0.1, 3), self._arrive, key, write)

    def _changed(self, key, kind, old):
        item = dict(old or {"id": {"S": key}})
        match kind:
            case "put":
                note = {"S": str(self.chance.random())}
                return {"id": {"S": key}, "note": note, "total": {"N": "5"}}
            case "status" | "outside":  # few values, so that images repeat
                return item | {"status": {"S": self.chance.choice(["new", "paid"])}}
            case "count":
                return item | {"n": {"N": str(int(item.get("n", {"N": 0})["N"]) + 1)}}
            case "stamp":
                return old and item | {STAMP: {"N": "1"}}
        return None

    def _arrive(self, key, write):
        """Writes arrive in any order and the last writer wins, so some are merged into others."""
        region = NEW if write.region == OLD else OLD
        if write.at > self.replicas[region][key].at:
            self._apply(region, key, write)

    def _apply(self, region, key, write):
        old, self.replicas[region][key] = self.replicas[region][key].item, write
        if old != write.item:
            self.target.streams[region].append(self.now, {"id": {"S": key}}, old, write.item)

    def _split(self):
        stream = self.target.streams[self.chance.choice([OLD, NEW])]
        shard = stream.shard_of({"id": {"S": self.chance.choice(KEYS)}})
        shard.pages += [[]] * self.chance.randrange(3)
        stream.split(shard, self.chance.choice([1, 2]))

    def reconcile(self):
        return self.target.reconcile(self.end + 200, self.events[:1], self.events)

    def lost(self, key):
        """The user's writes of this item that the survivor does not descend from."""
        assert self.replicas[OLD][key] is self.replicas[NEW][key]
        kept = set(map(id, self.replicas[OLD][key].lineage()))
        return [w for w in self.writes[key] if id(w) not in kept and w.kind != "stamp"]

    def last_lost(self, key):
        ancestors = {id(each) for write in self.lost(key) for each in write.parent.lineage()}
        return [write for write in self.lost(key) if id(write) not in ancestors]

    def was_written_alike(self, key):
        """Whether the other region's writes had the very same result, with no increment lost."""
        kept = list(self.replicas[OLD][key].lineage())
        counted = any(write.kind == "count" for write in self.lost(key))
        return all(
            any(each.region != write.region and each.item == write.item for each in kept)
            and not (counted and "n" in (write.item or ()))
            for write in self.last_lost(key)
        )
