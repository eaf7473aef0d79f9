import sys
import tempfile
from pathlib import Path

import click
import tomli_w
from click.core import ParameterSource

from sunward.config import Config, ConfigError, load
from sunward.core import MALFORMED
from sunward_cli.account import Account
from sunward_cli.commands.importing.sections import Section
from sunward_cli.commands.importing.sources import Found, find, malformed
from sunward_cli.options import config_option, read_config

_ANY_CONFIG = b'name = "any"\nregions = ["us-east-1", "us-east-2", "us-west-2"]\n'
_A_TABLE = '\n[tables."0.imported"]\npartition_key = "id"\n'
"""Lets a config load that has no table yet."""


@click.command("import")
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.option("--region", help="Where live tables are. Otherwise the config's data region.")
@config_option
@click.pass_context
def import_(
    context: click.Context, sources: tuple[str, ...], region: str | None, config_path: Path
) -> None:
    """Print the [tables] sections for tables that you have, to append to a config.

    A SOURCE is a live table's name or ARN, a file of the AWS CLI's JSON or a NoSQL Workbench
    model, or - for the input. A live table is used as it is. One from a file is made anew.
    """
    is_named = context.get_parameter_source("config_path") is not ParameterSource.DEFAULT
    if is_named and not config_path.is_file():
        read_config(config_path)  # for its message
    start = config_path.read_bytes() if config_path.is_file() else b""
    config = _appended(start, _A_TABLE, f"{config_path} is invalid:") if start.strip() else None
    usual = config.tables_region if config else None
    region = region.strip().lower() if region else usual
    account = Account(otherwise="give a file")
    found = [each for source in sources for each in find(source, account, region)]
    sections = _sections(found, config)
    text = "".join(map(_rendered, sections))
    _appended(start if config else _ANY_CONFIG, text, "The config would be invalid with these:")
    click.echo(text.encode(), nl=False)
    if not sys.stdout.isatty():  # where the comments would go unseen
        for section in sections:
            for note in _notes(section):
                click.echo(f"{section.name}: {note}", err=True)
    if any(section.found.is_live for section in sections):
        click.echo("Before you deploy, run `sunward check --live`.", err=True)


def _sections(found: list[Found], config: Config | None) -> list[Section]:
    taken = set(config.tables) if config else set()
    served = set(map(config.physical_name, config.tables)) if config else set()
    sections = []
    for each in found:
        try:
            section = Section(each, config)
        except (*MALFORMED, OverflowError) as error:
            raise malformed(each.source, error) from None
        if section.name in taken or (each.is_live and section.original in served):
            fix = "To import this one, first remove or rename that."
            click.echo(f"Left out {section.name}: the config has such a table. {fix}", err=True)
        else:
            taken.add(section.name)
            sections.append(section)
    if not sections:
        raise click.ClickException("There is nothing left to import.")
    return sections


def _rendered(section: Section) -> str:
    heading = _one_line(f"{section.original}, from {section.found.source}.")
    comments = "".join(f"# {line}\n" for line in (heading, *_notes(section)))
    return f"\n{comments}{tomli_w.dumps({'tables': {section.name: section.keys}})}"


def _notes(section: Section) -> list[str]:
    return list(map(_one_line, dict.fromkeys(section.notes)))


def _one_line(text: str) -> str:
    """A line break in a name would end its comment."""
    return "".join(each if each.isprintable() else "?" for each in text)


def _appended(start: bytes, sections: str, complaint: str) -> Config:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sunward.toml")
        path.write_bytes(start + sections.encode(errors="surrogatepass"))
        try:
            return load(path)
        except ConfigError as error:
            raise click.ClickException(complaint + str(error).removeprefix(f"{path}:")) from None
