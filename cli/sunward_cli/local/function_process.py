"""One instance of a function: an event on each line of input, its result on each line of output."""

import os
import pkgutil
import signal
import sys
import time
import traceback

import orjson


class Context:
    def __init__(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds

    def get_remaining_time_in_millis(self) -> int:
        return int((self._deadline - time.monotonic()) * 1000)


def main(name: str, seconds: float) -> None:
    results = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what the handler prints is its log
    handler = pkgutil.resolve_name(name)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)  # the timer then kills the process
    for line in sys.stdin.buffer:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            outcome = {"result": handler(orjson.loads(line), Context(seconds))}
        except Exception as error:
            traceback.print_exc()
            outcome = {"error": type(error).__name__}
        signal.setitimer(signal.ITIMER_REAL, 0)
        results.write(orjson.dumps(outcome) + b"\n")
        results.flush()


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
