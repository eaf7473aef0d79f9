"""Sending a transaction to its owner again when the answer is lost.

DynamoDB applies a `ClientRequestToken` once, and answers a repeat with success.
"""

from collections.abc import Callable
from dataclasses import replace

from botocore.exceptions import ClientError

from sunward.core.clock import Clock
from sunward.core.errors import WrongOwner, failed_a_condition, is_throttle, may_have_applied
from sunward.core.operations import with_token
from sunward.core.pipeline import Reply, Request

MAX_REPEATS = 3

_PAUSE_SECONDS = 0.1
_TIME_FOR_AN_ATTEMPT = 1


def send_transaction(send: Callable[[Request], Reply], request: Request, clock: Clock) -> Reply:
    """The first attempt gets half of the time, so that one that hangs leaves some for a repeat."""
    request = request.with_params(with_token(request.params))
    attempt = replace(request, deadline=(clock.monotonic() + request.deadline) / 2)
    while True:
        try:
            return send(attempt)
        except ClientError as error:
            if may_have_applied(error):
                return _repeat(send, request, error, clock)
            if attempt is request or not (is_throttle(error) and _has_time(request, clock)):
                raise
        attempt = request  # a throttled transaction gets the other half too


def _repeat(
    send: Callable[[Request], Reply], request: Request, unknown: ClientError, clock: Clock
) -> Reply:
    """Only DynamoDB's verdict settles it. Any other refusal says nothing of the first attempt."""
    for repeats in range(MAX_REPEATS):
        if not _has_time(request, clock):
            break
        clock.sleep(_PAUSE_SECONDS * 2**repeats)
        try:
            return send(request)
        except WrongOwner:
            break
        except ClientError as error:
            if failed_a_condition(error):
                raise
    raise unknown


def _has_time(request: Request, clock: Clock) -> bool:
    return clock.monotonic() + _TIME_FOR_AN_ATTEMPT < request.deadline
