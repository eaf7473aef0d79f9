"""A load that records every write to a local run, and an audit of what became of each."""

import itertools
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple
from unittest import mock

import boto3
from botocore.exceptions import BotoCoreError, ClientError
from urllib3.exceptions import HTTPError

import sunward
from sunward.core import may_have_applied
from sunward.runtime import Variable
from tests.support.local import http
from tests.support.waiting import eventually

TABLE = "ledger"
"""The config must have this table, with the partition key `id`."""

EVERY_KIND = ("count", "put", "transact", "count", "put", "delete")
_PAUSE_SECONDS = 0.2

_numbers = itertools.count()


class Refused(Exception):
    """The request changed nothing."""


class Unanswered(Exception):
    """The request may have been applied."""


class Sdk:
    """Sends requests through a DynamoDB client. Each write returns the region that applied it."""

    def __init__(self, name, client, region=None):
        self.name, self.close, self._client, self._region = name, client.close, client, region

    @classmethod
    def over_the_api(cls, run):
        return cls("connect()", sunward.connect(list(run.urls.values()), choose="order"))

    @classmethod
    def connected(cls, run, region):
        """A client like that of a function which the region's stack has connected."""
        with mock.patch.dict(os.environ, run.regions[region].env | {Variable.REGION: region}):
            return cls(f"client in {region}", sunward.client(session=boto3.Session()), region)

    def count(self, key, mark):
        return self._write("update_item", **_increment(key, mark))

    def put(self, key):
        return self._write("put_item", TableName=TABLE, Item=_key(key))

    def delete(self, key):
        return self._write("delete_item", TableName=TABLE, Key=_key(key))

    def transact(self, keys, mark):
        updates = [{"Update": _increment(key, mark)} for key in keys]
        return self._write("transact_write_items", TransactItems=updates, ClientRequestToken=mark)

    def read(self, key, strong):
        """Whether the item exists, and whether the answer says that it may be stale."""
        answer = self._call("get_item", TableName=TABLE, Key=_key(key), ConsistentRead=strong)
        return "Item" in answer, "sunward-stale" in answer["ResponseMetadata"]["HTTPHeaders"]

    def _write(self, method, **params):
        headers = self._call(method, **params)["ResponseMetadata"]["HTTPHeaders"]
        return headers.get("sunward-region", self._region)

    def _call(self, method, **params):
        try:
            return getattr(self._client, method)(**params)
        except (ClientError, BotoCoreError) as error:
            raise (Unanswered if may_have_applied(error) else Refused) from error


class Rest:
    """Sends requests to one region's REST routes, which have no transactions."""

    def __init__(self, run, region):
        self.name, self._items = f"REST in {region}", f"{run.urls[region]}/tables/{TABLE}/items"

    def close(self):
        pass

    def count(self, key, mark):
        return self._call("PATCH", key, {mark: 1}).headers["Sunward-Region"]

    def put(self, key):
        return self._call("PUT", key, {}).headers["Sunward-Region"]

    def delete(self, key):
        return self._call("DELETE", key).headers["Sunward-Region"]

    def read(self, key, strong):
        answer = self._call("GET", f"{key}?consistent={str(strong).lower()}")
        return answer.status == 200, "Sunward-Stale" in answer.headers

    def _call(self, method, path, body=None):
        try:
            answer = http(method, f"{self._items}/{path}", body)
        except HTTPError as error:
            raise Unanswered from error
        if answer.status < 300 or (method == "GET" and answer.json["code"] == "item_not_found"):
            return answer
        raise Refused if answer.status < 500 or answer.status == 503 else Unanswered


@dataclass(eq=False)
class Entry:
    """One write. A count or a transaction adds 1 to its own attribute, `mark`, of shared items."""

    kind: str
    way: str
    prefix: str
    keys: list
    mark: str
    began: float
    ended: float | None = None
    """When the write was first acknowledged."""
    applied_by: str | None = None
    may_have_applied: bool = False
    deletion: "Entry | None" = None
    """For a put, the later write that deletes its item."""

    def times_in(self, items):
        """How often the write was applied to each of its items, in this copy of the table."""
        if self.kind in ("count", "transact"):
            return [int(items[key].get(self.mark, {"N": 0})["N"]) for key in self.keys]
        return [int((self.keys[0] in items) == (self.kind == "put"))]


class Read(NamedTuple):
    """A read of the item that the same caller had just written."""

    write: Entry
    is_fresh: bool
    is_flagged: bool


class Audit(NamedTuple):
    acknowledged: list
    lost: list
    doubled: list
    refused_but_applied: list


