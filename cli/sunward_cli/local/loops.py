"""The local run's background work, such as replication and the control function's ticks."""

import threading
import time
import traceback
from collections.abc import Callable

_PAUSE_AFTER_FAILURE = 1
_LAST_SECONDS = 2
"""How long `close` waits for the steps that are under way."""


class Loops:
    def __init__(self) -> None:
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []

    def repeat(self, step: Callable[[], object], period: float, at_once: bool = False) -> None:
        """Calls `step` on a thread of its own until `close`, every `period` seconds.

        If a call takes longer than that, the next begins as soon as it ends. If a call fails, its
        traceback is printed and the loop goes on.
        """

        def loop() -> None:
            due = time.monotonic() + (0 if at_once else period)
            while not self._stopping.wait(due - time.monotonic()):
                due = time.monotonic() + period
                try:
                    step()
                except Exception:
                    if not self._stopping.is_set():
                        traceback.print_exc()
                    self._stopping.wait(_PAUSE_AFTER_FAILURE)

        self._threads.append(threading.Thread(target=loop, daemon=True))
        self._threads[-1].start()

    def close(self) -> None:
        self._stopping.set()
        deadline = time.monotonic() + _LAST_SECONDS
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))
