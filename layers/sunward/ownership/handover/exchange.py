"""Passing the news of forced handovers between regions, without waiting for replication."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass

import orjson

from sunward.core.concurrency import concurrently
from sunward.ownership import (
    NoAnswer,
    OwnershipStore,
    PeerTerms,
    RegionRow,
    RowChanged,
    Term,
    TermPeers,
    View,
    ask_each,
    highest,
    is_silent,
    terms_of,
)

_POLL_SECONDS = 5
"""The time between rounds while a peer, or replication with it, is silent."""
_TELL_SECONDS = 4
"""How long to wait for a peer to record terms. Its control function may need a cold start."""
_TRIES = 3

Answers = Mapping[str, PeerTerms | None]


@dataclass
class TermExchange:
    """The control function's side of the exchange. Nothing else records a peer's term."""

    store: OwnershipStore
    peers: TermPeers
    other_regions: Collection[str]
    scopes: Collection[str]
    tick_seconds: float

    def __post_init__(self) -> None:
        self._control, self._clock = self.store.control, self.store.clock

    def run(self) -> None:
        """Ask and tell every peer. While any is silent, go on doing so until the next tick."""
        pause = min(_POLL_SECONDS, self.tick_seconds / 3)
        stop_at = self._clock.monotonic() + self.tick_seconds
        while True:
            next_round = self._clock.monotonic() + pause
            answers = self.ask()
            self.tell(answers)
            if not self._is_any_silent(answers) or next_round >= stop_at:
                return
            self._clock.sleep(max(next_round - self._clock.monotonic(), 0))

    def ask(self) -> Answers:
        """Ask the peers, record each higher term, and then write this region's `terms` row."""
        view, began = self._control.read(), self._clock.time()
        answers = ask_each(self.peers, view, self.other_regions)
        self.record(highest(*(answer.terms for answer in answers.values() if answer)))
        lags = orjson.dumps(self._lags(view, answers, began)).decode()
        since = view.unanswered(self.store.region)
        silent = {peer: since.get(peer, began) for peer in answers if not answers[peer]}
        row = {"at": began, "lags": lags, "unanswered": orjson.dumps(silent).decode()}
        self._control.put_row(RegionRow.TERMS, row)
        return answers

    def tell(self, answers: Answers) -> None:
        """Send this region's terms to each peer whose answer does not show them."""
        view = self._control.read()
        terms = terms_of(view.limited_to(self.scopes).states)

        def tell(region: str) -> Mapping[str, Term]:
            known = answer.terms if (answer := answers.get(region)) else {}
            if any(term.overrules(known.get(scope)) for scope, term in terms.items()):
                with suppress(NoAnswer):  # the next round tries again
                    url = view.addresses[region].url
                    return self.peers.tell(region, url, terms, _TELL_SECONDS).terms
            return {}

        # A peer may have been forced at the same moment. Its answer then has the higher term.
        self.record(highest(*concurrently(tell, view.addresses.keys() & self.other_regions)))

    def record(self, terms: Mapping[str, Term]) -> None:
        """Write each term that is news to this region's own row. Raises `RowChanged`."""
        if not terms:
            return
        for _ in range(_TRIES):
            view = self._control.read()
            news = {
                scope: term.first_state
                for scope, term in terms.items()
                if scope in self.scopes and term.overrules(view.states.get(scope))
            }
            if len(self.store.record_each(view, news)) == len(news):
                return
        raise RowChanged

    def _lags(self, view: View, answers: Answers, now: float) -> dict[str, float]:
        """For each peer that lacks this region's previous row, the most that it can be behind."""
        region = self.store.region
        previous = view.rows.get((region, RegionRow.TERMS), {}).get("at", 0)
        heard = {peer: answer.heard.get(region) for peer, answer in answers.items() if answer}
        return {peer: round(now - at, 1) for peer, at in heard.items() if at and at < previous}

    def _is_any_silent(self, answers: Answers) -> bool:
        view, now = self._control.read(), self._clock.time()
        return any(
            not answer
            or is_silent(view.heard_from(peer), now, self.tick_seconds)
            or is_silent(answer.heard.get(self.store.region), now, self.tick_seconds)
            for peer, answer in answers.items()
        )
