"""What every function has: a log group, a role that starts empty, and published versions.

CloudFormation updates a function's configuration and then its code, so during a deploy `$LATEST`
runs the old code on the new layer. Only a version changes both in one step.
"""

from collections.abc import Mapping, Sequence
from typing import cast

from aws_cdk import Duration, RemovalPolicy, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from constructs import Construct

from sunward_stacks.network import Placement
from sunward_stacks.packaging import ARCHITECTURE, RUNTIME

LOG_RETENTION = logs.RetentionDays.ONE_MONTH

_NETWORK_INTERFACE_ACTIONS = [
    "ec2:AssignPrivateIpAddresses",
    "ec2:CreateNetworkInterface",
    "ec2:DeleteNetworkInterface",
    "ec2:DescribeNetworkInterfaces",
    "ec2:DescribeSubnets",
    "ec2:UnassignPrivateIpAddresses",
]

ALIAS = "live"


def python_function(
    scope: Construct,
    id: str,
    *,
    description: str,
    code: lambda_.Code,
    handler: str,
    memory_size: int,
    timeout: Duration,
    log_removal: RemovalPolicy,
    layers: Sequence[lambda_.ILayerVersion] | None = None,
    environment: Mapping[str, str] | None = None,
    placement: Placement | None = None,
) -> lambda_.Function:
    group = Construct(scope, id)
    log_group = logs.LogGroup(group, "Logs", retention=LOG_RETENTION, removal_policy=log_removal)
    # The CDK's default role may write to every log group in the account.
    role = iam.Role(group, "Role", assumed_by=iam.ServicePrincipal("lambda.amazonaws.com"))
    log_group.grant_write(role)
    if placement:
        _let_lambda_join_vpc(role)
    return lambda_.Function(
        group,
        "Function",
        description=description,
        runtime=RUNTIME,
        architecture=ARCHITECTURE,
        code=code,
        handler=handler,
        layers=layers,
        environment=environment,
        memory_size=memory_size,
        timeout=timeout,
        role=role,
        log_group=log_group,
        vpc=placement.vpc if placement else None,
        vpc_subnets=placement.subnets if placement else None,
        security_groups=[placement.security_group] if placement else None,
    )


def _let_lambda_join_vpc(role: iam.Role) -> None:
    """Lambda needs these on every resource. Calls from the function's own code are denied them."""
    any_function = f"arn:{Stack.of(role).partition}:lambda:*:*:function:*"
    role.add_to_policy(iam.PolicyStatement(actions=_NETWORK_INTERFACE_ACTIONS, resources=["*"]))
    role.add_to_policy(
        iam.PolicyStatement(
            effect=iam.Effect.DENY,
            actions=_NETWORK_INTERFACE_ACTIONS,
            resources=["*"],
            conditions={"ArnLike": {"lambda:SourceFunctionArn": any_function}},
        )
    )


def hash_versions_exactly(scope: Construct) -> None:
    """Whatever the app's own feature flags are. Call it before the scope has children."""
    # Without this, a new layer would publish no version.
    scope.node.set_context("@aws-cdk/aws-lambda:recognizeLayerVersion", True)
    # Without this, a new tag would ask for a version, and Lambda refuses one that is no different.
    scope.node.set_context("@aws-cdk/aws-lambda:recognizeVersionProps", True)


def live(function: lambda_.Function) -> lambda_.Alias:
    """The alias of the function's current version."""
    found = function.node.try_find_child(ALIAS)
    if found:
        return cast(lambda_.Alias, found)
    return lambda_.Alias(function, ALIAS, alias_name=ALIAS, version=function.current_version)


def republish_when_changed(function: lambda_.Function, value: str) -> None:
    """For a value that only CloudFormation knows, which the CDK's hash of the function misses."""
    version = cast(lambda_.CfnVersion, function.current_version.node.default_child)
    version.description = value  # a version with another description is replaced
