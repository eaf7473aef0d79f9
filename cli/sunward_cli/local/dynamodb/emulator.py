"""The process that holds every region's tables. It is reached over pipes, and opens no port."""

import pickle
import threading
from pathlib import Path
from typing import IO, Any, NamedTuple

import click
import orjson

from sunward_cli.local import children

ACCOUNT = "000000000000"

Record = dict[str, Any]
"""A stream record, as Lambda gets it."""


class EmulatorReply(NamedTuple):
    status: int
    body: bytes
    records: list[Record]
    """One for each item that the request changed."""


def error_body(code: str, message: str) -> bytes:
    return orjson.dumps({"__type": code, "message": message})


class Emulator:
    """Items and keys are in DynamoDB's JSON.

    Raises RuntimeError if a command fails, and ConnectionError once the process has ended.
    """

    def __init__(self, directory: Path, log: IO[bytes]) -> None:
        env = {"MINISTACK_ACCOUNT_ID": ACCOUNT, "TMPDIR": str(directory)}
        self._process = children.start(
            "sunward_cli.local.dynamodb.emulator_process", env=env, log=log
        )
        self._lock = threading.Lock()

    def wait_until_ready(self) -> None:
        try:
            self.call("us-east-1", "ListTables")
        except ConnectionError:
            message = "The DynamoDB emulator did not start. Reinstall sunward[local]."
            raise click.ClickException(message) from None

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def send(self, region: str, operation: str, body: bytes) -> EmulatorReply:
        return EmulatorReply(*self._ask("request", region, operation, body))

    def call(self, region: str, operation: str, **params: Any) -> Any:
        """For the local run's own requests, which should never fail."""
        status, body, _ = self.send(region, operation, orjson.dumps(params))
        if status != 200:
            raise RuntimeError(f"The emulator refused {operation}: {body.decode()}")
        return orjson.loads(body)

    def copy(
        self, region: str, table: str, key: dict[str, Any], item: dict[str, Any] | None
    ) -> list[Record]:
        """Apply a replicated put or delete, without validation."""
        records: list[Record] = self._ask("copy", region, table, key, item)
        return records

    def expire(self, region: str) -> list[Record]:
        records: list[Record] = self._ask("expire", region)
        return records

    def restore(self, region: str, table: str, items: list[dict[str, Any]]) -> list[str]:
        """Store items without stream records. Returns the attributes that lost a value.

        Skips an item whose key is invalid. Raises ValueError if an index key is invalid.
        """
        refusal, left_out = self._ask("restore", region, table, items)
        if refusal:
            raise ValueError(refusal)
        return list(left_out)

    def close(self) -> None:
        children.stop(self._process)

    def _ask(self, *command: Any) -> Any:
        assert self._process.stdin
        assert self._process.stdout
        message = pickle.dumps(command)
        with self._lock:
            try:
                self._process.stdin.write(message)
                self._process.stdin.flush()
                result = pickle.load(self._process.stdout)
            except (OSError, ValueError, EOFError, pickle.UnpicklingError):
                raise ConnectionError("The emulator has stopped.") from None
        if isinstance(result, RuntimeError):
            raise result
        return result
