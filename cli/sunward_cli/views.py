"""Each region's view of who owns what, through its control routes."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, NamedTuple

import click

from sunward.ownership import Epoch, Move, ScopeState
from sunward.protocol import Route
from sunward_cli.targets import Target, ask


class RegionView(NamedTuple):
    time: float
    """By the region's clock, as its states' times are."""
    write_mode: str
    has_schedule: bool
    has_routing_controls: bool
    states: dict[str, ScopeState | None]
    """Of every scope in the config."""
    replication_lag: dict[str, float | None]
    """By receiving region. Only the status route gives it."""


class Views:
    """A region's stack is looked up only when that region is first asked."""

    def __init__(self, target: Target, seconds: float) -> None:
        self.regions = target.regions
        self.api = cache(partial(target.api, seconds=seconds))

    def of(self, region: str) -> RegionView:
        return _view(ask(self.api(region), Route.STATUS))

    def change(self, region: str, route: Route, **document: object) -> RegionView:
        return _view(ask(self.api(region), route, document))

    def survey(self) -> tuple[dict[str, RegionView], dict[str, str]]:
        """The views of the regions that answer, and why the others did not."""
        with ThreadPoolExecutor(len(self.regions)) as pool:
            asked = {region: pool.submit(self.of, region) for region in self.regions}
        views, failures = {}, {}
        for region, answer in asked.items():
            try:
                views[region] = answer.result()
            except click.ClickException as error:
                failures[region] = error.message
        return views, failures


def newest_states(views: Iterable[RegionView]) -> dict[str, ScopeState | None]:
    """What every region will believe once replication has caught up."""
    newest: dict[str, ScopeState | None] = {}
    for view in views:
        for scope, state in view.states.items():
            known = newest.get(scope)
            if not known or (state and state.epoch > known.epoch):
                newest[scope] = state
    return newest


def _view(answer: dict[str, Any]) -> RegionView:
    return RegionView(
        answer["time"],
        answer["write_mode"],
        answer["has_schedule"],
        answer["has_routing_controls"],
        {scope: state and _scope_state(state) for scope, state in answer["scopes"].items()},
        answer.get("replication_lag", {}),
    )


def _scope_state(document: dict[str, Any]) -> ScopeState:
    """A region on an earlier release gives fewer fields."""
    state = ScopeState(
        **{field: document[field] for field in ScopeState._fields if field in document}
    )
    move = document["next_move"]
    return state._replace(epoch=Epoch(**document["epoch"]), next_move=move and Move(**move))
