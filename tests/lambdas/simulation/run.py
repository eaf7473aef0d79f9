"""One schedule as it is played: a deployed system, with its load, faults, operators and oracles."""

import random
from collections import Counter
from functools import partial

from sunward.protocol import WATCH_SECONDS, Route
from tests.lambdas.simulation import wiring
from tests.lambdas.simulation.clients import Clients
from tests.lambdas.simulation.cloud import Cloud
from tests.lambdas.simulation.data import Data
from tests.lambdas.simulation.dynamodb import CONTROL, QUORUM
from tests.lambdas.simulation.faults import Fault
from tests.lambdas.simulation.owners import Owners
from tests.lambdas.simulation.promises import Promise

REGIONS = A, B, C = "us-east-1", "us-east-2", "us-west-2"

_OFFSETS = [(0, 0, 0), (0, 0, 0), (40, -40, 7), (-40, 25, 40)]
"""How wrong the regions' wall clocks may be."""
_DEPLOY_SECONDS = 25


class Run:
    """Times count from the start of the schedule, which is after the deploy."""

    def __init__(self, seed, deployed, traces=False):
        """`deployed` keeps each config's tables after its deploy, for later runs to start from."""
        self.chance = random.Random(seed)
        self.broken = set()
        self.seen = Counter()
        self.recoveries = {}
        """The seconds until writes resumed, by the promise that applied."""
        self.is_over = False
        self._seed, self._deployed, self._traces = seed, deployed, traces
        wiring.current.on_bug = partial(self.require, False, Promise.NO_BUG)

    def require(self, holds, promise, *details):
        if not holds and promise not in self.broken:
            self.broken.add(promise)
            wiring.current.cloud.log(None, "BROKEN:", promise, *details)

    def begin(self, config, seconds, first_tick=(0, 57), first_release=None, clocks_agree=False):
        """Starts a system that has long been running.

        Each region's first tick is in the range `first_tick`. The region `first_release`, if one is
        given, runs 0.1.0.
        """
        key = config, _OFFSETS[0] if clocks_agree else self.chance.choice(_OFFSETS), first_release
        if key not in self._deployed:
            self._deployed[key] = _deploy(*key)
        random.seed(self._seed)
        self.config, self.regions, self.scopes = config, config.regions, config.scopes
        self.cloud = cloud = _cloud(self.chance, *key, now=0.0)
        self.clock, self.seconds = cloud.clock, seconds
        cloud.dynamodb.load(self._deployed[key])
        cloud.dynamodb.on_write = self._written
        cloud.log = self._log if self._traces else cloud.log
        self.owners = Owners(cloud, self.require, self.seen)
        self.data = Data(cloud, self.owners, self.require, self.seen)
        self.clients = Clients(cloud, self.data, self.require, self.seen)
        self.owners.on_move.append(self.data.moved)
        self._has_been_manual = config.failover == "manual"
        for region in self.regions:
            phase = self.chance.uniform(*first_tick)
            for task in wiring.tasks(cloud, config, region):
                self._every(config.tick, task, phase * config.tick / 60)
            phase = self.chance.uniform(0, 57)
            self._every(60, partial(wiring.watch, cloud, region), phase)
            for age in (60 - phase, 120 - phase):
                if age < WATCH_SECONDS:
                    watch = partial(wiring.watch, cloud, region, WATCH_SECONDS - age)
                    self.at(self.chance.uniform(0, 3), watch)
        self.at(seconds, self.end)

    def _every(self, seconds, action, phase):
        for count in range(int(self.seconds / seconds) + 1):
            self.at(phase + seconds * (count + self.chance.uniform(0, 0.05)), action)

    def _written(self, sender, write, changes):
        if write:
            self.data.written(sender, write, changes)
        elif changes and changes[0].table in (CONTROL, QUORUM):
            self.owners.row_written(sender, changes[0])

    def _log(self, process, *words):
        who = [f"{process.region} {process.function}:"] if process else []
        print(f"{self.clock.now:8.3f}", *who, *words)

    # What a schedule is made of.

    def at(self, when, action, *arguments):
        """Starts an actor at that time, unless the schedule has ended by then."""
        self.clock.start(lambda: self.is_over or action(*arguments), max(when - self.clock.now, 0))

    def fault(self, kind, region, at, seconds=1000, *where):
        fault = Fault(kind, region, at, min(at + seconds, self.seconds + 1), where)
        self.cloud.faults.add(fault)
        self.cloud.log(None, fault)
        self.at(fault.ends + 1e-6, self.cloud.dynamodb.resume)

    def set_clock(self, region, at):
        def jump():
            self.cloud.offsets[region] += self.chance.choice([-30, 30])
            self.cloud.clocks_set.add(region)
            self.cloud.log(None, region, "has its clock set")

        self.at(at, jump)

    def deploy(self, region, config):
        self._has_been_manual |= config.failover == "manual"
        self.cloud.deploy(wiring.settings_of(config, region))
        return wiring.enrol(self.cloud, region)

    def load(self, region, pause, starts=0, ends=1000):
        """Sends the region one client after another, `pause` seconds apart on average."""
        at = max(starts, 0)
        while (at := at + self.chance.uniform(0, 2 * pause)) < min(ends, self.seconds):
            self.at(at, self.use, region)

    def use(self, region):
        """Acts as one client: reads strongly, transacts, or adds and may read that back."""
        chance, clients, scope = self.chance, self.clients, self.chance.choice(self.scopes)
        item, roll = clients.counter(scope), chance.random()
        if roll < 0.1:
            clients.read_strongly(region, item)
        elif roll < 0.35:
            clients.transact(region, [clients.counter(scope, table) for table in "ab"])
        elif (write := clients.add(region, item)) and roll < 0.6:
            delay = chance.choice([1, 10, 60]) * chance.random()
            self.at(self.clock.now + delay, clients.read_own_write, region, item, write)

    def command(self, region, route, **document):
        return wiring.command(self.cloud, region, route, **document)

    def hand_over(self, to, scopes, patience=1.0):
        """Does what `sunward handover` does. After each poll it goes on with odds of `patience`."""
        owner = self.owners.owner(scopes[0])
        status = self.command(owner, Route.BEGIN, scopes=scopes, to=to)
        while status and any(status["scopes"][scope]["successor"] for scope in scopes):
            self.clock.sleep(2)
            if self.is_over or self.chance.random() > patience:
                return
            status = self.command(owner, Route.ADVANCE)

    def force(self, to, scopes, only_seize=False):
        if self._has_been_manual and not only_seize:
            self.owners.may_force.update(scopes)
        return wiring.force(self.cloud, to, scopes, only_seize)

    # The end.

    def end(self):
        """Stops the watchers and the load, and mends every fault."""
        if self.is_over:
            return
        self.is_over = True
        self.cloud.log(None, "The schedule ends.")
        self.cloud.time_out("watcher")
        self.cloud.noise = dict.fromkeys(self.regions, 0)
        self.cloud.slow_writes = 0
        self.cloud.faults.mend()
        self.cloud.dynamodb.resume()

    def play(self):
        self.clock.run()
        self.data.check_end(self.clients.counters)

    def settle(self):
        """After `play`, ticks finish what is under way, and then every region can write."""
        old_share = self.cloud.old_share
        old_share.update({region: 0 for region in old_share if old_share[region] < 1})
        for _ in range(3):
            for region in self.regions if self.owners.paused_at else ():
                if not old_share[region]:
                    tick, *_ = wiring.tasks(self.cloud, self.config, region)
                    self.clock.start(tick, 30)
            self.clock.run()
        for region in self.regions:
            self.clock.start(partial(self._require_write, region), 6)
        self.play()

    def _require_write(self, region):
        item = self.clients.counter(self.chance.choice(self.scopes))
        self.require(self.clients.add(region, item), Promise.AGREE, region, item)


def _cloud(chance, config, offsets, first_release, now):
    cloud = wiring.current.cloud = Cloud(chance, config.regions, wiring.build, now)
    cloud.offsets = dict(zip(config.regions, offsets, strict=False))
    for region in config.regions:
        is_old = region == first_release
        its_config = config._replace(failover="manual") if is_old else config
        cloud.deploy(wiring.settings_of(its_config, region))
        cloud.old_share[region] = int(is_old)
    return cloud


def _deploy(config, offsets, first_release):
    """The tables of a system that has been deployed, and has switched to its kind of failover."""
    random.seed(0)
    cloud = _cloud(random.Random(0), config, offsets, first_release, now=-_DEPLOY_SECONDS)
    for region in config.regions:
        cloud.clock.start(partial(wiring.enrol, cloud, region))
        cloud.clock.start(partial(wiring.watch, cloud, region, _DEPLOY_SECONDS - 4), 1)
        for task in wiring.tasks(cloud, config, region):
            cloud.clock.start(task, _DEPLOY_SECONDS - 2)
    cloud.clock.call(partial(cloud.time_out, "control"), _DEPLOY_SECONDS - 0.5)
    cloud.clock.run()
    return cloud.dynamodb.replicas
