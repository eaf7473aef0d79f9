"""What the kinds of schedule share."""

from tests.lambdas.simulation.dynamodb import CONTROL, RECEIPTS
from tests.lambdas.simulation.faults import NOT_RUNNING, Kind
from tests.lambdas.simulation.promises import Promise
from tests.lambdas.simulation.run import REGIONS, A, B

TABLES = "shop-a", "shop-b"
REPLICATED = *TABLES, RECEIPTS, CONTROL
LINKS = Kind.REQUESTS, Kind.REPLIES, Kind.STALL
LOSSES = [
    *((kind,) for kind in (*NOT_RUNNING, Kind.API, Kind.TABLE, Kind.WRITES, Kind.QUORUM)),
    (Kind.TABLE, "shop-b"),
    (Kind.WRITES, "shop-b"),
    (Kind.FORBIDDEN,),
    (Kind.NOT_FOUND,),
]
"""The faults that stop a region from writing: each kind, with its table if it has one."""
OTHERS = [(Kind.WATCHER,), (Kind.FLOOD,), (Kind.SATURATED,), (Kind.THROTTLED,), (Kind.ERRORS,)]


def lose(run, region, at, seconds=1000, among=LOSSES):
    kind, *where = run.chance.choice(among)
    run.fault(kind, region, at, seconds, *where)


def others(run, region):
    return [each for each in run.regions if each != region]


def any_fault(run, region):
    chance = run.chance
    at, seconds = chance.uniform(0, run.seconds / 2), chance.uniform(1, 50)
    if chance.random() < 0.65:
        lose(run, region, at, seconds, [*LOSSES, *OTHERS])
        return
    kind, peer = chance.choice(LINKS), chance.choice(others(run, region))
    source, target = (region, peer) if kind is Kind.REQUESTS else (peer, region)
    table = [chance.choice(REPLICATED)] if chance.random() < 0.5 else []
    run.fault(kind, source, at, seconds, target, *(table if kind is Kind.STALL else ()))


def regions(chance):
    """Three regions, or two and a witness."""
    return chance.choice([REGIONS, (A, B)])


def require_no_move(run, promise):
    moved = [scope for scope in run.scopes if run.owners.owner(scope) != A]
    run.require(not (run.owners.failovers or moved), promise)


def require_write(run):
    write = run.clients.add(A, run.clients.counter("primary"))
    run.require(write, Promise.STANDBY_STOPS_NOTHING)
