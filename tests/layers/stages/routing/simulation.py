"""The real stages of a region that does not own its writes, under every kind of bad timing.

The owner and the replica are models. The cache is fakeredis, which runs the real scripts.
"""

import random
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import fakeredis
from botocore.exceptions import ClientError

from sunward.core import WRITES, KeyAttribute, Reply, Request, StreamChange, Table, writes_in
from sunward.core.errors import RegionUnavailable, client_error
from sunward.core.options import CacheOptions, TableCache, caching_of
from sunward.core.pipeline import unmetered
from sunward.core.schema import FixedCatalog
from sunward.ownership import Address, Epoch, Scopes, ScopeState, View
from sunward.stages.cache import (
    CacheKeys,
    CacheMarkers,
    CacheStage,
    Connection,
    Store,
    invalidate_changes,
)
from sunward.stages.memory import MemoryStage
from sunward.stages.routing import Forwarder, MarkedReadStage, RoutingStage, WaitingLimit
from tests.support.scheduler import InterleavedServers, Scheduler
from tests.support.tables import ORDERS, order, query

SECONDS = 0.1
TABLE = Table(ORDERS, KeyAttribute("customerId", "S"), KeyAttribute("orderId", "S"), arn="arn")
NUMBERS = "12"
READS = [
    *(("GetItem", {"TableName": ORDERS, "Key": order(number=n)}, n) for n in NUMBERS),
    ("GetItem", {"TableName": ORDERS, "Key": order(), "ProjectionExpression": "v"}, "1"),
    (
        "BatchGetItem",
        {"RequestItems": {ORDERS: {"Keys": [order(number=n) for n in NUMBERS]}}},
        "12",
    ),
    ("Query", query(), NUMBERS),
]


class Stale(AssertionError):
    pass


