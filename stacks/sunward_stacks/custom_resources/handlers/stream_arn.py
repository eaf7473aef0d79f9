"""Finds the stream of a table's replica in this region."""

from collections.abc import Mapping
from typing import Any

import boto3

from .protocol import NotReady, answer


def handler(event: Mapping[str, Any], context: object) -> None:
    answer(event, _find_stream)


def _find_stream(properties: Mapping[str, str]) -> dict[str, str]:
    name = properties["TableName"]
    table = boto3.client("dynamodb").describe_table(TableName=name)["Table"]
    # A stream that was turned off still shows as the latest.
    if not table.get("StreamSpecification", {}).get("StreamEnabled"):
        raise NotReady(f"The table {name} has no stream in this region: turn it on")
    if table["StreamSpecification"]["StreamViewType"] != "NEW_AND_OLD_IMAGES":
        raise ValueError(f"The stream of {name} lacks what Sunward reads: use NEW_AND_OLD_IMAGES")
    if "LatestStreamArn" not in table:
        raise NotReady(f"The stream of {name} is still being made in this region: deploy again")
    return {"StreamArn": table["LatestStreamArn"]}
