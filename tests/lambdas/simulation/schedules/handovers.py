"""Schedules of planned handovers."""

from tests.lambdas.simulation.faults import Kind
from tests.lambdas.simulation.promises import Promise
from tests.lambdas.simulation.run import A
from tests.lambdas.simulation.schedules.parts import REPLICATED, TABLES, others, regions
from tests.lambdas.simulation.wiring import Config


def planned(run):
    """Handovers under load, while replication stalls and clients repeat their transactions.

    A stall stops the link to the successor for up to a minute: all of it, one table, or one
    counter. CloudWatch does not show it. Each scope has two counters in each table, so a sample of
    the latest items can cover them all.
    """
    chance = run.chance
    failover, homes = chance.choice(["manual"] * 7 + ["automatic"]), chance.choice([0, 0, 3])
    run.begin(Config(regions(chance), failover, homes, replication_wait=chance.choice([0, 5])), 60)
    cloud, at, to = run.cloud, chance.uniform(8, 14), chance.choice(others(run, A))
    cloud.dynamodb.usual_lag, cloud.reports_lag = chance.choice([0.1, 1, 4]), chance.random() < 0.5
    run.clients.lost_answers = 0.5
    if chance.random() < 0.3:
        cloud.noise = dict.fromkeys(run.regions, 0.005)
    for _ in range(chance.choice([0, 1, 1, 2])):
        item = run.clients.counter(chance.choice(run.scopes))
        where = chance.choice([(), *((each,) for each in REPLICATED), item])
        run.fault(Kind.STALL, A, chance.uniform(0, at + 2), chance.uniform(5, 60), to, *where)
    if chance.random() < 0.1:
        table = chance.choice(TABLES)
        run.fault(Kind.STALL, A, chance.uniform(0, at - 4), 60, to, table)
        run.load(A, 1, at - 8, at - 3)
        run.at(at - 3, _make_and_delete, run, table)
    else:
        run.load(A, 1, at - 5, at + 2)
        run.load(chance.choice(run.regions), 10)
    run.at(at, _hand_over_and_on, run, to)
    run.play()
    run.settle()


def _make_and_delete(run, table):
    """Short-lived items, as locks are, which must not crowd the counters out of the sample."""
    for number in range(20):
        item = table, (f"{run.scopes[0]}/lock{number}",)
        if not (run.clients.add(A, item) and run.clients.delete(A, item)):
            return


def _hand_over_and_on(run, to):
    run.hand_over(to, run.scopes)
    run.load(to, 1, run.clock.now, run.clock.now + 5)
    if run.chance.random() < 0.2:
        run.clock.sleep(run.chance.uniform(0, 8))
        run.hand_over(run.chance.choice(others(run, to)), run.scopes)
    run.at(run.clock.now + 6, run.end)


def healthy_handover(run):
    """With no fault a handover completes, and 50 homes pause for little longer than one."""
    chance = run.chance
    failover, homes = chance.choice(["manual", "automatic"]), chance.choice([0, 3, 50])
    # A tick would start more instances, and one that joins a handover late times its drain again.
    run.begin(Config(regions(chance), failover, homes, replication_wait=5), 30, first_tick=(30, 57))
    run.cloud.quorum_seconds, to = 0.15, chance.choice(others(run, A))
    run.load(A, 1, ends=4)

    def hand_over():
        run.hand_over(to, run.scopes)
        has_moved = all(run.owners.owner(scope) == to for scope in run.scopes)
        pause = run.owners.longest_pause
        run.require(has_moved and pause <= 1.25 * (8 + 5 + 2), Promise.HEALTHY_HANDOVER, pause)
        run.end()

    run.at(4, hand_over)
    run.play()
