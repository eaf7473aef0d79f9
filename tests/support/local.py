"""Sends requests and commands to a local run."""

import re

import urllib3
from click.testing import CliRunner

from sunward.core import wire
from sunward_cli.main import main
from tests.support.region import Response


def http(method, url, body=None, **headers):
    with urllib3.PoolManager(retries=False, timeout=30) as pool:
        body = None if body is None else wire.dumps(body)
        response = pool.request(method, url, body=body, headers=headers)
    return Response(response.status, dict(response.headers), response.data)


def command(run, *arguments, **options):
    """Runs a `sunward` command in this process, against a local run."""
    return CliRunner().invoke(main, [*arguments, "--local", port_of(run)], **options)


def fault(run, *arguments):
    result = CliRunner().invoke(main, ["fault", "--local", port_of(run), *arguments])
    assert result.exit_code == 0, result.output
    return result.stdout


def numbered_fault(run, *arguments):
    """Causes a fault, and returns the number with which to mend it."""
    return re.search(r"fault (\d+),", fault(run, *arguments))[1]


def port_of(run):
    return next(iter(run.urls.values())).rpartition(":")[2]
