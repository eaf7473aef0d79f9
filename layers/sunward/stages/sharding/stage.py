"""`ShardStage`, and the hiding of stamps from callers."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from botocore.exceptions import ClientError

from sunward.core.clock import Clock
from sunward.core.errors import MALFORMED, details
from sunward.core.operations import WRITES, rewrite_writes, tables_in, writes_in
from sunward.core.pipeline import KEEP_STAMP, Params, Reply, Request, Stage
from sunward.core.schema import Table
from sunward.core.values import Item
from sunward.stages.sharding.pages import Pages
from sunward.stages.sharding.reads import Reads
from sunward.stages.sharding.stamps import stamped

# The fields on the way to a list of key attributes, in a table, a backup or an import.
_DESCRIPTIONS = (
    "Table",
    "TableDescription",
    "BackupDescription",
    "SourceTableFeatureDetails",
    "ImportTableDescription",
    "TableCreationParameters",
)


class ShardStage:
    """Stamps each write, and merges each page of a sharded index. Its answers have stamps."""

    def __init__(
        self, following: Stage, tables: Iterable[Table], region: str, clock: Clock
    ) -> None:
        self._following = following
        self._tables = {table.name: table for table in tables}
        self._pages = {
            (table.name, index.name): Pages(table, index, clock)
            for table in self._tables.values()
            for index in table.sharded_indexes
        }
        self._region = region

    def send(self, request: Request) -> Reply:
        params = request.params
        if self._tables.keys().isdisjoint(tables_in(params)):
            return self._following.send(request)
        if request.operation in WRITES:
            with suppress(*MALFORMED):  # DynamoDB will refuse it, and say why
                params = rewrite_writes(request.operation, params, self._stamped)
            return self._following.send(request.with_params(params))
        if "IndexName" in params and (
            pages := self._pages.get((params["TableName"], params["IndexName"]))
        ):
            reads = Reads(self._following, request)
            read = pages.query if request.operation == "Query" else pages.scan
            params = {name: part for name, part in params.items() if name != KEEP_STAMP}
            return Reply(reads.finished(read(params, reads)), self._region)
        return self._following.send(request)

    def _stamped(self, action: str, table_name: str, write: Params) -> Params:
        table = self._tables.get(table_name)
        return stamped(table, action, write) if table else write


class HideStampsStage:
    def __init__(self, following: Stage, tables: Iterable[Table]) -> None:
        self._following = following
        self._stamps = {table.name: table.stamps for table in tables}

    def send(self, request: Request) -> Reply:
        hidden = {each for name in tables_in(request.params) for each in self._stamps.get(name, ())}
        if not hidden:
            return self._following.send(request)
        try:
            reply = self._following.send(request)
        except ClientError as error:
            hide_stamps(details(error), hidden)
            raise
        last_key = KEEP_STAMP in request.params and reply.response.pop("LastEvaluatedKey", None)
        hide_stamps(reply.response, hidden)
        if last_key:
            reply.response["LastEvaluatedKey"] = last_key
        return reply


def hide_stamps(response: Params, hidden: Collection[str]) -> None:
    """Remove these attributes, in place, from any operation's response or error."""
    for item in _items_in(response):
        for name in hidden:
            item.pop(name, None)
    if response.get("Attributes") == {}:
        del response["Attributes"]
    for part in _descriptions_in(response):
        for field in part.keys() & {"AttributeDefinitions", "KeySchema"}:
            part[field] = [each for each in part[field] if each["AttributeName"] not in hidden]


def _items_in(response: Params) -> Iterator[Item]:
    yield from response.get("Items", ())
    for field in ("Item", "Attributes", "LastEvaluatedKey"):
        if item := response.get(field):
            yield item
    for field in ("Responses", "CancellationReasons", "SearchResults"):
        parts = response.get(field, ())
        if isinstance(parts, dict):  # BatchGetItem's, by table
            yield from (item for items in parts.values() for item in items)
            continue
        for part in filter(None, parts):
            yield from (each["Item"] for each in (part, part.get("Error", ())) if "Item" in each)
    if left := response.get("UnprocessedItems"):
        yield from (each.attributes for each in writes_in("BatchWriteItem", {"RequestItems": left}))


def _descriptions_in(parent: Params) -> Iterator[Params]:
    yield from parent.get("GlobalSecondaryIndexes", ())
    for field in _DESCRIPTIONS:
        if part := parent.get(field):
            yield part
            yield from _descriptions_in(part)
