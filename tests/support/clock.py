import threading
import time

from sunward.clients.factories import make


class FakeClock:
    """Stands still until Sunward sleeps, or a test moves it."""

    def __init__(self):
        self.elapsed = 0.0
        self.wall = float(int(time.time()))
        """The wall time at which `elapsed` was 0. Change it to move only the wall clock."""

    def monotonic(self):
        return 1000 + self.elapsed

    def time(self):
        return self.wall + self.elapsed

    def sleep(self, seconds):
        if threading.current_thread().name == "sunward-backlog":
            time.sleep(seconds)  # it retries beside the test, and must not move the test's time
        else:
            self.elapsed += seconds


def on_clock(clock, factory, *, cache=None, session=None, on_metric=None, **arguments):
    """What `factory` gives, which is `sunward.client` or `sunward.resource`, but on this clock."""
    return make(factory.__name__, clock, "dynamodb", cache, session, on_metric, arguments)
