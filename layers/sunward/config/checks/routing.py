"""Rules for `[routing]` that span several keys."""

from collections.abc import Callable, Iterator

from sunward.config.checks.rules import unlisted
from sunward.config.fields import if_valid
from sunward.config.schema import Config
from sunward.core.modes import WriteMode

_ONLY_IF: dict[str, Callable[[WriteMode], bool]] = {
    "homes": lambda mode: mode.has_homes,
    "schedule": lambda mode: mode.has_primary,
    "replication_wait": lambda mode: mode.has_owners,
    "failover": lambda mode: mode.has_owners,
    "max_held_writes": lambda mode: mode.has_owners,
    "read_your_writes": lambda mode: mode.has_owners,
    "transaction_receipts": lambda mode: mode.has_owners,
}
"""Maps a key of `[routing]` to a test of whether a write mode uses that key."""


def _write_mode(config: Config) -> Iterator[str]:
    routing = config.routing
    for key, applies_to in _ONLY_IF.items():
        if key in routing.model_fields_set and not applies_to(routing.write_mode):
            yield (
                f'routing.{key} means nothing with write_mode = "{routing.write_mode}": '
                f'remove it, or use "{next(filter(applies_to, WriteMode))}"'
            )
    if routing.write_mode.has_homes and not routing.homes:
        yield (
            f'routing.write_mode = "{routing.write_mode}" needs homes: add a [routing.homes.NAME] '
            "with a region and prefixes"
        )


def _homes(config: Config) -> Iterator[str]:
    taken: dict[str, str] = {}
    for name, home in config.routing.homes.items():
        where = f"routing.homes.{name}"
        with if_valid:
            yield from unlisted(config, f"{where}.region", home.region)
        with if_valid:
            for prefix in home.prefixes:
                if (first := taken.setdefault(prefix, name)) != name:
                    yield f"{where}.prefixes has {prefix!r}, as {first} does: keep it in one home"


def _home_keys(config: Config) -> Iterator[str]:
    if not config.routing.write_mode.has_homes:
        return
    for name, table in config.tables.items():
        with if_valid:
            if table.partition_key.type != "S" and not table.is_strong:
                yield (
                    f'tables.{name}.partition_key is not a string, and "your-region" finds a home '
                    'by its prefix: make it a string, or use "one-region" and no homes'
                )


def _schedule(config: Config) -> Iterator[str]:
    if schedule := config.routing.schedule:
        for at, region in schedule.moves.items():
            yield from unlisted(config, f'routing.schedule.moves."{at}"', region)


def _read_your_writes(config: Config) -> Iterator[str]:
    routing, engine = config.routing, config.cache.engine
    is_asked_for = "read_your_writes" in routing.model_fields_set and routing.read_your_writes
    if is_asked_for and not engine.is_invalidated:
        yield (
            f"routing.read_your_writes = {routing.read_your_writes:g} cannot work with engine = "
            f'"{engine}", as it tracks writes in Valkey: remove it, or use engine = "valkey"'
        )


def _transaction_receipts(config: Config) -> Iterator[str]:
    routing = config.routing
    is_asked_for = (
        "transaction_receipts" in routing.model_fields_set and routing.transaction_receipts
    )
    if is_asked_for and routing.write_mode.has_owners and not config.replicated_tables:
        cause = "one region" if len(config.regions) == 1 else "only strong tables"
        yield (
            f"routing.transaction_receipts = true means nothing with {cause}, as no transaction "
            "can reach a new owner: remove it"
        )


def _front_door(config: Config) -> Iterator[str]:
    routing = config.routing
    setting = f'routing.front_door = "{routing.front_door}"'
    if routing.front_door != "route53" and "route53" in routing.model_fields_set:
        yield f'routing.route53 means nothing with {setting}: remove it, or use "route53"'
    if routing.front_door == "none":
        return
    for region in config.regions:
        if region.startswith(("cn-", "us-gov-", "us-iso", "eusc-")):
            yield f'{setting} is built only for commercial regions, and not {region}: use "none"'


def _domain(config: Config) -> Iterator[str]:
    routing = config.routing
    setting = f'routing.front_door = "{routing.front_door}"'
    if routing.front_door == "none" and routing.domain:
        yield f"routing.domain means nothing with {setting}: remove it, or choose a front door"
    if routing.front_door != "none" and not routing.domain:
        yield f"{setting} needs a domain: add [routing.domain], with name and hosted_zone_id"


def _route53(config: Config) -> Iterator[str]:
    """Checks `[routing.route53]` even under another front door, as `front_door` may be wrong."""
    route53, where = config.routing.route53, "routing.route53"
    for key, policy in (("locations", "geolocation"), ("weights", "weighted")):
        with if_valid:
            if route53.policy == policy and not getattr(route53, key):
                yield f'{where}.policy = "{policy}" needs {key}: add them'
            if route53.policy != policy and getattr(route53, key):
                yield (
                    f'{where}.{key} means nothing with policy = "{route53.policy}": '
                    f'remove it, or use "{policy}"'
                )
    with if_valid:
        for place, region in route53.locations.items():
            yield from unlisted(config, f"{where}.locations.{place}", region)
    with if_valid:
        for region in route53.weights:
            yield from unlisted(config, f"{where}.weights", region)
        if route53.weights and (missing := [r for r in config.regions if r not in route53.weights]):
            yield f"{where}.weights lacks {', '.join(missing)}: give 0 to keep a region in reserve"
    with if_valid:
        if route53.policy == "failover" and len(config.regions) != 2:
            weighted = 'use "weighted", with 0 for each region in reserve'
            yield (
                f'{where}.policy = "failover" takes exactly two regions, a primary and a '
                f"secondary: {weighted if len(config.regions) > 1 else 'add one, or remove it'}"
            )
    if route53.recovery_controller and (
        not config.routing.write_mode.has_primary or len(config.regions) == 1
    ):
        yield (
            f"{where}.recovery_controller turns on one region at a time: remove it, or have "
            'write_mode = "one-region" and two regions or more'
        )


_OWNERSHIP_RULES = _write_mode, _homes, _home_keys, _schedule, _read_your_writes
ROUTING_RULES = *_OWNERSHIP_RULES, _transaction_receipts, _front_door, _domain, _route53