class Ledger:
    """Writes through each of `ways`, to items whose keys begin with each of `prefixes`."""

    def __init__(self, run, ways, prefixes=("",), kinds=("count",)):
        self._run, self._ways, self._prefixes, self._kinds = run, ways, prefixes, kinds
        self.done = threading.Event()
        self.entries, self.reads = [], []

    @contextmanager
    def running(self):
        self._create_shared_items()
        callers = list(itertools.product(self._ways, self._prefixes))
        with ExitStack() as cleanup:
            for way in self._ways:
                cleanup.callback(way.close)
            pool = cleanup.enter_context(ThreadPoolExecutor(len(callers)))
            work = [pool.submit(_Caller(self, *each).run, self._kinds) for each in callers]
            try:
                yield self
            finally:
                self.done.set()
            for each in work:
                each.result()

    def await_writes(self, ways=None, by=None, prefixes=None, seconds=90):
        """Waits until each caller has had a write acknowledged, and returns when the last did."""
        since = time.monotonic()
        names = [way.name for way in ways or self._ways]
        callers = set(itertools.product(names, prefixes or self._prefixes))

        def first_times():
            return {
                (each.way, each.prefix): each.ended
                for each in reversed(self.acknowledged)
                if each.ended > since and by in (None, each.applied_by)
            }

        times = eventually(first_times, seconds, accept=lambda times: callers <= times.keys())
        return max(map(times.get, callers))

    @property
    def acknowledged(self):
        return [each for each in list(self.entries) if each.ended]

    def writers(self, prefix):
        """The regions that have applied the prefix's writes, in turn."""
        entries = sorted(self.acknowledged, key=lambda each: each.ended)
        regions = (each.applied_by for each in entries if each.prefix == prefix)
        return [region for region, _ in itertools.groupby(regions)]

    def scan(self, region, table):
        """The region's copy of a table, read without Sunward."""
        endpoint = self._run.regions[region].env["AWS_ENDPOINT_URL"]
        with closing(boto3.Session().client("dynamodb", region, endpoint_url=endpoint)) as client:
            pages = client.get_paginator("scan").paginate(TableName=table)
            return [item for page in pages for item in page["Items"]]

    def items_in(self, region):
        items = self.scan(region, self._run.config.physical_name(TABLE))
        return {item["id"]["S"]: item for item in items}

    def missing_from(self, region, sent_by):
        """The writes, answered or not, that were sent by that time and that the region lacks."""
        entries = [each for each in list(self.entries) if each.began < sent_by]
        items = self.items_in(region)
        return {each for each in entries if not all(each.times_in(items))}

    def audit(self):
        """Compares the writes with the table, once the load has stopped and all has replicated."""
        eventually(self._run.is_quiet, 60)
        items, *others = map(self.items_in, self._run.regions)
        assert all(items == other for other in others), "the regions' copies differ"
        entries = [e for e in self.entries if not (e.deletion and e.deletion.may_have_applied)]
        return Audit(
            self.acknowledged,
            [each for each in entries if each.ended and not all(each.times_in(items))],
            [each for each in entries if max(each.times_in(items)) > 1],
            [each for each in entries if not each.may_have_applied and any(each.times_in(items))],
        )

    def _create_shared_items(self):
        first = Rest(self._run, self._run.config.regions[0])
        for prefix, name in itertools.product(self._prefixes, ("counter", "left", "right")):
            first.put(prefix + name)
        eventually(self._run.is_quiet)


class _Caller:
    """Makes one write after another, through one way, to the items of one prefix."""

    def __init__(self, ledger, way, prefix):
        self._ledger, self._way, self._prefix = ledger, way, prefix
        self._chance = random.Random(way.name)
        self._puts, self._transactions = [], []

    def run(self, kinds):
        for kind in itertools.cycle(each for each in kinds if hasattr(self._way, each)):
            if self._ledger.done.wait(_PAUSE_SECONDS):
                return
            getattr(self, kind)(f"m{next(_numbers)}")

    def count(self, mark):
        entry = self._entry("count", mark, "counter")
        _attempt(entry, partial(self._way.count, *entry.keys, mark))

    def put(self, mark):
        entry = self._entry("put", mark, mark)
        if _attempt(entry, partial(self._way.put, *entry.keys)):
            self._puts.append(entry)
            self._read_back(entry)

    def delete(self, mark):
        if self._puts:
            put = self._puts.pop(0)
            put.deletion = self._entry("delete", mark, put.mark)
            if _attempt(put.deletion, partial(self._way.delete, *put.keys)):
                self._read_back(put.deletion)

    def transact(self, mark):
        """Repeats a new transaction until it succeeds, and then repeats any earlier one."""
        self._transactions.append(self._entry("transact", mark, "left", "right"))
        for entry in (self._transactions[-1], self._chance.choice(self._transactions)):
            send = partial(self._way.transact, entry.keys, entry.mark)
            while not (_attempt(entry, send) or self._ledger.done.wait(_PAUSE_SECONDS)):
                pass

    def _entry(self, kind, mark, *names):
        keys = [self._prefix + name for name in names]
        entry = Entry(kind, self._way.name, self._prefix, keys, mark, time.monotonic())
        self._ledger.entries.append(entry)
        return entry

    def _read_back(self, write):
        with suppress(Refused, Unanswered):
            exists, is_flagged = self._way.read(*write.keys, strong=self._chance.random() < 0.25)
            self._ledger.reads.append(Read(write, exists == (write.kind == "put"), is_flagged))


def _attempt(entry, send):
    """Sends the write once, records what became of it, and returns whether it was acknowledged."""
    try:
        region = send()
    except Refused:
        return False
    except Unanswered:
        entry.may_have_applied = True
        return False
    if not entry.ended:
        entry.may_have_applied, entry.applied_by, entry.ended = True, region, time.monotonic()
    return True


def _key(key):
    return {"id": {"S": key}}


def _increment(key, mark):
    return {
        "TableName": TABLE,
        "Key": _key(key),
        "UpdateExpression": f"ADD {mark} :one",
        "ExpressionAttributeValues": {":one": {"N": "1"}},
    }
