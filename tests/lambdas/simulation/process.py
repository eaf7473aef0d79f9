"""One instance of a function, and what its requests to DynamoDB meet on their way."""

import math
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from botocore.exceptions import ClientError, ReadTimeoutError

from sunward.core.errors import client_error
from tests.lambdas.simulation.dynamodb import CONTROL, QUORUM, Item
from tests.lambdas.simulation.faults import Kind
from tests.support.actors import Crash

_READS = ("Scan", "GetItem", "BatchGetItem")
_TRIP_SECONDS = 0.002


class Sender(NamedTuple):
    """What DynamoDB could know of the process that sent a request."""

    region: str
    function: str
    invoked_at: float
    scanned_at: dict[str, float]
    """When the process last scanned each table."""


class Process:
    """Serves as the function's clock, and as its context. A fault shows when the process wakes."""

    def __init__(self, cloud, region, function, is_old=False):
        self.cloud, self.region, self.function = cloud, region, function
        self.handler = None
        self.invoked_at, self.times_out_at = cloud.clock.now, math.inf
        self._clock, self._chance = cloud.clock, cloud.chance
        self._faults = cloud.faults.active[region]
        self._killers = Kind.DOWN, Kind.LAMBDA, Kind.WATCHER if function == "watcher" else None
        self._is_old = is_old
        self._skew = 1_800_000_000 + cloud.chance.uniform(-0.4, 0.4)
        self._scanned_at = dict.fromkeys((CONTROL, QUORUM), -math.inf)

    def monotonic(self):
        return self._clock.now

    def time(self):
        return self._clock.now + self.cloud.offsets[self.region] + self._skew

    def sleep(self, seconds):
        cloud, clock, faults = self.cloud, self._clock, self._faults
        if (noise := cloud.noise[self.region]) and self._chance.random() < noise:
            seconds += self._chance.choice([1, 3, 10, 25]) * self._chance.random()
        clock.sleep(seconds + 1e-6)
        while faults and Kind.HANG in faults and clock.now < self.times_out_at:
            clock.sleep(1)
        is_killed = faults and not faults.keys().isdisjoint(self._killers)
        crashes = noise and self._chance.random() < noise / 20
        if is_killed or crashes or clock.now >= self.times_out_at:
            raise Crash

    def get_remaining_time_in_millis(self):
        return (self.times_out_at - self._clock.now) * 1000

    def call_dynamodb(self, operation, params, gives_up_at, cutoff):
        """One attempt. A write to the users' tables may land up to `cutoff`, and never later."""
        cloud, tables = self.cloud, _tables_in(params)
        trip = cloud.quorum_seconds / 2 if tables[0] == QUORUM else _TRIP_SECONDS
        # A quiet region's own tables answer in no time, which saves switching between actors.
        takes_time = tables[0] == QUORUM or cloud.noise[self.region]
        if takes_time or self._faults:
            self.sleep(trip)
        if self._faults:
            self._meet_faults(operation, tables, gives_up_at)
        sender = Sender(self.region, self.function, self.invoked_at, self._scanned_at)
        if operation not in _READS:
            self._perhaps_delay(sender, operation, params, gives_up_at, cutoff)
        try:
            response = cloud.dynamodb.apply(sender, operation, params)
        finally:
            if operation == "Scan":
                self._scanned_at = self._scanned_at | {tables[0]: self._clock.now}
            if takes_time:
                self.sleep(trip)
        if (takes_time and cloud.happens(self.region, 0.5)) or (self._faults and self._has_error()):
            raise ReadTimeoutError(endpoint_url="")
        if self._is_old and operation == "Scan":  # release 0.1.0 knows no tombstones
            rows = response["Items"]
            return {"Items": [Item({k: v for k, v in r.items() if k != "moved_to"}) for r in rows]}
        return response

    def _meet_faults(self, operation, tables, gives_up_at):
        faults = self._faults
        kinds = {each[0] for each in faults if type(each) is tuple and each[1] in tables}
        if tables[0] not in (CONTROL, QUORUM):
            kinds.update(faults)
        if Kind.MISSING in kinds:
            raise client_error(operation, "ResourceNotFoundException", "No such table.")
        is_broken = Kind.TABLE in kinds or (Kind.WRITES in kinds and operation not in _READS)
        if is_broken or (tables[0] == QUORUM and Kind.QUORUM in faults):
            # No time is promised for a standby whose control table hangs.
            if tables[0] != CONTROL and self._chance.random() < 0.3:
                self._time_out(gives_up_at)
            raise client_error(operation, "InternalServerError", "It is broken.", 500)
        if self._has_error():
            raise client_error(operation, "InternalServerError", "Now and then.", 500)
        if Kind.THROTTLED in kinds or (Kind.FLOOD in faults and self._chance.random() < 0.9):
            raise client_error(operation, "ThrottlingException", "Slow down.")

    def _has_error(self):
        return Kind.ERRORS in self._faults and self._chance.random() < 0.025

    def _perhaps_delay(self, sender, operation, params, gives_up_at, cutoff):
        """Now and then a write lands after its sender has given up, or never."""
        is_row = params.get("TableName") in (CONTROL, QUORUM)
        left = 12 if is_row else min(cutoff - self._clock.now, 30)
        is_slow = cutoff < math.inf and self._chance.random() < self.cloud.slow_writes
        if left > 0 and not (is_slow or self.cloud.happens(self.region, 2 if is_row else 15)):
            return
        if left > 0:
            land = partial(self._land_late, sender, operation, params)
            self._clock.call(land, left * self._chance.random() ** (1 if is_row else 0.3))
        self._time_out(0 if is_row else gives_up_at)

    def _land_late(self, *request):
        if Kind.DOWN not in self._faults and Kind.HANG not in self._faults:
            with suppress(ClientError):
                self.cloud.dynamodb.apply(*request)

    def _time_out(self, at):
        self.sleep(max(at - self._clock.now, 0))
        raise ReadTimeoutError(endpoint_url="")


def _tables_in(params):
    if "TableName" in params:
        return [params["TableName"]]
    if "RequestItems" in params:
        return list(params["RequestItems"])
    return [each["TableName"] for entry in params["TransactItems"] for each in entry.values()]
