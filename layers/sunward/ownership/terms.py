"""The news of a forced handover, in the form in which regions pass it to each other directly."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from sunward.ownership.states import Epoch, ScopeState
from sunward.ownership.view import View

_LAST_TERM = 2**53
"""Rows are read into floats, which are exact up to here."""


class NoAnswer(Exception):
    """A region gave no answer that can be used. The message says why."""


class Term(NamedTuple):
    """How a scope's latest term began.

    Later steps of the term are left out. A planned handover takes a step's arrival as evidence
    that replication works, so a step must travel by replication alone.
    """

    term: int
    forcer: str
    forced_at: float | None
    forced_from: str | None
    back_to: str | None
    failed_over_at: float | None
    moved_to: str | None

    @classmethod
    def of(cls, state: ScopeState) -> Self:
        return cls(*state.epoch[:2], *(getattr(state, name) for name in cls._fields[2:]))

    @classmethod
    def parse(cls, document: Any) -> Self:
        """Read a term from decoded JSON, or raise `ValueError`."""
        match document:
            case {
                "term": int(term),
                "forcer": str(),
                "forced_at": float() | int() | None,
                "forced_from": str() | None,
                "back_to": str() | None,
                "failed_over_at": float() | int() | None,
                "moved_to": str() | None,
            } if 0 < term < _LAST_TERM and term is not True:
                return cls(*(document[name] for name in cls._fields))
        raise ValueError(f"A term is an object with {', '.join(cls._fields)}.")

    @property
    def first_state(self) -> ScopeState:
        """The state that began the term. It is a tombstone if the quorum table now decides."""
        copied = {name: getattr(self, name) for name in self._fields[2:]}
        successor = self.forcer if self.moved_to else None
        epoch = Epoch(self.term, self.forcer)
        return ScopeState(epoch, self.forcer, successor, forced=True, **copied)

    def overrules(self, known: "Term | ScopeState | None") -> bool:
        return not known or self[:2] > (known if isinstance(known, Term) else known.epoch)[:2]


class PeerTerms(NamedTuple):
    """What a region answers when it is asked for its terms."""

    terms: Mapping[str, Term]
    heard: Mapping[str, float]
    """For each other region, the time in its latest row that has replicated to this one."""

    @classmethod
    def of(cls, view: View) -> Self:
        heard = {region: at for region in view.addresses if (at := view.heard_from(region))}
        return cls(terms_of(view.replicated), heard)

    @classmethod
    def parse(cls, document: Any) -> Self:
        """Read an answer from decoded JSON, or raise `ValueError`."""
        match document:
            case {"terms": terms, "heard": dict(heard)}:
                return cls(terms_in(terms), {region: float(at) for region, at in heard.items()})
        raise ValueError("The answer has no terms.")

    def document(self) -> dict[str, Any]:
        return {"terms": terms_document(self.terms), "heard": self.heard}


def terms_of(states: Mapping[str, ScopeState]) -> dict[str, Term]:
    """The term of each scope that has ever been taken from its owner."""
    return {scope: Term.of(state) for scope, state in states.items() if state.epoch.term}


def terms_document(terms: Mapping[str, Term]) -> dict[str, Any]:
    return {scope: term._asdict() for scope, term in terms.items()}


def terms_in(document: Any) -> dict[str, Term]:
    """Read what `terms_document` made, or raise `ValueError`."""
    if not isinstance(document, dict):
        raise ValueError("The terms are not an object with a member for each scope.")
    return {scope: Term.parse(each) for scope, each in document.items()}


def highest(*known: Mapping[str, Term]) -> dict[str, Term]:
    """Each scope's highest term."""
    terms: dict[str, Term] = {}
    for each in known:
        terms |= {scope: term for scope, term in each.items() if term.overrules(terms.get(scope))}
    return terms
