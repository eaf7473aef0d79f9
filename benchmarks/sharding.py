"""How often each item is read, in paging through one key of an index with 8 shards."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.measuring import Result
from tests.layers.stages.sharding.twins import Twins, pages, put, query, thing
from tests.support.emulator import running_emulator

# The size of an item, how many there are, the query's `Limit`, and the target.
LOADS = [
    (200, 3000, 100, 1.5),
    (1000, 3000, 50, 1.5),
    (20_000, 1500, None, 1.5),
    (200, 1000, 25, None),
    (200, 1000, 10, None),
]


def run():
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        emulator = cleanup.enter_context(running_emulator(folder))
        for size, count, limit, target in LOADS:
            twins = Twins(emulator, folder, cleanup)
            twins.item_bytes = size
            client = twins.client(8)
            put(client, [thing(number, padding=size) for number in range(count)])
            found = list(pages(client.query, query(**{"Limit": limit} if limit else {})))
            returned, requests = sum(page["Count"] for page in found), twins.requests / len(found)
            name = f"8 shards, {size:,} B, Limit {limit}: {requests:.0f} requests a page"
            yield Result(name, twins.scanned, returned, "items", target)
