"""Sending each request to the best region for it, and to the next if that one fails."""

import time
from collections import deque
from contextlib import suppress
from dataclasses import replace

import orjson
from botocore.exceptions import ClientError, ConnectionError, HTTPClientError

from sunward.clients.connect.endpoints import (
    HEALTHY_SECONDS,
    UNHEALTHY_SECONDS,
    Endpoint,
    Endpoints,
)
from sunward.core import (
    MALFORMED,
    REGION_UNAVAILABLE,
    WRITES,
    WRONG_OWNER,
    Reply,
    Request,
    Stopwatch,
    code_of,
    details,
    may_have_applied,
    tables_in,
)
from sunward.ownership import Scope, Scopes

_ANY_SCOPE = "*"
_ASKING_SECONDS = 3


class RegionSelector:
    """What it knows of owners is only ever a guess. The region that is called checks."""

    def __init__(self, endpoints: Endpoints, write_name: Endpoint | None) -> None:
        self._write_name = write_name
        self._endpoints = endpoints
        self._asked: tuple[Stopwatch, float] | None = None
        """The age of the last answer to `GET /owners`, and how long it stands."""
        self._scopes: Scopes | None = None
        self._owners: dict[Scope, str] = {}

    def send(self, request: Request) -> Reply:
        self._endpoints.await_survey(_spare_seconds(request))
        scope = self._scope(request)
        ranked = self._endpoints.ranked()
        # Told not to forward, a former owner names the new one.
        turns = deque((each, False) for each in self._owning(scope, ranked))
        turns += ((each, True) for each in ranked)
        if scope and self._write_name and not self._write_name.lately_failed:
            turns.appendleft((self._write_name, True))
        while True:
            endpoint, forward = turns.popleft()
            try:
                reply = endpoint.door.send(replace(request, forward=forward))
            except ClientError as error:
                if code_of(error) == WRONG_OWNER and not forward:
                    self._owners[scope] = details(error)["Owner"]
                    turns.extendleft((each, True) for each in self._owning(scope, ranked))
                    continue
                turns = deque(turn for turn in turns if turn[0] is not endpoint)
                worth_another = _moves_on(request, endpoint, error)
                if not (worth_another and turns and time.monotonic() < request.deadline):
                    raise
            else:
                if scope:
                    self._owners[scope] = reply.region
                return reply

    def close(self) -> None:
        self._endpoints.close()
        if self._write_name:
            self._write_name.gateway.close()

    def _owning(self, scope: Scope, ranked: list[Endpoint]) -> list[Endpoint]:
        owner = self._owners.get(scope)
        return [each for each in ranked if each.healthy and each.gateway.region == owner][:1]

    def _scope(self, request: Request) -> Scope:
        """None unless the request needs exactly one owner. The API refuses what is wrong."""
        with suppress(ClientError, *MALFORMED):
            every_key = Scopes({"": _ANY_SCOPE}, dict.fromkeys(tables_in(request.params), ""))
            if _ANY_SCOPE not in every_key.split(request.operation, request.params):
                return None
            if not self._write_name and self._should_ask():
                self._ask(self._endpoints.ranked()[0], _spare_seconds(request))
            (scope,) = (self._scopes or every_key).split(request.operation, request.params)
            return scope
        return None

    def _should_ask(self) -> bool:
        if not self._asked:
            return True
        age, seconds = self._asked
        return age.seconds >= seconds

    def _ask(self, endpoint: Endpoint, seconds: float) -> None:
        """Without leave to ask, it learns from answers and refusals alone."""
        if seconds <= 0:
            return
        try:
            response = endpoint.gateway.send(
                "GET", "/owners", seconds=min(seconds, _ASKING_SECONDS)
            )
        except (ConnectionError, HTTPClientError):
            endpoint.judge(healthy=False)
            return
        failed = response.status_code == 429 or response.status_code >= 500
        self._asked = Stopwatch(), UNHEALTHY_SECONDS if failed else HEALTHY_SECONDS
        if response.status_code == 200:
            told = orjson.loads(response.content)
            self._scopes = Scopes(told["homes"], told["partition_keys"] if told["homes"] else {})
            self._owners = told["owners"] | self._owners  # that region may be behind


def _spare_seconds(request: Request) -> float:
    """How long finding the best region may take, so that the request itself has time."""
    return (request.deadline - time.monotonic()) / 2


def _moves_on(request: Request, endpoint: Endpoint, error: ClientError) -> bool:
    """Whether to try another region. Notes a region that has itself failed."""
    in_doubt = may_have_applied(error)
    if not (in_doubt or code_of(error) == REGION_UNAVAILABLE):
        return False
    if details(error).get("Region") == endpoint.gateway.region:
        endpoint.judge(healthy=False)
    return not (in_doubt and request.operation in WRITES)
