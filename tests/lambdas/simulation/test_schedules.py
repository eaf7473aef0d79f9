"""Every promise, over seeded schedules. `search.py` plays longer ranges, and replays one seed."""

import pytest

from tests.lambdas.simulation.search import KINDS, Findings, play

SEEDS = 1000

HAZARDS = (
    *("handed over", "abandoned", "forced", "seized", "failover", "switched on", "switched off"),
    *("lost writes", "write by an overruled owner", "repeated transaction"),
    *("fresh read", "flagged read"),
)


def test_a_schedule_of_each_kind_keeps_every_promise():
    findings = Findings(play(map(KINDS.index, dict.fromkeys(KINDS))))
    assert not findings.broken, str(findings)


def test_a_seed_replays_the_same_schedule():
    first, _, again = (run for _, _, run in play([3, 4, 3]))
    assert (first.seen, first.clock.now) == (again.seen, again.clock.now)


@pytest.mark.slow
def test_every_promise_is_kept():
    findings = Findings(play(range(SEEDS)))
    assert not findings.broken, str(findings)
    for hazard in HAZARDS:
        assert findings.seen[hazard] > SEEDS / 100, hazard
    assert len(findings.recoveries) == 2
