"""The control function, the watcher, and the enrolment of a region during a deploy."""

from collections.abc import Iterator

from aws_cdk import Duration, Stack
from aws_cdk import aws_apigateway as apigateway
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from sunward.config import Config
from sunward.protocol import PROBE_ALIAS_PREFIX, Function, Route
from sunward_stacks.api.routes import Aliases, invoke_access, peer_access, stage_arn
from sunward_stacks.custom_resources import Provider
from sunward_stacks.data import control_table_reading, control_table_writing
from sunward_stacks.functions import FunctionFactory, invoke_every, live
from sunward_stacks.monitoring import alarm, own_metric

_MINUTE = Duration.minutes(1)
_SKIPPED = (
    "A scheduled handover was skipped, as its target was unhealthy or replication to it was far "
    "behind. This region goes on writing, and that move is not tried again, even when this alarm "
    "clears. The control function's log gives the cause. Once `sunward status` shows that the "
    "target is healthy, run `sunward handover REGION`, or wait for the next move."
)


def control_function(
    region: Construct, factory: FunctionFactory, config: Config
) -> lambda_.Function:
    """Adds the function that carries out handovers and monitors the regions, with its schedule.

    It runs outside the VPC, so that a handover needs neither the cache nor the NAT gateways.
    """
    scope = Construct(region, "Control")
    others = config.other_regions(Stack.of(scope).region)
    policy = (
        control_table_reading(scope, config),
        *control_table_writing(scope, config),
        # To read ReplicationLatency. IAM cannot limit this action to one metric.
        iam.PolicyStatement(actions=["cloudwatch:GetMetricData"], resources=["*"]),
        # To check a successor before a handover, and to pass on the news of forced handovers.
        *peer_access(scope, config, _paths(Route.STATUS, Route.TERMS, Route.TELL_TERMS)),
        *(invoke_access(scope, [each], _paths(Route.PROBE)) for each in others),
        *_witness_access(config),
    )
    function = factory.function(scope, "Handler", Function.CONTROL, policy)
    tasks = {"tick": config.checks_ownership, "terms": config.forwards, "monitor": True}
    description = "Sunward: finishes handovers, follows the schedule and monitors the regions"
    payloads = ({"task": task} for task, is_needed in tasks.items() if is_needed)
    invoke_every(_MINUTE, scope, "Tick", description, live(function), *payloads)
    if config.routing.schedule:
        alarm(scope, "SkippedHandovers", own_metric(config, "SkippedHandovers"), _SKIPPED)
    return function


def _paths(*routes: Route) -> list[str]:
    return [path for route in routes for path in route.policy_paths(head=False)]


def _witness_access(config: Config) -> Iterator[iam.PolicyStatement]:
    """Yields access to the harmless call with which the monitor tests the witness's region."""
    if config.witness:
        only_there = {"StringEquals": {"aws:RequestedRegion": config.witness}}
        # IAM cannot limit this action to a table.
        yield iam.PolicyStatement(
            actions=["dynamodb:DescribeLimits"], resources=["*"], conditions=only_there
        )


def let_call_own_api(control: lambda_.Function, config: Config, api: apigateway.RestApi) -> None:
    """Lets the control function probe this region, and have it compare items with another."""
    paths = _paths(Route.PROBE, Route.COMPARE) if config.forwards else _paths(Route.PROBE)
    control.add_to_role_policy(invoke_access(api, [Stack.of(api).region], paths, api.rest_api_id))


def watcher_function(
    region: Construct, factory: FunctionFactory, config: Config
) -> lambda_.Function:
    """Adds the function that carries out automatic failover, with its schedule.

    It runs outside the VPC. It may move ownership, but has no access to the users' tables.
    """
    scope = Construct(region, "Watcher")
    stack, paths = Stack.of(scope), _paths(Route.PROBE)
    if config.routing.route53.recovery_controller:
        paths += Route.TAKE_CONTROLS.policy_paths()
    # Another region's API function has a generated name, so match it by its alias's fixed name.
    probe = f"{stack.account}:function:*:{PROBE_ALIAS_PREFIX}{config.name}"
    aliases = [f"arn:{stack.partition}:lambda:{each}:{probe}" for each in config.regions]
    policy = (
        control_table_reading(scope, config),
        *control_table_writing(scope, config, "UpdateItem"),
        invoke_access(scope, config.regions, paths),
        iam.PolicyStatement(actions=["lambda:InvokeFunction"], resources=aliases),
    )
    function = factory.function(scope, "Handler", Function.WATCHER, policy)
    alias = live(function)
    # Drop a run that cannot start in time. By default Lambda would queue such runs, and start them
    # all later.
    alias.configure_async_invoke(max_event_age=_MINUTE, retry_attempts=0)
    invoke_every(_MINUTE, scope, "Start", "Sunward: starts a watcher", alias, {"task": "watch"})
    return function


def enrol(scope: Construct, aliases: Aliases, api: apigateway.RestApi) -> None:
    """Adds a custom resource that enrols this region, through the control function, in a deploy.

    Enrolling records the region's API and settings, and gives each new scope its first owner. The
    resource invokes the function's version and not its alias. An alias that has just moved can
    still reach the old version, which does not know the new scopes.
    """
    control = aliases[Function.CONTROL].version.function_arn
    provider = Provider(scope, "Enrolment", action="enrol")
    provider.allow(["lambda:InvokeFunction"], [control])
    arn = stage_arn(scope, Stack.of(scope).region, api.rest_api_id)
    properties = {"Function": control, "Url": api.url, "Arn": arn}
    record = provider.add_resource("Record", "SunwardEnrolment", properties)
    # The routes must work before other regions learn the address. Every function must also run the
    # new code: once all regions have enrolled, a switch of failover mode may begin, and every
    # function must understand that switch.
    record.node.add_dependency(api, *aliases.values())
