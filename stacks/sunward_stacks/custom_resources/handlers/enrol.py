"""Asks the control function to enrol this region."""

import json
from collections.abc import Mapping
from typing import Any

import boto3
from botocore.config import Config

from .protocol import NotReady, answer

# A last attempt must end in time for CloudFormation to be told.
_ONE_ATTEMPT = Config(connect_timeout=5, read_timeout=60, retries={"total_max_attempts": 1})


def handler(event: Mapping[str, Any], context: object) -> None:
    answer(event, _enrol)


def _enrol(properties: Mapping[str, str]) -> dict[str, str]:
    task = {"task": "enrol", "url": properties["Url"], "arn": properties["Arn"]}
    response = boto3.client("lambda", config=_ONE_ATTEMPT).invoke(
        FunctionName=properties["Function"], Payload=json.dumps(task)
    )
    if "FunctionError" in response:  # its role, or its replica of the table, may be too new
        cause = json.load(response["Payload"]).get("errorMessage")
        raise NotReady(f"The control function could not enrol this region: {cause}")
    return {}
