import time

import pytest

from sunward.stages.throttling import pacer, stage


class Clock:
    """Time passes only when the throttle stage sleeps, or a test says so."""

    def __init__(self):
        self.slept = 0.0
        self._began = time.monotonic()

    def monotonic(self):
        return self._began + self.slept

    def time(self):
        return 1_800_000_000 + self.slept

    def sleep(self, seconds):
        self.slept += seconds


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    for module in (stage, pacer):
        monkeypatch.setattr(module, "time", clock)
    monkeypatch.setattr("sunward.clients.deadlines.time", clock)
    monkeypatch.setattr("sunward_lambdas.http.call.time", clock)
    return clock
