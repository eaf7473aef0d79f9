"""Metrics in CloudWatch's embedded format: log lines, which need no network or permission."""

import sys
import threading
from collections.abc import Mapping

import orjson

from sunward.core.clock import Clock
from sunward.core.concurrency import after_fork

NAMESPACE = "Sunward"


class EmbeddedMetrics:
    """A `Meter` that gathers values until `flush`. Every metric has the dimension `service`."""

    def __init__(self, service: str, clock: Clock) -> None:
        self._service = service
        self._clock = clock
        self._reset()
        after_fork(self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._gathered: dict[tuple[tuple[str, str], ...], dict[str, float]] = {}

    def __call__(self, name: str, value: float, dimensions: Mapping[str, str]) -> None:
        with self._lock:
            values = self._gathered.setdefault(tuple(dimensions.items()), {})
            values[name] = values.get(name, 0) + value

    def flush(self) -> None:
        with self._lock:
            gathered, self._gathered = self._gathered, {}
        now = int(self._clock.time() * 1000)
        for dimensions, values in gathered.items():
            named = dict(dimensions, service=self._service)
            directive = {
                "Namespace": NAMESPACE,
                "Dimensions": [list(named)],
                "Metrics": [{"Name": name, "Unit": _unit(name)} for name in values],
            }
            header = {"Timestamp": now, "CloudWatchMetrics": [directive]}
            write_line({"_aws": header, **named, **values})


def write_line(document: Mapping[str, object]) -> None:
    """Powertools' logger and metrics would add more than half to the time of a cached read."""
    sys.stdout.write(orjson.dumps(document, option=orjson.OPT_APPEND_NEWLINE).decode())


def _unit(name: str) -> str:
    return "Milliseconds" if name.endswith(("Latency", "Lag")) else "Count"
