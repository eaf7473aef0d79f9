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
_RENEW_ON = (WrongOwner, RegionUnavailable, ExpiredToken)
_PART_OF_LIFETIME = 0.8

_SHARING_SECONDS = 2
"""How long to wait for another call's sign-in. Bounded, as that one may be waiting on this call."""


class _Credentials(NamedTuple):
    transport: RemoteTransport
    lifetime: float
    age: Stopwatch
    forwards: bool
    """The backend chose the region, so signing in again would not lead to the owner."""


class SignedIn:
    def __init__(
        self, sign_in: Callable[[], Mapping[str, Any]], model: ServiceModel, clock: Clock
    ) -> None:
        self._sign_in = sign_in
        self._model = model
        self._clock = clock
        self._grant: _Credentials | None = None
        self._forget_renewal()
        after_fork(self._forget_renewal)

    def send(self, request: Request) -> Reply:
        deadline = request.deadline
        grant = self._current(deadline)
        try:
            return grant.transport.send(replace(request, forward=grant.forwards))
        except ClientError as error:
            renewable = isinstance(error, _RENEW_ON)
            too_late = self._clock.monotonic() >= deadline
            if may_have_applied(error) or (renewable and too_late):
                self._grant = None
            if too_late or not renewable:
                raise
        # Allow forwarding now, as the sign-in backend may still name the old home.
        return self._current(deadline, rejected=grant).transport.send(request)

    @property
    def reading_region(self) -> str | None:
        return grant.transport.api.region if (grant := self._grant) else None

    def close(self) -> None:
        if grant := self._grant:
            grant.transport.api.close()

    def _forget_renewal(self) -> None:
        self._renewal: threading.Event | None = None
        """Set when the sign-in in progress ends."""

    def _current(self, deadline: float, rejected: _Credentials | None = None) -> _Credentials:
        """Takes no lock, as `sign_in` is the caller's code."""
        if grant := self._usable(rejected, _PART_OF_LIFETIME):
            return grant
        if renewal := self._renewal:
            if not self._usable(rejected):
                renewal.wait(min(_SHARING_SECONDS, (deadline - self._clock.monotonic()) / 2))
            if grant := self._usable(rejected):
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

    def _usable(
        self, rejected: _Credentials | None, part_of_lifetime: float = 1
    ) -> _Credentials | None:
        if not (grant := self._grant) or grant is rejected:
            return None
        return grant if grant.age.seconds < grant.lifetime * part_of_lifetime else None

    def _renew(self) -> _Credentials:
        age, answer = Stopwatch(self._clock), self._sign_in()
        if not isinstance(answer, Mapping) or not answer.keys() >= set(_FIELDS):
            raise TypeError(f"sign_in must return POST /sign-in's JSON, with {', '.join(_FIELDS)}")
        endpoint, region, *credentials, lifetime = (answer[name] for name in _FIELDS)
        session = Session()
        session.set_credentials(*credentials)
        transport = RemoteTransport(
            checked_url(endpoint), region, session, self._model, self._clock
        )
        return _Credentials(transport, float(lifetime), age, bool(answer.get("forwards")))
