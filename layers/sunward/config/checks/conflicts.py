"""Runs every rule, and defines the rules about regions and about names that could clash."""

from collections.abc import Iterator

from sunward.config.checks.cache import cache_conflicts
from sunward.config.checks.quorum import QUORUM_RULES
from sunward.config.checks.routing import ROUTING_RULES
from sunward.config.checks.rules import run_rules, unlisted
from sunward.config.checks.tables import table_conflicts
from sunward.config.fields import if_valid
from sunward.config.schema import Config


def all_conflicts(config: Config) -> Iterator[str]:
    yield from run_rules((_regions, _stack_names, _table_names), config)
    yield from run_rules((*ROUTING_RULES, *QUORUM_RULES, cache_conflicts, table_conflicts), config)


def _regions(config: Config) -> Iterator[str]:
    with if_valid:
        if config.data_region:
            yield from unlisted(config, "data_region", config.data_region)
    for region, zones in config.network.zones.items():
        yield from unlisted(config, "network.zones", region)
        for zone in zones:
            if zone[:-1] != region:
                yield (
                    f'network.zones.{region} has "{zone}", a zone of another region: '
                    f'give one such as "{region}{zone[-1]}"'
                )


def _stack_names(config: Config) -> Iterator[str]:
    name = config.region_stack_name(config.tables_region)
    if name == config.data_stack_name or (
        name == config.front_door_stack_name and config.routing.domain
    ):
        yield f'region_stack gives "{name}", a stack that the regions share: choose another name'


def _table_names(config: Config) -> Iterator[str]:
    users = {
        config.control_table_name: "Sunward's control table",
        config.quorum_table_name: "Sunward's quorum table",
        config.receipts_table_name: "Sunward's receipts table",
    }
    if (receipts := config.receipts_table_name) in config.tables:
        yield f"tables.{receipts} has the name of Sunward's receipts table: rename it"
    for name, table in config.tables.items():
        with if_valid:
            physical = config.physical_name(name)
            if physical != name and physical in config.tables:
                yield (
                    f"tables.{physical} is also the name of tables.{name} in DynamoDB: rename one"
                )
            if physical in users:
                yield f'tables.{name} and {users[physical]} are both "{physical}": keep one'
            users[physical] = f"tables.{name}"
            if table.existing == f"{config.name}-{name}" and config.sandbox:
                yield (
                    f'tables.{name}.existing = "{physical}" may be this sandbox\'s own table, '
                    "which the deploy would delete: first deploy once without sandbox"
                )
