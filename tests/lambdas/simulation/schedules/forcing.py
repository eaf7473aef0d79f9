"""Schedules of forced handovers, and of owners that return."""

from tests.lambdas.simulation.faults import NOT_RUNNING, Kind
from tests.lambdas.simulation.promises import Promise
from tests.lambdas.simulation.run import A
from tests.lambdas.simulation.schedules.parts import lose, others, regions, require_write
from tests.lambdas.simulation.wiring import Config


def returning_owner(run):
    """The owner is lost and forced away. Its API comes back long before its replication does.

    Most schedules have short ticks, as a local run does, which shorten the 90 s and the 100 s.
    """
    chance = run.chance
    tick = chance.choice([12] * 5 + [60])
    lost_at = chance.uniform(2, tick)
    seconds = tick * chance.choice([1.5, 2, 1.5 * chance.random()])
    back_at, is_long = lost_at + seconds, chance.random() < 0.5
    config = Config(regions(chance), "manual", chance.choice([0, 0, 2]), tick=tick)
    run.begin(config, back_at + (2 * tick + 15 if is_long else 8), clocks_agree=tick < 60)
    to = chance.choice(others(run, A))
    is_down = chance.random() < 0.7  # otherwise it is only cut off, and goes on writing
    if is_down:
        run.fault(chance.choice(NOT_RUNNING), A, lost_at, seconds)
    for peer in others(run, A):
        run.fault(Kind.STALL, peer, lost_at, 1000, A)
        run.fault(Kind.STALL, A, lost_at - chance.uniform(0, 2), 1000, peer)
        # If nobody can tell the old owner, it must ask. If it cannot ask, it must be told.
        directions = (peer, A), (A, peer)
        lasting = chance.choice([*directions, None, None])
        for source, target in directions:
            if (source, target) == lasting or not is_down:
                length = 1000 if (source, target) == lasting else seconds
                run.fault(Kind.REQUESTS, source, lost_at, length, target)
        if peer != to and chance.random() < 0.5:
            lose(run, peer, chance.uniform(0, back_at))
    forced_at = lost_at + seconds * chance.random()
    run.at(forced_at, run.force, to, run.scopes)
    run.load(A, 2, lost_at - 4, lost_at)
    run.load(to, 3, forced_at, forced_at + 8)
    run.load(A, 1, back_at - 0.5, back_at + 3)
    run.load(A, tick / 2, back_at)
    run.load(A, 2, run.seconds - 5)
    run.play()
    run.settle()


def returns_alone(run):
    """The owner comes back from a long outage, and no other region answers it."""
    chance = run.chance
    run.begin(Config(regions(chance), "manual"), 130)
    run.fault(chance.choice(NOT_RUNNING), A, 0, 110)
    for region in others(run, A):
        run.fault(chance.choice(NOT_RUNNING), region, 0)
    for at in range(112, 125, 3):
        run.at(at, require_write, run)
    run.play()


def forced_twice(run):
    """People force one region after another, while replication is stalled.

    If the regions cannot ask each other either, only their clocks can order the forces.
    """
    chance = run.chance
    is_split = chance.random() < 0.3
    failover = chance.choice(["manual"] * 7 + ["automatic"])
    config = Config(regions(chance), failover, chance.choice([0, 0, 2]))
    run.begin(config, 60, clocks_agree=is_split)
    _divide(run, is_split)
    named, spare = {}, chance.sample(NOT_RUNNING, len(run.regions) - 2)

    def operate():
        for _ in range(chance.randint(2, 4)):
            run.clock.sleep(chance.uniform(2 * is_split, 6))
            to, scopes = chance.choice(run.regions), run.scopes[: chance.randint(1, 2)]
            named.update(dict.fromkeys(scopes, run.force(to, scopes) and to))
            if spare and chance.random() < 0.3:  # only a region that it told can pass the news on
                run.fault(spare.pop(), to, run.clock.now)
        run.clock.sleep(11)
        for region in run.regions:
            run.clients.add(region, run.clients.counter(run.scopes[0]))
        run.end()

    run.at(3, operate)
    run.play()
    run.settle()
    for scope, to in named.items():
        if to and scope not in run.owners.failovers:
            run.require(run.owners.owner(scope) == to, Promise.LAST_FORCE, scope, to)


def _divide(run, is_split):
    """Gives each region some load, and stalls most links."""
    chance = run.chance
    for region in run.regions:
        run.load(region, 15)
        for peer in others(run, region):
            if chance.random() < 0.7:
                run.fault(Kind.STALL, region, chance.uniform(0, 3), 1000, peer)
            if is_split and chance.random() < 0.7:
                run.fault(Kind.REQUESTS, region, 0, 1000, peer)
