"""Throttling errors, as DynamoDB puts them on the wire."""

from collections.abc import Sequence
from typing import Any

from sunward.core import Limit
from sunward_cli.local.dynamodb.capacity.buckets import Bucket
from sunward_cli.local.dynamodb.emulator import ACCOUNT

_NAMESPACE = "com.amazonaws.dynamodb.v20120810"

_REASONS: dict[Limit, str] = {
    "provisioned": "ProvisionedThroughputExceeded",
    "on-demand-maximum": "MaxOnDemandThroughputExceeded",
    "key-range": "KeyRangeThroughputExceeded",
    "account-quota": "AccountLimitExceeded",
}
_MESSAGES: dict[Limit, str] = {
    "provisioned": "The level of configured provisioned throughput was exceeded.",
    "on-demand-maximum": "Throughput exceeds the maximum OnDemandThroughput that is configured.",
    "key-range": "Throughput exceeds the current capacity of your table or index.",
    "account-quota": "Throughput exceeds the current throughput quota for your account.",
}


def throttled(region: str, empty: Sequence[Bucket], *, provisioned: bool) -> dict[str, Any]:
    """The first bucket decides the exception. `provisioned` is its table's billing mode."""
    limit = empty[0].limit
    if limit == "account-quota":
        code, field = "RequestLimitExceeded", "ThrottlingReasons"
    elif limit == "provisioned" or (limit == "key-range" and provisioned):
        code, field = "ProvisionedThroughputExceededException", "ThrottlingReasons"
    else:
        code, field = "ThrottlingException", "throttlingReasons"
    causes = dict.fromkeys(bucket._replace(partition=None) for bucket in empty)
    return {
        "__type": f"{_NAMESPACE}#{code}",
        "message": _MESSAGES[limit],
        field: [_reason(region, bucket) for bucket in causes],
    }


def cancelled(empty_by_action: Sequence[Sequence[Bucket]]) -> dict[str, Any]:
    reasons = [_cancellation(empty) for empty in empty_by_action]
    codes = ", ".join(reason["Code"] for reason in reasons)
    return {
        "__type": f"{_NAMESPACE}#TransactionCanceledException",
        "Message": (
            "Transaction cancelled, please refer cancellation reasons for specific reasons "
            f"[{codes}]"
        ),
        "CancellationReasons": reasons,
    }


def _reason(region: str, bucket: Bucket) -> dict[str, str]:
    table, index, access = bucket.resource
    arn = f"arn:aws:dynamodb:{region}:{ACCOUNT}:table/{table}"
    return {
        "reason": f"{'Index' if index else 'Table'}{access.title()}{_REASONS[bucket.limit]}",
        "resource": f"{arn}/index/{index}" if index else arn,
    }


def _cancellation(empty: Sequence[Bucket]) -> dict[str, str]:
    if not empty:
        return {"Code": "None"}
    limit = empty[0].limit
    code = "ProvisionedThroughputExceeded" if limit == "provisioned" else "ThrottlingError"
    return {"Code": code, "Message": _MESSAGES[limit]}
