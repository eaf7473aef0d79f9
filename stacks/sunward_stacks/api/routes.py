"""Every route of a region's API: which function serves it, who may call it, and how often."""

import re
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from aws_cdk import CfnDeletionPolicy, Stack
from aws_cdk import aws_apigateway as apigateway
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from sunward.config import Config

STAGE = "v1"

Server = Literal["api", "admin", "control", "health", "sign_in"]
Aliases = Mapping[Server, lambda_.Alias]
"""A function that is left out has no routes."""


class _Limit(NamedTuple):
    rate: int
    burst: int


class _Route(NamedTuple):
    path: str
    server: Server
    limit: _Limit | None = None
    """In place of the config's."""
    is_open: bool = False

    @property
    def methods(self) -> tuple[str, ...]:
        """API Gateway answers 403 to a method that it lacks. Given ANY, a function can say 405."""
        return ("GET", "HEAD") if self.is_open else ("ANY",)


_ROUTES = (
    _Route("/tables/{proxy+}", "api"),
    _Route("/dynamodb", "api"),
    _Route("/dynamodb/{operation}", "api"),
    _Route("/owners", "api"),
    _Route("/bandwidth", "api"),
    _Route("/openapi.json", "api"),
    _Route("/admin/{proxy+}", "admin", _Limit(5, 10)),
    # Apart from the other admin routes, so that a backfill cannot crowd out a handover.
    _Route("/admin/control/{proxy+}", "control", _Limit(10, 20)),
    _Route("/sign-in", "sign_in", _Limit(100, 200)),
    _Route("/health", "health", _Limit(50, 100), is_open=True),
    _Route("/health/writes", "health", _Limit(50, 100), is_open=True),
)

# As a policy names them.
PROTOCOL_ROUTES = ("POST/dynamodb", "POST/dynamodb/*")
DATA_ROUTES = (
    *(f"{method}/tables/*" for method in ("GET", "HEAD", "PUT", "PATCH", "DELETE")),
    *PROTOCOL_ROUTES,
)
STATUS_ROUTE = "GET/admin/control/status"
OPEN_ROUTES = tuple(
    f"{method}{route.path}" for route in _ROUTES if route.is_open for method in route.methods
)

# A stage refuses settings for ANY, and takes them for each method that ANY stands for.
_ANY = ("DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT")


def add_routes(api: apigateway.RestApi, servers: Aliases) -> None:
    kinds = apigateway.AuthorizationType
    for route in _served(servers):
        for method in route.methods:
            added = api.root.resource_for_path(route.path).add_method(
                method,
                # The console's test button skips a route's authorisation.
                apigateway.LambdaIntegration(servers[route.server], allow_test_invoke=False),
                authorization_type=kinds.NONE if route.is_open else kinds.IAM,
            )
            _permit_before_serving(api, added)


def _permit_before_serving(api: apigateway.RestApi, method: apigateway.Method) -> None:
    """The CDK's permission refers to the stage, so a new target would answer 500 until it came."""
    (permission,) = (c for c in method.node.children if isinstance(c, lambda_.CfnPermission))
    verb = "*" if method.http_method == "ANY" else method.http_method
    path = re.sub(r"\{.+?\}", "*", method.resource.path)
    permission.source_arn = api.arn_for_execute_api(verb, path, STAGE)
    api.deployment_stage.node.add_dependency(permission)
    # A stage goes on calling its old target for some seconds after it is updated.
    permission.cfn_options.update_replace_policy = CfnDeletionPolicy.RETAIN
    permission.cfn_options.deletion_policy = CfnDeletionPolicy.DELETE


def route_limits(servers: Aliases) -> dict[str, apigateway.MethodDeploymentOptions]:
    return {
        f"{route.path}/{method}": apigateway.MethodDeploymentOptions(
            throttling_rate_limit=route.limit.rate, throttling_burst_limit=route.limit.burst
        )
        for route in _served(servers)
        if route.limit
        for method in (route.methods if route.is_open else _ANY)
    }


def stage_arn(scope: Construct, region: str, api_id: str = "*") -> str:
    """A stack cannot know another region's API id: each deploy makes its own."""
    stack = Stack.of(scope)
    return f"arn:{stack.partition}:execute-api:{region}:{stack.account}:{api_id}/{STAGE}"


def _served(servers: Aliases) -> Iterator[_Route]:
    return (route for route in _ROUTES if route.server in servers)


def peer_access(scope: Construct, config: Config, *routes: str) -> list[iam.PolicyStatement]:
    """To call these routes of the other regions' APIs, where regions call each other at all."""
    if not config.forwards:
        return []
    others = [region for region in config.regions if region != Stack.of(scope).region]
    arns = [f"{stage_arn(scope, region)}/{route}" for region in others for route in routes]
    return [iam.PolicyStatement(actions=["execute-api:Invoke"], resources=arns)]
