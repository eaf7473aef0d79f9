"""The `[routing]` section."""

import re
import zoneinfo
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, Strict

from sunward.config.fields import Folded, RegionName, Section, closest, matching
from sunward.config.schema.front_door import DomainConfig, Route53Config
from sunward.core.modes import WriteMode
from sunward.core.options import Failover, RoutingOptions

MAX_HOMES = 50
MAX_PREFIXES = 100

HomeName = Annotated[
    str, matching(r"[a-z0-9][a-z0-9-]{0,39}", "name a home with up to 40 of a-z, 0-9 and -")
]


def _prefix(prefix: str) -> str:
    if prefix != prefix.strip():
        raise ValueError("the spaces would be part of the prefix: remove them")
    return prefix


class HomeConfig(Section):
    region: RegionName
    """The home's first owner. Changing this key later moves nothing: only a handover does."""
    prefixes: Annotated[
        list[Annotated[str, Field(max_length=256), AfterValidator(_prefix)]],
        Field(min_length=1, max_length=MAX_PREFIXES),
    ]


def _time_zone(typed: str) -> str:
    """Returns a time zone's official name, given that name in any letter case."""
    zones = {name.lower(): name for name in zoneinfo.available_timezones() - {"localtime"}}
    wanted = typed.strip().lower()
    if zone := zones.get(wanted):
        return zone
    # Suggest only cities, because other near matches mislead. "EST" looks like "CEST" and is hours
    # from it, and "Etc/GMT+1" is an hour behind UTC.
    cities = {
        key.rpartition("/")[2]: name
        for key, name in sorted(zones.items(), reverse=True)
        if "/" in key and not key.startswith("etc/")
    }
    if city := closest(wanted.rpartition("/")[2].replace(" ", "_"), cities):
        raise ValueError(f"did you mean {cities[city]!r}?")
    raise ValueError("give a name such as UTC, Europe/London or America/New_York")


def _daily_time(typed: str) -> str:
    if not (time := re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])", typed.strip())):
        raise ValueError('it is not a time: write it like "08:00" or "17:30"')
    return f"{time[1]:0>2}:{time[2]}"


class ScheduleConfig(Section):
    time_zone: Annotated[str, AfterValidator(_time_zone)]
    moves: Annotated[
        dict[Annotated[str, AfterValidator(_daily_time)], RegionName],
        Field(min_length=1, max_length=24),
        AfterValidator(lambda moves: dict(sorted(moves.items()))),
    ]


class RoutingConfig(Section, RoutingOptions):  # type: ignore[misc]  # both are frozen
    write_mode: Annotated[WriteMode, Strict(False), Folded] = WriteMode.ONE_REGION
    failover: Annotated[Failover, Folded] = "manual"
    transaction_receipts: bool = True
    """Whether each transaction gets a receipt, so that a new owner does not apply a repeat."""
    front_door: Annotated[Literal["none", "route53", "global-accelerator"], Folded] = "none"
    homes: dict[HomeName, HomeConfig] = Field(default={}, max_length=MAX_HOMES)
    schedule: ScheduleConfig | None = None
    domain: DomainConfig | None = None
    route53: Route53Config = Route53Config()
