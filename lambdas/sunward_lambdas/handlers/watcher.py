"""The watcher function, which carries out automatic failover. A new run starts every minute."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

from aws_lambda_powertools.utilities.typing import LambdaContext
from botocore.exceptions import BotoCoreError
from botocore.session import Session

from sunward.core import Clock
from sunward.ownership import PRIMARY, View
from sunward.ownership.handover import Watcher
from sunward.protocol import WATCH_OVERTIME, WATCH_SECONDS, ApiClient, Route
from sunward.runtime import EmbeddedMetrics, Settings, open_dynamodb, open_ownership_store
from sunward_lambdas.handlers import entry_point
from sunward_lambdas.logs import logger  # noqa: F401  (importing it formats the layer's warnings)
from sunward_lambdas.probes.direct import DirectProbe
from sunward_lambdas.probes.gateway import PROBE_SECONDS, GatewayProbe

_CONNECT_SECONDS = 2


class WatcherHandler(NamedTuple):
    new_watcher: Callable[[], Watcher]
    metrics: EmbeddedMetrics

    def handle(self, event: dict[str, Any], context: LambdaContext) -> None:
        try:
            seconds = min(event.get("seconds", WATCH_SECONDS), WATCH_SECONDS)
            self.new_watcher().run(seconds, 0 if "seconds" in event else WATCH_OVERTIME)
        finally:
            self.metrics.flush()


def build(settings: Settings, session: Session, clock: Clock) -> WatcherHandler:
    metrics = EmbeddedMetrics(settings.name, clock)
    store = open_ownership_store(settings, open_dynamodb(settings, session, clock), metrics, clock)

    @cache
    def api(region: str, url: str) -> ApiClient:
        return ApiClient(url, region, session, (_CONNECT_SECONDS, PROBE_SECONDS), clock)

    def move_routing_controls(view: View, scope: str) -> None:
        """After a seizure, ask the new owner to take the controls. Its tick retries a failure."""
        owner = view.states[scope].owner
        if scope == PRIMARY and settings.routing.has_routing_controls and view.states[scope].forced:
            with suppress(BotoCoreError):
                api(owner, view.addresses[owner].url).call(Route.TAKE_CONTROLS)

    probe = GatewayProbe(api, DirectProbe(session).invoke, settings.awaited_tables)
    new_watcher = partial(
        Watcher,
        store,
        settings.regions,
        settings.routing.first_owners,
        probe.verdict,
        move_routing_controls,
        settings.routing.max_failover_lag,
    )
    return WatcherHandler(new_watcher, metrics)


handler = entry_point(build)
