"""Talking to a local run."""

import socket
from contextlib import suppress

import urllib3
from click.testing import CliRunner

from sunward.core import wire
from sunward_cli.main import main
from tests.support.region import Response
from tests.support.valkey import free_port


def http(method, url, body=None, **headers):
    with urllib3.PoolManager(retries=False, timeout=30) as pool:
        body = None if body is None else wire.dumps(body)
        response = pool.request(method, url, body=body, headers=headers)
    return Response(response.status, dict(response.headers), response.data)


def free_ports_in_a_row(count=4):
    """The first of them. Two regions and the two shared URLs take four."""
    for _ in range(50):
        port = free_port()
        with suppress(OSError):
            for offset in range(1, count):
                socket.create_server(("127.0.0.1", port + offset)).close()
            return port
    raise RuntimeError("no free ports in a row")


def command(run, *arguments, **options):
    """`sunward ...`, aimed at a local run."""
    return CliRunner().invoke(main, [*arguments, "--local", port_of(run)], **options)


def fault(run, *arguments):
    result = CliRunner().invoke(main, ["fault", "--local", port_of(run), *arguments])
    assert result.exit_code == 0, result.output


def port_of(run):
    return next(iter(run.urls.values())).rpartition(":")[2]
