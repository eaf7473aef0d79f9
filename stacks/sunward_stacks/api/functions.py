"""The permissions of the API function and the health function, and the sign-in function."""

from collections.abc import Iterator

from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from sunward.config import Config
from sunward.protocol import (
    EVERYTHING,
    PROBE_ALIAS_PREFIX,
    SIGNED_IN_PREFIX,
    TABLE_DESCRIPTIONS,
    Function,
    Grant,
    Permission,
)
from sunward.runtime import Variable
from sunward_stacks.api.routes import invoke_access, peer_access, term_access
from sunward_stacks.data import control_table_reading, item_access, ownership_access
from sunward_stacks.functions import FunctionFactory

# Requires the prefix in each session's name. The API function restricts a caller to one partition
# key only if the caller's session name has this prefix.
_SIGNED_IN = {"StringLike": {"sts:RoleSessionName": f"{SIGNED_IN_PREFIX}*"}}


def data_access(
    scope: Construct, config: Config, grant: Grant, *more_actions: str
) -> Iterator[iam.PolicyStatement]:
    """Yields access to this region's tables, the control table and the other regions' APIs.

    `more_actions` are further DynamoDB actions to allow on the tables.
    """
    yield from item_access(scope, config, grant, *more_actions)
    yield from ownership_access(scope, config)
    yield from peer_access(scope, config, grant.policy_paths())
    yield from term_access(scope, config)


def api_access(scope: Construct, config: Config) -> Iterator[iam.PolicyStatement]:
    yield from data_access(scope, config, EVERYTHING, *TABLE_DESCRIPTIONS)
    # DescribeLimits returns only the account's capacity quotas. IAM cannot limit it to a table.
    yield iam.PolicyStatement(actions=["dynamodb:DescribeLimits"], resources=["*"])


def probe_alias(api: lambda_.Function, config: Config) -> lambda_.Alias:
    """Adds an alias through which the API function answers only probes.

    Permission to invoke this alias therefore gives no access to the data.
    """
    name = PROBE_ALIAS_PREFIX + config.name
    return lambda_.Alias(api, "Probe", alias_name=name, version=api.current_version)


def health_access(
    scope: Construct, config: Config, probe: lambda_.Alias
) -> Iterator[iam.PolicyStatement]:
    yield iam.PolicyStatement(actions=["lambda:InvokeFunction"], resources=[probe.function_arn])
    if config.has_moving_primary:
        yield control_table_reading(scope, config)


def sign_in_function(
    region: Construct, factory: FunctionFactory, config: Config
) -> lambda_.Function:
    """Adds the function that issues credentials for one partition key, and the role behind them."""
    scope = Construct(region, "SignIn")
    policy = [control_table_reading(scope, config)]
    function = factory.function(scope, "Handler", Function.SIGN_IN, policy)
    assert function.role
    issued = iam.Role(
        scope,
        "Lent",  # keep this id: a new one would replace the role
        description="Signed-in callers have this role, each for one partition key",
        assumed_by=iam.ArnPrincipal(function.role.role_arn).with_conditions(_SIGNED_IN),
    )
    # Allow every region, because a key's home may be in any of them. Each session's own policy
    # narrows this to one API.
    for each in config.regions:
        issued.add_to_policy(invoke_access(scope, [each], Permission.KEY.policy_paths()))
    function.add_environment(Variable.SIGN_IN_ROLE, issued.role_arn)
    function.add_to_role_policy(
        iam.PolicyStatement(actions=["sts:AssumeRole"], resources=[issued.role_arn])
    )
    return function
