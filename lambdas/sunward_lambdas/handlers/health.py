"""The health function. It is open to anyone, so it reveals nothing and imports little."""

from collections.abc import Callable, Mapping
from typing import Any

from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session

from sunward.core import Clock, Request, Stage, Stopwatch, is_throttle
from sunward.ownership import PRIMARY, READ_SECONDS, ControlTable
from sunward.protocol import HEALTH_PROBE_KEY, Header, Route
from sunward.runtime import Settings
from sunward.stages.transports.dynamodb import DynamoDBTransport
from sunward_lambdas.handlers import entry_point

PROBE_VALUES = {"S": HEALTH_PROBE_KEY, "N": "0", "B": HEALTH_PROBE_KEY.encode()}
CACHE_SECONDS = 2.0

_BRIEF = Config(connect_timeout=0.5, read_timeout=1, retries={"total_max_attempts": 1})


class _CachedCheck:
    """Keeps a flood of health requests from becoming a flood of table reads."""

    def __init__(self, check: Callable[[], bool], clock: Clock) -> None:
        self._clock = clock
        self._check = check
        self._age: Stopwatch | None = None
        self.last = False

    def current(self) -> bool:
        if not self._age or self._age.seconds >= CACHE_SECONDS:
            self.last, self._age = self._check(), Stopwatch(self._clock)
        return self.last


class Health:
    """Healthy means that this region's table answers. The cache is not checked."""

    def __init__(self, settings: Settings, dynamodb: Stage, clock: Clock) -> None:
        self._settings = settings
        self._dynamodb = dynamodb
        self._clock = clock
        table = settings.routing.control_table
        self._control = ControlTable(dynamodb, table, settings.region, clock)
        self._table = next(iter(settings.tables.values()))
        self._reachable = _CachedCheck(self._table_answers, clock)
        self._owner = _CachedCheck(self._owns, clock)

    def handle(self, event: Mapping[str, Any], context: object) -> dict[str, Any]:
        """The answer suits both API Gateway and a load balancer."""
        # A custom domain's mapping leaves its base path in front.
        for_writes = event["path"].rstrip("/").endswith(Route.WRITES_HEALTH.path)
        needs_owner = for_writes and self._settings.routing.has_moving_primary
        healthy = self._reachable.current() and (not needs_owner or self._owner.current())
        body = '{"status":"ok"}' if healthy else '{"status":"unavailable"}'
        return {
            "statusCode": 200 if healthy else 503,
            "isBase64Encoded": False,
            "headers": {
                "Content-Type": "application/json",
                "Cache-Control": "no-store",
                Header.REGION: self._settings.region,
            },
            "body": "" if event.get("httpMethod") == "HEAD" else body,
        }

    def _owns(self) -> bool:
        """A draining owner still passes: it holds writes, and then forwards them."""
        try:
            view = self._control.read()
        except (ClientError, BotoCoreError) as error:
            return is_throttle(error) and self._owner.last
        return view.owner(PRIMARY) == self._settings.region

    def _table_answers(self) -> bool:
        key = {name: {kind: PROBE_VALUES[kind]} for name, kind in self._table.key}
        probe = {"TableName": self._table.name, "Key": key}
        try:
            self._dynamodb.send(Request("GetItem", probe, self._clock.monotonic() + READ_SECONDS))
        except (ClientError, BotoCoreError) as error:
            # Moving traffic away from a busy table would only throttle the next region.
            return is_throttle(error)
        return True


def build(settings: Settings, session: Session, clock: Clock) -> Health:
    client = session.create_client("dynamodb", settings.region, config=_BRIEF)
    return Health(settings, DynamoDBTransport(client, clock), clock)


handler = entry_point(build)
