"""A clock that jumps to whichever actor wakes next."""

import heapq
import itertools

from greenlet import getcurrent, greenlet


class Clock:
    def __init__(self):
        self.now = 0.0
        self._sleepers = []
        self._order = itertools.count()
        self._runner = getcurrent()

    def monotonic(self):
        return self.now

    def time(self):
        return 1_800_000_000 + self.now + getattr(getcurrent(), "skew", 0)

    def sleep(self, seconds):
        self._wake(getcurrent(), seconds)
        self._runner.switch()

    def start(self, action, after=0.0, skew=0.0):
        actor = greenlet(lambda *_: action(), self._runner)
        actor.skew = skew
        self._wake(actor, after)

    def run(self):
        """Until every actor has ended. An actor's exception is raised here."""
        while self._sleepers:
            self.now, _, actor = heapq.heappop(self._sleepers)
            actor.switch()

    def _wake(self, actor, seconds):
        heapq.heappush(self._sleepers, (self.now + seconds, next(self._order), actor))
