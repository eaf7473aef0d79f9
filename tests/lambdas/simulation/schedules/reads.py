"""Schedules in which clients read from a region that is behind."""

from tests.lambdas.simulation.faults import Kind
from tests.lambdas.simulation.promises import Promise
from tests.lambdas.simulation.run import A
from tests.lambdas.simulation.schedules.parts import (
    LINKS,
    TABLES,
    any_fault,
    others,
    regions,
    require_no_move,
)
from tests.lambdas.simulation.wiring import Config


def slow_replication(run):
    """Clients read their own writes in a standby, while replication to it is slow or stalled."""
    chance = run.chance
    run.begin(Config(regions(chance), "manual", chance.choice([0, 2])), 100)
    standby = chance.choice(others(run, A))
    run.cloud.dynamodb.usual_lag = chance.choice([1, 10, 30])
    for _ in range(chance.randint(0, 2)):
        table = chance.choice([(), *((each,) for each in TABLES)])
        run.fault(Kind.STALL, A, chance.uniform(0, 20), chance.uniform(5, 120), standby, *table)
    if chance.random() < 0.4:
        any_fault(run, chance.choice(run.regions))
    run.load(A, 10, ends=40)

    def write_and_read():
        item = run.clients.counter(chance.choice(run.scopes))
        if write := run.clients.add(standby, item):
            for within in (1, 12, 30, 75):
                at = run.clock.now + within * chance.random()
                run.at(at, run.clients.read_own_write, standby, item, write)

    for _ in range(3):
        run.at(chance.uniform(0, 25), write_and_read)
    run.play()


def cut_off_standby(run):
    """A standby loses every link, and goes on serving reads."""
    chance = run.chance
    failover = chance.choice(["manual", "automatic"])
    at, notices_in = chance.uniform(0, 10), 95 if failover == "manual" else 20
    run.begin(Config(regions(chance), failover), at + notices_in + 12, clocks_agree=True)
    standby = chance.choice(others(run, A))
    run.fault(Kind.QUORUM, standby, at)
    for peer in others(run, standby):
        for kind in LINKS:
            run.fault(kind, standby, at, 1000, peer)
            run.fault(kind, peer, at, 1000, standby)
    run.load(A, 2, at, at + 15)
    for _ in range(6):
        when, item = at + notices_in + chance.uniform(0, 10), run.clients.counter("primary")
        run.at(when, run.clients.read_when_cut_off, standby, item)
    run.play()
    require_no_move(run, Promise.STANDBY_MOVES_NOTHING)
