"""Sockets with a time limit on a whole exchange, which a fork does not share.

A socket's own time-out is for each read, so a peer that trickles its answer never trips it. The
limit is a context variable, because urllib3 and valkey-py cannot pass an argument to their sockets.
"""

import functools
import math
import os
import socket
import ssl
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from urllib3.exceptions import ConnectTimeoutError

from sunward.core.clock import Clock

_SLACK_SECONDS = 0.005
"""Overrunning a limit by this much is allowed, so that most calls skip `settimeout`."""

_limit: ContextVar[float] = ContextVar("sunward_socket_limit", default=math.inf)


class until:  # noqa: N801  (a class, as `contextmanager` would slow every cache hit)
    """In this block, bounded sockets neither send nor wait after `limit`, a time on `clock`."""

    __slots__ = ("_earlier", "_limit")

    def __init__(self, limit: float, clock: Clock) -> None:
        # Sockets wait in real time. Read it first, so that a pause here only shortens the limit.
        self._limit = time.monotonic() + limit - clock.monotonic()

    def __enter__(self) -> None:
        self._earlier = _limit.set(min(self._limit, _limit.get()))

    def __exit__(self, *_: object) -> None:
        _limit.reset(self._earlier)


def capped_timeout(timeout: float | None) -> float | None:
    """`timeout`, or the time that is left if that is less. Raises `TimeoutError` if none is."""
    left = _limit.get() - time.monotonic()
    if left <= 0:
        raise TimeoutError("timed out")
    return timeout if left >= (math.inf if timeout is None else timeout) else left


def bound_socket(connected: socket.socket) -> None:
    """Make a socket, with or without TLS, honour `until`."""
    if not hasattr(connected, "_in_time"):
        connected.__class__ = _bounded_socket(type(connected))  # type: ignore[arg-type]


def bound_session(http_session: Any) -> None:
    """Make botocore's `URLLib3Session` honour `until`, and share no connection across a fork."""
    pools = http_session._pool_classes_by_scheme
    pools.update({scheme: _bounded_pool(pool) for scheme, pool in pools.items()})


@functools.cache
def _bounded_socket(usual: Any) -> Any:
    class Socket(usual):  # type: ignore[misc]
        __slots__ = ()

        def send(self, *arguments: Any) -> Any:
            return self._in_time(usual.send, arguments, sending=True)

        def sendall(self, *arguments: Any) -> Any:
            return self._in_time(usual.sendall, arguments, sending=True)

        def recv(self, *arguments: Any) -> Any:
            return self._in_time(usual.recv, arguments, sending=False)

        def recv_into(self, *arguments: Any) -> Any:
            return self._in_time(usual.recv_into, arguments, sending=False)

        def _in_time(self, call: Callable[..., Any], arguments: Any, sending: bool) -> Any:
            left, timeout = _limit.get() - time.monotonic(), self.gettimeout()
            if sending and left <= 0:
                raise TimeoutError("timed out")
            if left + _SLACK_SECONDS >= (math.inf if timeout is None else timeout):
                return call(self, *arguments)
            self.settimeout(max(left, 0))  # past the limit, what has already arrived is still read
            try:
                return call(self, *arguments)
            except (BlockingIOError, ssl.SSLWantReadError):
                raise TimeoutError("timed out") from None
            finally:
                self.settimeout(timeout)

    return Socket


@functools.cache
def _bounded_pool(usual: Any) -> Any:
    if hasattr(usual.ConnectionCls, "opened_by"):
        return usual

    class Connection(usual.ConnectionCls):  # type: ignore[misc]
        opened_by = 0
        whole_body: bytes | None = None
        timeout: float | None

        def connect(self) -> None:
            self.opened_by = os.getpid()
            try:
                self.timeout = capped_timeout(self.timeout)
                super().connect()
                capped_timeout(None)  # DNS lookups have no time-out, so check again
            except TimeoutError:
                self.close()
                raise ConnectTimeoutError(self, f"Connection to {self.host} timed out.") from None
            bound_socket(self.sock)

        def request(
            self, method: str, url: str, body: Any = None, *more: Any, **named: Any
        ) -> None:
            """urllib3 sends the headers and the body apart, which costs a packet and a wake-up."""
            is_whole = type(body) is bytes and "Content-Length" in named.get("headers", ())
            self.whole_body, rest = (body, None) if is_whole else (None, body)
            super().request(method, url, rest, *more, **named)

        def endheaders(self, message_body: Any = None, **named: Any) -> None:
            body, self.whole_body = self.whole_body or message_body, None
            super().endheaders(body, **named)

        def _new_conn(self) -> socket.socket:
            connected: socket.socket = super()._new_conn()
            self.sock = connected  # to be closed, if time has run out
            connected.settimeout(capped_timeout(self.timeout))  # for the TLS handshake
            return connected

    class Pool(usual):  # type: ignore[misc]
        ConnectionCls = Connection

        def _get_conn(self, timeout: float | None = None) -> Any:
            connection = super()._get_conn(timeout)
            if connection.opened_by != os.getpid():
                connection.close()  # only this process's copy of the socket
            return connection

    return Pool
