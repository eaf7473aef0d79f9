"""The stack that holds the global tables, and the dashboard."""

from aws_cdk import Annotations, Environment, Stack
from constructs import Construct

from sunward.config import Config
from sunward.config.checks import advice
from sunward_stacks.data.tables import control_table, global_table
from sunward_stacks.monitoring import dashboard
from sunward_stacks.packaging import warn_if_uncompiled


class DataStack(Stack):
    def __init__(self, scope: Construct, config: Config, account: str | None) -> None:
        super().__init__(
            scope,
            config.data_stack_name,
            stack_name=config.data_stack_name,
            env=Environment(account=account, region=config.tables_region),
            description=f"Sunward: the global tables of {config.name}",
        )
        for name, table in config.tables.items():
            if not table.existing:
                global_table(self, config, name)
        control_table(self, config)
        dashboard(self, config)
        # There is one of this stack, so each warning is given once.
        warn_if_uncompiled(self)
        self._advise(config)

    def _advise(self, config: Config) -> None:
        annotations = Annotations.of(self)
        for code, where, finding, fix in advice(config):
            if fix:
                annotations.add_warning_v2(f"sunward:{code}", f"{where}: {finding} {fix}")
            else:
                annotations.add_info_v2(f"sunward:{code}", f"{where}: {finding}")
