import math
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from sunward.config import Config
from sunward.config.schema import Capacity
from sunward.core import Clock, Limit
from sunward_cli.tables import written_tables

Access = Literal["read", "write"]

PARTITION_UNITS: dict[Access, int] = {"read": 3000, "write": 1000}
ACCOUNT_QUOTA = 40_000


class Resource(NamedTuple):
    """The reads or the writes of one table or one global index."""

    table: str
    """The table's physical name."""
    index_name: str | None
    access: Access


class Charge(NamedTuple):
    resource: Resource
    partition: bytes | None
    """None for a scan, which is charged to no partition."""
    units: float


class Bucket(NamedTuple):
    """Names one token bucket. Only a "key-range" limit has a bucket for each partition."""

    resource: Resource
    limit: Limit
    partition: bytes | None


class Buckets:
    """A region's token buckets. Each saves up at most one second of its rate.

    Only buckets that are not full are stored, to save memory.
    """

    def __init__(self, config: Config, clock: Clock) -> None:
        self._clock = clock
        self._usual = dict(_usual_rates(config))
        self._rates = {resource: dict(rates) for resource, rates in self._usual.items()}
        self._lock = threading.Lock()
        self._levels: dict[Bucket, tuple[float, float]] = {}
        """Each bucket's units, and the time at which they were counted."""
        self._empty_until: defaultdict[tuple[str, Access], float] = defaultdict(float)
        """By table and access: the time from which all its buckets have a unit again."""
        self._closed: set[tuple[str, Access]] = set()
        """Each table and access that has a limit of zero, on the table or on one of its indexes."""
        self._next_sweep = 0.0

    def usual_rate(self, resource: Resource, limit: Limit) -> float:
        return self._usual[resource].get(limit, math.inf)

    def set_rate(self, resource: Resource, limit: Limit, units: int | None) -> None:
        """Changes one limit, and refills its buckets. `units=None` restores the usual rate."""
        with self._lock:
            rates = self._rates[resource]
            rates[limit] = self.usual_rate(resource, limit) if units is None else units
            self._levels = {
                bucket: counted
                for bucket, counted in self._levels.items()
                if (bucket.resource, bucket.limit) != (resource, limit)
            }
            self._closed = {
                (each.table, each.access) for each in self._rates if 0 in self._rates[each].values()
            }

    def may_refuse(self, table: str, access: Access) -> bool:
        """A quick test of whether any bucket of the table or of its indexes may be empty."""
        subject = table, access
        return (
            subject in self._closed or self._empty_until.get(subject, 0) > self._clock.monotonic()
        )

    def draws(self, charges: list[Charge]) -> dict[Bucket, float]:
        """The units that the charges would take from each bucket."""
        units: defaultdict[Bucket, float] = defaultdict(float)
        with self._lock:
            for resource, partition, amount in charges:
                for limit in self._rates[resource]:
                    if limit != "key-range":
                        units[Bucket(resource, limit, None)] += amount
                    elif partition is not None:
                        units[Bucket(resource, limit, partition)] += amount
        return units

    def empty(
        self, draws: Mapping[Bucket, float], promised: Mapping[Bucket, float]
    ) -> list[Bucket]:
        """The buckets of `draws` that have under one unit left once `promised` is set aside."""
        with self._lock:
            now = self._clock.monotonic()
            return [each for each in draws if self._level(each, now) - promised.get(each, 0) < 1]

    def pay(self, charges: Iterable[Charge], *, debt: bool = True) -> None:
        """Takes the charges from their buckets. Without `debt`, no bucket goes below zero."""
        draws = self.draws(list(charges))
        with self._lock:
            now = self._clock.monotonic()
            if now > self._next_sweep:
                self._drop_full(now)
            for bucket, units in draws.items():
                if 0 < (rate := self._rate(bucket)) < math.inf:
                    level = self._level(bucket, now)
                    level -= units if debt else min(units, max(level, 0))
                    self._levels[bucket] = level, now
                    subject = bucket.resource.table, bucket.resource.access
                    has_a_unit_at = now + (1 - level) / rate
                    self._empty_until[subject] = max(self._empty_until[subject], has_a_unit_at)

    def _drop_full(self, now: float) -> None:
        self._levels = {
            bucket: counted
            for bucket, counted in self._levels.items()
            if self._level(bucket, now) < self._rate(bucket)
        }
        self._next_sweep = now + 1

    def _rate(self, bucket: Bucket) -> float:
        return self._rates[bucket.resource][bucket.limit]

    def _level(self, bucket: Bucket, now: float) -> float:
        rate = self._rate(bucket)
        if bucket not in self._levels:
            return rate
        level, then = self._levels[bucket]
        return min(level + (now - then) * rate, rate)


def _usual_rates(config: Config) -> Iterator[tuple[Resource, dict[Limit, float]]]:
    for name, table in written_tables(config).items():
        for index in (None, *table.indexes):
            capacity = table.index_capacity(index) if index else table.capacity
            for access in PARTITION_UNITS:
                yield Resource(name, index, access), _rates(capacity, access)


def _rates(capacity: Capacity, access: Access) -> dict[Limit, float]:
    """The units a second that each limit allows. Auto scaling is assumed to be at its maximum."""
    most = (capacity.max_reads if access == "read" else capacity.max_writes) or math.inf
    rates: dict[Limit, float] = {"key-range": PARTITION_UNITS[access]}
    if capacity.mode == "provisioned":
        return {**rates, "provisioned": most}
    return {**rates, "on-demand-maximum": most, "account-quota": ACCOUNT_QUOTA}
