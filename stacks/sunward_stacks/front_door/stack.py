"""The stack that holds what the regions' front doors share."""

from aws_cdk import Environment, Stack
from aws_cdk import aws_route53 as route53
from constructs import Construct

from sunward.config import Config
from sunward_stacks.front_door.accelerators import accelerator_records
from sunward_stacks.front_door.outputs import publish
from sunward_stacks.front_door.records import route53_records


class FrontDoorStack(Stack):
    def __init__(self, scope: Construct, config: Config, account: str | None) -> None:
        super().__init__(
            scope,
            config.front_door_stack_name,
            stack_name=config.front_door_stack_name,
            env=Environment(account=account, region=config.tables_region),
            description=f"Sunward: the shared names of {config.name}",
        )
        domain = config.routing.domain
        assert domain, "the config's checks require one with a front door"
        records = route53_records if config.routing.front_door == "route53" else accelerator_records
        # Records of two policies cannot share a name. As one group, they change in one batch.
        route53.CfnRecordSetGroup(
            self,
            "Records",
            hosted_zone_id=domain.hosted_zone_id,
            record_sets=list(records(self, config, domain)),
        )
        for access, name in domain.names.items():
            publish(self, f"{access.title()}Url", f"https://{name}", f"The {access} name")
