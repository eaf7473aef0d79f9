"""A circuit breaker for writes and strong reads.

A write that gets no answer occupies a function until its deadline, and has an unknown outcome. So
after one, the next is sent only once a harmless check has passed. Until then it is refused.
"""

from collections.abc import Callable

from sunward.core.clock import Clock

OPEN_SECONDS = 5
CHECK_SECONDS = 2


class Breaker:
    """It has no lock: the worst that a race does is run a second check."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._check_at: float | None = None

    def trip(self) -> None:
        if self._check_at is None:
            self._check_at = self._clock.monotonic()

    def allows(self, check: Callable[[], bool]) -> bool:
        """`check` should take no more than `CHECK_SECONDS`."""
        if (due := self._check_at) is None:
            return True
        if self._clock.monotonic() < due:
            return False
        passed = check()
        self._check_at = None if passed else self._clock.monotonic() + OPEN_SECONDS
        return passed
