"""What can go wrong in a simulated region, and when it does."""

from enum import StrEnum, auto
from functools import partial
from typing import NamedTuple


class Kind(StrEnum):
    DOWN = auto()
    """Nothing in the region runs or replicates, and connections to it fail."""
    HANG = auto()
    """The region freezes. It accepts connections and never answers, and later carries on."""
    LAMBDA = auto()
    """No function runs."""
    API = auto()
    """The API function fails, and the other functions work."""
    WATCHER = auto()
    """The watcher function does not run."""
    FORBIDDEN = auto()
    """The gateway answers 403."""
    NOT_FOUND = auto()
    """The gateway answers 404."""
    TABLE = auto()
    """Every request to a table fails. With no table named, that is each of the users' tables."""
    WRITES = auto()
    """Writes to a table fail, and reads work. With no table named, as for `TABLE`."""
    MISSING = auto()
    """The region has no replica of a table."""
    QUORUM = auto()
    """The quorum table cannot be read or written."""
    ERRORS = auto()
    """One request to DynamoDB in twenty fails, before or after it is applied."""
    FLOOD = auto()
    """Most requests are throttled, by the gateway, by Lambda and by DynamoDB."""
    SATURATED = auto()
    """Lambda throttles every invocation of the API function."""
    THROTTLED = auto()
    """DynamoDB throttles every request to the users' tables."""
    REQUESTS = auto()
    """The region's requests do not reach a peer."""
    REPLIES = auto()
    """The region's answers do not reach a peer."""
    STALL = auto()
    """Replication to a peer stops: all of it, or that of one table, or that of one item."""


NOT_RUNNING = Kind.DOWN, Kind.HANG, Kind.LAMBDA
NOT_ANSWERING = *NOT_RUNNING, Kind.API, Kind.FORBIDDEN, Kind.NOT_FOUND, Kind.FLOOD, Kind.SATURATED


class Fault(NamedTuple):
    kind: Kind
    region: str
    starts: float
    ends: float
    where: tuple = ()
    """The peer, the table and the item's key, of which the kind uses only some."""

    def __repr__(self):
        where = "".join(f" {each}" for each in self.where)
        return f"{self.kind} in {self.region}{where} from {self.starts:.1f} to {self.ends:.1f}"


class Faults:
    def __init__(self, clock, regions):
        self._clock = clock
        self.all = []
        self.active = {region: {} for region in regions}
        """When each current fault ends, by its kind, or by its kind followed by its `where`."""

    def add(self, fault):
        self.all.append(fault)
        self._update(fault.region)
        for at in (fault.starts, fault.ends):
            if at > self._clock.now:
                # The instant later makes up for rounding.
                self._clock.call(partial(self._update, fault.region), at - self._clock.now + 1e-9)

    def mend(self):
        """Ends every fault now."""
        now = self._clock.now
        self.all = [f._replace(ends=min(f.ends, now)) for f in self.all if f.starts < now]
        for active in self.active.values():
            active.clear()

    def begun(self, region, *names):
        """The region's faults that have begun, among these kinds or keys of `active`."""
        return [
            fault
            for fault in self.all
            if fault.region == region and fault.starts <= self._clock.now
            if fault.kind in names or _name(fault) in names
        ]

    def _update(self, region):
        active, now = self.active[region], self._clock.now
        active.clear()
        for fault in self.all:
            if fault.region == region and fault.starts <= now < fault.ends:
                active[_name(fault)] = max(fault.ends, active.get(_name(fault), 0))


def _name(fault):
    return (fault.kind, *fault.where) if fault.where else fault.kind
