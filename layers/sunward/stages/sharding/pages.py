"""Queries and scans of one sharded index."""

from contextlib import suppress

from sunward.core.clock import Clock
from sunward.core.errors import MALFORMED, InvalidRequest
from sunward.core.expressions import MAX_EXPRESSION_LENGTH
from sunward.core.pipeline import Params
from sunward.core.schema import Index, Table
from sunward.core.values import Item
from sunward.stages.sharding.conditions import PROJECTIONS, in_shard
from sunward.stages.sharding.cursors import from_cursor, is_cursor, read_key
from sunward.stages.sharding.locator import Locator
from sunward.stages.sharding.merge import Merge
from sunward.stages.sharding.reads import Reads
from sunward.stages.sharding.stamps import stamp


class Pages:
    """Each `LastEvaluatedKey` still has its stamp."""

    def __init__(self, table: Table, index: Index, clock: Clock) -> None:
        self._table = table
        self._index = index
        self._locator = Locator(table, index, clock)

    def query(self, query: Params, reads: Reads) -> Params:
        has_condition = query.get("KeyConditionExpression", "").strip() or "KeyConditions" in query
        if not has_condition or query.get("Limit", 1) < 1:
            return reads.send(query)  # for DynamoDB to reject with its own message
        self._check(query, reads)
        merge = Merge(self._table, self._index, query, reads)
        if (start := query.get("ExclusiveStartKey")) is not None:
            if is_cursor(start):
                merge.start_from_cursor(from_cursor(self._table, self._index, start))
            else:
                forward = query.get("ScanIndexForward", True)
                key, shard = self._located("Query", start, reads, forward)
                # A scan also finds items whose stamp names a shard that no query reads.
                merge.start_after(key, shard % self._index.shards)
        page = merge.page()
        for step in merge.taken:
            self._locator.saw(step.key, step.rank.shard)
        return page

    def scan(self, scan: Params, reads: Reads) -> Params:
        if "ExclusiveStartKey" in scan:
            key, shard = self._located("Scan", scan["ExclusiveStartKey"], reads)
            scan = scan | {"ExclusiveStartKey": key | stamp(self._index, shard)}
        page = reads.send(scan, "Scan")
        for item in (*page.get("Items", ()), page.get("LastEvaluatedKey", {})):
            with suppress(*MALFORMED):  # a projection left out the stamp or the key
                self._locator.saw(item, int(item[self._index.shard_attribute]["N"]))
        return page

    def _located(
        self, operation: str, start: Item, reads: Reads, forward: bool = True
    ) -> tuple[Item, int]:
        key, shard = read_key(operation, self._table, self._index, start)
        return key, self._locator.shard_of(key, reads, forward) if shard is None else shard

    def _check(self, query: Params, reads: Reads) -> None:
        """Reject invalid queries that rewriting for each shard would hide or have to parse."""
        for field in ("KeyConditionExpression", "FilterExpression", "ProjectionExpression"):
            if (size := len(query.get(field, "").encode(errors="replace"))) > MAX_EXPRESSION_LENGTH:
                message = (
                    f"Invalid {field}: Expression size has exceeded the maximum allowed size; "
                    f"expression size: {size}"
                )
                raise InvalidRequest.of("Query", message)
        if query.get("Select") == "COUNT" and query.keys() & PROJECTIONS:
            first_page = {name: part for name, part in query.items() if name != "ExclusiveStartKey"}
            message = "Select=COUNT takes no projection."
            reads.refuse(in_shard(first_page, stamp(self._index, 0)), message)
