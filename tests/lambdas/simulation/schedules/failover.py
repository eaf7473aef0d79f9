"""Schedules in which a scope must fail over, or must not."""

from tests.lambdas.simulation import wiring
from tests.lambdas.simulation.dynamodb import CONTROL
from tests.lambdas.simulation.faults import Kind
from tests.lambdas.simulation.promises import Promise
from tests.lambdas.simulation.run import REGIONS, A, B, C
from tests.lambdas.simulation.schedules.parts import (
    LOSSES,
    any_fault,
    lose,
    others,
    regions,
    require_no_move,
    require_write,
)
from tests.lambdas.simulation.wiring import Config


def sick_standbys(run):
    """Anything fails, but only in the standbys."""
    chance = run.chance
    run.begin(Config(regions(chance), chance.choice(["automatic", "automatic", "manual"])), 45)
    for region in others(run, A):
        run.cloud.noise[region] = chance.choice([0, 0.02])
        run.set_clock(region, chance.uniform(0, 30))
        for _ in range(chance.randint(1, 3)):
            any_fault(run, region)
    for at in range(3, 45, 5):
        run.at(at, require_write, run)
    run.play()
    require_no_move(run, Promise.STANDBY_MOVES_NOTHING)


def false_alarm(run):
    """The owner looks lost, but is not, or not for long, or no more so than the others."""
    chance = run.chance
    run.begin(Config(regions(chance), "automatic"), 45)
    match chance.choice(["watcher", "flood", "throttled", "blips", "quorum", "deploy", "deploy"]):
        case "watcher":
            run.fault(Kind.WATCHER, A, 0)
        case "flood":  # which also keeps its watcher from starting
            run.fault(chance.choice([Kind.FLOOD, Kind.SATURATED]), A, 0)
            run.fault(Kind.WATCHER, A, 0)
        case "throttled":
            run.fault(Kind.THROTTLED, A, 0)
        case "blips":
            for at in (0, 22):
                kind = chance.choice([Kind.API, Kind.TABLE, Kind.QUORUM])
                run.fault(kind, A, at, chance.uniform(5, 10))
            for region in others(run, A):
                run.set_clock(region, chance.uniform(5, 11))
        case "quorum":
            run.fault(Kind.QUORUM, A, 0, chance.uniform(25, 30))
            for region in others(run, A):
                run.fault(Kind.QUORUM, region, at := chance.uniform(0, 5), 25 - at)
        case "deploy":
            _add_or_remove_a_table(run)
    run.play()
    require_no_move(run, Promise.FALSE_ALARM)


def _add_or_remove_a_table(run):
    """For most of a minute, a region's functions know of a table that the region does not have."""
    chance, tables = run.chance, run.chance.choice(["abc", "a", "b"])
    (table,) = set(tables) ^ set(run.config.tables)
    for region in run.regions:
        deployed_at = chance.uniform(0, 5) if table in tables else chance.uniform(30, 45)
        run.at(deployed_at, run.deploy, region, run.config._replace(tables=tables))
        if region == A or chance.random() < 0.3:
            run.fault(Kind.MISSING, region, 0, 40 if table in tables else 1000, f"shop-{table}")


def lost_owner(run):
    """The owner is lost. Each standby may be behind, or unable to take over."""
    chance = run.chance
    sequel = chance.choice([None] * 12 + ["returns", "is lost too"])
    limit = chance.choice([20, 20, 20, 60])  # the default takes longer to exceed
    stalls = [0 if sequel else chance.choice([0, 0, 0, 12, 12, limit + 10]) for _ in (B, C)]
    lost_at = max(stalls) + chance.uniform(3, 6)
    places, homes = chance.choice([REGIONS, regions(chance)]), chance.choice([0, 0, 0, 3])
    config = Config(places, "automatic", homes, max_failover_lag=limit)
    run.begin(config, lost_at + (80 if sequel else 66))
    behind = dict(zip(others(run, A), stalls, strict=False))
    for region, seconds in behind.items():
        if seconds or chance.random() < 0.3:  # replication is often the first thing to go
            run.fault(Kind.STALL, A, lost_at - max(seconds, chance.random()), 1000, region)
    able = _trouble_standbys(run, lost_at, behind, may_lose_one=not sequel)
    lose(run, A, lost_at, 50 if sequel == "returns" else 1000)
    _fail_over(run, lost_at, behind, able, ends=not sequel)
    if sequel == "returns":
        run.at(lost_at + 55, wiring.follow_a_schedule, run.cloud, run.owners.owner, A)
    elif sequel:
        at = lost_at + 50
        run.at(at, lambda: run.fault(Kind.API, run.owners.owner(run.scopes[0]), at))
    run.play()
    _check_choice(run, behind, able)


