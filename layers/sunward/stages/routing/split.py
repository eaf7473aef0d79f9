"""Sending a batch in parts, one for each scope."""

from collections.abc import Callable, Mapping

from botocore.exceptions import BotoCoreError, ClientError

from sunward.core.batches import UNPROCESSED, add_requests, merge_response
from sunward.core.concurrency import concurrently
from sunward.core.errors import may_have_applied
from sunward.core.operations import WRITES
from sunward.core.pipeline import Params, Reply, Request
from sunward.ownership import Scope


def send_split_batch(
    send: Callable[[Request, Scope], Reply], request: Request, parts: Mapping[Scope, Params]
) -> Reply:
    """Sends the parts at the same time, and merges their replies.

    A refused part is returned as unprocessed, since raising would hide the parts that succeeded.
    The caller gets that part's error when it retries the part alone. This raises only if every part
    failed, or if a write's outcome is unknown.
    """

    def attempt(scope: Scope) -> Reply | ClientError | BotoCoreError:
        try:
            return send(request.with_params(parts[scope]), scope)
        except (ClientError, BotoCoreError) as error:
            return error

    outcomes = concurrently(attempt, parts)
    field = UNPROCESSED[request.operation]
    replies: list[Reply] = []
    left: Params = {}
    for outcome, part in zip(outcomes, parts.values(), strict=True):
        if isinstance(outcome, Reply):
            replies.append(outcome)
            add_requests(left, outcome.response.get(field, {}))
            continue
        is_unknown = request.operation in WRITES and may_have_applied(outcome)
        if is_unknown or (outcome is outcomes[-1] and not replies):
            raise outcome
        add_requests(left, part["RequestItems"])
    whole, *others = replies
    for other in others:
        merge_response(whole.response, other.response)
    regions = ",".join(sorted({reply.region for reply in replies}))
    times = [reply.read_your_writes for reply in replies if reply.read_your_writes is not None]
    return Reply(
        {**whole.response, field: left},
        regions,
        may_land_again=any(reply.may_land_again for reply in replies),
        may_be_stale=any(reply.may_be_stale for reply in replies),
        read_your_writes=max(times, default=None),
        forced_from=frozenset(region for reply in replies for region in reply.forced_from),
    )
