import signal
import threading
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import click

import sunward
from sunward.core import concurrently
from sunward_cli.options import PORT, LocalOptionCommand, config_option, local_option
from sunward_cli.proxy import serve
from sunward_cli.targets import Target, find_target

DEFAULT_PROXY_PORT = 8100

_LOOKUP_SECONDS = 10


@click.command(cls=LocalOptionCommand)
@click.option(
    "--port",
    type=PORT,
    default=DEFAULT_PROXY_PORT,
    show_default=True,
    metavar="PORT",
    help="The port to listen on.",
)
@config_option
@local_option
def proxy(port: int, config_path: Path, local: int | None) -> None:
    """Serve a DynamoDB endpoint on loopback, for any SDK or tool.

    It signs with your AWS credentials, reads from the fastest healthy region, and writes to the
    owner. Any program on this machine can use it while it runs.
    """
    if not find_spec("aiohttp"):
        raise click.ClickException('The proxy needs the extra "proxy": install sunward[proxy].')
    from sunward_cli.local.http.servers import HttpServer

    target, stopping = find_target(config_path, local), threading.Event()
    with closing(HttpServer(port)) as server:
        urls = _urls(target)
        with closing(sunward.connect(list(urls.values()))) as client:
            server.serve(partial(serve, client))
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, lambda *_: stopping.set())
            click.echo(f"{server.url} leads to the {target.kind} {', '.join(urls)}. Try:\n")
            click.echo(f"  aws dynamodb list-tables --endpoint-url {server.url}\n")
            click.echo("Ctrl-C stops it.")
            stopping.wait()


def _urls(target: Target) -> dict[str, str]:
    """Leaves out a region that cannot be looked up, so that it also starts during an outage."""
    failures = {}

    def look_up(region: str) -> str | None:
        try:
            return target.api(region, _LOOKUP_SECONDS).url
        except click.ClickException as error:
            failures[region] = error
            return None

    found = zip(target.regions, concurrently(look_up, target.regions), strict=True)
    if not (urls := {region: url for region, url in found if url}):
        raise failures[target.regions[0]]
    for region, error in failures.items():
        cause = error.message.splitlines()[0]
        click.echo(f"Leaving out {region} until the next start. {cause}", err=True)
    return urls
