"""The backlog: invalidations that could not be sent. A background thread retries them.

While a cache has a backlog, this process reads nothing from that cache.
"""

import atexit
import logging
import math
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from contextvars import Context

from sunward.core.clock import Clock
from sunward.core.concurrency import after_fork
from sunward.core.pipeline import unmetered
from sunward.stages.cache.connection import CacheUnreachable, Connection
from sunward.stages.cache.invalidation import Deletion, Flush, Invalidation, commands_for, is_needed
from sunward.stages.cache.keys import pattern_of_table
from sunward.stages.cache.servers import Servers

logger = logging.getLogger("sunward")

MAX_KEYS = 10_000
"""The most keys in a backlog. For any further key, the key's whole table is flushed instead."""

FIRST_PAUSE = 0.1
LONGEST_PAUSE = 1.0
CLOSING_SECONDS = 5.0

_KEYS_AT_ONCE = 500
_EXCHANGE_SECONDS = 5.0

_backlogs: dict[tuple[str, Clock], "Backlog"] = {}


def backlog_for(url: str, clock: Clock) -> "Backlog":
    """The backlog of the cache at `url`.

    All of a process's clients share it, so that none reads an entry that another failed to delete.
    """
    return _backlogs.setdefault((url, clock), Backlog(clock))


class Backlog:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.pending: dict[str | Flush, Invalidation] = {}
        self._servers: Servers | None = None
        self._closed = self._trying = False
        self._reset()
        after_fork(self._reset)

    def add(self, invalidations: Iterable[Invalidation], servers: Servers) -> None:
        """Adds invalidations, and starts retrying.

        The whole backlog is then sent through `servers`, which has the newest credentials.
        """
        with self._lock:
            self._servers, self._closed = servers, False
            for each in invalidations:
                self._merge(each)
        self.keep_trying()

    def keep_trying(self) -> None:
        """Starts the thread, if there is a backlog and the thread is not running."""
        with self._lock:
            if self._trying or not self.pending:
                return
            # An empty context, so that the thread does not inherit the caller's time limits.
            thread = threading.Thread(
                target=Context().run, args=(self._retry,), name="sunward-backlog", daemon=True
            )
            with suppress(RuntimeError):  # Python is exiting, so `_close_all` will try instead
                thread.start()
                self._trying = True

    def close(self, servers: Servers | None = None) -> None:
        """Sends the backlog now, since the process may end. If that fails, the thread goes on."""
        if self.pending and not self._drain(self._clock.monotonic() + CLOSING_SECONDS):
            logger.warning("The cache has not been told of %d changes yet.", len(self.pending))
        self._closed = self._closed or servers is self._servers

    def _reset(self) -> None:
        self._lock = threading.RLock()  # a signal handler may write too
        self._trying = False

    def _merge(self, new: Invalidation) -> None:
        """Adds one invalidation, combining it with any that is pending for the same key.

        It always stores a new object. `_remove` relies on that to notice what was added during a
        send.
        """
        if isinstance(new, Flush):
            self.pending[new] = Flush(*new)
        elif isinstance(old := self.pending.get(new.key), Deletion):
            self.pending[new.key] = old.merged(new)
        elif len(self.pending) < MAX_KEYS:
            self.pending[new.key] = Deletion(*new)
        else:
            self._merge(Flush(pattern_of_table(new.key)))

    def _retry(self) -> None:
        pause = FIRST_PAUSE
        while True:
            self._clock.sleep(pause)
            pause = FIRST_PAUSE if self._drain(math.inf) else min(pause * 2, LONGEST_PAUSE)
            with self._lock:
                if not self.pending:
                    self._trying = False
                    if self._closed and self._servers:
                        self._servers.disconnect()
                    return

    def _drain(self, deadline: float) -> bool:
        """Sends what is pending, and returns whether all of it was sent.

        Deletions are sent node by node, so that a node which is down delays only its own keys.
        """
        with self._lock:
            servers, pending = self._servers, list(self.pending.values())
        assert servers
        connection = Connection(
            servers, unmetered, _EXCHANGE_SECONDS, self._clock, use_breaker=False
        )
        deletions = [each for each in pending if isinstance(each, Deletion)]
        nodes = servers.nodes_of([[each.key] for each in deletions])
        by_node: dict[str, list[Deletion]] = {}
        for node, each in zip(nodes, deletions, strict=True):
            by_node.setdefault(node, []).append(each)
        sent = [self._delete(connection, each, deadline) for each in by_node.values()]
        flushes = (each for each in pending if isinstance(each, Flush))
        return all(sent) and all(self._flush(connection, each, deadline) for each in flushes)

    def _delete(self, connection: Connection, deletions: list[Deletion], deadline: float) -> bool:
        with suppress(CacheUnreachable):
            for start in range(0, len(deletions), _KEYS_AT_ONCE):
                chunk = deletions[start : start + _KEYS_AT_ONCE]
                connection.run(commands_for(chunk, self._clock.monotonic()), deadline)
                self._remove(chunk)
            return True
        return False

    def _flush(self, connection: Connection, flush: Flush, deadline: float) -> bool:
        with suppress(CacheUnreachable):
            key = flush.version_key
            version = connection.run([("GET", key)], deadline)[0] if key else None
            if (
                not is_needed(flush, version)
                or connection.delete_matching(flush.pattern, deadline)[1]
            ):
                self._remove([flush])
                return True
        return False

    def _remove(self, sent: Sequence[Invalidation]) -> None:
        """Forgets invalidations that were sent, unless they were added again in the meantime."""
        with self._lock:
            for each in sent:
                name = each.key if isinstance(each, Deletion) else each
                if self.pending.get(name) is each:
                    del self.pending[name]


@atexit.register
def _close_all() -> None:
    for backlog in list(_backlogs.values()):
        backlog.close()
