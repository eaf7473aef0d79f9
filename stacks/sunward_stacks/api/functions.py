"""IAM access for the API's functions, and the sign-in, control and enrolment constructs."""

from collections.abc import Iterator

from aws_cdk import Duration, Stack
from aws_cdk import aws_apigateway as apigateway
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from sunward.config import Config
from sunward.protocol import HEALTH_PROBE_KEY, SIGNED_IN_PREFIX, Function, Permission, Route
from sunward.runtime import Variable
from sunward_stacks.api.routes import invoke_access, peer_access, stage_arn
from sunward_stacks.custom_resources import Provider
from sunward_stacks.data import Replica, control_table_reading, ownership_access
from sunward_stacks.functions import Runtime, live
from sunward_stacks.monitoring import alarm, own_metric

# The API function restricts a caller to one key only if its session is named like this.
_SIGNED_IN = {"StringLike": {"sts:RoleSessionName": f"{SIGNED_IN_PREFIX}*"}}

_SKIPPED = (
    "A scheduled handover was skipped, as its target was unhealthy or replication to it was far "
    "behind. This region goes on writing, and that move is not tried again, even when this alarm "
    "clears. The control function's log gives the cause. Once `sunward status` shows the target "
    "well, run `sunward handover REGION`, or wait for the next move."
)


def data_access(
    scope: Construct, config: Config, *, partiql: bool = False
) -> list[iam.PolicyStatement]:
    """Access to this region's tables, the control table and other regions' APIs."""
    more = ["PartiQLSelect"] if partiql else []
    replicas = (Replica(scope, config.physical_name(name)) for name in config.tables)
    tables = [replica.item_access(*more) for replica in replicas]
    forwarding = peer_access(scope, config, Route.DYNAMODB)
    return [*tables, *ownership_access(scope, config), *forwarding]


def health_access(scope: Construct, config: Config) -> Iterator[iam.PolicyStatement]:
    name, table = next(iter(config.tables.items()))
    only_the_probe = {"ForAllValues:StringEquals": {"dynamodb:LeadingKeys": [HEALTH_PROBE_KEY]}}
    yield iam.PolicyStatement(
        actions=["dynamodb:GetItem"],
        resources=[Replica(scope, config.physical_name(name)).arn],
        conditions=only_the_probe if table.partition_key.type == "S" else None,
    )
    if config.has_moving_primary:
        yield control_table_reading(scope, config)


class SignInFunction(Construct):
    def __init__(self, scope: Construct, id: str, *, runtime: Runtime, config: Config) -> None:
        super().__init__(scope, id)
        policy = [control_table_reading(self, config)]
        self.function = runtime.function(self, "Handler", Function.SIGN_IN, policy)
        assert self.function.role
        issued = iam.Role(
            self,
            "Lent",  # fixed: a new id would replace the role
            description="Signed-in callers have this role, each for one partition key",
            assumed_by=iam.ArnPrincipal(self.function.role.role_arn).with_conditions(_SIGNED_IN),
        )
        # A key's home may be in any region. Each session's own policy narrows this to one API.
        for region in config.regions:
            issued.add_to_policy(invoke_access(self, [region], Permission.KEY.policy_paths()))
        self.function.add_environment(Variable.SIGN_IN_ROLE, issued.role_arn)
        self.function.add_to_role_policy(
            iam.PolicyStatement(actions=["sts:AssumeRole"], resources=[issued.role_arn])
        )


class ControlFunction(Construct):
    """Outside the VPC, so that a handover needs neither the cache nor the NAT gateways."""

    def __init__(self, scope: Construct, id: str, *, runtime: Runtime, config: Config) -> None:
        super().__init__(scope, id)
        own_rows = {"ForAllValues:StringEquals": {"dynamodb:LeadingKeys": [Stack.of(self).region]}}
        policy = (
            control_table_reading(self, config),
            iam.PolicyStatement(
                actions=["dynamodb:PutItem"],
                resources=[Replica(self, config.control_table_name).arn],
                conditions=own_rows,
            ),
            # For ReplicationLatency. IAM cannot narrow this action to a metric.
            iam.PolicyStatement(actions=["cloudwatch:GetMetricData"], resources=["*"]),
            # Before a handover, to ask the successor whether replication reaches it.
            *peer_access(self, config, Route.STATUS),
        )
        self.function = runtime.function(self, "Handler", Function.CONTROL, policy)
        if config.checks_ownership:
            self._add_tick()
        if config.routing.schedule:
            alarm(self, "SkippedHandovers", own_metric(config, "SkippedHandovers"), _SKIPPED)

    def _add_tick(self) -> None:
        tick = events.RuleTargetInput.from_object({"task": "tick"})
        events.Rule(
            self,
            "Tick",
            description="Sunward: finishes handovers, and follows the schedule",
            schedule=events.Schedule.rate(Duration.minutes(1)),
            targets=[targets.LambdaFunction(live(self.function), event=tick)],
        )


class Enrolment(Provider):
    """Invokes the control function to record this region's API and give new scopes owners.

    It invokes the version, because an alias that has just moved can still reach the old version,
    which does not know the new scopes.
    """

    def __init__(
        self, scope: Construct, control: lambda_.IVersion, api: apigateway.RestApi
    ) -> None:
        super().__init__(
            scope,
            "Enrolment",
            action="enrol",
            description="Records this region's API during a deploy",
        )
        self.function.add_to_role_policy(
            iam.PolicyStatement(actions=["lambda:InvokeFunction"], resources=[control.function_arn])
        )
        record = self.add_resource(
            "Record",
            "SunwardEnrolment",
            {
                "Function": control.function_arn,
                "Url": api.url,
                "Arn": stage_arn(self, Stack.of(self).region, api.rest_api_id),
            },
        )
        record.node.add_dependency(api)  # routes must work before other regions call them
