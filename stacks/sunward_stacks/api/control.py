"""The function that alone writes the control table, its tick, and its alarm."""

from aws_cdk import Duration, Stack
from aws_cdk import aws_apigateway as apigateway
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from sunward.config import Config
from sunward.protocol import Function, Route
from sunward.runtime import NAMESPACE
from sunward_stacks.api.routes import peer_access, stage_arn
from sunward_stacks.custom_resources import Provider
from sunward_stacks.data import Replica, control_table_reading
from sunward_stacks.functions import Runtime, live


class ControlFunction(Construct):
    """Outside the VPC, so that a handover needs neither the cache nor the NAT gateways."""

    def __init__(self, scope: Construct, id: str, *, runtime: Runtime, config: Config) -> None:
        super().__init__(scope, id)
        self.function = runtime.function(
            self,
            "Handler",
            function=Function.CONTROL,
            description="Records who owns what, and carries out handovers",
            memory_size=512,
        )
        own_rows = {"ForAllValues:StringEquals": {"dynamodb:LeadingKeys": [Stack.of(self).region]}}
        for statement in (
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
        ):
            self.function.add_to_role_policy(statement)
        if config.checks_ownership:
            self._add_tick()
        if config.routing.schedule:
            self._add_skipped_alarm(config.name)

    def _add_tick(self) -> None:
        tick = events.RuleTargetInput.from_object({"task": "tick"})
        events.Rule(
            self,
            "Tick",
            description="Sunward: finishes handovers, and follows the schedule",
            schedule=events.Schedule.rate(Duration.minutes(1)),
            targets=[targets.LambdaFunction(live(self.function), event=tick)],
        )

    def _add_skipped_alarm(self, service: str) -> None:
        cloudwatch.Metric(
            namespace=NAMESPACE,
            metric_name="SkippedHandovers",
            dimensions_map={"service": service},
            statistic="Sum",
        ).create_alarm(
            self,
            "SkippedHandovers",
            alarm_description=(
                "A scheduled handover was skipped, as its target was unhealthy or replication to "
                "it was far behind. This region goes on writing, and that move is not tried "
                "again, even when this alarm clears. The control function's log gives the cause. "
                "Once `sunward status` shows the target well, run `sunward handover REGION`, or "
                "wait for the next move."
            ),
            threshold=1,
            evaluation_periods=1,
            treat_missing_data=cloudwatch.TreatMissingData.NOT_BREACHING,
        )


class Enrolment(Provider):
    """Has the control function record this region's API, and give new scopes their owners.

    It invokes the version itself. An alias that has just moved can still lead to the old one,
    which knows nothing of a new scope.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        control: lambda_.IVersion,
        api: apigateway.RestApi,
    ) -> None:
        super().__init__(
            scope, id, action="enrol", description="Records this region's API during a deploy"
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
        record.node.add_dependency(api)  # every route works before another region is sent to one
