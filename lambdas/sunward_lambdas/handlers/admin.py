"""The admin function. It has a role and a rate limit of its own."""

from functools import cache, partial
from typing import Any

import orjson
from aws_lambda_powertools.utilities.typing import LambdaContext
from botocore.session import Session, get_session

from sunward.runtime import Assembly, EmbeddedMetrics, Settings, load_settings
from sunward.stages.cache import CacheUnreachable
from sunward_lambdas.http import RETRY_SOON, Answer, Call, HttpHandler, Problem, Route
from sunward_lambdas.stamping import backfill


class Admin:
    def __init__(self, settings: Settings, session: Session) -> None:
        metrics = EmbeddedMetrics(settings.name)
        self._assembly = Assembly(settings, session, metrics, serves_callers=False)
        routes = [
            Route("GET", "/admin/cache", self._cache_state),
            Route("POST", "/admin/flush", self._flush),
            Route("POST", "/admin/backfill", partial(backfill, self._assembly.stamper())),
        ]
        self.door = HttpHandler(routes, settings, self._assembly.raw(), metrics)

    def _cache_state(self, call: Call) -> Answer:
        engine, state = call.settings.cache.engine if call.settings.cache else "none", None
        if self._assembly.has_valkey:
            try:
                probe = ("GET", self._assembly.keys.prefix("probe"))
                self._assembly.connection.run([probe], call.deadline)
                state = "ok"
            except CacheUnreachable:
                state = "unreachable"
        return call.answer(200, orjson.dumps({"engine": engine, "state": state}))

    def _flush(self, call: Call) -> Answer:
        """Empties what it can before the deadline. The caller repeats it until it is `done`."""
        if not self._assembly.has_valkey:
            detail = "DAX cannot be emptied." if call.settings.cache else "There is no cache."
            raise Problem("not_supported", detail, 'Only engine = "valkey" can be flushed.')
        prefix = self._assembly.keys.prefix(call.settings.arn_prefix)
        try:
            deleted, done = self._assembly.store.flush(prefix, call.deadline)
        except CacheUnreachable as error:
            detail = f"The cache is out of reach ({error})."
            raise Problem("unavailable", detail, "Try again.", RETRY_SOON) from None
        return call.answer(200, orjson.dumps({"deleted": deleted, "done": done}))


@cache
def _door() -> HttpHandler:
    return Admin(load_settings(), get_session()).door


def handler(event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
    return _door().handle(event, context)
