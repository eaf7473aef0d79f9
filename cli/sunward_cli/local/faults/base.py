"""What every kind of fault has in common."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from sunward_cli.local.region import RunParts
from sunward_cli.options import MAX_LAG

Seconds = Annotated[float, Field(ge=0, le=MAX_LAG)]

_DEGREES = {"units", "seconds", "throttled", "status", "share", "count", "after"}
"""The fields that say how badly a fault breaks its subject."""


class BadFault(Exception):
    """A fault cannot be caused or mended. The arguments are the reason, and how to fix it."""


class Fault(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    region: str

    @property
    def subject(self) -> str:
        """What the fault breaks, without how much. A later fault of that subject replaces it."""
        return self.model_dump_json(exclude=_DEGREES)

    @property
    @abstractmethod
    def description(self) -> str: ...

    def resolve(self, run: RunParts) -> None:
        """Corrects the case of the fault's names. Raises `BadFault` if it cannot be caused."""
        self.region = known("region", self.region, run.regions)

    @abstractmethod
    def switch(self, run: RunParts, is_on: bool) -> None:
        """Causes the fault, or mends it."""

    def _table(self, run: RunParts, typed: str) -> str:
        """The table that was typed: one of the config's, or one of Sunward's own."""
        own = run.regions[self.region].database.own_tables
        return known("table", typed, [*run.config.tables, *own])


def physical_name(run: RunParts, table: str) -> str:
    return run.config.physical_name(table) if table in run.config.tables else table


def known(what: str, typed: str, known: Iterable[str]) -> str:
    """The name in `known` that was typed, ignoring case. Raises `BadFault` if there is none.

    Two names may differ only in case, so an exact match wins.
    """
    names = list(known)
    matches = [name for name in names if name.lower() == typed.lower()]
    if typed not in matches and len(matches) != 1:
        fix = f"Use {', '.join(names)}." if names else "The config has none there."
        raise BadFault(f"There is no {what} {typed!r}.", fix)
    return typed if typed in matches else matches[0]
