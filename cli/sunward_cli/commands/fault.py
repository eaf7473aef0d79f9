from collections.abc import Callable
from typing import Any, get_args

import click

from sunward.core import Limit
from sunward_cli.asking import ask_path
from sunward_cli.options import DEFAULT_PORT, LAG, PORT, LocalOptionCommand
from sunward_cli.targets import Local, known_region

KINDS = [kind for kind in get_args(Limit) if kind != "unknown"]

_PORT_KEY = "sunward.fault.port"
_UNITS = click.IntRange(0, 1_000_000_000)


def _remember_port(ctx: click.Context, _: click.Parameter, port: int | None) -> None:
    """Saves the port in the context, so that `--local` may come before or after a subcommand."""
    if port:
        ctx.meta[_PORT_KEY] = port


_LOCAL_OPTION = click.Option(
    ["--local"],
    type=PORT,
    metavar="[PORT]",
    expose_value=False,
    callback=_remember_port,
    help=f"The local run's port. The default is {DEFAULT_PORT}.",
)
_region_option = click.option("--region", help="The region. The default is every region.")
_SELECTING_OPTIONS = (
    click.option("--table", help="Only this table. Sunward's own go by names like shop.quorum."),
    click.option(
        "--operation",
        "operations",
        multiple=True,
        metavar="NAME",
        help="Only reads, writes, or an operation such as PutItem. May be repeated.",
    ),
    click.option(
        "--share",
        type=click.FloatRange(0, 1, min_open=True),
        default=1,
        metavar="SHARE",
        help="Only this share of the requests, such as 0.1, chosen at random.",
    ),
    click.option(
        "--count",
        type=click.IntRange(1, 1_000_000_000),
        metavar="N",
        help="Only this many requests in each region.",
    ),
    click.option(
        "--after", type=LAG, default=0, metavar="SECONDS", help="Fail only after this long."
    ),
    _region_option,
)


