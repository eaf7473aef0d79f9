"""Finds the private addresses of network interfaces."""

from collections.abc import Mapping
from typing import Any

import boto3

from .protocol import answer


def handler(event: Mapping[str, Any], context: object) -> None:
    answer(event, _find_addresses)


def _find_addresses(properties: Mapping[str, str]) -> dict[str, str]:
    found = boto3.client("ec2").describe_network_interfaces(
        NetworkInterfaceIds=properties["Interfaces"].split(",")
    )
    addresses = sorted(each["PrivateIpAddress"] for each in found["NetworkInterfaces"])
    return {f"Address{number}": address for number, address in enumerate(addresses)}
