from pathlib import Path

import click

from sunward_cli.commands.handover import forced
from sunward_cli.commands.handover.planned import Planned
from sunward_cli.commands.handover.selection import Selection
from sunward_cli.options import LocalOptionCommand, config_option, local_option
from sunward_cli.targets import find_target, known_region
from sunward_cli.views import Views

_ANSWER_SECONDS = 20
"""Before it begins, an owner asks CloudWatch and probes its successor."""


@click.command(cls=LocalOptionCommand)
@click.argument("region")
@click.option("--scope", "scopes", multiple=True, metavar="NAME", help="A home to move.")
@click.option("--from", "source", metavar="REGION", help="Move everything that this region owns.")
@click.option("--force", is_flag=True, help="Do without the owner. This may lose writes.")
@click.option("--yes", is_flag=True, help="Force without asking first.")
@click.option("--cancel", is_flag=True, help="Cancel the handover to REGION that is under way.")
@config_option
@local_option
def handover(
    region: str,
    scopes: tuple[str, ...],
    source: str | None,
    force: bool,
    yes: bool,
    cancel: bool,
    config_path: Path,
    local: int | None,
) -> None:
    """Make REGION the one that takes writes.

    It is refused unless REGION is healthy and replication reaches it. Then writes pause while the
    owner drains. The handover finishes even if this command is stopped, and running it again
    follows the one under way.
    """
    if force and cancel:
        raise click.UsageError("Give --force or --cancel, and not both.")
    if scopes and source is not None:
        raise click.UsageError("Give --scope or --from, and not both.")
    target = find_target(config_path, local)
    to = known_region(target.regions, region)
    selection = Selection(scopes, None if source is None else known_region(target.regions, source))
    views = Views(target, _ANSWER_SECONDS)

    def say(line: str) -> None:
        click.echo(f"{target.kind}: {line}")

    if force:
        forced.force(views, to, selection, say, confirmed=yes)
    elif cancel:
        Planned(views, to, selection, say).cancel()
    else:
        Planned(views, to, selection, say).run()
