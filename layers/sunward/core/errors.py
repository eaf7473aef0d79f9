"""Errors. Stages raise botocore's, so that code written for boto3 goes on catching them."""

from typing import Any, cast

from botocore.exceptions import (
    ChecksumError,
    ClientError,
    ConnectionError,
    HTTPClientError,
    SSLError,
)

MALFORMED = (LookupError, TypeError, AttributeError, ValueError)
"""What reading a request raises when it has the wrong shape. DynamoDB's own refusal is clearer."""

THROTTLING_CODES = frozenset(
    {"ThrottlingException", "ProvisionedThroughputExceededException", "RequestLimitExceeded"}
)

_THROTTLED_IN_TRANSACTION = {"ThrottlingError", "ProvisionedThroughputExceeded"}

CACHE_UNAVAILABLE = "CacheUnavailableException"
WRONG_OWNER = "WrongOwnerException"
HANDING_OVER = "HandingOverException"
REGION_UNAVAILABLE = "RegionUnavailableException"

REFUSALS = frozenset({CACHE_UNAVAILABLE, WRONG_OWNER, HANDING_OVER, REGION_UNAVAILABLE})
"""Sunward's own codes. Each means that nothing was written."""


def refusal(
    operation: str, code: str, message: str, status: int = 400, /, **more: Any
) -> ClientError:
    """An error of Sunward's own, shaped like one of DynamoDB's."""
    response = {
        "Error": {"Code": code, "Message": message},
        "ResponseMetadata": {"HTTPStatusCode": status, "HTTPHeaders": {}, "RetryAttempts": 0},
        **more,
    }
    return ClientError(cast(Any, response), operation)


def unavailable(operation: str, region: str, message: str) -> ClientError:
    return refusal(operation, REGION_UNAVAILABLE, message, 503, Region=region)


def details(error: ClientError) -> dict[str, Any]:
    """The error's response, with the fields that its stub does not list."""
    return cast(dict[str, Any], error.response)


def code_of(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Code") or ""


def message_of(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Message") or ""


def status_of(error: ClientError) -> int:
    return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 400)


def is_throttle(error: Exception) -> bool:
    """Whether throttling, and nothing else, stopped the request. If so, it was not applied."""
    if not isinstance(error, ClientError):
        return False
    if code_of(error) != "TransactionCanceledException":
        return code_of(error) in THROTTLING_CODES
    reasons = details(error).get("CancellationReasons") or ()
    causes = {reason.get("Code") for reason in reasons} - {"None", None}
    return bool(causes) and causes <= _THROTTLED_IN_TRANSACTION


def throttled_entries(error: ClientError) -> list[int]:
    """The positions of the entries for whose throttling a transaction was cancelled."""
    reasons = enumerate(details(error).get("CancellationReasons") or ())
    return [at for at, reason in reasons if reason.get("Code") in _THROTTLED_IN_TRANSACTION]


def never_sent(error: Exception) -> bool:
    """Whether the request failed while connecting. A TLS error can also come after sending."""
    return isinstance(error, ConnectionError) and not isinstance(error, SSLError)


def may_have_applied(error: Exception) -> bool:
    """Whether a write that raised this may have changed the table all the same."""
    if isinstance(error, ClientError):
        code = code_of(error)
        failed = status_of(error) >= 500 and code not in REFUSALS
        return failed or code == "TransactionInProgressException"
    return isinstance(error, HTTPClientError | ChecksumError | SSLError)
