"""Sending a batch through an API in parts, since DynamoDB allows 16 MB and Lambda only 6 MB."""

from collections.abc import Callable

from botocore.exceptions import BotoCoreError, ClientError

from sunward.core.batches import UNPROCESSED, merge_response, one_by_one
from sunward.core.clock import Clock
from sunward.core.errors import may_have_applied
from sunward.core.operations import WRITES
from sunward.core.pipeline import Params, Reply, Request

_TIME_FOR_A_PART = 1


def send_batch(send: Callable[[Request], Reply], request: Request, clock: Clock) -> Reply:
    """Sends the batch, and then its unprocessed part, while that shrinks and time remains.

    A later part that is refused is returned as unprocessed, since raising would hide what was done.
    """
    field, asked = UNPROCESSED[request.operation], request.params["RequestItems"]
    reply = send(request)
    while (left := reply.response.get(field)) and _count(left) < _count(asked):
        if clock.monotonic() + _TIME_FOR_A_PART > request.deadline:
            break
        try:
            later = send(request.with_params({**request.params, "RequestItems": left}))
        except (ClientError, BotoCoreError) as error:
            if request.operation in WRITES and may_have_applied(error):
                raise
            break
        merge_response(later.response, reply.response)
        later.version = None  # each part had a version of its own
        later.may_be_stale |= reply.may_be_stale
        later.forced_from |= reply.forced_from
        later.from_memory |= reply.from_memory
        later.cache = later.cache if later.cache == reply.cache else "miss"
        reply, asked = later, left
    return reply


def _count(requests: Params) -> int:
    return sum(1 for _ in one_by_one(requests))
