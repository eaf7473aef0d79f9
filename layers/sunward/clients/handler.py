"""What a client does with each call: through the pipeline, or straight to DynamoDB."""

from collections.abc import Callable, Collection, Mapping

from botocore.exceptions import ClientError

from sunward.clients import partiql
from sunward.clients.deadlines import current_deadline
from sunward.core import READS, Params, Request, Stage, details, may_have_applied

_PARTIQL = ("ExecuteStatement", "BatchExecuteStatement", "ExecuteTransaction")

Send = Callable[[Params], Params]

_MAKE_OR_DELETE = (
    "CreateTable",
    "DeleteTable",
    "RestoreTableFromBackup",
    "RestoreTableToPointInTime",
    "ImportTable",
)


def _nothing(*_: object) -> None:
    pass


class CallHandler:
    def __init__(
        self,
        pipeline: Stage,
        *,
        physical_names: Mapping[str, str],
        after_call: Callable[[], None] = _nothing,
        on_table_changed: Callable[[str, str | None], None] = _nothing,
        hide_stamps: Callable[[Params, Collection[str]], None] = _nothing,
        on_close: Callable[[], None] = _nothing,
    ) -> None:
        """`hide_stamps` takes a response, and the names of the tables that it is about."""
        self._pipeline = pipeline
        self._physical_names = physical_names
        self._after_call = after_call
        self._on_table_changed = on_table_changed
        self._hide_stamps = hide_stamps
        self._on_close = on_close

    def serve(self, operation: str, params: Params) -> Params:
        try:
            reply = self._pipeline.send(Request(operation, params, current_deadline()))
        finally:
            self._after_call()
        response = reply.response
        if "ResponseMetadata" not in response:
            response["ResponseMetadata"] = {
                "RequestId": "",
                "HTTPStatusCode": 200,
                "RetryAttempts": 0,
            }
        headers = response["ResponseMetadata"].setdefault("HTTPHeaders", {})
        headers["sunward-region"] = reply.region
        if operation in READS:
            headers["x-cache"] = reply.cache
        return response

    def manage(self, operation: str, params: Params, send: Send) -> Params:
        spoken: dict[str, str] = {}
        if operation in _PARTIQL:
            params, spoken = partiql.with_physical_names(operation, params, self._physical_names)
        elif isinstance(name := params.get("TableName"), str):
            params = {**params, "TableName": self._physical_names.get(name, name)}
            spoken[params["TableName"]] = name
        try:
            if changed := changed_table(operation, params):
                response = send_change(changed, params, send, self._on_table_changed)
            else:
                response = send(params)
        except ClientError as error:
            self._hide_stamps(details(error), spoken)
            raise
        self._hide_stamps(response, spoken)
        if operation in _PARTIQL:
            partiql.restore_names(response, spoken)
        return response

    def close(self) -> None:
        self._on_close()


def changed_table(operation: str, params: Params) -> str | None:
    """The table whose answers this request makes void, if any."""
    updates = params.get("GlobalSecondaryIndexUpdates", ()) if operation == "UpdateTable" else ()
    if operation not in _MAKE_OR_DELETE and not any(each.keys() - {"Update"} for each in updates):
        return None
    name: str | None = params.get("TableCreationParameters", params).get("TableName")
    return name or params.get("TargetTableName")


def send_change(
    name: str, params: Params, send: Send, on_change: Callable[[str, str | None], None]
) -> Params:
    """`on_change` takes the table's name, and its ARN if the response gave one."""
    try:
        response = send(params)
    except ClientError as error:
        # botocore retries these, so a refusal may follow an attempt that succeeded.
        if may_have_applied(error) or details(error)["ResponseMetadata"].get("RetryAttempts"):
            on_change(name, None)
        raise
    except BaseException:
        on_change(name, None)
        raise
    description = response.get("TableDescription") or response.get("ImportTableDescription", {})
    on_change(name, description.get("TableArn"))
    return response