def _selecting(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that choose which requests a fault strikes."""
    for option in reversed(_SELECTING_OPTIONS):
        command = option(command)
    return command


class _FaultCommand(LocalOptionCommand):
    """A command of `sunward fault`. Each takes `--local`."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.params.append(_LOCAL_OPTION)


class _FaultGroup(_FaultCommand, click.Group):
    command_class = _FaultCommand


@click.group(cls=_FaultGroup)
def fault() -> None:
    """Break or mend part of a local run. This never touches AWS."""


@fault.command()
@click.argument("table")
@click.option("--index", help="Limit this index instead of the table.")
@click.option(
    "--kind",
    type=click.Choice(KINDS, case_sensitive=False),
    default="key-range",
    show_default=True,
    help="Which of DynamoDB's limits to lower.",
)
@click.option("--reads", type=_UNITS, metavar="UNITS", help="Read units a second.")
@click.option("--writes", type=_UNITS, metavar="UNITS", help="Write units a second.")
@_region_option
def limit(
    table: str,
    index: str | None,
    kind: str,
    reads: int | None,
    writes: int | None,
    region: str | None,
) -> None:
    """Lower a capacity limit of a table or an index.

    A limit of 0 throttles every request.
    """
    if reads is None and writes is None:
        raise click.UsageError("Give --reads, --writes or both.")
    subject = {"type": "limit", "table": table, "index": index, "kind": kind}
    rates = {"read": reads, "write": writes}
    faults = [{**subject, "access": access, "units": units} for access, units in rates.items()]
    _cause([each for each in faults if each["units"] is not None], region)


@fault.command()
@click.argument("region")
def down(region: str) -> None:
    """Take a region down: its functions, tables and replication."""
    _cause([{"type": "down"}], region)


@fault.command()
@click.argument("region")
def hang(region: str) -> None:
    """Take a region down, so that it never answers.

    After `down`, a region refuses each request at once. After `hang`, its callers wait.
    """
    _cause([{"type": "hang"}], region)


@fault.command()
@click.argument("region")
def revive(region: str) -> None:
    """Bring a lost region back before its replication.

    This replaces the region's `down` or `hang` with a `cut`. Mend the cut to finish.
    """
    run = _local_run()
    region = known_region(run.regions, region)
    outages = [
        each["number"]
        for each in ask_path(run.admin, "GET", "/faults", None)
        if each["region"] == region and each["type"] in ("down", "hang")
    ]
    if not outages:
        raise click.ClickException(f"{region} is not down. Run `sunward fault down {region}`.")
    _send(run, "POST", document=[{"type": "cut", "region": region}])
    for number in outages:
        _print(ask_path(run.admin, "DELETE", f"/faults/{number}", None), "mended ")


@fault.command()
@click.option("--from", "source", metavar="REGION", help="Block only this region's calls.")
@click.option("--to", "target", metavar="REGION", help="Block only the calls to this region.")
def block(source: str | None, target: str | None) -> None:
    """Keep regions' functions from other regions' APIs.

    The calls get no answer. Replication and the quorum still work, and you still reach every API.
    """
    run = _local_run()
    faults = [
        {"type": "block", "source": caller, "region": called}
        for caller in _regions(run, source)
        for called in _regions(run, target)
        if caller != called
    ]
    if not faults:
        raise click.ClickException("A region cannot be blocked from itself. This needs two.")
    _send(run, "POST", document=faults)


@fault.command()
@click.option("--table", help="Cut only this table. The reported lag will not show it.")
@click.option("--keep-quorum", is_flag=True, help="Cut only the eventually consistent tables.")
@_region_option
def cut(table: str | None, keep_quorum: bool, region: str | None) -> None:
    """Cut a region off from replication and the quorum.

    The region's API still answers.
    """
    _cause([{"type": "cut", "table": table, "keep_quorum": keep_quorum}], region)


@fault.command()
@click.argument("seconds", type=LAG)
@_region_option
def lag(seconds: float, region: str | None) -> None:
    """Change how long writes take to reach a region."""
    _cause([{"type": "lag", "seconds": seconds}], region)


@fault.command("slow-quorum")
@click.argument("seconds", type=LAG, default=0.15)
@_region_option
def slow_quorum(seconds: float, region: str | None) -> None:
    """Change how long a round trip to the quorum takes.

    The default is 0.15 seconds, as across an ocean.
    """
    _cause([{"type": "slow-quorum", "seconds": seconds}], region)


@fault.command()
@click.argument("status", type=click.Choice(["403", "404", "429"]), metavar="STATUS")
@_region_option
def refuse(status: str, region: str | None) -> None:
    """Make a region's gateway refuse every request.

    STATUS is 403, 404 or 429. The region's scheduled functions and its tables still work.
    """
    _cause([{"type": "refuse", "status": int(status)}], region)


@fault.command("stop-cache")
@_region_option
def stop_cache(region: str | None) -> None:
    """Make a region's cache unreachable.

    The cache keeps its entries.
    """
    _cause([{"type": "stop-cache"}], region)


@fault.command("stop-api")
@click.option("--throttled", is_flag=True, help="Have Lambda throttle the function instead.")
@_region_option
def stop_api(throttled: bool, region: str | None) -> None:
    """Make a region's API function fail.

    The region's other functions and its tables still work.
    """
    _cause([{"type": "stop-api", "throttled": throttled}], region)


@fault.command("stop-table")
@_selecting
def stop_table(region: str | None, **selection: Any) -> None:
    """Make a region's tables fail all requests, or some.

    A request that fails is not applied. The tables still replicate.
    """
    _cause([{"type": "stop-table", **selection}], region)


@fault.command("lose-answers")
@click.option(
    "--at",
    type=click.Choice(["api", "table"], case_sensitive=False),
    default="api",
    show_default=True,
    help="Lose the API's answers to its callers, or DynamoDB's answers to Sunward.",
)
@_selecting
def lose_answers(at: str, region: str | None, **selection: Any) -> None:
    """Apply requests, and then drop their connections.

    Only the answer to a request that succeeded is lost.
    """
    _cause([{"type": "lose-answers", "at": at, **selection}], region)


@fault.command("stop-witness")
def stop_witness() -> None:
    """Take the witness out of the quorum.

    The quorum then needs both regions.
    """
    _send(_local_run(), "POST", document=[{"type": "stop-witness", "region": ""}])


@fault.command("list")
def list_faults() -> None:
    """Show the faults that are in force."""
    _send(_local_run(), "GET")


@fault.command()
@click.argument("number", type=click.IntRange(1), required=False)
def mend(number: int | None) -> None:
    """Mend the fault with this NUMBER, or every fault."""
    _send(_local_run(), "DELETE", f"/{number}" if number else "")


def _cause(faults: list[dict[str, Any]], region: str | None) -> None:
    run = _local_run()
    placed = [{**each, "region": name} for each in faults for name in _regions(run, region)]
    _send(run, "POST", document=placed)


def _regions(run: Local, typed: str | None) -> list[str]:
    return run.regions if typed is None else [known_region(run.regions, typed)]


def _local_run() -> Local:
    return Local(click.get_current_context().meta.get(_PORT_KEY, DEFAULT_PORT))


def _send(run: Local, method: str, path: str = "", document: Any = None) -> None:
    """Calls the local run's route for faults, and prints the faults that it answers with."""
    if method != "GET":
        run.announce()
    faults = ask_path(run.admin, method, f"/faults{path}", document)
    _print(faults, "mended " if method == "DELETE" else "")


def _print(faults: list[dict[str, Any]], verb: str) -> None:
    for each in faults:
        click.echo(f"local {each['region']}: {verb}fault {each['number']}, {each['description']}.")
    if not faults:
        click.echo("local: no faults.")
