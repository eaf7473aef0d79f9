"""A comparison that fails is not mistaken for one that found nothing to compare."""

import pytest

from tests.support.answers import error
from tests.support.world import DOWN, EU, US, change, claim


@pytest.fixture
def stalled(world):
    """The owner has an item that never reaches the successor."""
    world.us.put("/tables/users/items/ada")
    world.us.deliver()
    return world


def outcome(world, *failing_paths):
    change(world.us, "begin", scopes=["primary"], to=EU)
    world.us.gateway = lambda request, serve: DOWN if request.path in failing_paths else serve()
    world.skip(14)
    assert change(world.us, "advance").json["scopes"]["primary"]["successor"] == EU
    world.skip(15)
    change(world.us, "advance")
    return claim(world.us)


def test_an_owner_that_can_write_keeps_the_scope(stalled):
    state = outcome(stalled, "/compare")
    assert (state["owner"], "could not be read" in state["abandoned"]) == (US, True)


def test_an_owner_that_fails_only_a_few_probes_keeps_the_scope(stalled):
    failures = iter([True] * 5)
    stalled.us.wire.intercept = lambda name, params: (
        (name, params.get("TableName")) == ("PutItem", "shop-orders")
        and next(failures, False)
        and error("InternalServerError", 500)
    )
    assert outcome(stalled, "/compare")["owner"] == US


def test_an_owner_that_is_broken_lets_go_and_names_the_tables(stalled):
    state = outcome(stalled, "/compare", "/probe")
    assert (state["owner"], "users" in state["uncompared"]) == (EU, True)


def test_even_a_broken_owner_keeps_a_scope_whose_table_was_known_to_be_behind(stalled):
    stalled.us.task("monitor")
    state = outcome(stalled, "/compare", "/probe")
    assert state["abandoned"] == f"The latest writes to users were not found in {EU}."
