"""A real Valkey server on loopback."""

import signal
import socket
import subprocess
import tempfile
import time

import valkey

from tests.support.ports import free_port
from tests.support.programs import program


def server_program():
    return program("valkey-server", "redis-server")


class ValkeyServer:
    def __init__(self, *options, port=None):
        self.port = port or free_port()
        self.url = f"valkey://127.0.0.1:{self.port}"
        self._options = options

    def __enter__(self):
        self._program = server_program()
        self._directory = tempfile.TemporaryDirectory()
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self._directory.cleanup()

    def start(self):
        address = ["--bind", "127.0.0.1", "--port", str(self.port)]
        self._process = subprocess.Popen(
            [self._program, *address, "--save", "", *self._options],
            cwd=self._directory.name,
            stdout=subprocess.DEVNULL,
        )
        for _ in range(500):
            try:
                socket.create_connection(("127.0.0.1", self.port), 1).close()
                return
            except OSError:
                time.sleep(0.01)
        raise TimeoutError("valkey-server did not start")

    def kill(self):
        self._process.kill()
        self._process.wait()

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def command(self, *words):
        with valkey.Valkey(port=self.port, host="127.0.0.1") as client:
            return client.execute_command(*words)
