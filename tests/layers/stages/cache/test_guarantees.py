"""Guarantees 1 and 2 hold in every seeded interleaving, and each safeguard is needed for that."""

import time

import orjson
import pytest

from sunward.stages.cache import plans, scripts, store
from tests.layers.stages.cache.simulation import Simulation, Stale


@pytest.fixture
def play(monkeypatch):
    def play(seeds, **options):
        hits = 0
        for seed in range(seeds):
            simulation = Simulation(seed, **options)
            monkeypatch.setattr(time, "time", lambda simulation=simulation: simulation.now)
            simulation.play()
            hits += simulation.hits
        return hits

    return play


def test_no_read_is_older_than_the_guarantees_allow(play):
    assert play(120) > 1000


def without_the_token_check(monkeypatch):
    def any_answer(token, held):
        return orjson.loads(held[held.index(b"{") :]) if token and held and b"{" in held else None

    for module in (scripts, store):
        monkeypatch.setattr(module, "read_answer", any_answer)
    monkeypatch.setattr(scripts, "_FILL", scripts._FILL.replace("then return end", "then end"))


def without_the_lease_check(monkeypatch):
    unchecked = scripts._REPLACE.replace("redis.call('GET', KEYS[1]) ~= ARGV[1]", "false")
    monkeypatch.setattr(scripts, "_REPLACE", unchecked)


def without_strong_reads(monkeypatch):
    monkeypatch.setattr(plans.Single, "narrowed", lambda self, _: self._params)


@pytest.mark.parametrize(
    "sabotage", [without_the_token_check, without_the_lease_check, without_strong_reads]
)
def test_a_read_goes_stale_when_a_safeguard_is_taken_out(play, monkeypatch, sabotage):
    sabotage(monkeypatch)
    with pytest.raises(Stale):
        play(120)


def test_an_index_page_goes_stale_with_no_time_to_settle(play):
    with pytest.raises(Stale):
        play(120, settle=0)
