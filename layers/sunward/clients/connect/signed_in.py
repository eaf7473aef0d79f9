"""A client that holds one key's credentials, and gets new ones when its home moves."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from botocore.exceptions import ClientError
from botocore.model import ServiceModel
from botocore.session import Session

from sunward.clients.connect.endpoints import checked_url
from sunward.core.clock import Clock, Stopwatch
from sunward.core.concurrency import after_fork
from sunward.core.errors import ExpiredToken, RegionUnavailable, WrongOwner, may_have_applied
from sunward.core.pipeline import Reply, Request
from sunward.stages.transports.remote import RemoteTransport

_FIELDS = (
    "endpoint",
    "region",
    "access_key_id",
    "secret_access_key",
    "session_token",
    "expires_in",
)
_CURED_BY_RENEWING = (WrongOwner, RegionUnavailable, ExpiredToken)
_PART_OF_LIFETIME = 0.8

_SHARING_SECONDS = 2
"""How long a call waits for another's sign-in before making its own. That one may wait for it."""


class _Grant(NamedTuple):
    """One answer of `sign_in`."""

    transport: RemoteTransport
    lifetime: float
    age: Stopwatch


class SignedIn:
    def __init__(
        self, sign_in: Callable[[], Mapping[str, Any]], model: ServiceModel, clock: Clock
    ) -> None:
        self._sign_in = sign_in
        self._model = model
        self._clock = clock
        self._grant: _Grant | None = None
        self._forget_renewal()
        after_fork(self._forget_renewal)

    def send(self, request: Request) -> Reply:
        deadline = request.deadline
        grant = self._current(deadline)
        try:
            return grant.transport.send(replace(request, forward=False))
        except ClientError as error:
            curable = isinstance(error, _CURED_BY_RENEWING)
            too_late = self._clock.monotonic() >= deadline
            if may_have_applied(error) or (curable and too_late):
                self._grant = None
            if too_late or not curable:
                raise
        # If the news has not reached the backend either, the old home forwards.
        return self._current(deadline, spent=grant).transport.send(request)

    def close(self) -> None:
        if grant := self._grant:
            grant.transport.api.close()

    def _forget_renewal(self) -> None:
        self._renewal: threading.Event | None = None
        """Of the sign-in that is under way. It is set when that ends."""

    def _current(self, deadline: float, spent: _Grant | None = None) -> _Grant:
        """Takes no lock, as `sign_in` is the caller's code."""
        if grant := self._usable(spent, _PART_OF_LIFETIME):
            return grant
        if renewal := self._renewal:
            if not self._usable(spent):
                renewal.wait(min(_SHARING_SECONDS, (deadline - self._clock.monotonic()) / 2))
            if grant := self._usable(spent):
                return grant
        self._renewal = renewal = threading.Event()
        try:
            grant = self._renew()
            self.close()
            self._grant = grant
        finally:
            self._renewal = None
            renewal.set()
        return grant

    def _usable(self, spent: _Grant | None, part_of_lifetime: float = 1) -> _Grant | None:
        if not (grant := self._grant) or grant is spent:
            return None
        return grant if grant.age.seconds < grant.lifetime * part_of_lifetime else None

    def _renew(self) -> _Grant:
        age, answer = Stopwatch(self._clock), self._sign_in()
        if not isinstance(answer, Mapping) or not answer.keys() >= set(_FIELDS):
            raise TypeError(f"sign_in must return POST /sign-in's JSON, with {', '.join(_FIELDS)}")
        endpoint, region, *credentials, lifetime = (answer[name] for name in _FIELDS)
        session = Session()
        session.set_credentials(*credentials)
        transport = RemoteTransport(
            checked_url(endpoint), region, session, self._model, self._clock
        )
        return _Grant(transport, float(lifetime), age)
