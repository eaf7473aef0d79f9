"""The oracle for what happens to the data. It sees only the tables and the clients' answers."""

from collections import Counter, defaultdict

from tests.lambdas.simulation.dynamodb import ABSENT
from tests.lambdas.simulation.faults import NOT_ANSWERING, Kind
from tests.lambdas.simulation.promises import Promise

_BLINDING = *NOT_ANSWERING, Kind.TABLE, Kind.THROTTLED
"""The faults that keep a region from comparing its items."""


def scope_of(key):
    return key.partition("/")[0]


class Data:
    def __init__(self, cloud, owners, require, seen):
        self._cloud, self._owners, self._require, self._seen = cloud, owners, require, seen
        self.refused = set()
        self.acknowledged = defaultdict(set)
        """The writes, by the table and key of each item that they change."""
        self._applied = Counter()
        self._newest = defaultdict(dict)
        """The version that will win, by scope, and then by table and key."""
        self._at_risk = defaultdict(set)
        """The items of each write that a move was allowed to lose."""
        self._unplanned = set()
        """The scopes that have been forced or have failed over."""

    def moved(self, old, new):
        """Notes what the new owner lacks, if the move is one that may lose that."""
        is_planned = old.term == new.term
        if not is_planned:
            self._unplanned.add(new.scope)
        for (table, key), newest in self._newest[new.scope].items():
            if not is_planned or self._could_not_compare(table, old, new):
                here = self._cloud.dynamodb.version(new.owner, table, key)
                for write in newest.history - here.history:
                    self._at_risk[write].add((table, key))

    def written(self, sender, write, changes):
        """Checks a write as it lands. Last writer wins, so it destroys what its item lacked."""
        self._cloud.log(None, sender.region, "applies", write, [each[:2] for each in changes])
        self._applied[write] += 1
        if self._applied[write] > 1:  # which may be, if any part of it had not replicated
            self._seen["applied twice"] += 1
            self._require(write in self._at_risk, Promise.ONCE, write)
        if not changes:
            return
        scope = scope_of(write)
        is_overruled = self._owners.check_write(sender, scope)
        for table, key, old, new in changes:
            newest, item = self._newest[scope].get((table, key), ABSENT), (table, key)
            destroyed = newest.history - old.history if newest.item or old.item else frozenset()
            for each in (*destroyed, write) if is_overruled else ():
                self._at_risk[each].add(item)
            if destroyed:
                self._seen["lost writes"] += len(destroyed)
                self._require_kept(destroyed, item, self._promise_to_keep(scope))
            self._newest[scope][item] = new

    def may_have_two_owners(self, item):
        return scope_of(item[1][0]) in self._owners.forced

    def check_read(self, item, found, expected, promise):
        """`found` is the counter as it was read, and `expected` has the writes to be shown."""
        shown = found["writes"]["SS"] if found else ()
        self._require_kept(set(expected).difference(shown), item, promise)

    def check_end(self, counters):
        """Call it once replication has caught up. It reads each counter in each region."""
        applied = self._applied.keys()
        self._require(not self.refused & applied, Promise.ANSWERS, self.refused & applied)
        for item, writes in self.acknowledged.items():
            self._require(writes <= applied, Promise.ANSWERS, writes - applied)
            for region in self._cloud.regions if item in counters else ():
                found = self._cloud.dynamodb.version(region, *item).item
                self.check_read(item, found, writes, self._promise_to_keep(scope_of(item[1][0])))
                if found and self._at_risk.keys().isdisjoint(found["writes"]["SS"]):
                    is_exact = int(found["n"]["N"]) == len(found["writes"]["SS"])
                    self._require(is_exact, Promise.ONCE, item)

    def _could_not_compare(self, table, old, new):
        """Whether a failing owner let go, and said that it had not compared the table."""
        began = self._owners.paused_at.get(new.scope, new.at)
        has_failed = any(f.ends > began for f in self._cloud.faults.begun(old.owner, *_BLINDING))
        return has_failed and table.removeprefix("shop-") in new.row.get("uncompared", "").split(
            ", "
        )

    def _promise_to_keep(self, scope):
        if scope in self._unplanned:
            return Promise.LOSES_ONLY_UNREPLICATED
        return Promise.PLANNED_LOSES_NOTHING

    def _require_kept(self, missing, item, promise):
        unexcused = sorted(write for write in missing if item not in self._at_risk.get(write, ()))
        self._require(not unexcused, promise, item, unexcused)
