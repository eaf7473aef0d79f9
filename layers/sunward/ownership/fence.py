"""Stopping a region that has been down from writing a scope that was forced away meanwhile."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from sunward.core.clock import Stopwatch
from sunward.core.concurrency import concurrently
from sunward.core.pipeline import Params
from sunward.ownership.owners import Ownership
from sunward.ownership.rows import RegionRow
from sunward.ownership.states import ScopeState
from sunward.ownership.terms import NoAnswer, PeerTerms, Term, highest
from sunward.ownership.timing import ASK_SECONDS, VIEW_SECONDS
from sunward.ownership.view import View

_DOWN_TICKS = 1.4
"""The age, in ticks, at which this region's `terms` row shows that the region has been down.

A region that was down for 90 s, or 1.5 ticks, must ask before it writes. This limit is a little
lower, because the clock that wrote the row may be ahead of the clock that reads it.
"""
_KEEP_SECONDS = 5
"""How long a function instance relies on the answers that one of its writes got."""
_SHORTEST_CALL = 0.25
_CLOCK_SKEW = 2


class TermPeers(Protocol):
    """The regions' routes for terms. Each method raises `NoAnswer`."""

    def ask(self, region: str, url: str, seconds: float) -> PeerTerms: ...

    def tell(self, region: str, url: str, terms: Mapping[str, Term], seconds: float) -> PeerTerms:
        """Have the region's control function record these terms. Workloads may not do this."""

    def prompt(self, region: str, url: str, seconds: float) -> None:
        """Have the region's control function ask its peers now."""


def ask_each(peers: TermPeers, view: View, regions: Collection[str]) -> dict[str, PeerTerms | None]:
    """Ask every one of these regions that has been deployed. None stands for no answer."""

    def ask(region: str) -> tuple[str, PeerTerms | None]:
        try:
            return region, peers.ask(region, view.addresses[region].url, ASK_SECONDS)
        except NoAnswer:
            return region, None

    return dict(concurrently(ask, [region for region in regions if region in view.addresses]))


@dataclass
class Fence:
    """Gives a scope's state as `Ownership` does, unless a peer knows of a forced handover.

    The control function normally asks the peers, and writes a row when it has. A request asks them
    itself only if that row is old, which means that the region has been down.
    """

    ownership: Ownership
    peers: TermPeers
    other_regions: Collection[str]
    tick_seconds: float

    def __post_init__(self) -> None:
        self._region, self._clock = self.ownership.store.region, self.ownership.store.clock
        self._since_asking: Stopwatch | None = None
        self._terms: dict[str, Term] = {}

    def state(
        self, scope: str, context: Params | None = None, max_age: float = VIEW_SECONDS
    ) -> ScopeState:
        state = self.ownership.state(scope, context, max_age)
        if (term := self._terms.get(scope)) and not term.overrules(state):
            self._terms.pop(scope, None)  # the control table has the news now
        if state.owner != self._region or state.uses_quorum_table:
            return state
        if self._must_ask(view := self.ownership.view(context)):
            self._ask(view)
            state = self.ownership.state(scope, context)  # the view may have expired meanwhile
        term = self._terms.get(scope)
        return term.first_state if term and term.overrules(state) else state

    def _must_ask(self, view: View) -> bool:
        if not (row := view.rows.get((self._region, RegionRow.TERMS))):
            return False
        # A row from the future means that the clock was set back, so the row's age is unknown.
        if -_CLOCK_SKEW <= self._clock.time() - row["at"] <= _DOWN_TICKS * self.tick_seconds:
            return False
        since = self._since_asking
        return not since or since.seconds >= min(_KEEP_SECONDS, self.tick_seconds)

    def _ask(self, view: View) -> None:
        """Learn the peers' terms. A silent peer is ignored: a lost standby stops no write."""
        deadline = self._clock.monotonic() + ASK_SECONDS
        answers = ask_each(self.peers, view, self.other_regions).values()
        self._terms = highest(self._terms, *(answer.terms for answer in answers if answer))
        self._since_asking = Stopwatch(self._clock)
        is_news = any(term.overrules(view.states.get(s)) for s, term in self._terms.items())
        if is_news and (address := view.addresses.get(self._region)):
            seconds = max(deadline - self._clock.monotonic(), _SHORTEST_CALL)
            with suppress(NoAnswer):  # the control function asks by itself within a tick
                self.peers.prompt(self._region, address.url, seconds)
