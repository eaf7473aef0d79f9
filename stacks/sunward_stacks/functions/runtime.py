"""Sunward's code in one region: the layer, and functions that run on it."""

from typing import cast

from aws_cdk import Duration, RemovalPolicy, Stack
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_s3_assets as assets
from constructs import Construct

from sunward.config import Config
from sunward.config.schema import settings_json
from sunward.protocol import Function
from sunward.runtime import TABLE_ARN_PREFIX_VARIABLE
from sunward_stacks.data import table_arn_prefix
from sunward_stacks.functions.function import python_function
from sunward_stacks.network import Placement
from sunward_stacks.packaging import ARCHITECTURE, RUNTIME, handlers_code, layer_code


class Runtime(Construct):
    def __init__(
        self, scope: Construct, id: str, *, config: Config, log_removal: RemovalPolicy
    ) -> None:
        super().__init__(scope, id)
        self._log_removal = log_removal
        self._handlers = handlers_code()
        environment = Stack.of(self).environment
        self._layer = lambda_.LayerVersion(
            self,
            "Layer",
            layer_version_name=f"{config.name}-sunward",
            # Pinning the account later asks for new versions of the functions, which Lambda
            # refuses unless they differ. With the account named here, they get a new layer.
            description=f"Sunward and the settings of {config.name}, for {environment}",
            code=layer_code(settings_json(config), config.cache.engine),
            compatible_runtimes=[RUNTIME],
            compatible_architectures=[ARCHITECTURE],
        )

    def equip(self, function: lambda_.Function) -> None:
        """Give someone else's function what `function` gives Sunward's own."""
        if not function.runtime.runtime_equals(RUNTIME) or (
            function.architecture.name != ARCHITECTURE.name
        ):
            raise ValueError(
                f"{function.node.path} cannot use Sunward's layer, which holds compiled code: "
                "give it runtime=Region.RUNTIME and architecture=Region.ARCHITECTURE"
            )
        function.add_layers(self._layer)
        # In case its owner publishes versions: by default, the CDK's hash leaves layers out.
        code = cast(assets.Asset, self._layer.node.find_child("Code"))
        function.invalidate_version_based_on(code.asset_hash)
        function.add_environment(TABLE_ARN_PREFIX_VARIABLE, table_arn_prefix(self))

    def function(
        self,
        scope: Construct,
        id: str,
        *,
        function: Function,
        description: str,
        memory_size: int,
        placement: Placement | None = None,
    ) -> lambda_.Function:
        """One of `sunward_lambdas.handlers`. So far, its role may only write its log."""
        return python_function(
            scope,
            id,
            description=description,
            code=self._handlers,
            handler=function.handler,
            layers=[self._layer],
            environment={TABLE_ARN_PREFIX_VARIABLE: table_arn_prefix(self)},
            memory_size=memory_size,
            timeout=Duration.seconds(function.timeout),
            log_removal=self._log_removal,
            placement=placement,
        )
