"""One region of the local run."""

import time
from collections import deque
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import IO

import click
import orjson

from sunward.config import Config
from sunward.core import MALFORMED
from sunward.runtime import CACHE_URL_VARIABLE, SIGN_IN_ROLE_VARIABLE, TABLE_ARN_PREFIX_VARIABLE
from sunward_cli.local import cloudwatch, gateway
from sunward_cli.local.cache import EmbeddedCache
from sunward_cli.local.dynamodb.database import Database
from sunward_cli.local.dynamodb.emulator import ACCOUNT, Emulator, Record
from sunward_cli.local.dynamodb.replication import Replication
from sunward_cli.local.functions import Function, FunctionFailed
from sunward_cli.local.http.messages import HttpRequest, HttpResponse, problem, refuse_method
from sunward_cli.local.http.servers import HttpServer
from sunward_cli.local.relay import Relay, can_relay
from sunward_cli.local.sts import SIGN_IN_ROLE, Denied, Sts
from sunward_lambdas.timeouts import TIMEOUTS

HEALTH_PATHS = {"write": "/health/writes", "read": "/health"}

STREAM_BATCH = 100
_REDELIVERY_SECONDS = 0.5


class LocalRegion:
    def __init__(
        self,
        name: str,
        config: Config,
        emulator: Emulator,
        replication: Replication,
        sts: Sts,
        env: dict[str, str],
        log: IO[bytes],
        cleanup: ExitStack,
    ) -> None:
        self.name = name
        self.is_down = False
        self._config = config
        self._replication = replication
        self._sts = sts
        self._table_names = {*config.tables, *map(config.physical_name, config.tables)}
        self.records: deque[Record] = deque()
        self.database = Database(
            config, emulator, name, self.records.append, partial(replication.send, name)
        )
        endpoint = cleanup.enter_context(closing(HttpServer()))
        endpoint.serve(self._serve_as_aws)
        self.env = {
            "AWS_REGION": name,
            "AWS_DEFAULT_REGION": name,
            "AWS_ENDPOINT_URL": endpoint.url,
            "AWS_ENDPOINT_URL_CLOUDWATCH": f"{endpoint.url}/cloudwatch",
            "AWS_ENDPOINT_URL_STS": f"{endpoint.url}/sts",
            TABLE_ARN_PREFIX_VARIABLE: f"arn:aws:dynamodb:{name}:{ACCOUNT}:table/",
            SIGN_IN_ROLE_VARIABLE: SIGN_IN_ROLE,
            **env,
        }
        self.cache_relay: Relay | None = None
        if config.cache.engine == "valkey":
            self._connect_cache(cleanup)
        self._functions = {
            function: cleanup.enter_context(
                closing(Function(f"sunward_lambdas.handlers.{function}", seconds, self.env, log))
            )
            for function, seconds in TIMEOUTS.items()
        }
        self._functions["api"].warm()
        if config.first_owners:
            self._functions["control"].warm()

    def serve(self, request: HttpRequest) -> HttpResponse:
        if self.is_down:
            return problem(
                503, "unavailable", f"{self.name} is down.", "`sunward fault mend` brings it back."
            )
        if refusal := gateway.refuse_long_url(self.name, request):
            return refusal
        function = self._function_for(request)
        if function == "health":
            refusal = refuse_method(request, "GET", "HEAD")
            return refusal or gateway.invoke(self._functions[function], request, None)
        try:
            caller = self._sts.caller(request, gateway.method_arn(self.name, request))
        except Denied as error:
            return problem(403, *error.args)
        return gateway.invoke(self._functions[function], request, caller, self._table_names)

    def wait_until_ready(self) -> None:
        self._functions["invalidator"].invoke({"Records": []})
        self._functions["api"].invoke(
            gateway.proxy_event(HttpRequest("GET", "/openapi.json", {}, b""))
        )

    def enrol(self, url: str) -> None:
        arn = gateway.stage_arn(self.name)
        self._functions["control"].invoke({"task": "enrol", "url": url, "arn": arn})

    def tick(self) -> None:
        if not self.is_down:
            with suppress(FunctionFailed):  # it is in the log, and the next tick tries again
                self._functions["control"].invoke({"task": "tick"})

    def empty_cache(self) -> None:
        flush = HttpRequest("POST", "/admin/flush", {}, b"")
        while True:
            response = self.serve(flush)
            outcome = orjson.loads(response.body)
            if response.status != 200:
                raise click.ClickException(f"--cache cannot be emptied: {outcome['detail']}")
            if outcome["done"]:
                return

    def expire_items(self) -> None:
        if not self.is_down:
            self.database.expire()

    def receive_replication(self) -> None:
        for version in self._replication.arrivals(self.name):
            self.database.receive(version)

    def deliver_stream(self) -> None:
        """As on AWS, a batch that fails is delivered again, and holds up those behind it."""
        while self.records and not self.is_down:
            batch = [self.records[at] for at in range(len(self.records))[:STREAM_BATCH]]
            try:
                self._functions["invalidator"].invoke({"Records": batch})
            except FunctionFailed:
                time.sleep(_REDELIVERY_SECONDS)
                return
            for _ in batch:
                self.records.popleft()

    def _connect_cache(self, cleanup: ExitStack) -> None:
        if CACHE_URL_VARIABLE not in self.env:
            self.env[CACHE_URL_VARIABLE] = cleanup.enter_context(closing(EmbeddedCache())).url
        url = self.env[CACHE_URL_VARIABLE]
        if can_relay(url) and self._config.cache.node_groups == 1:  # a cluster names its own nodes
            self.cache_relay = cleanup.enter_context(closing(Relay(url)))
            self.env[CACHE_URL_VARIABLE] = self.cache_relay.url

    def _function_for(self, request: HttpRequest) -> str:
        path = request.path.rstrip("/")  # API Gateway ignores a last slash, and passes it on
        if path in HEALTH_PATHS.values():
            return "health"
        if path == "/sign-in" and self._config.routing.write_mode == "your-region":
            return "sign_in"
        if path.startswith("/admin/control/"):
            return "control"
        return "admin" if path.startswith("/admin/") else "api"

    def _serve_as_aws(self, request: HttpRequest) -> HttpResponse:
        if self.is_down:  # which stops the functions that were already running
            raise ConnectionError
        if refusal := refuse_method(request, "POST"):
            return refusal
        try:
            match request.path.strip("/"):
                case "cloudwatch":
                    return cloudwatch.metric_data(self._replication, self.name, request)
                case "sts":
                    return self._sts.assume_role(request)
        except MALFORMED:
            detail = "The local run has only the calls to CloudWatch and STS that Sunward makes."
            return problem(400, "not_supported", detail, "Give this client another endpoint.")
        return self.database.serve(request)
