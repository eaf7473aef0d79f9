"""Programs that tests run, of ours and of others."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

from tests.support.configs import ROOT
from tests.support.ports import free_port
from tests.support.waiting import eventually

_PATH = os.pathsep.join([str(ROOT / ".build" / "tools" / "bin"), os.environ["PATH"]])


def lacking(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def program(*names):
    return next(filter(None, (shutil.which(each, path=_PATH) for each in names)), None) or lacking(
        names[0]
    )


def output_of(*command, env=None, **options):
    result = subprocess.run(
        command,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=120,
        **options,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@contextmanager
def serving(*arguments, port=None, env=None):
    """Runs Python with `--port`, and yields the port once it listens."""
    port = port or free_port()
    command = [sys.executable, *arguments, "--port", str(port)]
    with subprocess.Popen(command, cwd=ROOT, env=os.environ | (env or {})) as process:

        def listens():
            assert process.poll() is None, "it stopped"
            with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
                return True

        try:
            eventually(listens, 60)
            yield port
        finally:
            process.send_signal(signal.SIGTERM)