def _trouble_standbys(run, lost_at, behind, may_lose_one):
    """Gives the standbys faults. Returns those that can still take over."""
    chance = run.chance
    able = list(behind)
    if len(able) == 2 and may_lose_one and chance.random() < 0.5:
        able.remove(sick := min(able, key=lambda each: behind[each] + 20 * chance.random()))
        if chance.random() < 0.4:  # it goes on beating, so a staler standby waits for it
            run.fault(Kind.SATURATED, sick, 0)
        else:
            lose(run, sick, lost_at + chance.uniform(-3, 12), among=[*LOSSES, (Kind.WATCHER,)])
    elif chance.random() < 0.1:  # a standby whose tables are throttled still takes over
        run.fault(Kind.THROTTLED, chance.choice(able), 0, lost_at + 35)
    if chance.random() < 0.3:
        run.cloud.quorum_seconds = 0.15
        for region in able:
            run.fault(Kind.ERRORS, region, 0)
    elif chance.random() < 0.2:  # then half of each of its heartbeats fails
        run.fault(Kind.WRITES, able[0], 0, 1000, CONTROL)
    return able


def many_homes(run):
    """The owner of 50 homes is lost, while the quorum is slow and DynamoDB fails now and then."""
    chance, lost_at = run.chance, run.chance.uniform(3, 6)
    run.begin(Config(regions(chance), "automatic", 50), lost_at + 51)
    run.cloud.quorum_seconds, standbys = 0.15, others(run, A)
    for region in standbys:
        run.fault(Kind.ERRORS, region, 0)
    lose(run, A, lost_at)
    behind = dict.fromkeys(standbys, 0)
    _fail_over(run, lost_at, behind, standbys)
    run.play()
    _check_choice(run, behind, standbys)


def _fail_over(run, lost_at, behind, able, ends=True):
    """Writes up to the loss, and then times how long it takes until a standby takes a write."""
    run.load(A, 1.5, lost_at - 8, lost_at)
    run.clients.lost_answers = 0.3
    eligible = [region for region in able if behind[region] < run.config.max_failover_lag]
    if not eligible:
        run.at(lost_at + 45, run.end)
        return
    is_freshest = min(behind[each] for each in eligible) == min(behind.values())
    promise, limit = (Promise.WITHIN_50, 50) if is_freshest else (Promise.WITHIN_65, 65)

    def has_resumed():
        states = [run.owners.writing[scope] for scope in run.scopes]
        if any(state.owner == A for state in states):
            return False
        last = max(states, key=lambda state: state.at)
        return run.clients.add(run.chance.choice(able), run.clients.counter(last.scope))

    def wait():
        while not (has_resumed() or run.is_over):
            run.clock.sleep(0.25)
        run.recoveries[promise] = seconds = run.clock.now - lost_at
        run.require(seconds <= limit, promise, seconds)
        for region in able:
            run.use(region)
        if ends:
            run.end()

    run.at(lost_at + 15, wait)


def _check_choice(run, behind, able):
    """`behind` has the seconds for which replication to each standby had been stalled."""
    for scope, to in run.owners.failovers.items():
        run.require(behind[to] < run.config.max_failover_lag, Promise.MAX_LAG, to)
        run.require(behind[to] <= min(map(behind.get, able)), Promise.FRESHEST, to)
        run.require(run.owners.owner(scope) != A, Promise.NO_FAILBACK)


def table_behind(run):
    """One table stops reaching one standby, the monitor runs, and then the owner is lost."""
    chance, lost_at = run.chance, 22
    run.begin(Config(REGIONS, "automatic"), lost_at + 51, first_tick=(5, 7))
    stale, fresh = chance.sample([B, C], 2)
    table = chance.choice("ab")
    run.fault(Kind.STALL, A, 0, 1000, stale, f"shop-{table}")
    run.at(1, run.clients.add, A, run.clients.counter("primary", table))
    lose(run, A, lost_at)
    behind = {fresh: 0, stale: lost_at}
    _fail_over(run, lost_at, behind, [B, C])
    run.play()
    _check_choice(run, behind, [B, C])
