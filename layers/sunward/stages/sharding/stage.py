"""The stage that stamps writes, and merges the pages of sharded indexes."""

from collections.abc import Iterable
from dataclasses import replace

from sunward.core.clock import Clock
from sunward.core.errors import InvalidRequest
from sunward.core.hidden import quotes_request, stamps_of, with_hidden
from sunward.core.operations import WRITES, tables_in
from sunward.core.pipeline import Reply, Request, Stage
from sunward.core.schema import Table
from sunward.stages.sharding.pages import Pages
from sunward.stages.sharding.reads import Reads


class ShardStage:
    """Leaves the stamps in its responses, for the hiding stage to remove."""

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
            return self._write(request)
        if "IndexName" in params and (
            pages := self._pages.get((params["TableName"], params["IndexName"]))
        ):
            reads = Reads(self._following, request)
            read = pages.query if request.operation == "Query" else pages.scan
            return Reply(reads.finished(read(params, reads)), self._region)
        return self._following.send(request)

    def _write(self, request: Request) -> Reply:
        """Sends the write with its stamps. If a refusal may quote them, sends the caller's own."""
        if request.operation == "TransactWriteItems":
            request = replace(request, unstamped=request.params)
        try:
            return self._following.send(with_hidden(request, self._tables, stamps_of))
        except InvalidRequest as error:
            if not quotes_request(error):
                raise
        return self._following.send(request)
