"""Sets the region's API Gateway logging role, unless someone already has."""

from collections.abc import Mapping
from typing import Any

import boto3

from .protocol import answer


def handler(event: Mapping[str, Any], context: object) -> None:
    answer(event, _set_if_absent)


def _set_if_absent(properties: Mapping[str, str]) -> dict[str, str]:
    gateway = boto3.client("apigateway")
    if not gateway.get_account().get("cloudwatchRoleArn"):
        gateway.update_account(
            patchOperations=[
                {"op": "replace", "path": "/cloudwatchRoleArn", "value": properties["RoleArn"]}
            ]
        )
    return {}
