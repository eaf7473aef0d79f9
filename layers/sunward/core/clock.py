"""The age of something that is remembered."""

import time


class Stopwatch:
    """Starts when it is made, and goes by whichever clock has run further.

    The monotonic clock may stand still in a frozen function or a sleeping laptop, and the wall
    clock can be set back.
    """

    def __init__(self) -> None:
        self._monotonic, self._wall = time.monotonic(), time.time()

    @property
    def seconds(self) -> float:
        return max(time.monotonic() - self._monotonic, time.time() - self._wall)
