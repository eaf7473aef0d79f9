from collections import deque
from collections.abc import Callable, Iterator
from itertools import permutations

from sunward.core import Clock
from sunward_cli.local.dynamodb.database import Version


class Replication:
    def __init__(self, regions: list[str], lag: float, clock: Clock) -> None:
        self._clock = clock
        self.lag = lag
        self.lags: dict[str, float] = {}
        """Overrides `lag`, by receiving region."""
        self.on_write: Callable[[list[Version]], None] = lambda versions: None
        self._held_since: dict[tuple[str, str], float] = {}
        self._links: dict[tuple[str, str], deque[tuple[float, Version]]] = {
            link: deque() for link in permutations(regions, 2)
        }

    @property
    def in_flight(self) -> int:
        return sum(map(len, self._links.values()))

    def send(self, source: str, versions: list[Version]) -> None:
        self.on_write(versions)
        for (origin, _), queue in self._links.items():
            if origin == source:
                queue.extend((self._clock.monotonic(), version) for version in versions)

    def arrivals(self, target: str) -> Iterator[Version]:
        lag = self.lags.get(target, self.lag)
        for link, queue in self._links.items():
            while link[1] == target and queue and not self._holds(link):
                if queue[0][0] + lag > self._clock.monotonic():
                    break
                yield queue[0][1]
                queue.popleft()

    def hold(self, region: str, cause: str) -> None:
        """Nothing leaves or reaches the region until every cause is released."""
        self._held_since.setdefault((region, cause), self._clock.monotonic())

    def release(self, region: str, cause: str) -> None:
        del self._held_since[region, cause]

    def latency(self, source: str, target: str) -> float:
        held_for = [self._clock.monotonic() - since for since in self._holds((source, target))]
        return max([self.lags.get(target, self.lag), *held_for])

    def _holds(self, link: tuple[str, str]) -> list[float]:
        return [since for (region, _), since in self._held_since.copy().items() if region in link]
