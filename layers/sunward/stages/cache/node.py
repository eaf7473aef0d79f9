"""Round trips to one Valkey server."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from valkey import ConnectionPool
from valkey.exceptions import ConnectionError, ResponseError

Command = tuple[str | bytes | int, ...]


class Node:
    """Uses valkey-py's connections without its client, whose bookkeeping is a third of a hit.

    That client probes a connection before each use. This finds a dead one by using it.
    """

    def __init__(self, **arguments: Any) -> None:
        self._connect = ConnectionPool.from_url(**arguments).make_connection
        self._idle: list[Any] = []
        self._process = os.getpid()

    def run(self, commands: Sequence[Command]) -> list[Any]:
        if self._process != os.getpid():  # a forked child must not share its parent's sockets
            self._idle, self._process = [], os.getpid()
        try:
            connection = self._idle.pop()
        except IndexError:
            return self._exchange(self._connect(), commands)
        try:
            return self._exchange(connection, commands)
        except ConnectionError:
            # Closed while idle, as ElastiCache does after 12 hours. Any command can be repeated.
            return self._exchange(self._connect(), commands)

    def disconnect(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().disconnect()

    def _exchange(self, connection: Any, commands: Sequence[Command]) -> list[Any]:
        try:
            packed = [part for command in commands for part in connection.pack_command(*command)]
            connection.send_packed_command([b"".join(packed)], False)
            replies = [_reply(connection) for _ in commands]
        except BaseException:
            connection.disconnect()  # replies may still be on their way
            raise
        self._idle.append(connection)
        for reply in replies:
            if isinstance(reply, ResponseError):
                raise reply
        return replies


def _reply(connection: Any) -> Any:
    """Hanging up at the first refusal could cost the deletions that were sent after it."""
    try:
        return connection.read_response()
    except ResponseError as refusal:
        return refusal
