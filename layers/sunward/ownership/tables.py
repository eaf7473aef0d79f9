"""The reads and writes of the two tables that record who owns each scope."""

from collections.abc import Iterator
from dataclasses import dataclass

from botocore.exceptions import BotoCoreError, ClientError

from sunward.core.clock import Clock
from sunward.core.errors import (
    ConditionFailed,
    RegionUnavailable,
    TableNotFound,
    is_throttle,
    may_have_applied,
)
from sunward.core.pipeline import Params, Request, Stage
from sunward.ownership import rows
from sunward.ownership.states import Epoch, ScopeState
from sunward.ownership.view import View

READ_SECONDS = 1.5
"""The time allowed for one view, whether it takes one table or both."""

_WRITE_ROW_SECONDS = 5
_WRITE_ROW_TRIES = 3


class RowChanged(Exception):
    """A write was refused, because another process has written the row since it was read."""


class NoQuorum(RegionUnavailable):
    """The quorum table could not be read."""


class QuorumThrottled(ClientError):
    """DynamoDB's refusal to read the quorum table because of throttling."""


@dataclass
class _RowTable:
    dynamodb: Stage
    name: str
    region: str
    clock: Clock

    def _scan(self, deadline: float, context: Params | None) -> Iterator[Params]:
        scan: Params = {"TableName": self.name, "ConsistentRead": True}
        while True:
            page = self.dynamodb.send(Request("Scan", scan, deadline, context=context)).response
            yield from map(rows.fields_in, page["Items"])
            if "LastEvaluatedKey" not in page:
                return
            scan = {**scan, "ExclusiveStartKey": page["LastEvaluatedKey"]}

    def _write(self, operation: str, **params: object) -> None:
        """Make a write that is safe to repeat, and repeat it if its outcome is unknown.

        A handover of many scopes makes hundreds of writes, so one error must not fail it.
        """
        deadline = self.clock.monotonic() + _WRITE_ROW_SECONDS
        request = Request(operation, {"TableName": self.name, **params}, deadline)
        for tries_left in reversed(range(_WRITE_ROW_TRIES)):
            try:
                self.dynamodb.send(request)
            except ConditionFailed:
                raise RowChanged from None
            except (ClientError, BotoCoreError) as error:
                if not (
                    tries_left and may_have_applied(error) and self.clock.monotonic() < deadline
                ):
                    raise
            else:
                return


class ControlTable(_RowTable):
    """This region's replica of the control table, which is eventually consistent.

    Each region writes only its own rows, so DynamoDB's "last writer wins" never decides anything.
    """

    def read(self, context: Params | None = None) -> View:
        """A view of this table alone. A region can read it even when it is cut off."""
        return View.of_control_rows(self._scan(self.clock.monotonic() + READ_SECONDS, context))

    def record(self, view: View, scope: str, state: ScopeState) -> None:
        """Write this region's row for the scope, unless that row has changed since `view`."""
        self.replace_row(view, rows.SCOPE_PREFIX + scope, rows.state_fields(state))

    def announce(self, address: rows.Address) -> None:
        self.put_row(rows.RegionRow.ADDRESS, address._asdict())

    def replace_row(self, view: View, row: str, fields: Params) -> None:
        """Write one of this region's rows, unless that row has changed since `view`."""
        revision = int(view.rows.get((self.region, row), {}).get("revision", 0))
        keyed = {"region": self.region, "row": row, **fields}
        self._write("PutItem", **rows.replacement(keyed, revision))

    def put_row(self, row: str, fields: Params) -> None:
        """Write one of this region's rows."""
        self._write("PutItem", Item=rows.row_of({"region": self.region, "row": row, **fields}))


class QuorumTable(_RowTable):
    """The quorum table, which is strongly consistent. All regions share one row for each scope."""

    def read(self, deadline: float, context: Params | None) -> list[Params]:
        """Every row. Raises `TableNotFound`, `QuorumThrottled`, or else `NoQuorum`."""
        try:
            return list(self._scan(deadline, context))
        except TableNotFound:
            raise
        except (ClientError, BotoCoreError) as error:
            if isinstance(error, ClientError) and is_throttle(error):
                raise QuorumThrottled(error.response, "Scan") from None
            message = f"{self.region} has no quorum: it cannot read its quorum table."
            refusal = RegionUnavailable.of("", message, Region=self.region)
            raise NoQuorum(refusal.response, "") from error

    def record(self, view: View, scope: str, state: ScopeState) -> None:
        """Write the scope's row, unless its state has changed since `view`."""
        revision = view.quorum[scope].revision if scope in view.quorum else 0
        fields = {"scope": scope, **rows.state_fields(state), "heartbeat": 0}
        self._write("PutItem", **rows.replacement(fields, revision))

    def beat(self, heartbeat: rows.Heartbeat) -> None:
        """Write this region's heartbeat. The format requires a state in every row of this table."""
        fields = {
            "scope": rows.HEARTBEAT_PREFIX + self.region,
            **rows.state_fields(ScopeState(Epoch(), self.region)),
            "revision": 0,
            "heartbeat": 0,
            **rows.heartbeat_fields(heartbeat),
        }
        self._write("PutItem", Item=rows.row_of(fields))

    def count_heartbeat(self, view: View, scope: str) -> None:
        """Add one to the count in the scope's row, unless its state has changed since `view`."""
        revision = str(view.quorum[scope].revision)
        self._write(
            "UpdateItem",
            Key={"scope": {"S": scope}},
            UpdateExpression="ADD heartbeat :one",
            ConditionExpression="revision = :revision",
            ExpressionAttributeValues={":one": {"N": "1"}, ":revision": {"N": revision}},
        )
