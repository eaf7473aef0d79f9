"""The `handover` command, and its `--back`."""

from collections.abc import Callable
from pathlib import Path

import click

from sunward_cli.commands.handover import forced
from sunward_cli.commands.handover.planned import Interrupted, Planned, Selection
from sunward_cli.control import ControlClient, newest_states
from sunward_cli.options import LocalOptionCommand, config_option, local_option
from sunward_cli.targets import find_target, known_region

_ANSWER_SECONDS = 30
"""Long enough for an owner to check its successor, or for the drain that follows a seizure."""


@click.command(cls=LocalOptionCommand)
@click.argument("region", required=False)
@click.option("--scope", "scopes", multiple=True, metavar="NAME", help="A home to move.")
@click.option("--from", "source", metavar="REGION", help="Move everything that this region owns.")
@click.option("--back", is_flag=True, help="Return what was forced or failed over. Give no REGION.")
@click.option("--force", is_flag=True, help="Do without the owner. This may lose writes.")
@click.option("--yes", is_flag=True, help="Force without asking first.")
@click.option("--cancel", is_flag=True, help="Cancel the handover to REGION that is under way.")
@config_option
@local_option
def handover(
    region: str | None,
    scopes: tuple[str, ...],
    source: str | None,
    back: bool,
    force: bool,
    yes: bool,
    cancel: bool,
    config_path: Path,
    local: int | None,
) -> None:
    """Make REGION the one that takes writes.

    It is refused unless REGION is healthy and replication reaches it. Then writes pause while the
    owner drains, and sees that its latest items have arrived. The handover finishes even if this
    command is stopped, and running it again follows the one under way.
    """
    if back and (region is not None or force or cancel):
        raise click.UsageError(
            "--back finds each region itself: give no REGION, --force or --cancel."
        )
    if region is None and not back:
        raise click.UsageError("Give the REGION that should take writes, or --back.")
    if force and cancel:
        raise click.UsageError("Give --force or --cancel, and not both.")
    if scopes and source is not None:
        raise click.UsageError("Give --scope or --from, and not both.")
    target = find_target(config_path, local, announce=True)
    selection = Selection(scopes, None if source is None else known_region(target.regions, source))
    control, clock = ControlClient(target, _ANSWER_SECONDS), target.clock

    def say(line: str) -> None:
        click.echo(f"{target.kind}: {line}")

    if region is None:
        _hand_back(control, selection, say)
        return
    to = known_region(target.regions, region)
    if force:
        forced.force(control, to, selection, say, yes)
    elif cancel:
        Planned(control, to, selection, say, clock).cancel()
    else:
        Planned(control, to, selection, say, clock).run()


def _hand_back(control: ControlClient, selection: Selection, say: Callable[[str], None]) -> None:
    """Hand each selected scope that was forced or failed over to the region that had it before.

    One region's refusal does not keep the other regions' scopes from going back.
    """
    seen, failures = control.statuses()
    if not seen:
        raise click.ClickException("\n".join(failures.values()))
    states = newest_states(seen.values())
    by_region: dict[str, list[str]] = {}
    for scope in selection.among(states, or_all=True):
        if (state := states[scope]) and state.forced:
            by_region.setdefault(state.usual_owner, []).append(scope)
    if not by_region:
        say("Nothing is away by force or by a failover. Nothing changed.")
    refusals = []
    for region, scopes in by_region.items():
        try:
            to, names = known_region(control.regions, region), Selection(tuple(scopes), None)
            Planned(control, to, names, say, control.target.clock).run()
        except Interrupted:
            raise
        except click.ClickException as error:
            refusals.append(error.message)
    if refusals:
        raise click.ClickException("\n".join(refusals))
