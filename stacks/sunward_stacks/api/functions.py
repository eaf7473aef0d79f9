"""The functions that serve only routes, and what each may do."""

from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from sunward.config import Config
from sunward.protocol import (
    HEALTH_PROBE_KEY,
    SIGNED_IN_PREFIX,
    Function,
    Permission,
    Route,
    policy_paths,
    routes_for,
)
from sunward.runtime import SIGN_IN_ROLE_VARIABLE
from sunward_stacks.api.routes import invoke_access, peer_access
from sunward_stacks.data import Replica, backfill_access, control_table_reading, ownership_access
from sunward_stacks.functions import Runtime
from sunward_stacks.network import Placement

# The API function holds a caller to one key only if its session is named like this.
_HELD_TO_A_KEY = {"StringLike": {"sts:RoleSessionName": f"{SIGNED_IN_PREFIX}*"}}


def data_access(
    scope: Construct, config: Config, *, partiql: bool = False
) -> list[iam.PolicyStatement]:
    """To use this region's tables, learn who owns an item, and forward to that region."""
    more = ["PartiQLSelect"] if partiql else []
    replicas = (Replica(scope, config.physical_name(name)) for name in config.tables)
    tables = [replica.item_access(*more) for replica in replicas]
    forwarding = peer_access(scope, config, Route.DYNAMODB)
    return [*tables, *ownership_access(scope, config), *forwarding]


def api_function(
    scope: Construct, runtime: Runtime, config: Config, placement: Placement | None
) -> lambda_.Function:
    function = runtime.function(
        scope,
        "Api",
        function=Function.API,
        description="Serves the REST routes and the DynamoDB protocol",
        memory_size=1024,
        placement=placement,
    )
    for statement in data_access(scope, config):
        function.add_to_role_policy(statement)
    return function


def admin_function(
    scope: Construct, runtime: Runtime, config: Config, placement: Placement | None
) -> lambda_.Function:
    function = runtime.function(
        scope,
        "Admin",
        function=Function.ADMIN,
        description="Serves the admin routes",
        memory_size=512,
        placement=placement,
    )
    for statement in backfill_access(scope, config):
        function.add_to_role_policy(statement)
    return function


def health_function(scope: Construct, runtime: Runtime, config: Config) -> lambda_.Function:
    function = runtime.function(
        scope,
        "Health",
        function=Function.HEALTH,
        description="Says whether this region can read its table",
        memory_size=512,
    )
    name, table = next(iter(config.tables.items()))
    _, key_type = table.partition_key
    only_the_probe = {"ForAllValues:StringEquals": {"dynamodb:LeadingKeys": [HEALTH_PROBE_KEY]}}
    function.add_to_role_policy(
        iam.PolicyStatement(
            actions=["dynamodb:GetItem"],
            resources=[Replica(scope, config.physical_name(name)).arn],
            conditions=only_the_probe if key_type == "S" else None,
        )
    )
    if config.has_moving_primary:
        function.add_to_role_policy(control_table_reading(scope, config))
    return function


class SignInFunction(Construct):
    def __init__(self, scope: Construct, id: str, *, runtime: Runtime, config: Config) -> None:
        super().__init__(scope, id)
        self.function = runtime.function(
            self,
            "Handler",
            function=Function.SIGN_IN,
            description="Issues credentials for one partition key",
            memory_size=512,
        )
        assert self.function.role
        issued = iam.Role(
            self,
            "Lent",
            description="Signed-in callers have this role, each for one partition key",
            assumed_by=iam.ArnPrincipal(self.function.role.role_arn).with_conditions(
                _HELD_TO_A_KEY
            ),
        )
        # A key's home may be in any region. Each session's own policy narrows this to one API.
        for region in config.regions:
            issued.add_to_policy(
                invoke_access(self, [region], policy_paths(routes_for(Permission.KEY)))
            )
        self.function.add_environment(SIGN_IN_ROLE_VARIABLE, issued.role_arn)
        self.function.add_to_role_policy(control_table_reading(self, config))
        self.function.add_to_role_policy(
            iam.PolicyStatement(actions=["sts:AssumeRole"], resources=[issued.role_arn])
        )
