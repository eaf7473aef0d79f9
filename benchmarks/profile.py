"""Where the time goes, in the calls that are nearest to their targets."""

import time
from collections import Counter
from contextlib import ExitStack
from unittest import mock

import boto3
import orjson
import valkey

import sunward
from benchmarks.canned import ITEMS, TABLE, canned_dynamodb, hitting, key, missing, putting
from benchmarks.measuring import Result
from sunward.stages.cache import Keys
from sunward.stages.cache.servers import Node
from sunward.stages.transports.dynamodb import DynamoDBTransport
from tests.support.valkey import ValkeyServer

PARTS = {
    "the table": (DynamoDBTransport, "send"),
    "the cache": (Node, "run"),
    "hashing keys": (Keys, "items"),
}
CALLS = 1500


def run():
    with (
        ValkeyServer() as server,
        canned_dynamodb() as endpoint,
        valkey.from_url(server.url) as bare,
    ):
        cached = sunward.client(cache=server.url, endpoint_url=endpoint)
        plain, hit = boto3.client("dynamodb", endpoint_url=endpoint), hitting(cached)
        stored = {str(number): orjson.dumps({"Item": item}) for number, item in enumerate(ITEMS)}
        bare.mset(stored)
        batch = {TABLE: {"Keys": list(map(key, range(100)))}}

        yield from _parts("Put", putting(cached), putting(plain), hit)
        yield from _parts("Lone item miss", missing(cached), missing(plain), hit)
        yield from _parts(
            "100-key batch hit",
            lambda: cached.batch_get_item(RequestItems=batch),
            lambda: list(map(orjson.loads, bare.mget(list(stored)))),
            hit,
        )


def _parts(name, ours, baseline, before):
    """Each part of our call, against the whole of the baseline's."""
    spent, samples = Counter(), []

    def timed(part, function):
        def call(*arguments, **named):
            began = time.perf_counter()
            result = function(*arguments, **named)
            spent[part] += (time.perf_counter() - began) * 1e6
            return result

        return call

    with ExitStack() as patches:
        for part, (owner, method) in PARTS.items():
            patches.enter_context(
                mock.patch.object(owner, method, timed(part, getattr(owner, method)))
            )
        for _ in range(CALLS):
            before()
            spent.clear()
            timed("all", lambda: ours() and None)()  # freeing the answer is part of the call
            timed("baseline", lambda: baseline() and None)()
            spent["the rest"] = spent["all"] - sum(spent[part] for part in PARTS)
            samples.append(spent.copy())
    for part in (*PARTS, "the rest"):
        if samples[-1][part]:
            times = ([each[column] for each in samples] for column in (part, "baseline"))
            yield Result.of_pairs(f"{name}: {part}", *times, "µs", None)
