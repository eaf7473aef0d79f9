"""From a gateway event to a route and back, with one log line and its metrics."""

import re
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import orjson
from aws_lambda_powertools.event_handler import APIGatewayRestResolver
from aws_lambda_powertools.utilities.typing import LambdaContext
from botocore.exceptions import BotoCoreError, ClientError

from sunward.core import Stage
from sunward.runtime import EmbeddedMetrics, Settings, write_line
from sunward_lambdas.http.call import Answer, Call
from sunward_lambdas.http.headers import check_write, is_not_modified
from sunward_lambdas.http.key_access import beyond_its_key, signed_in_session
from sunward_lambdas.http.problems import Problem, problem_from
from sunward_lambdas.logs import logger

_DATA_ROUTES = ("/tables/", "/dynamodb")


def answer_problem(call: Call, problem: Problem) -> Answer:
    body = {
        "status": problem.status,
        "code": problem.code,
        "detail": problem.detail,
        "hint": problem.hint,
        **problem.more,
    }
    return call.answer(
        problem.status, orjson.dumps(body), "application/problem+json", problem.headers
    )


class Route(NamedTuple):
    method: str
    rule: str
    view: Callable[..., Answer]
    """Takes the call, and the rule's parts still percent-encoded."""
    refuse: Callable[[Call, Problem], Answer] = answer_problem

    @property
    def methods(self) -> tuple[str, ...]:
        return ("GET", "HEAD") if self.method == "GET" else (self.method,)


class HttpHandler:
    """Like a Lambda, it handles one request at a time."""

    def __init__(
        self, routes: Sequence[Route], settings: Settings, pipeline: Stage, metrics: EmbeddedMetrics
    ) -> None:
        self.routes = routes
        self._settings = settings
        self._pipeline = pipeline
        self._metrics = metrics
        self._resolver = APIGatewayRestResolver()
        for route in routes:
            self._resolver.route(route.rule, list(route.methods))(self._bound(route))
        self._resolver.not_found(self._no_route)

    def handle(self, event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
        began = time.perf_counter()
        seconds_left = context.get_remaining_time_in_millis() / 1000
        call = self._call = Call(event, seconds_left, self._settings, self._pipeline)
        try:
            response = self._resolver.resolve(event, context)
            if event["httpMethod"] == "HEAD" and response["body"]:
                length = len(response["body"].encode())
                response["multiValueHeaders"]["Content-Length"] = [str(length)]
                response["body"] = ""
            self._record(call, response["statusCode"], (time.perf_counter() - began) * 1000)
        finally:
            self._metrics.flush()
        return response

    def _bound(self, route: Route) -> Callable[..., Answer]:
        def answer(**parts: str) -> Answer:
            call = self._call
            call.route = f"{route.method} {route.rule}"
            try:
                return _serve(route, call, parts)
            except Problem as problem:
                return route.refuse(call, problem)
            except (ClientError, BotoCoreError) as error:
                logger.warning("DynamoDB failed.", error=type(error).__name__, id=call.request_id)
                return route.refuse(call, problem_from(error, wrote=call.wrote))

        return answer

    def _no_route(self, _: Exception) -> Answer:
        call = self._call
        methods = [
            method
            for route in self.routes
            if re.fullmatch(re.sub(r"<\w+>", "[^/]+", route.rule) + "/*", call.event["path"])
            for method in route.methods
        ]
        asked, allow = call.event["httpMethod"], {"Allow": ", ".join([*methods, "OPTIONS"])}
        if methods and asked == "OPTIONS":
            return call.answer(204, headers=allow)
        if methods and asked not in methods:
            detail = f"This path does not take {asked}."
            problem = Problem("method_not_allowed", detail, f"Use {', '.join(methods)}.", allow)
        else:
            hint = "GET /openapi.json lists the routes. Percent-encode keys, and / as %2F."
            problem = Problem("unknown_route", "No route matches this path.", hint)
        return answer_problem(call, problem)

    def _record(self, call: Call, status: int, milliseconds: float) -> None:
        dimensions = {"table": call.table} if call.table else {}
        self._metrics("Requests", 1, dimensions)
        self._metrics("Latency", milliseconds, dimensions)
        if status >= 500:
            self._metrics("Failures", 1, dimensions)
        write_line(
            {
                "level": "INFO",
                "message": call.route,
                "id": call.request_id,
                "table": call.table,
                "status": status,
                "cache": call.reply and call.reply.cache,
                "ms": round(milliseconds, 2),
            }
        )


def _serve(route: Route, call: Call, parts: dict[str, str]) -> Answer:
    """The rules that hold on every route."""
    if signed_in_session(call.event) and not route.rule.startswith(_DATA_ROUTES):
        raise beyond_its_key()
    if route.method != "GET":
        check_write(call.headers, may_create=route.method == "PUT")
        return route.view(call, **parts)
    answer = route.view(call, **parts)
    return call.answer(304) if is_not_modified(call.headers) else answer
