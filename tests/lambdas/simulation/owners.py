"""The oracle for who writes. It reads the stored rows itself, and shares no code with Sunward."""

from bisect import bisect
from collections import defaultdict
from typing import NamedTuple

from tests.lambdas.simulation.dynamodb import CONTROL, QUORUM
from tests.lambdas.simulation.faults import NOT_ANSWERING, NOT_RUNNING, Kind
from tests.lambdas.simulation.promises import Promise


class State(NamedTuple):
    epoch: tuple[int, str, int]
    scope: str
    owner: str
    successor: str | None
    table: str
    at: float
    row: dict

    @property
    def term(self):
        return self.epoch[:2]


def state_in(table, version):
    """The state in a scope's row. None for any other row."""
    item = version.item or {}
    if "owner" not in item or (table == QUORUM and item["scope"]["S"].startswith("region#")):
        return None
    row = {name: next(iter(value.values())) for name, value in item.items()}
    scope = row["scope"] if table == QUORUM else row["row"].removeprefix("scope#")
    epoch = int(row["term"]), row["forcer"], int(row["step"])
    return State(epoch, scope, row["owner"], row.get("successor"), table, version.at, row)


class Owners:
    def __init__(self, cloud, require, seen):
        self._cloud, self._require, self._seen = cloud, require, seen
        self.writing = {}
        """Each scope's state with the highest epoch that lets a region write."""
        self.failovers = {}
        """The region to which each scope has failed over."""
        self.longest_pause = 0
        self.paused_at = {}
        """When each scope that has no writer lost its writer."""
        self.may_force = set()
        """The scopes that a person has agreed to force under manual failover."""
        self.forced = set()
        """Those that were then forced, and so may have two writers."""
        self.on_pause, self.on_move = [], []
        """Each is called with the last state that let a region write, and the new state."""
        self._recorded = set()
        """Each scope and epoch. Regions copy each other's states, and a copy is no transition."""
        self._by_term = defaultdict(dict)
        """Each scope's owner in each term. After a force, two terms can each have a writer."""
        self._moved_at = {}
        self._switched_at = defaultdict(float)
        """When each scope's latest finished switch stopped its writes."""
        self._tombstones = {}
        self._last_write = {}
        self._beats = {region: [cloud.clock.now] for region in cloud.regions}
        tables = cloud.dynamodb.replicas[cloud.regions[0]]
        states = [state_in(t, version) for t in (CONTROL, QUORUM) for version in tables[t].values()]
        for state in sorted(filter(None, states), key=lambda state: state.epoch, reverse=True):
            self._record(state)

    def owner(self, scope):
        return self.writing[scope].owner

    # Rows.

    def row_written(self, sender, change):
        if not (new := state_in(change.table, change.new)):
            # A first attempt that lands after its repeat changes nothing, and is no new heartbeat.
            if change.table == QUORUM and change.new.item != change.old.item:
                self._beats[sender.region].append(change.new.at)
        elif (new.scope, new.epoch) not in self._recorded:
            old = state_in(change.table, change.old)
            self._cloud.log(None, sender.region, sender.function, "records", new.table, new.row)
            self._check_transition(sender, old, new)
            self._record(new)

    def _check_transition(self, sender, old, new):
        if "moved_to" in new.row:
            self._tombstones[new.scope] = new.at
        elif new.epoch[0] and not new.epoch[2]:  # the first state of a term
            self._taken(sender, old, new)
        elif old and new.owner != new.successor and new.scope not in self.forced:
            begins = new.successor and not old.successor
            lets_go = new.owner == old.successor != old.owner and "moved_to" not in old.row
            if begins or lets_go:
                self._check_evidence(sender, new.scope, new.successor or new.owner)
        if new.row.get("abandoned") and old and old.successor and not new.successor:
            self._seen["abandoned"] += 1

    def _check_evidence(self, sender, scope, successor):
        """The successor must have heard of a change that this very invocation made."""
        replica = self._cloud.dynamodb.replicas[successor][CONTROL]
        heard = max(version.at for key, version in replica.items() if key[1] == f"scope#{scope}")
        self._require(heard >= sender.invoked_at, Promise.EVIDENCE, successor, heard)

    def _taken(self, sender, old, new):
        if new.table == CONTROL and new.scope in self.may_force:
            self.forced.add(new.scope)
        if sender.function != "watcher":
            self._seen["forced" if new.table == CONTROL else "seized"] += 1
            return
        beats, read_at = self._beats[old.owner], sender.scanned_at[QUORUM]
        heard_at = max(beats[bisect(beats, read_at) - 1], old.at)
        self._require(read_at - heard_at >= 15, Promise.SILENCE, heard_at)
        self._require(new.scope not in self.failovers, Promise.SELDOM)  # no schedule is that long
        self.failovers[new.scope] = new.owner
        self._seen["failover"] += 1

    def _record(self, state):
        scope, old = state.scope, self.writing.get(state.scope)
        self._recorded.add((scope, state.epoch))
        if state.successor:
            if old and state.epoch > old.epoch and scope not in self.paused_at:
                self.paused_at[scope] = state.at
                for call in self.on_pause:
                    call(old, state)
            return
        if state.epoch >= self._by_term[scope].get(state.term, state).epoch:
            self._by_term[scope][state.term] = state
        if old and old.epoch > state.epoch:
            return
        self.writing[scope] = state
        if old and old.table != state.table and scope in self._tombstones:
            self._switched_at[scope] = self._tombstones[scope]
            self._seen["switched on" if state.table == QUORUM else "switched off"] += 1
        if old and (old.owner, old.term) != (state.owner, state.term):
            self._moved_at[scope] = state.at
            self._seen["handed over"] += old.term == state.term
            for call in self.on_move:
                call(old, state)
        pause = state.at - self.paused_at.pop(scope, state.at)
        self.longest_pause = max(self.longest_pause, pause)

    # Items.

    def check_write(self, sender, scope):
        """Returns whether a force had already taken the scope from the region that wrote."""
        state, region, now = self.writing[scope], sender.region, self._cloud.clock.now
        if scope in self.forced:
            owners = {each.owner for each in self._by_term[scope].values()}
            self._require(region in owners, Promise.ONE_WRITER, region, state)
            if region != state.owner:
                self._seen["write by an overruled owner"] += 1
                self._check_fence(region, state.owner, self._moved_at.get(scope, 0))
            return region != state.owner
        self._require(region == state.owner, Promise.ONE_WRITER, region, state)
        is_informed = sender.scanned_at[state.table] >= self._switched_at[scope]
        self._require(is_informed, Promise.ONE_TABLE, sender, state)
        writer, term, at = self._last_write.get(scope, (region, None, 0))
        # Only the drain is timed on the monotonic clock, and not the wait that follows it.
        if writer != region and term == state.term and writer not in self._cloud.clocks_set:
            wait = self._cloud.settings[writer].routing.replication_wait
            self._require(now - at >= wait, Promise.WAITS, writer, at)
        self._last_write[scope] = region, state.term, now
        return False

    def _reachable_since(self, source, target):
        """When the last fault ends that keeps one region from getting an answer from another."""
        begun = self._cloud.faults.begun
        faults = begun(source, *NOT_RUNNING, (Kind.REQUESTS, target))
        faults += begun(target, *NOT_ANSWERING, (Kind.REPLIES, source))
        return max((fault.ends for fault in faults), default=0)

    def _check_fence(self, old, new, moved_at):
        faults, now = self._cloud.faults, self._cloud.clock.now
        outages = faults.begun(old, *NOT_RUNNING)
        answers_since = max(moved_at, self._reachable_since(old, new))
        # The new owner tells the old one too, so either direction is enough to stop it.
        hears_since = min(answers_since, max(moved_at, self._reachable_since(new, old)))
        late = 1.5 * self._cloud.settings[old].tick_seconds  # 90 s, unless the ticks are short
        self._require(now <= hears_since + late + 10, Promise.STOPS, old)
        if not any(self._cloud.noise.values()):  # a lost answer is a new owner out of reach
            was_down = any(f.ends - f.starts >= late and f.ends >= answers_since for f in outages)
            self._require(not was_down, Promise.RETURNS_FENCED, old)
            is_cut = self._reachable_since(new, old) > moved_at
            self._require(is_cut or now <= moved_at + 10, Promise.TOLD, old)
