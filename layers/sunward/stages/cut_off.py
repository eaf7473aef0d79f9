"""The stage that flags the eventual reads of a region that knows it is cut off.

A region is cut off from an owner when that owner's control rows have stopped arriving. It is cut
off from its quorum when it cannot read a strongly consistent table strongly.

Each process checks on a background thread, which a read starts when a check is due. So a read looks
only at the latest result, and a process that serves no reads makes no checks.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass
from typing import NamedTuple

from botocore.exceptions import BotoCoreError, ClientError

from sunward.core.breaker import CHECK_SECONDS
from sunward.core.clock import Clock
from sunward.core.errors import is_outage
from sunward.core.malformed import Malformed
from sunward.core.operations import READS, keys_in, reads_in
from sunward.core.pipeline import Meter, Params, Reply, Request, Stage
from sunward.core.schema import Table
from sunward.ownership import NoQuorum, OwnershipStore, Scopes, is_cut_off

CHECK_INTERVAL = 5.0

IDLE_SECONDS = 15.0
"""After this long without a result, the read that starts a check waits for it.

Lambda freezes a thread between requests, so a function that is seldom called would otherwise answer
from a result that is minutes old.
"""

WAIT_SECONDS = 0.2
WAIT_PAUSE = 60.0
"""How long no read waits, once a check has outlasted `WAIT_SECONDS`."""


class Cut(NamedTuple):
    """What a region is cut off from."""

    scopes: frozenset[str] = frozenset()
    """The scopes whose owners are silent."""
    quorum: bool = False


@dataclass
class CutCheck:
    """Finds out what this region is cut off from. It makes no retries that sleep."""

    dynamodb: Stage
    store: OwnershipStore | None
    """None if no table has an owner."""
    strong_table: Table | None
    scopes: frozenset[str]
    tick_seconds: float
    region: str
    clock: Clock

    def __call__(self) -> Cut | None:
        """Returns None if the region cannot tell.

        A lost quorum is checked twice, because a thread that Lambda froze finds its time run out.
        """
        cut = self._once()
        return self._once() if cut and cut.quorum else cut

    def _once(self) -> Cut | None:
        now = self.clock.time()
        try:
            view = self.store.read() if self.store else None
        except NoQuorum:
            return Cut(quorum=True)
        except (ClientError, BotoCoreError):
            return None if self._has_quorum() else Cut(quorum=True)
        if not ((view and view.quorum) or self._has_quorum()):
            return Cut(quorum=True)
        if not view:
            return Cut()
        states = view.limited_to(self.scopes).states
        owners = {state.owner for state in states.values()}
        silent = {at for at in owners if is_cut_off(view, self.region, at, now, self.tick_seconds)}
        return Cut(frozenset(scope for scope, state in states.items() if state.owner in silent))

    def _has_quorum(self) -> bool:
        if not self.strong_table:
            return True
        read = {**self.strong_table.probe_read, "ConsistentRead": True}
        try:
            self.dynamodb.send(Request("GetItem", read, self.clock.monotonic() + CHECK_SECONDS))
        except (ClientError, BotoCoreError) as error:
            return not is_outage(error)
        return True


class CutOffStage:
    """Comes before the memory tier and the cache, so that it flags their hits too."""

    def __init__(
        self,
        following: Stage,
        check: Callable[[], Cut | None],
        tables: frozenset[str],
        scopes: Scopes,
        region: str,
        meter: Meter,
        clock: Clock,
    ) -> None:
        """`tables` has the physical names of the config's tables."""
        self._following = following
        self._check = check
        self._tables = tables
        self._scopes = scopes
        self._region = region
        self._meter = meter
        self._clock = clock
        # These are times on the wall clock, which goes on while a process is frozen.
        self._began_at = self._known_at = self._slow_at = 0.0
        self._cut: Cut | None = None
        """None while the region is cut off from nothing."""

    def send(self, request: Request) -> Reply:
        if request.operation not in READS:
            return self._following.send(request)
        checking = None
        if not 0 <= self._clock.time() - self._began_at < CHECK_INTERVAL:
            checking = self._begin_check(request)
        reply = self._following.send(request)
        if checking:
            checking.join(max(min(WAIT_SECONDS, request.deadline - self._clock.monotonic()), 0))
            self._slow_at = self._clock.time() if checking.is_alive() else 0
        if (
            (cut := self._cut)
            and not reply.may_be_stale
            and self._region in reply.region.split(",")
        ):
            for name in self._affected_tables(request, cut):
                reply.may_be_stale = True
                if not request.is_comparison:
                    self._meter("PossiblyStaleReads", 1, {"table": name})
        return reply

    def _begin_check(self, request: Request) -> threading.Thread | None:
        """Starts a check if the read is eventual. Returns its thread if the read should wait."""
        if not any(self._eventual_reads(request)):
            return None
        now = self._began_at = self._clock.time()
        must_wait = abs(now - self._known_at) >= IDLE_SECONDS
        # An empty context, so that the thread does not inherit the caller's time limits.
        thread = threading.Thread(
            target=Context().run, args=(self._run_check, now), name="sunward-cut-off", daemon=True
        )
        try:
            thread.start()
        except RuntimeError:  # no thread starts while Python exits
            return None
        return thread if must_wait and abs(now - self._slow_at) >= WAIT_PAUSE else None

    def _run_check(self, began_at: float) -> None:
        cut = self._check()
        is_overtaken = began_at < self._known_at <= self._began_at
        if cut and not is_overtaken:
            self._known_at, self._cut = began_at, cut if any(cut) else None

    def _eventual_reads(self, request: Request) -> Iterator[tuple[str, Params]]:
        with suppress(Malformed):
            for name, read in () if "TransactItems" in request.params else reads_in(request.params):
                if name in self._tables and not read.get("ConsistentRead"):
                    yield name, read

    def _affected_tables(self, request: Request, cut: Cut) -> Iterator[str]:
        """The tables that the request reads eventually, except where it reads only sound scopes."""
        for name, read in self._eventual_reads(request):
            # A scan, an index and a strong table have no one scope, so any cut affects them.
            parts = [] if "IndexName" in read else [{"Key": key} for key in keys_in(read)] or [read]
            scopes = {self._scopes.of_read(name, part) for part in parts} or {None}
            if cut.quorum or None in scopes or scopes & cut.scopes:
                yield name
