"""Talking to Valkey within a time limit, behind a circuit breaker."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, groupby
from typing import Any, TypeVar

from botocore.exceptions import BotoCoreError, ClientError
from valkey.exceptions import ValkeyClusterException, ValkeyError

from sunward.core import Meter, until
from sunward.stages.cache.keys import Keys
from sunward.stages.cache.node import Command
from sunward.stages.cache.servers import Servers

logger = logging.getLogger("sunward")

A = TypeVar("A")
T = TypeVar("T")

FIRST_REST = 2.0
LONGEST_REST = 16.0

_SHORTEST_SHARE = 0.1
"""Of `timeout`. An exchange gets this long even past its deadline, or while the breaker is open."""

# botocore's come from getting the credentials to sign in with.
_FAILURES = (ValkeyError, ValkeyClusterException, OSError, BotoCoreError, ClientError)

_LIFETIME_MS = 10_000


class CacheUnreachable(Exception):
    pass


class Connection:
    """After a failure, calls fail at once until a rest is over. Then one of them tries again.

    The breaker has no lock: the worst that a race does is let a second call try.
    """

    def __init__(
        self, servers: Servers, meter: Meter, timeout: float, *, rests: bool = True
    ) -> None:
        self.servers = servers
        self._meter = meter
        self._timeout = timeout
        self._shortest = timeout * _SHORTEST_SHARE
        self._rests = rests
        self._rest = 0.0
        self._resting_until = 0.0

    def get(self, groups: Sequence[Sequence[str]], deadline: float) -> Sequence[bytes | None]:
        """The values of the keys, in order. The keys of a group have the same hash tag."""
        return self._guarded(self.servers.get, groups, deadline) if groups else ()

    def run(self, commands: Sequence[Command], deadline: float, urgent: bool = False) -> list[Any]:
        """Send the commands in one round trip. Urgent ones are tried even during a rest."""
        return self._guarded(self.servers.run, commands, deadline, urgent) if commands else []

    def scan(self, pattern: str, deadline: float) -> Iterator[list[bytes]]:
        """Urgent, as only a flush scans."""
        pages = self.servers.scan(pattern)
        while (page := self._guarded(_next_page, pages, deadline, True)) is not None:
            yield page

    def _guarded(
        self, call: Callable[[A], T], argument: A, deadline: float, urgent: bool = False
    ) -> T:
        now = time.monotonic()
        if rest := self._rest:
            if now < self._resting_until:
                if not urgent:
                    raise CacheUnreachable("it failed a moment ago")
                return self._briefly(call, argument)
            self._resting_until = now + rest
        # Half of what is left at most, so that the table has time to answer.
        seconds = min(self._timeout, max((deadline - now) / 2, self._shortest))
        try:
            with until(now + seconds):
                result = call(argument)
        except _FAILURES as error:
            self._failed(error, rest)
            raise CacheUnreachable(type(error).__name__) from None
        if rest:
            self._rest = 0.0
            logger.info("The cache is back.")
        return result

    def _briefly(self, call: Callable[[A], T], argument: A) -> T:
        """A small deletion proves nothing about large reads, so this leaves the breaker alone."""
        try:
            with until(time.monotonic() + self._shortest):
                return call(argument)
        except _FAILURES as error:
            raise CacheUnreachable(type(error).__name__) from None

    def _failed(self, error: Exception, last_rest: float) -> None:
        # After a failover the open connections lead to a node that no longer takes writes.
        self.servers.disconnect()
        if self._rests:
            is_news = not self._rest
            self._rest = min(last_rest * 2, LONGEST_REST) or self._rest or FIRST_REST
            self._resting_until = time.monotonic() + self._rest
            if is_news:
                # The type alone: Valkey's messages can quote the command, which holds an item.
                logger.warning("The cache failed (%s). Going on without it.", type(error).__name__)
        self._meter("CacheErrors", 1, {})


def _next_page(pages: Iterator[list[bytes]]) -> list[bytes] | None:
    return next(pages, None)


class SharedCounters:
    def __init__(self, connection: Connection, keys: Keys) -> None:
        self._connection = connection
        self._prefix = keys.prefix("")

    def add(
        self, changes: Mapping[str, int], read: Sequence[str], deadline: float
    ) -> list[int] | None:
        writes: list[Command] = []
        for name, amount in changes.items():
            key = self._prefix + name
            writes += [("INCRBY", key, amount), ("PEXPIRE", key, _LIFETIME_MS)]
        reads = [
            ("MGET", *(self._prefix + name for name in together))
            for _, together in groupby(read, lambda name: name.partition("}")[0])
        ]
        try:
            replies = self._connection.run([*writes, *reads], deadline)
        except CacheUnreachable:
            return None
        return [int(value or 0) for value in chain.from_iterable(replies[len(writes) :])]
