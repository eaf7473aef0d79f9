"""What can be broken in a local run. To add a kind of fault, add a class to `AnyFault`."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from sunward.core import Limit
from sunward_cli.local.cache import Relay
from sunward_cli.local.dynamodb.capacity.buckets import Access, Buckets, Resource
from sunward_cli.local.dynamodb.replication import Stall
from sunward_cli.local.faults.base import BadFault, Fault, Seconds, known, physical_name
from sunward_cli.local.faults.selective import LostAnswers, StoppedTable
from sunward_cli.local.functions import FunctionFault
from sunward_cli.local.region import RunParts
from sunward_cli.wording import counted


class LoweredLimit(Fault):
    type: Literal["limit"]
    table: str
    index: str | None = None
    kind: Limit
    access: Access
    units: Annotated[int, Field(ge=0, le=1_000_000_000)]

    @property
    def description(self) -> str:
        where = f"index {self.index} of {self.table}" if self.index else f"table {self.table}"
        units = counted(self.units, f"{self.access} unit")
        return f"{self.kind} limit of {units} a second on {where}"

    def resolve(self, run: RunParts) -> None:
        super().resolve(run)
        self.table = known("table", self.table, run.config.tables)
        if self.index in run.config.tables[self.table].local_indexes:
            raise BadFault("A local index uses its table's capacity.", "Leave --index out.")
        if self.index is not None:
            self.index = known("index", self.index, run.config.tables[self.table].indexes)
        if self.kind == "unknown":
            raise BadFault("That is not one of DynamoDB's limits.", "Name one, such as key-range.")
        usual = self._buckets(run).usual_rate(self._resource(run), self.kind)
        if self.units > usual:
            detail = f"The {self.kind} limit is {usual:,} {self.access} units a second."
            raise BadFault(detail, "A fault can only lower it.")

    def switch(self, run: RunParts, is_on: bool) -> None:
        units = self.units if is_on else None
        self._buckets(run).set_rate(self._resource(run), self.kind, units)

    def _buckets(self, run: RunParts) -> Buckets:
        return run.regions[self.region].database.buckets

    def _resource(self, run: RunParts) -> Resource:
        return Resource(run.config.physical_name(self.table), self.index, self.access)


class _Isolation(Fault):
    """A fault that stalls replication to and from its region."""

    def switch(self, run: RunParts, is_on: bool) -> None:
        run.replication.set_stalled(self._stall(run), is_on)

    def _stall(self, run: RunParts) -> Stall:
        return Stall(self.region, type(self).__name__)


class RegionDown(_Isolation):
    type: Literal["down"]
    description: ClassVar = "the region is down"

    def switch(self, run: RunParts, is_on: bool) -> None:
        super().switch(run, is_on)
        run.regions[self.region].availability.is_stopped = is_on


class RegionHangs(_Isolation):
    type: Literal["hang"]
    description: ClassVar = "the region hangs"

    def switch(self, run: RunParts, is_on: bool) -> None:
        super().switch(run, is_on)
        availability = run.regions[self.region].availability
        with availability.changing():
            availability.hangs = is_on


class BlockedCalls(Fault):
    type: Literal["block"]
    source: str

    @property
    def description(self) -> str:
        return f"its API does not answer the functions of {self.source}"

    def resolve(self, run: RunParts) -> None:
        super().resolve(run)
        self.source = known("region", self.source, run.regions)
        if self.source == self.region:
            raise BadFault("A region cannot be blocked from itself.", "Name two regions.")

    def switch(self, run: RunParts, is_on: bool) -> None:
        availability = run.regions[self.region].availability
        with availability.changing():
            (availability.blocked.add if is_on else availability.blocked.remove)(self.source)


class CutReplication(_Isolation):
    type: Literal["cut"]
    table: str | None = None
    keep_quorum: bool = False

    @property
    def description(self) -> str:
        cut = f"replication {f'of {self.table} ' if self.table else ''}to and from it is cut"
        return f"{cut}, except for the quorum" if self.keep_quorum else cut

    def resolve(self, run: RunParts) -> None:
        super().resolve(run)
        if self.table is not None:
            self.table = self._table(run, self.table)
            if physical_name(run, self.table) in run.replication.quorum.tables:
                detail = f"{self.table} is a strong table, which cannot fall behind."
                raise BadFault(detail, "Leave --table out, to cut the region off from its quorum.")

    def _stall(self, run: RunParts) -> Stall:
        table = self.table and physical_name(run, self.table)
        return super()._stall(run)._replace(table=table, keeps_quorum=self.keep_quorum)


class StoppedWitness(_Isolation):
    type: Literal["stop-witness"]
    description: ClassVar = "the witness is stopped"

    def resolve(self, run: RunParts) -> None:
        if not run.config.witness:
            fix = 'Set one in the config, as witness = "us-west-2".'
            raise BadFault("This run has no witness.", fix)
        self.region = run.config.witness


class StoppedApi(Fault):
    type: Literal["stop-api"]
    throttled: bool = False

    @property
    def description(self) -> str:
        return "Lambda throttles its API function" if self.throttled else "its API function fails"

    def switch(self, run: RunParts, is_on: bool) -> None:
        fault: FunctionFault = "throttled" if self.throttled else "broken"
        run.regions[self.region].api.fault = fault if is_on else None


class RefusingGateway(Fault):
    type: Literal["refuse"]
    status: Literal[403, 404, 429]

    @property
    def description(self) -> str:
        return f"its gateway answers every request with {self.status}"

    def switch(self, run: RunParts, is_on: bool) -> None:
        run.regions[self.region].refusal = self.status if is_on else None


class SlowQuorum(Fault):
    type: Literal["slow-quorum"]
    seconds: Seconds

    @property
    def description(self) -> str:
        return f"its round trip to the quorum takes {self.seconds:g} s"

    def resolve(self, run: RunParts) -> None:
        super().resolve(run)
        if not run.replication.quorum.tables:
            raise BadFault("This run has no quorum.", "Use automatic failover, or a strong table.")

    def switch(self, run: RunParts, is_on: bool) -> None:
        if is_on:
            run.replication.quorum.round_trips[self.region] = self.seconds
        else:
            del run.replication.quorum.round_trips[self.region]


class ChangedLag(Fault):
    type: Literal["lag"]
    seconds: Seconds

    @property
    def description(self) -> str:
        return f"writes take {self.seconds:g} s to reach it"

    def switch(self, run: RunParts, is_on: bool) -> None:
        if is_on:
            run.replication.lags[self.region] = self.seconds
        else:
            del run.replication.lags[self.region]


class StoppedCache(Fault):
    type: Literal["stop-cache"]
    description: ClassVar = "its cache is stopped"

    def resolve(self, run: RunParts) -> None:
        super().resolve(run)
        self._relay(run)

    def switch(self, run: RunParts, is_on: bool) -> None:
        self._relay(run).blocked = is_on

    def _relay(self, run: RunParts) -> Relay:
        if relay := run.regions[self.region].cache_relay:
            return relay
        if not run.config.cache.engine.has_nodes:
            raise BadFault("This run has no cache.", 'Set engine = "valkey", or give --cache.')
        raise BadFault(
            "A cluster or a TLS server cannot be stopped from here.", "Stop it yourself."
        )


AnyFault = Annotated[
    LoweredLimit
    | RegionDown
    | RegionHangs
    | BlockedCalls
    | RefusingGateway
    | LostAnswers
    | SlowQuorum
    | CutReplication
    | ChangedLag
    | StoppedCache
    | StoppedApi
    | StoppedTable
    | StoppedWitness,
    Field(discriminator="type"),
]
