"""The stage that sends each write and strong read to the region that owns it."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from botocore.exceptions import BotoCoreError, ClientError

from sunward.core import (
    HANDING_OVER,
    UNPROCESSED,
    WRITES,
    WRONG_OWNER,
    Meter,
    Params,
    Reply,
    Request,
    Stage,
    absorb,
    add_requests,
    code_of,
    concurrently,
    details,
    may_have_applied,
    refusal,
)
from sunward.ownership import VIEW_SECONDS, WRITE_SECONDS, Ownership, Scope, Scopes, ScopeState

POLL_SECONDS = 0.25
"""How often a request that is held looks again."""

_TIME_TO_FORWARD = 0.5


class RouteStage:
    def __init__(
        self,
        following: Stage,
        scopes: Scopes,
        ownership: Ownership,
        door_of: Callable[[str, str], Stage],
        region: str,
        meter: Meter,
    ) -> None:
        """`door_of` takes another region's name and URL."""
        self._following = following
        self._scopes = scopes
        self._ownership = ownership
        self._door_of = door_of
        self._region = region
        self._meter = meter

    def send(self, request: Request) -> Reply:
        pieces = self._scopes.split(request.operation, request.params)
        if len(pieces) > 1:
            return _send_split_batch(self._deliver, request, pieces)
        return self._deliver(request, next(iter(pieces)))

    def _deliver(self, request: Request, scope: Scope) -> Reply:
        """Only these two refusals are retried, and each proves that nothing was written."""
        if scope is None:
            return self._following.send(request)
        max_age, named = VIEW_SECONDS, None
        while True:
            try:
                return self._try(request, scope, self._ownership.state(scope, max_age), named)
            except ClientError as error:
                code = code_of(error)
                if code != HANDING_OVER and not (code == WRONG_OWNER and request.forward):
                    raise
                if time.monotonic() + POLL_SECONDS + _TIME_TO_FORWARD > request.deadline:
                    raise (
                        error if code == HANDING_OVER else _handing_over(request, scope)
                    ) from None
                if code == HANDING_OVER or max_age == POLL_SECONDS:
                    time.sleep(POLL_SECONDS)
                max_age, named = POLL_SECONDS, details(error).get("Owner")

    def _try(self, request: Request, scope: str, state: ScopeState, named: str | None) -> Reply:
        """`named` is the owner that the last refusal named, who may be newer than the state."""
        if state.owner == self._region or not request.forward:
            self._permit(request, scope, state)
            check = partial(self._check, request, scope)
            return self._following.send(replace(request, before_attempt=check))
        return self._forward(request, named if named and named != self._region else state.owner)

    def _check(self, request: Request, scope: str) -> float:
        """A handover waits only so long for an attempt, whatever the caller's time-outs are."""
        limit = time.monotonic() + WRITE_SECONDS
        self._permit(request, scope, self._ownership.state(scope))
        return limit

    def _permit(self, request: Request, scope: str, state: ScopeState) -> None:
        if state.owner == self._region:
            if not state.successor or (request.operation not in WRITES and _still_reads(state)):
                return
        elif state.successor != self._region:
            message = f"{state.owner} owns {scope!r}, and {self._region} does not."
            raise refusal(request.operation, WRONG_OWNER, message, 421, Owner=state.owner)
        raise _handing_over(request, scope)

    def _forward(self, request: Request, owner: str) -> Reply:
        door = self._door_of(owner, self._ownership.address(owner).url)
        began, to = time.monotonic(), {"to": owner}
        try:
            return door.send(replace(request, forward=False))
        except ClientError as error:
            if details(error).get("Region") == owner:
                self._meter("ForwardFailures", 1, to)
            raise
        finally:
            self._meter("Forwards", 1, to)
            self._meter("ForwardLatency", (time.monotonic() - began) * 1000, to)


def _still_reads(state: ScopeState) -> bool:
    """A draining owner has the newest data, so long as a read ends before its successor starts."""
    return state.ends_at is None or time.time() + WRITE_SECONDS + 1 < state.ends_at


def _handing_over(request: Request, scope: str) -> ClientError:
    message = f"{scope!r} is being handed over to another region."
    return refusal(request.operation, HANDING_OVER, message, 503)


def _send_split_batch(
    send: Callable[[Request, Scope], Reply], request: Request, pieces: Mapping[Scope, Params]
) -> Reply:
    """A piece that is refused comes back as unprocessed, since an error would deny the others.

    Sent again by itself, it raises its own error.
    """

    def attempt(scope: Scope) -> Reply | ClientError | BotoCoreError:
        try:
            return send(request.with_params(pieces[scope]), scope)
        except (ClientError, BotoCoreError) as error:
            return error

    outcomes = concurrently(attempt, pieces)
    field = UNPROCESSED[request.operation]
    replies: list[Reply] = []
    left: Params = {}
    for outcome, piece in zip(outcomes, pieces.values(), strict=True):
        if isinstance(outcome, Reply):
            replies.append(outcome)
            add_requests(left, outcome.response.get(field, {}))
            continue
        in_doubt = request.operation in WRITES and may_have_applied(outcome)
        if in_doubt or (outcome is outcomes[-1] and not replies):
            raise outcome
        add_requests(left, piece["RequestItems"])
    whole, *others = replies
    for other in others:
        absorb(whole.response, other.response)
    regions = ",".join(sorted({reply.region for reply in replies}))
    may_land_again = any(reply.may_land_again for reply in replies)
    return Reply({**whole.response, field: left}, regions, may_land_again=may_land_again)
