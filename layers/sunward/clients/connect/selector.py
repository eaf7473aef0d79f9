"""Sends each request to the best region for it, and to the next best if that region fails."""

from collections import deque
from contextlib import suppress
from dataclasses import replace

from botocore.exceptions import ClientError, ConnectionError, HTTPClientError

from sunward.clients.connect.endpoints import (
    HEALTHY_SECONDS,
    UNHEALTHY_SECONDS,
    Endpoint,
    Endpoints,
)
from sunward.core.clock import Clock, Stopwatch
from sunward.core.errors import (
    InvalidRequest,
    RegionUnavailable,
    WrongOwner,
    failed_region,
    may_have_applied,
)
from sunward.core.malformed import Malformed
from sunward.core.operations import WRITES, bare_name, rename_tables, tables_in
from sunward.core.pipeline import Reply, Request
from sunward.ownership import Scope, Scopes
from sunward.protocol import Route, json_object
from sunward.stages.transports.remote_errors import no_answer

_ANY_SCOPE = "*"
_OWNERS_TIMEOUT = 3
_SECOND_READ_SECONDS = 2


class RegionSelector:
    """Sends a request that needs an owner to that owner, and any other to the best endpoint.

    The selector's record of owners is only a hint. The region that is called checks ownership
    itself.
    """

    def __init__(self, endpoints: Endpoints, write_name: Endpoint | None, clock: Clock) -> None:
        self._clock = clock
        self._write_name = write_name
        self._endpoints = endpoints
        self._fetched: tuple[Stopwatch, float] | None = None
        """The age of the last response to `GET /owners`, and how long to trust it."""
        self._scopes: Scopes | None = None
        self._owners: dict[Scope, str] = {}

    def send(self, request: Request) -> Reply:
        self._endpoints.await_checks(self._spare_seconds(request))
        scope = self._scope(request)
        ranked = self._endpoints.ranked()
        # Each attempt is an endpoint, and whether it may forward. The owner is tried with
        # forwarding off, so that a former owner refuses and names the new one.
        attempts = deque((each, False) for each in self._owning(scope, ranked))
        attempts += ((each, True) for each in ranked)
        if scope and self._write_name and not self._write_name.lately_failed:
            attempts.appendleft((self._write_name, True))
        must_be_up = request.operation in WRITES or bool(scope and not request.has_fallback)
        failure: ClientError | None = None
        while attempts and not (failure and self._clock.monotonic() >= request.deadline):
            endpoint, forward = attempts.popleft()
            if must_be_up and not endpoint.is_up(self._spare_seconds(request)):
                continue
            try:
                reply = endpoint.transport.send(replace(request, forward=forward))
            except ClientError as error:
                if isinstance(error, WrongOwner) and not forward:
                    self._owners[scope] = error.owner
                    attempts.extendleft((each, True) for each in self._owning(scope, ranked))
                    continue
                attempts = deque(attempt for attempt in attempts if attempt[0] is not endpoint)
                if not _should_fail_over(request, endpoint, error, ranked):
                    raise
                failure = error
            else:
                if scope:
                    self._owners[scope] = reply.region
                return self._fresher(request, endpoint, reply) if reply.may_be_stale else reply
        raise failure or no_answer(
            request.operation, ranked[0].api.region, "it is down", sent=False
        )

    def _fresher(self, request: Request, flagged: Endpoint, reply: Reply) -> Reply:
        """The next best region's answer, if that is not flagged. Otherwise `reply`, which is."""
        flagged.note_stale()
        best = self._endpoints.ranked()[0]
        if best.is_stale or not best.healthy:
            return reply
        limit = self._clock.monotonic() + min(self._spare_seconds(request), _SECOND_READ_SECONDS)
        try:
            other = best.transport.send(replace(request, deadline=limit, cutoff=limit))
        except ClientError as error:
            if failed_region(error):
                best.note_failure()
            return reply
        if not other.may_be_stale:
            return other
        best.note_stale()
        return reply

    @property
    def reading_region(self) -> str:
        return self._endpoints.ranked()[0].api.region

    def close(self) -> None:
        self._endpoints.close()
        if self._write_name:
            self._write_name.api.close()

    def _owning(self, scope: Scope, ranked: list[Endpoint]) -> list[Endpoint]:
        """A list of the owner's endpoint. It is empty if the owner is unknown or unhealthy."""
        owner = self._owners.get(scope)
        return [each for each in ranked if each.healthy and each.api.region == owner][:1]

    def _scope(self, request: Request) -> Scope:
        """The scope whose owner must serve the request.

        None if the request needs no owner, needs several, or is invalid. The API refuses an invalid
        one.
        """
        with suppress(InvalidRequest, Malformed):
            params = rename_tables(request.params, bare_name)  # `GET /owners` lists no ARNs
            # With one scope that holds every key, `split` shows whether any owner is needed.
            every_key = Scopes({"": _ANY_SCOPE}, dict.fromkeys(tables_in(params), ""))
            if _ANY_SCOPE not in every_key.split(request.operation, params):
                return None
            stale = not self._fetched or self._fetched[0].seconds >= self._fetched[1]
            if stale and not self._write_name:
                self._fetch_owners(self._endpoints.ranked()[0], self._spare_seconds(request))
            scope, *others = (self._scopes or every_key).split(request.operation, params)
            return None if others else scope
        return None

    def _spare_seconds(self, request: Request) -> float:
        """How long finding the best region may take, so that the request itself has time."""
        return (request.deadline - self._clock.monotonic()) / 2

    def _fetch_owners(self, endpoint: Endpoint, seconds: float) -> None:
        """Asks `GET /owners` for the homes and their owners.

        A caller that may not use that route still learns the owners, from replies and refusals.
        """
        if seconds <= 0:
            return
        try:
            response = endpoint.api.call(Route.OWNERS, seconds=min(seconds, _OWNERS_TIMEOUT))
        except (ConnectionError, HTTPClientError):
            endpoint.note_failure()
            return
        failed = response.status_code == 429 or response.status_code >= 500
        self._fetched = Stopwatch(self._clock), UNHEALTHY_SECONDS if failed else HEALTHY_SECONDS
        match json_object(response.content) if response.status_code == 200 else None:
            case {"homes": dict(homes), "partition_keys": dict(keys), "owners": dict(owners)}:
                self._scopes = Scopes(homes, keys if homes else {})
                # Owners learned from replies win, as the region that was asked may be behind.
                self._owners = owners | self._owners


def _should_fail_over(
    request: Request, endpoint: Endpoint, error: ClientError, every: list[Endpoint]
) -> bool:
    """Whether the request may be sent to another region after this error.

    It also notes the failure against the region that failed: the endpoint's own, or its owner.
    """
    is_unknown = may_have_applied(error)
    if not (is_unknown or isinstance(error, RegionUnavailable)):
        return False
    if failed_region(error) == endpoint.api.region:
        endpoint.note_failure()
    for other in every:
        if other.api.region == failed_region(error):
            other.suspect()
    return not (is_unknown and request.operation in WRITES)
