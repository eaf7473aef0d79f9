"""What a client does with each call: through the pipeline, or straight to DynamoDB."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Protocol

from botocore.exceptions import ClientError

from sunward.clients import partiql
from sunward.core.clock import SYSTEM_CLOCK, Clock
from sunward.core.errors import MALFORMED, details, may_have_applied
from sunward.core.generations import end_generations
from sunward.core.operations import READS, WRITES, bare_name, tables_in
from sunward.core.pipeline import Params, Request, Stage
from sunward.core.schema import Table
from sunward.runtime import EmbeddedMetrics, OpenCache

DEFAULT_SECONDS = 25.0
"""About as long as boto3's own retries can take."""

_TIME_TO_ANSWER = 0.5

_deadline: ContextVar[float | None] = ContextVar("sunward_deadline", default=None)

_PARTIQL = ("ExecuteStatement", "BatchExecuteStatement", "ExecuteTransaction")

Send = Callable[[Params], Params]

_MAKE_OR_DELETE = (
    "CreateTable",
    "DeleteTable",
    "RestoreTableFromBackup",
    "RestoreTableToPointInTime",
    "ImportTable",
)


class LambdaContext(Protocol):
    def get_remaining_time_in_millis(self) -> int: ...


@contextmanager
def deadline(limit: float | LambdaContext) -> Iterator[None]:
    """Calls made in this block, on this thread, stop retrying in time to meet a deadline.

    Give seconds from now, or a Lambda's context to stop half a second before it times out.
    """
    if not isinstance(limit, int | float):
        limit = limit.get_remaining_time_in_millis() / 1000 - _TIME_TO_ANSWER
    earlier = _deadline.set(min(SYSTEM_CLOCK.monotonic() + limit, _deadline.get() or float("inf")))
    try:
        yield
    finally:
        _deadline.reset(earlier)


def _seconds_left() -> float:
    """Read once per call. After that, `Request.deadline` carries it."""
    end = _deadline.get()
    return DEFAULT_SECONDS if end is None else end - SYSTEM_CLOCK.monotonic()


class CallHandler:
    def __init__(
        self,
        pipeline: Stage,
        clock: Clock,
        tables: Mapping[str, Table],
        caches: Sequence[OpenCache] = (),
        metrics: EmbeddedMetrics | None = None,
    ) -> None:
        self._pipeline = pipeline
        self._clock = clock
        self._physical_names = {name: table.name for name, table in tables.items()}
        self._hidden = {table.name: table.hidden for table in tables.values()}
        self._caches = caches
        self._metrics = metrics

    def serve(self, operation: str, params: Params, context: Params) -> Params:
        deadline = self._clock.monotonic() + _seconds_left()
        try:
            reply = self._pipeline.send(Request(operation, params, deadline, context=context))
        finally:
            if operation in WRITES:
                self._written(params)
            if self._metrics:
                self._metrics.flush()
        response = reply.response
        default = {"RequestId": "", "HTTPStatusCode": 200, "RetryAttempts": 0}
        headers = response.setdefault("ResponseMetadata", default).setdefault("HTTPHeaders", {})
        headers["sunward-region"] = reply.region
        if operation in READS:
            headers["x-cache"] = reply.cache
            if reply.from_memory:
                headers["sunward-tier"] = "memory"
            if reply.may_be_stale:
                headers["sunward-stale"] = "possible"
        return response

    def manage(self, operation: str, params: Params, send: Send) -> Params:
        given_names: dict[str, str] = {}
        if operation in _PARTIQL:
            params, given_names = partiql.with_physical_names(
                operation, params, self._physical_names
            )
        elif isinstance(name := params.get("TableName"), str):
            params = {**params, "TableName": self._physical_names.get(name, name)}
            given_names[params["TableName"]] = name
        try:
            if changed := _changed_table(operation, params):
                response = self._send_change(changed, params, send)
            else:
                response = send(params)
        except ClientError as error:
            self._hide(details(error), given_names)
            raise
        self._hide(response, given_names)
        if operation in _PARTIQL:
            partiql.restore_names(response, given_names)
        return response

    def close(self) -> None:
        if self._metrics:
            self._metrics.write_all()
        for cache in self._caches:
            if cache.store:
                cache.store.close()

    def _written(self, params: Params) -> None:
        """Another client in this process may have a memory tier, even if this one has none."""
        with suppress(*MALFORMED):
            end_generations(self._physical_names.get(name, name) for name in tables_in(params))

    def _send_change(self, name: str, params: Params, send: Send) -> Params:
        try:
            response = send(params)
        except ClientError as error:
            # botocore retries these, so a refusal may follow an attempt that succeeded.
            if may_have_applied(error) or details(error)["ResponseMetadata"].get("RetryAttempts"):
                self._invalidate_table(name, None)
            raise
        except BaseException:
            self._invalidate_table(name, None)
            raise
        description = response.get("TableDescription") or response.get("ImportTableDescription", {})
        self._invalidate_table(name, description.get("TableArn"))
        return response

    def _invalidate_table(self, name: str, arn: str | None) -> None:
        for cache in self._caches:
            cache.catalog.forget(name)
            if cache.schemas:
                cache.schemas.changed(name, arn, self._clock.monotonic() + _seconds_left())
        end_generations([name])

    def _hide(self, response: Params, table_names: Collection[str]) -> None:
        """With no names, the response may be about any table."""
        names = map(bare_name, table_names or self._hidden)
        if hidden := {each for name in names for each in self._hidden.get(name, ())}:
            from sunward.core.hidden import hide

            hide(response, hidden)


def _changed_table(operation: str, params: Params) -> str | None:
    """The table whose cached answers this request invalidates, if any."""
    updates = params.get("GlobalSecondaryIndexUpdates", ()) if operation == "UpdateTable" else ()
    if operation not in _MAKE_OR_DELETE and not any(each.keys() - {"Update"} for each in updates):
        return None
    name: str | None = params.get("TableCreationParameters", params).get("TableName")
    return name or params.get("TargetTableName")
