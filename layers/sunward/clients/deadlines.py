"""How long a call may go on retrying. A client reads this once, and puts it in the request."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol

DEFAULT_SECONDS = 25.0
"""About as long as boto3's own retries can take."""

_TIME_TO_ANSWER = 0.5

_deadline: ContextVar[float | None] = ContextVar("sunward_deadline", default=None)


class LambdaContext(Protocol):
    def get_remaining_time_in_millis(self) -> int: ...


@contextmanager
def deadline(limit: float | LambdaContext) -> Iterator[None]:
    """Calls made in this block, on this thread, stop retrying in time to meet a deadline.

    Give seconds from now, or a Lambda's context to leave it half a second to answer in.
    """
    if not isinstance(limit, int | float):
        limit = limit.get_remaining_time_in_millis() / 1000 - _TIME_TO_ANSWER
    earlier = _deadline.set(min(time.monotonic() + limit, _deadline.get() or float("inf")))
    try:
        yield
    finally:
        _deadline.reset(earlier)


def seconds_left() -> float:
    end = _deadline.get()
    return DEFAULT_SECONDS if end is None else end - time.monotonic()
