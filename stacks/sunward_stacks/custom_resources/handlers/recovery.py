"""Gathers what the control function needs to move routing controls."""

import json
from collections.abc import Mapping
from typing import Any

import boto3

from .protocol import NotReady, answer

_CONTROL_PLANE = "us-west-2"


def handler(event: Mapping[str, Any], context: object) -> None:
    answer(event, _gather)


def _gather(properties: Mapping[str, str]) -> dict[str, str]:
    client = boto3.client("route53-recovery-control-config", _CONTROL_PLANE)
    cluster = client.describe_cluster(ClusterArn=properties["ClusterArn"])["Cluster"]
    endpoints = {each["Region"]: each["Endpoint"] for each in cluster.get("ClusterEndpoints", ())}
    if not endpoints:
        raise NotReady("The recovery cluster has no endpoints yet: deploy again")
    controls = {
        name.removeprefix("Control-"): arn
        for name, arn in properties.items()
        if name.startswith("Control-")
    }
    return {"Settings": json.dumps({"endpoints": endpoints, "controls": controls})}
