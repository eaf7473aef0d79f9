"""Which scopes a handover is about."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import click

from sunward.ownership import ScopeState


class Selection(NamedTuple):
    names: tuple[str, ...]
    source: str | None
    """Selects everything that this region owns."""

    def among(self, states: Mapping[str, ScopeState | None], *, or_all: bool = False) -> list[str]:
        if not states:
            raise click.ClickException("Every region writes, so there is nothing to hand over.")
        if self.source:
            return [name for name, state in states.items() if state and state.owner == self.source]
        for typed in self.names:
            if typed.strip().lower() not in states:
                raise click.ClickException(f"There is no scope {typed!r}. Use {listed(states)}.")
        if self.names:
            return list(dict.fromkeys(typed.strip().lower() for typed in self.names))
        if len(states) > 1 and not or_all:
            message = f"Say what to move: --from REGION, or --scope with any of {listed(states)}."
            raise click.ClickException(message)
        return list(states)


def by_owner(states: Mapping[str, ScopeState]) -> dict[str, list[str]]:
    scopes: dict[str, list[str]] = {}
    for scope, state in states.items():
        scopes.setdefault(state.owner, []).append(scope)
    return scopes


def listed(scopes: Iterable[str]) -> str:
    return ", ".join(scopes)
