"""Multi-region strong consistency, which no emulator has.

Each region has a copy of each strong table. A write or a strong read takes a round trip, and needs
two of the three votes. The region's copy is brought up to date before the request runs.
"""

import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

from sunward.config import Config
from sunward.core import (
    READS,
    Clock,
    Malformed,
    Params,
    bare_name,
    identity,
    reads_in,
    reads_request,
    writes_in,
)
from sunward.ownership import QUORUM_KEY
from sunward_cli.local.dynamodb.writes import CommittedWrite

ROUND_TRIP_SECONDS = 0.02


class QuorumLost(Exception):
    """The region cannot get two of the three votes."""


class ConcurrentWrite(Exception):
    """Another region is writing the same item."""


class Quorum:
    def __init__(self, config: Config, is_cut_off: Callable[[str], bool], clock: Clock) -> None:
        strong = {name: table for name, table in config.tables.items() if table.is_strong}
        self._keys = {config.physical_name(name): table.key for name, table in strong.items()}
        if config.has_quorum_table:
            self._keys[config.quorum_table_name] = QUORUM_KEY
        self.tables = set(self._keys)
        self.round_trips: dict[str, float] = {}
        """By region: the seconds that replace `ROUND_TRIP_SECONDS`."""
        self._voters = config.voters
        self._is_cut_off = is_cut_off
        self._clock = clock
        self._lock = threading.Lock()
        self._unseen = {region: deque[CommittedWrite]() for region in config.regions}
        """By region: the other regions' writes that its copy still lacks."""
        self._under_way: list[tuple[str, set[Hashable]]] = []
        """The requests that are making their round trip, each as its region and items written."""

    @property
    def in_flight(self) -> list[CommittedWrite]:
        return [write for writes in self._unseen.values() for write in writes.copy()]

    def send(self, source: str, write: CommittedWrite) -> None:
        for region, writes in self._unseen.items():
            if region != source:
                writes.append(write)

    def catch_up(self, region: str, receive: Callable[[CommittedWrite], None]) -> None:
        if self._unseen[region] and not self._is_cut_off(region):
            with self._lock:
                self._deliver(region, receive)

    @contextmanager
    def agreement(
        self, region: str, operation: str, params: Params, receive: Callable[[CommittedWrite], None]
    ) -> Iterator[None]:
        """Runs the block once the quorum has agreed, and the region has the latest items.

        Raises `QuorumLost` or `ConcurrentWrite`. An eventual read needs no votes, and runs at once.
        """
        try:
            items = self._written(operation, params)
            needs_votes = bool(items) or self._is_strong_read(operation, params)
        except Malformed:  # the emulator will refuse it
            needs_votes = False
        if not needs_votes:
            yield
            return
        with self._lock:
            if any(other != region and theirs & items for other, theirs in self._under_way):
                raise ConcurrentWrite
            self._under_way.append((region, items))
        self._clock.sleep(self.round_trips.get(region, ROUND_TRIP_SECONDS))
        with self._lock:
            self._under_way.remove((region, items))
            reachable = [each for each in self._voters if not self._is_cut_off(each)]
            if region not in reachable or len(reachable) < 2:
                raise QuorumLost
            self._deliver(region, receive)
            yield

    def _deliver(self, region: str, receive: Callable[[CommittedWrite], None]) -> None:
        writes = self._unseen[region]
        while writes:
            receive(writes[0])
            writes.popleft()

    @reads_request
    def _written(self, operation: str, params: Params) -> set[Hashable]:
        return {
            (table, identity(self._keys[table], write.attributes))
            for write in writes_in(operation, params)
            if (table := bare_name(write.table_name)) in self._keys
        }

    @reads_request
    def _is_strong_read(self, operation: str, params: Params) -> bool:
        return operation in READS and any(
            read.get("ConsistentRead") and bare_name(name) in self._keys
            for name, read in reads_in(params)
        )
