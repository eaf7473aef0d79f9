"""The state diagram in the docs has the code's phases and transitions."""

import inspect
import re

from sunward.ownership import Epoch, Phase, ScopeState
from sunward.ownership.handover import transitions

MANUAL = ScopeState(Epoch(), "a")
CHANGES = ({}, {"successor": "b"}, {"successor": "a"}, {"successor": "a", "moved_to": "table"})
STATES = [MANUAL._replace(automatic=on, **each) for on in (False, True) for each in CHANGES]


def apply(function, state):
    names = list(inspect.signature(function).parameters)[1:]
    numbers = "now", "replication_wait", "least_term"
    return function(state, *(1 if name in numbers else "b" for name in names))


def test_each_arrow_is_a_transition_and_each_transition_is_drawn(pytestconfig):
    page = (pytestconfig.rootpath / "docs/internals/ownership.md").read_text()
    lines = re.findall(r"(\w+) --> (\w+): (.+)", page)
    arrows = [(Phase[a], Phase[b], name) for a, b, names in lines for name in names.split(", ")]
    functions = dict(inspect.getmembers(transitions, inspect.isfunction))
    assert {name for _, _, name in arrows} == {name for name in functions if name[0] != "_"}
    assert {before for before, _, _ in arrows} == set(Phase)
    for before, after, name in arrows:
        results = [apply(functions[name], state) for state in STATES if state.phase is before]
        assert after in {state.phase for state in results}, name
        assert all(state.epoch > MANUAL.epoch for state in results), name
