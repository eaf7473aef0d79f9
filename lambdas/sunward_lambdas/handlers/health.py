"""The health function. It is open to anyone, so it reveals nothing and imports little."""

import time
from collections.abc import Callable
from functools import cache
from typing import Any

from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session, get_session

from sunward.core import Request, Stopwatch, is_throttle
from sunward.ownership import READ_SECONDS, ControlTable
from sunward.runtime import PRIMARY, Settings, load_settings
from sunward.stages.transports.dynamodb import DynamoDBTransport

WRITES_PATH = "/health/writes"
PROBE_VALUES = {"S": "sunward-health", "N": "0", "B": b"sunward-health"}
REMEMBER_SECONDS = 2.0

_BRIEF = Config(connect_timeout=0.5, read_timeout=1, retries={"total_max_attempts": 1})


class _Verdict:
    """A check's result, remembered so that a flood of requests is not a flood of reads."""

    def __init__(self, check: Callable[[], bool]) -> None:
        self._check = check
        self._age: Stopwatch | None = None
        self.last = False

    def current(self) -> bool:
        if not self._age or self._age.seconds >= REMEMBER_SECONDS:
            self.last, self._age = self._check(), Stopwatch()
        return self.last


class Health:
    """Healthy means that this region's table answers. The cache has no say."""

    def __init__(self, settings: Settings, session: Session) -> None:
        self._settings = settings
        client = session.create_client("dynamodb", settings.region, config=_BRIEF)
        self._dynamodb = DynamoDBTransport(client)
        self._control = ControlTable(
            self._dynamodb, settings.routing.control_table, settings.region
        )
        self._table = next(iter(settings.tables.values()))
        self._reachable = _Verdict(self._table_answers)
        self._owner = _Verdict(self._owns)

    def handle(self, path: str, method: str = "GET") -> dict[str, Any]:
        """The answer suits both API Gateway and a load balancer."""
        routing = self._settings.routing
        # A custom domain's mapping leaves its base path in front.
        for_writes = path.rstrip("/").endswith(WRITES_PATH)
        needs_owner = for_writes and routing.enforced and routing.write_mode == "one-region"
        healthy = self._reachable.current() and (not needs_owner or self._owner.current())
        body = '{"status":"ok"}' if healthy else '{"status":"unavailable"}'
        return {
            "statusCode": 200 if healthy else 503,
            "isBase64Encoded": False,
            "headers": {
                "Content-Type": "application/json",
                "Cache-Control": "no-store",
                "Sunward-Region": self._settings.region,
            },
            "body": "" if method == "HEAD" else body,
        }

    def _owns(self) -> bool:
        """A draining owner still passes: it holds writes, and then forwards them."""
        try:
            states = self._control.read().states
        except (ClientError, BotoCoreError) as error:
            return is_throttle(error) and self._owner.last
        return PRIMARY in states and states[PRIMARY].owner == self._settings.region

    def _table_answers(self) -> bool:
        key = {name: {kind: PROBE_VALUES[kind]} for name, kind in self._table.key}
        probe = {"TableName": self._table.name, "Key": key}
        try:
            self._dynamodb.send(Request("GetItem", probe, time.monotonic() + READ_SECONDS))
        except (ClientError, BotoCoreError) as error:
            # Moving traffic away from a busy table would only throttle the next region.
            return is_throttle(error)
        return True


@cache
def _health() -> Health:
    return Health(load_settings(), get_session())


def handler(event: dict[str, Any], context: object) -> dict[str, Any]:
    return _health().handle(event["path"], event.get("httpMethod", "GET"))