class Simulation:
    """An item's `v` counts its writes, so a read is stale if that is too low.

    The readers and one writer share a process, which has a memory tier if given `memory_ttl`.
    """

    def __init__(self, seed, memory_ttl=0):
        self.memory_ttl = memory_ttl
        self.chance = random.Random(seed)
        self.now = 1_800_000_000.0
        self.valkey = fakeredis.FakeRedis(server=fakeredis.FakeServer(), protocol=2)
        self.scheduler = Scheduler(self.chance, self._time_passes)
        self.owner, self.replica = dict.fromkeys(NUMBERS, 0), dict.fromkeys(NUMBERS, 0)
        self.promises = []
        """(number, v, since): a read after that time must not give an older item."""
        self.applied = {}
        self.handled = []
        self.counts = dict.fromkeys(("hits", "memory", "saved", "flagged"), 0)
        servers = InterleavedServers(self.valkey, self.scheduler)
        store = Store(Connection(servers, unmetered, 0.5, self), CacheKeys(""), self)
        self.invalidate = partial(invalidate_changes, store)
        self.pipeline = self._pipeline(store)
        self.own_pipeline = MemoryStage(self.pipeline, 2**20, "here", unmetered, self)

    def _pipeline(self, store):
        ownership = SimpleNamespace(
            state=lambda *_: ScopeState(Epoch(), "there"),
            address=lambda *_: Address("url", "arn"),
            view=lambda *_: View.of_control_rows([]),
        )
        scopes, markers = (
            Scopes.of({"": "all"}, [TABLE]),
            CacheMarkers(store, [TABLE], SECONDS, self),
        )
        remote = SimpleNamespace(send=self._ask_owner)
        forwarder = Forwarder(ownership, lambda *_: remote, unmetered, self, markers)
        stage = SimpleNamespace(send=self._ask_replica)
        stage = MarkedReadStage(
            stage, {ORDERS: TABLE}, scopes, ownership, forwarder, markers, "here", unmetered, self
        )
        options = CacheOptions(memory_ttl=self.memory_ttl)
        catalog = FixedCatalog([replace(TABLE, caching=caching_of(options, TableCache()))])
        stage = CacheStage(stage, store, catalog, options, "here", unmetered, self)
        waiting = WaitingLimit(0, None, False, self)
        return RoutingStage(stage, scopes, ownership, forwarder, waiting, "here", self)

    def play(self):
        own = partial(self._writer, self.own_pipeline, 0)
        other = partial(self._writer, self.pipeline, self.memory_ttl)
        self.scheduler.run([self._reader] * 3 + [own, other, self._replication])

    # The clock.

    def monotonic(self):
        return self.now

    time = monotonic

    def sleep(self, seconds):
        self.scheduler.pause()

    def _time_passes(self):
        """Anything can be evicted but a marker, whose loss the docs say breaks the guarantee."""
        self.now += 0.004
        if self.chance.random() < 0.02:
            keys = sorted(key for key in self.valkey.scan_iter() if not key.endswith(b":hold"))
            self.valkey.delete(*self.chance.sample(keys, 1) if keys else ["nothing"])

    # The two tables.

    def _ask_owner(self, request):
        self.scheduler.pause()
        if self.chance.random() < 0.1:
            raise RegionUnavailable.of(request.operation, "It is out of reach.")
        if request.operation not in WRITES:
            assert all(
                read["ConsistentRead"]
                for read in request.params.get("RequestItems", {"": request.params}).values()
            )
            return self._answer(self.owner, request)
        for write in writes_in(request.operation, request.params):
            number = write.attributes["orderId"]["S"]
            self.owner[number] += 1
            self.applied[request.request_id][number] = self.owner[number]
        self.scheduler.pause()
        if self.chance.random() < 0.1:  # a slow forward, during which a mark would become due
            self.now += SECONDS
        self.scheduler.pause()
        if self.chance.random() < 0.2:
            raise client_error(request.operation, "InternalServerError", "No answer.", 504)
        return Reply({}, "there")

    def _ask_replica(self, request):
        self.scheduler.pause()
        return self._answer(self.replica, request)

    def _answer(self, table, request):
        params = request.params.get("RequestItems", {}).get(ORDERS, request.params)
        keys = params.get("Keys") or [params["Key"]] if request.operation != "Query" else []
        items = [_item(n, table[n]) for n in [key["orderId"]["S"] for key in keys] or NUMBERS]
        self.scheduler.pause()
        response = {
            "GetItem": {"Item": items[0]},
            "BatchGetItem": {"Responses": {ORDERS: items}},
            "Query": {"Items": items},
        }
        return Reply(response[request.operation], "there" if table is self.owner else "here")

    # The actors.

    def _writer(self, pipeline, seen_after):
        for _ in range(3):
            self._idle(60)
            puts = [{"TableName": ORDERS, "Item": order(number=n)} for n in NUMBERS]
            batch = {ORDERS: [{"PutRequest": {"Item": put["Item"]}} for put in puts]}
            operation, params = self.chance.choice(
                [
                    *(("PutItem", put) for put in puts),
                    ("BatchWriteItem", {"RequestItems": batch}),
                    ("TransactWriteItems", {"TransactItems": [{"Put": put} for put in puts]}),
                ]
            )
            applied = self.applied[name := str(self.chance.random())] = {}
            with suppress(ClientError):
                pipeline.send(Request(operation, params, self.now + 25, request_id=name))
            self.promises += [(number, v, self.now + seen_after) for number, v in applied.items()]
            self._check(*self.chance.choice(READS))

    def _replication(self):
        for _ in range(4):
            self._idle(120)
            number = self.chance.choice(NUMBERS)
            old = self.replica[number]
            new = self.replica[number] = self.chance.randint(old, self.owner[number])
            self._idle(5)
            change = StreamChange(
                TABLE, order(number=number), _item(number, old), _item(number, new)
            )
            self.invalidate([change])
            self.handled.append((number, new, self.now + self.memory_ttl))

    def _reader(self):
        for _ in range(14):
            read = self.chance.choice(READS)
            for _ in range(3 if self.memory_ttl else 1):
                self._check(*read)

    def _idle(self, most):
        for _ in range(self.chance.randrange(most)):
            self.scheduler.pause()

    def _check(self, operation, params, numbers):
        promises, handled = (
            [each for each in kind if each[2] <= self.now] for kind in (self.promises, self.handled)
        )
        use_cache, forward = (self.chance.random() < 0.85 for _ in range(2))
        request = Request(operation, params, self.now + 25, use_cache, forward=forward)
        reply = self.own_pipeline.send(request)
        response = reply.response
        items = response.get("Items") or response.get("Responses", {}).get(ORDERS)
        given = {each["orderId"]["S"]: int(each["v"]["S"]) for each in items or [response["Item"]]}
        self.counts["hits"] += reply.cache == "hit"
        self.counts["memory"] += reply.from_memory
        self.counts["flagged"] += reply.may_be_stale
        for number in numbers:
            owed = handled if reply.may_be_stale else handled + promises
            floor = max((v for n, v, _ in owed if n == number), default=0)
            self.counts["saved"] += floor > self.replica[number]
            if given[number] < floor:
                raise Stale(f"{operation} gave write {given[number]} of {number}, and not {floor}")


def _item(number, v):
    return order(number=number, v=str(v))
