"""Which requests, and which parts of a batch, there is capacity for."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from sunward.core import MALFORMED, WRITES, Params, keys_in, reads_in, tables_in, writes_in
from sunward_cli.local.dynamodb.capacity import refusals
from sunward_cli.local.dynamodb.capacity.buckets import Access, Bucket, Buckets, Charge
from sunward_cli.local.dynamodb.capacity.costs import Tables, read_units
from sunward_cli.local.dynamodb.capacity.preview import Preview

_LARGEST_BATCH = {"BatchWriteItem": 25, "BatchGetItem": 100}


class Throttled(Exception):
    def __init__(self, document: dict[str, Any]) -> None:
        self.document = document


class Admitted(NamedTuple):
    params: Params
    unprocessed: Params | None = None
    """The `RequestItems` that were taken out of a batch."""


class Admission:
    def __init__(self, region: str, tables: Tables, buckets: Buckets, preview: Preview) -> None:
        self._region = region
        self._tables = tables
        self._buckets = buckets
        self._preview = preview

    def admit(self, operation: str, params: Params) -> Admitted:
        """Raises `Throttled`. A malformed request gets in, for the emulator to refuse."""
        empty: list[list[Bucket]] = []
        with suppress(*MALFORMED):
            empty = self._empty_buckets(operation, params)
        if not any(empty) or len(empty) > _LARGEST_BATCH.get(operation, len(empty)):
            return Admitted(params)
        if operation.startswith("Transact"):
            raise Throttled(refusals.cancelled(empty))
        if not all(empty):
            return _split(params, (bool(buckets) for buckets in empty))
        causes = [bucket for buckets in empty for bucket in buckets]
        provisioned = self._tables[causes[0].resource.table].table.capacity.mode == "provisioned"
        raise Throttled(refusals.throttled(self._region, causes, provisioned=provisioned))

    def _empty_buckets(self, operation: str, params: Params) -> list[list[Bucket]]:
        """For each part of the request, those that stop it. A batch can empty one by itself."""
        access: Access = "write" if operation in WRITES else "read"
        is_batch = operation in _LARGEST_BATCH
        names = (self._tables[name].name for name in tables_in(params))
        if not is_batch and not any(self._buckets.may_refuse(name, access) for name in names):
            return []
        parts = self._writes if access == "write" else self._reads
        promised: defaultdict[Bucket, float] = defaultdict(float)
        empty = []
        for charges in parts(operation, params):
            draws = self._buckets.draws(charges)
            empty.append(self._buckets.empty(draws, promised))
            if is_batch and not empty[-1]:
                for bucket, units in draws.items():
                    promised[bucket] += units
        return empty

    def _writes(self, operation: str, params: Params) -> Iterator[list[Charge]]:
        writes = list(writes_in(operation, params))
        old_items = {}
        for name in tables_in(params):
            own = [write for write in writes if write.table_name == name]
            old_items[name] = iter(self._preview.old_items(self._tables[name], own))
        for write in writes:
            costs, old = self._tables[write.table_name], next(old_items[write.table_name])
            yield costs.of_write(write.attributes, old, self._preview.new_item(costs, write, old))

    def _reads(self, operation: str, params: Params) -> Iterator[list[Charge]]:
        for name, read in reads_in(params):
            for key in keys_in(read) or [{}]:
                yield [self._tables[name].of_read(read, key, read_units(operation, read, 0))]


def _split(params: Params, refused: Iterator[bool]) -> Admitted:
    taken: Params = {}
    left: Params = {}
    for name, asked in params["RequestItems"].items():
        is_read = isinstance(asked, dict)
        for entry in asked["Keys"] if is_read else asked:
            side = left if next(refused) else taken
            if is_read:
                side.setdefault(name, {**asked, "Keys": []})["Keys"].append(entry)
            else:
                side.setdefault(name, []).append(entry)
    return Admitted({**params, "RequestItems": taken}, left)
