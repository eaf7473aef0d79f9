from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click
import orjson
from botocore.exceptions import BotoCoreError
from rich.console import Console
from rich.table import Table

from sunward.ownership import PRIMARY, ScopeState
from sunward.protocol import ApiClient, Route
from sunward_cli.options import LocalOptionCommand, config_option, local_option
from sunward_cli.targets import (
    RegionView,
    RequestFailed,
    Target,
    Views,
    ask,
    find_target,
    newest_states,
)

_ANSWER_SECONDS = 6

Report = dict[str, Any]
"""What `--json` prints, or a part of it. Scripts read it: add fields, and never change one."""


@click.command(cls=LocalOptionCommand)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, and not a table.")
@config_option
@local_option
def status(as_json: bool, config_path: Path, local: int | None) -> None:
    """Show each region's health, its view of the owners, its lag and its cache.

    The exit status is 1 only if no region gave its view.
    """
    report = _report(find_target(config_path, local))
    if as_json:
        click.echo(orjson.dumps(report, option=orjson.OPT_INDENT_2))
    else:
        click.echo(f"{report['target']}: write mode {report['write_mode'] or 'unknown'}.")
        Console(markup=False, highlight=False).print(_table(report))
        for note in _notes(report):
            click.echo(note)
    if not report["write_mode"]:
        raise SystemExit(1)


def _report(target: Target) -> Report:
    views = Views(target, _ANSWER_SECONDS)
    with ThreadPoolExecutor(len(target.regions)) as pool:
        examined = list(pool.map(lambda region: _examine(views, region), target.regions))
    seen = [view for _, view in examined if view]
    newest = _scopes(newest_states(seen))
    regions = {name: found for name, (found, _) in zip(target.regions, examined, strict=True)}
    held = [found["scopes"] for found in regions.values() if found["scopes"] is not None]
    return {
        "target": target.kind,
        "write_mode": seen[0].write_mode if seen else None,
        "scopes": newest,
        "disputed": [s for s in newest if len({_owner(each.get(s)) for each in held}) > 1],
        "regions": regions,
        "routing_controls": _routing_controls(views, examined, _owner(newest.get(PRIMARY))),
    }


def _routing_controls(
    views: Views, examined: list[tuple[Report, RegionView | None]], owner: str
) -> Report | None:
    report = None
    for region, (_, view) in zip(views.regions, examined, strict=True):
        if view and view.has_routing_controls:
            try:
                on = ask(views.api(region), Route.CONTROLS)["on"]
            except RequestFailed as error:
                report = {"on": None, "agree": None, "error": error.message}
            else:
                return {"on": on, "agree": on == [owner], "error": None}
    return report


def _examine(views: Views, region: str) -> tuple[Report, RegionView | None]:
    found: Report = dict.fromkeys(("health", "scopes", "replication_lag", "cache", "error"))
    try:
        api = views.api(region)
        with ThreadPoolExecutor() as pool:
            health, cache = pool.submit(_health, api), pool.submit(_cache, api)
            asked = pool.submit(views.of, region)
        found |= {"health": health.result(), "cache": cache.result()}
        view = asked.result()
    except click.ClickException as error:
        return found | {"health": found["health"] or "unknown", "error": error.message}, None
    return found | {"scopes": _scopes(view.states), "replication_lag": view.replication_lag}, view


def _health(api: ApiClient) -> str:
    try:
        code = api.call(Route.HEALTH).status_code
    except BotoCoreError:
        return "unreachable"
    return "ok" if code == 200 else "unhealthy" if code >= 500 else "unknown"


def _cache(api: ApiClient) -> Any:
    with suppress(RequestFailed):
        return ask(api, Route.CACHE_STATE)
    return None


def _scopes(states: dict[str, ScopeState | None]) -> Report:
    return {scope: state and _scope(state) for scope, state in states.items()}


def _scope(state: ScopeState) -> Report:
    move = state.next_move
    return {
        "owner": state.owner,
        "draining_to": state.successor,
        "forced": state.forced,
        "abandoned": state.abandoned,
        "next_move": move and {"to": move.to, "at": _moment(move.at)},
    }


def _moment(timestamp: float) -> str:
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _owner(scope: Report | None) -> str:
    return scope["owner"] if scope else "no owner"


def _table(report: Report) -> Table:
    table = Table(box=None, pad_edge=False)
    for heading in ("Region", "Health", "Owners, as it sees them", "Lag to", "Cache"):
        table.add_column(heading, overflow="fold")
    for region, found in report["regions"].items():
        owners = [f"{name}: {_state(scope)}" for name, scope in (found["scopes"] or {}).items()]
        lags = [
            f"{to} {'no data' if lag is None else f'{lag:.2f} s'}"
            for to, lag in (found["replication_lag"] or {}).items()
        ]
        cache = found["cache"] or {}
        cells = "\n".join(owners), "\n".join(lags), cache.get("state") or cache.get("engine")
        style = None if found["health"] == "ok" else "red"
        table.add_row(region, found["health"], *(cell or "-" for cell in cells), style=style)
    return table


def _state(scope: Report | None) -> str:
    if scope and scope["draining_to"]:
        return f"{scope['owner']}, draining to {scope['draining_to']}"
    return _owner(scope) + (", forced" if scope and scope["forced"] else "")


def _notes(report: Report) -> Iterator[str]:
    for name, scope in report["scopes"].items():
        if name in report["disputed"]:
            yield f"Regions disagree about {name}. {_owner(scope)} wins once replication arrives."
        if scope and scope["abandoned"]:
            yield f"The last handover of {name} was abandoned. {scope['abandoned']}"
        if scope and scope["forced"]:
            yield (
                f"{name} was forced, so no schedule moves it until a planned handover, "
                f"even one to {scope['owner']} itself."
            )
        elif scope and (move := scope["next_move"]):
            yield f"Next move: {name} to {move['to']} at {move['at']}."
    if controls := report["routing_controls"]:
        yield controls["error"] or _controls_note(controls, _owner(report["scopes"].get(PRIMARY)))
    yield from (found["error"] for found in report["regions"].values() if found["error"])


def _controls_note(controls: Report, owner: str) -> str:
    note = f"Routing control on: {', '.join(controls['on']) or 'none'}"
    if controls["agree"]:
        return f"{note}."
    return f"{note}, but the owner is {owner}. `sunward handover {owner}` moves it."
