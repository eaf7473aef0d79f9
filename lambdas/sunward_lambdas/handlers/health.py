"""The health function, which answers `/health` and `/health/writes`.

Anyone may call it, so its answers give no detail, and it imports little to keep cold starts short.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session

from sunward.core import Clock, Stopwatch, concurrently, is_throttle
from sunward.ownership import PRIMARY, OwnershipStore
from sunward.protocol import Header, Route, function_cors
from sunward.runtime import Settings
from sunward.stages.transports.dynamodb import DynamoDBTransport
from sunward_lambdas.handlers import entry_point
from sunward_lambdas.probes.direct import DirectProbe, ProbeResult

CACHE_SECONDS = 2.0
WRITE_CACHE_SECONDS = 10.0
"""Longer, because a probe of writes uses a write unit of each table."""
COLD_START_SECONDS = 10
"""For how long probes of the API function may keep timing out before the region is unhealthy."""

_BRIEF = Config(connect_timeout=0.5, read_timeout=1, retries={"total_max_attempts": 1})


class _CachedCheck:
    """Reuses a check's result, so that a flood of requests causes few invocations and reads."""

    def __init__(self, check: Callable[[], bool], seconds: float, clock: Clock) -> None:
        self._seconds = seconds
        self._clock = clock
        self._check = check
        self._age: Stopwatch | None = None
        self.last = False

    def current(self) -> bool:
        if not self._age or self._age.seconds >= self._seconds:
            self.last, self._age = self._check(), Stopwatch(self._clock)
        return self.last


class Health:
    """A region is healthy if its API function runs and can read a table.

    `/health/writes` also requires that the region could take a write, and that it owns the primary
    scope if that scope can move.
    """

    def __init__(
        self, settings: Settings, probe: DirectProbe, store: OwnershipStore | None, clock: Clock
    ) -> None:
        """`store` is None if writes may go to any healthy region."""
        self._settings = settings
        self._probe = probe
        self._clock = clock
        self._slow_since: dict[bool, Stopwatch] = {}
        self._reads = _CachedCheck(partial(self._api_works, False), CACHE_SECONDS, clock)
        self._writes = _CachedCheck(partial(self._api_works, True), WRITE_CACHE_SECONDS, clock)
        self._owner = None
        if store:
            self._owner = _CachedCheck(partial(self._owns, store), CACHE_SECONDS, clock)

    def handle(self, event: Mapping[str, Any], context: object) -> dict[str, Any]:
        """Answer in a form that both API Gateway and a load balancer accept."""
        # Through a custom domain, the path begins with the mapping's base path.
        for_writes = event["path"].rstrip("/").endswith(Route.WRITES_HEALTH.path)
        checks = [self._reads, self._writes, self._owner] if for_writes else [self._reads]
        healthy = all(concurrently(_CachedCheck.current, filter(None, checks)))
        headers = {name.lower(): text for name, text in (event.get("headers") or {}).items()}
        body = '{"status":"ok"}' if healthy else '{"status":"unavailable"}'
        return {
            "statusCode": 200 if healthy else 503,
            "isBase64Encoded": False,
            "headers": {
                "Content-Type": "application/json",
                "Cache-Control": "no-store",
                Header.REGION: self._settings.region,
                **function_cors(self._settings.api.cors_origins, headers.get("origin", "")),
            },
            "body": "" if event.get("httpMethod") == "HEAD" else body,
        }

    def _owns(self, store: OwnershipStore) -> bool:
        """Whether this region owns the primary scope. A throttled read repeats the last result.

        An owner that is handing over still passes. Writes wait there, and are then forwarded.
        """
        try:
            view = store.read()
        except (ClientError, BotoCoreError) as error:
            return is_throttle(error) and bool(self._owner and self._owner.last)
        return view.owner(PRIMARY) == self._settings.region

    def _api_works(self, writes: bool) -> bool:
        outcome = self._probe.invoke(self._settings.region, self._settings.probe_function, writes)
        if outcome is ProbeResult.SLOW:
            since = self._slow_since.setdefault(writes, Stopwatch(self._clock))
            return since.seconds < COLD_START_SECONDS
        self._slow_since.pop(writes, None)
        return outcome is not ProbeResult.FAILED


def build(settings: Settings, session: Session, clock: Clock) -> Health:
    region, store = settings.region, None
    if settings.routing.has_moving_primary:
        dynamodb = DynamoDBTransport(
            session.create_client("dynamodb", region, config=_BRIEF), clock
        )
        store = OwnershipStore(dynamodb, settings.routing.control_table, region, clock)
    return Health(settings, DirectProbe(session), store, clock)


handler = entry_point(build)
