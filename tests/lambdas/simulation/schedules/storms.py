"""Schedules in which operators and deploys race each other, and faults."""

from sunward.protocol import Route
from tests.lambdas.simulation import wiring
from tests.lambdas.simulation.run import REGIONS, A, B, C
from tests.lambdas.simulation.schedules.parts import (
    any_fault,
    lose,
    regions,
)
from tests.lambdas.simulation.wiring import Config


def storm(run):
    """Operators hand over, force, and switch failover on and off, while anything fails."""
    chance, seconds = run.chance, 45
    failover = chance.choice(["automatic", "manual"])
    wait, homes = chance.choice([0, 0, 3]), chance.choice([0, 0, 0, 2])
    run.begin(Config(regions(chance), failover, homes, replication_wait=wait), seconds)
    cloud = run.cloud
    cloud.noise = dict.fromkeys(run.regions, chance.choice([0.001, 0.005, 0.02]))
    cloud.dynamodb.usual_lag, cloud.reports_lag = chance.choice([0.1, 1, 5]), chance.random() < 0.3
    cloud.old_share[A] = chance.choice([0, 0, 0.2])
    run.clients.lost_answers = 0.2
    if chance.random() < 0.5:
        lose(run, A, chance.uniform(0, 5), chance.uniform(15, 40))
    for region in run.regions:
        run.load(region, 3 if region == A else 9)
        for _ in range(chance.choice([0, 0, 1, 2])):
            any_fault(run, region)
        run.set_clock(region, chance.uniform(0, seconds))
    only_seize = chance.random() < 0.6
    for _ in range(chance.choice([0, 1, 3, 6])):
        to = chance.choice(run.regions)
        run.at(chance.uniform(0, seconds - 10), _operate, run, to, only_seize)
    config = _switch(run) if chance.random() < 0.4 else run.config
    run.play()
    for region in run.regions:  # a deploy that failed is run again
        run.clock.start(lambda region=region: run.deploy(region, config))
    run.clock.run()
    run.settle()


def contended(run):
    """Operators race each other, while writes land late and clocks jump during each drain."""
    chance = run.chance
    failover, wait = chance.choice(["manual", "automatic"]), chance.choice([0, 0, 0, 12])
    run.begin(Config(regions(chance), failover, replication_wait=wait), 22 + wait)
    run.cloud.noise = dict.fromkeys(run.regions, chance.choice([0.002, 0.02]))
    run.cloud.slow_writes, run.cloud.reports_lag = 0.7, False

    def write(region, within):
        item = run.clients.counter("primary")
        run.at(run.clock.now + within * chance.random(), run.clients.add, region, item)

    def pause(old, new):
        for region in (old.owner, old.owner, new.successor):
            write(region, 2)
        for region in run.regions if chance.random() < 0.5 else ():
            run.set_clock(region, run.clock.now + chance.uniform(0.2, 3))

    run.owners.on_pause.append(pause)
    run.owners.on_move.append(lambda old, new: [write(new.owner, 1) for _ in range(2)])
    run.load(A, 1, ends=6)
    for _ in range(chance.randint(2, 4)):
        run.at(
            chance.uniform(2, chance.choice([3, 13])),
            _operate,
            run,
            chance.choice(run.regions),
            True,
        )
    run.play()
    run.settle()


def _operate(run, to, only_seize):
    chance, roll = run.chance, run.chance.random()
    scopes = chance.sample(run.scopes, chance.randint(1, len(run.scopes)))
    owner = run.owners.owner(scopes[0])
    if roll < 0.3:
        run.force(to, scopes, only_seize)
    elif roll < 0.45:
        run.command(owner, Route.CANCEL, scopes=scopes)
    else:
        run.hand_over(to, scopes, patience=0.9)


def _switch(run):
    """Deploys the other kind of failover, and perhaps the first again. Returns the last config."""
    chance, at = run.chance, run.chance.uniform(0, 15)
    config = run.config._replace(
        failover={"manual": "automatic"}.get(run.config.failover, "manual")
    )
    for region in run.regions:
        run.at(at + chance.uniform(0, 5), run.deploy, region, config)
        run.at(at + 5, wiring.watch, run.cloud, region, 30)
    if chance.random() < 0.7:
        return config
    for region in run.regions:
        run.at(at + chance.uniform(10, 25), run.deploy, region, run.config)
    return run.config


def half_upgraded(run):
    """One region still runs the first release, which cannot follow a tombstone."""
    run.begin(Config(REGIONS, "automatic"), 12, first_release=run.chance.choice([B, C]))
    run.play()
    run.settle()
