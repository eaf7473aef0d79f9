"""valkey-py's connections, made to honour `until` from the name lookup to a reply's last byte."""

import ipaddress
import os
import socket
import ssl
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from valkey import Connection, SSLConnection

from sunward.core.sockets import bound_socket, capped_timeout

_in_flight: dict[tuple[int, str], Future[list[str]]] = {}
"""By process id and host. Callers share a lookup, so a hung resolver blocks only one thread."""


class BoundedConnection(Connection):
    def _connect(self) -> socket.socket:
        *others, last = addresses_of(self.host)
        for address in others:
            with suppress(OSError):
                return self._connect_to(address)
        return self._connect_to(last)

    def _connect_to(self, address: str) -> socket.socket:
        host, timeout = self.host, self.socket_connect_timeout
        self.host, self.socket_connect_timeout = address, capped_timeout(timeout)
        try:
            connected: socket.socket = super()._connect()  # type: ignore[no-untyped-call]
        finally:
            self.host, self.socket_connect_timeout = host, timeout
        bound_socket(connected)
        return connected


class VerifiedConnection(SSLConnection, BoundedConnection):
    """valkey-py checks no host name unless told to, and its cluster client drops that option.

    `SSLConnection` comes first, so that it checks the name and not the address.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(**{**options, "ssl_check_hostname": True})  # type: ignore[no-untyped-call]
        self._has_tls_options = any(name.startswith("ssl_") for name in options)

    def _wrap_socket_with_ssl(self, sock: socket.socket) -> socket.socket:
        wrap: Callable[[socket.socket], socket.socket] = super()._wrap_socket_with_ssl
        if not self._has_tls_options:
            context = _default_context(ssl.get_default_verify_paths())
            wrap = partial(context.wrap_socket, server_hostname=self.host)
        sock.settimeout(capped_timeout(self.socket_timeout))
        wrapped = wrap(sock)
        wrapped.settimeout(self.socket_timeout)
        bound_socket(wrapped)
        return wrapped


@lru_cache(1)
def _default_context(_trust_store: ssl.DefaultVerifyPaths) -> ssl.SSLContext:
    """valkey-py loads the trust store for each connection, which can take all of a short limit."""
    return ssl.create_default_context()


def addresses_of(host: str) -> list[str]:
    with suppress(ValueError):
        ipaddress.ip_address(host)
        return [host]
    key, new = (os.getpid(), host), Future[list[str]]()
    if (lookup := _in_flight.setdefault(key, new)) is new:
        try:
            threading.Thread(target=_look_up, args=(key,), daemon=True).start()
        except RuntimeError:  # no thread starts while Python exits
            _look_up(key)
    return lookup.result(capped_timeout(None))


def _look_up(key: tuple[int, str]) -> None:
    try:
        found = socket.getaddrinfo(key[1], None, type=socket.SOCK_STREAM)
    except Exception as error:
        _in_flight.pop(key).set_exception(error)
    else:
        _in_flight.pop(key).set_result([str(address[0]) for *_, address in found])
