from pathlib import Path

import click
import orjson

from sunward.protocol import Route
from sunward_cli.options import LocalOptionCommand, config_option, local_option
from sunward_cli.targets import ask, find_target


@click.command(cls=LocalOptionCommand)
@config_option
@local_option
def hot(config_path: Path, local: int | None) -> None:
    """List the key values that were throttled lately."""
    target = find_target(config_path, local)
    answers = {region: ask(target.api(region), Route.HOT_KEYS) for region in target.regions}
    click.echo(orjson.dumps(answers, option=orjson.OPT_INDENT_2))
