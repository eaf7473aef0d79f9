import statistics
import time
from typing import NamedTuple


class Result(NamedTuple):
    name: str
    ours: float
    baseline: float
    unit: str
    target: float | None
    at_least: bool = False

    @property
    def met(self):
        ratio = self.ours / self.baseline
        if self.target is None:
            return True
        return ratio >= self.target if self.at_least else ratio <= self.target

    def cells(self):
        figures = (
            self.name,
            f"{self.ours:,.0f} {self.unit}",
            f"{self.baseline:,.0f} {self.unit}",
            f"{self.ours / self.baseline:.2f}",
        )
        if self.target is None:
            return figures
        return (
            *figures,
            f"{'≥' if self.at_least else '≤'} {self.target:.3g}",
            "met" if self.met else "MISSED",
        )


def compare(name, ours, baseline, target, calls=50, rounds=41, before=None):
    """Median microseconds a call. The two take turns, so both meet the same noise.

    `before` runs ahead of every call of either, and is not timed.
    """
    samples = {ours: [], baseline: []}
    for turn in range(rounds + 1):
        for call in (ours, baseline) if turn % 2 else (baseline, ours):
            if before:
                seconds = sum((before(), _timed(call, 1))[1] for _ in range(calls))
            else:
                seconds = _timed(call, calls)
            samples[call].append(seconds / calls * 1e6)
    medians = (statistics.median(samples[call][1:]) for call in (ours, baseline))
    return Result(name, *medians, "µs", target)


def _timed(call, times):
    began = time.perf_counter()
    for _ in range(times):
        call()
    return time.perf_counter() - began
