"""Plays many schedules, and says which promises they broke.

    python -m tests.lambdas.simulation.search 1-5000 [KIND]

Given one seed, it also prints each event of that schedule.
"""

import gc
import sys
import time
from collections import Counter, defaultdict

from tests.lambdas.simulation import schedules, wiring
from tests.lambdas.simulation.run import Run

# Each kind's seeds are spread out, so that a short range has a fair share of each.
_TURNS = [
    ((n + 0.5) / share, kind) for kind, share in schedules.SHARES.items() for n in range(share)
]
KINDS = [kind for _, kind in sorted(_TURNS, key=lambda turn: turn[0])]


def play(seeds, only=None, traces=False):
    """Yields each seed, its kind of schedule, and its finished `Run`."""
    deployed = {}
    with wiring.wired():
        for seed in seeds:
            run, kind = Run(seed, deployed, traces), only or KINDS[seed % len(KINDS)]
            try:
                kind(run)
            except BaseException as error:
                error.add_note(f"Seed {seed}, {kind.__name__}")
                raise
            yield seed, kind, run


class Findings:
    def __init__(self, played):
        self.seen = Counter()
        self.broken = defaultdict(list)
        """The seeds, by the promise that they broke and their kind."""
        self.recoveries = defaultdict(list)
        for seed, kind, run in played:
            self.seen += run.seen + Counter([kind.__name__])
            for promise in run.broken:
                self.broken[promise, kind.__name__].append(seed)
            for promise, seconds in run.recoveries.items():
                self.recoveries[promise].append(seconds)

    def __str__(self):
        lines = [f"{count:>9,} {event}" for event, count in sorted(self.seen.items())]
        for promise, times in sorted(self.recoveries.items()):
            mean = sum(times) / len(times)
            lines.append(f"{len(times):>9,} {promise}: mean {mean:.2f} s, worst {max(times):.2f} s")
        for (promise, kind), seeds in sorted(self.broken.items()):
            lines.append(f"{len(seeds):>9,} BROKEN in {kind}: {promise}. Seeds {seeds[:8]}")
        return "\n".join(lines)


def main(seeds, kind=None):
    first, _, last = seeds.partition("-")
    seeds, only = range(int(first), int(last or first) + 1), kind and getattr(schedules, kind)
    gc.freeze()
    gc.set_threshold(50_000)
    findings = Findings(play(seeds, only, traces=not last))
    print(f"{findings}\n{len(seeds):,} schedules in {time.process_time():.0f} s of one core")
    return bool(findings.broken)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
