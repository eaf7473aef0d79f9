"""The role that API Gateway logs with: one setting that every API in the region shares."""

from aws_cdk import RemovalPolicy, Stack
from aws_cdk import aws_apigateway as apigateway
from aws_cdk import aws_iam as iam
from constructs import Construct

from sunward_stacks.custom_resources import Provider


class AccountLoggingRole(Provider):
    """Sees to it that the region has a logging role before the API's stage is made."""

    def __init__(self, scope: Construct, id: str, *, api: apigateway.RestApi) -> None:
        super().__init__(
            scope,
            id,
            action="set_logging_role",
            description="Gives API Gateway a logging role during a deploy, if it has none",
        )
        role = iam.Role(
            self,
            "Role",
            description="API Gateway may log with this role for every API in one region",
            assumed_by=iam.ServicePrincipal("apigateway.amazonaws.com"),
            managed_policies=[
                iam.ManagedPolicy.from_aws_managed_policy_name(
                    "service-role/AmazonAPIGatewayPushToCloudWatchLogs"
                )
            ],
        )
        role.apply_removal_policy(RemovalPolicy.RETAIN)  # other APIs may have come to rely on it
        role.grant_pass_role(self.function.grant_principal)
        stack = Stack.of(self)
        self.function.add_to_role_policy(
            iam.PolicyStatement(
                actions=["apigateway:GET", "apigateway:PATCH"],
                resources=[f"arn:{stack.partition}:apigateway:{stack.region}::/account"],
            )
        )
        self._setting = self.add_resource(
            "Setting",
            "SunwardApiLoggingRole",
            # The id puts this after the API: a region has no settings until it has had one.
            {"RoleArn": role.role_arn, "RestApiId": api.rest_api_id},
        )
        self.precede(api)

    def precede(self, api: apigateway.RestApi) -> None:
        api.deployment_stage.node.add_dependency(self._setting)
