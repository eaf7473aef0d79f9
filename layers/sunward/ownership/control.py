"""The control table. Each region writes only its own rows, so replication never picks a winner.

Its format is stored in users' accounts: add attributes, and never change or remove one.
"""

import logging
from collections.abc import Iterable
from typing import Any, NamedTuple

from botocore.exceptions import BotoCoreError, ClientError

from sunward.core.clock import Clock, Stopwatch
from sunward.core.errors import ConditionFailed, RegionUnavailable
from sunward.core.pipeline import Params, Request, Stage
from sunward.core.schema import KeyAttribute
from sunward.core.values import Item, Value
from sunward.ownership.states import VIEW_SECONDS, Epoch, Move, ScopeState

CONTROL_KEY = (KeyAttribute("region", "S"), KeyAttribute("row", "S"))
FORMAT = 1
READ_SECONDS = 1.5

_PUT_SECONDS = 5
_SCOPE = "scope#"
_ADDRESS = "address"

logger = logging.getLogger("sunward")


class Address(NamedTuple):
    url: str
    arn: str
    """The API's `arn:{partition}:execute-api:{region}:{account}:{api id}/{stage}`"""


class View(NamedTuple):
    states: dict[str, ScopeState]
    """The state with the highest epoch, by scope."""
    revisions: dict[str, int]
    """The revision of this region's own row, by scope."""
    addresses: dict[str, Address]

    def owner(self, scope: str) -> str | None:
        return self.states[scope].owner if scope in self.states else None


class RowChanged(Exception):
    """Something else in this region wrote the row after it was read."""


class ControlTable:
    def __init__(self, dynamodb: Stage, name: str, region: str, clock: Clock) -> None:
        self._dynamodb = dynamodb
        self._name = name
        self._clock = clock
        self.region = region

    def read(self, context: Params | None = None) -> View:
        view = View({}, {}, {})
        scan: Params = {"TableName": self._name, "ConsistentRead": True}
        deadline = self._clock.monotonic() + READ_SECONDS
        while True:
            page = self._dynamodb.send(Request("Scan", scan, deadline, context=context)).response
            for row in page["Items"]:
                self._add(view, row)
            if "LastEvaluatedKey" not in page:
                return view
            scan = {**scan, "ExclusiveStartKey": page["LastEvaluatedKey"]}

    def record(self, view: View, scope: str, state: ScopeState) -> None:
        """Write this region's row, unless it has changed since `view`."""
        revision = view.revisions.get(scope, 0)
        condition: Params = {"ConditionExpression": "attribute_not_exists(revision)"}
        if revision:
            condition["ConditionExpression"] = "revision = :seen"
            condition["ExpressionAttributeValues"] = {":seen": _value(revision)}
        fields = {
            **state._asdict(),
            **state.epoch._asdict(),
            "epoch": None,
            "revision": revision + 1,
            "next_move": state.next_move and state.next_move.to,
            "next_move_at": state.next_move and state.next_move.at,
            "controls_moved": state.controls_moved or None,
        }
        try:
            self._put(_SCOPE + scope, fields, condition)
        except ConditionFailed:
            raise RowChanged from None

    def announce(self, address: Address) -> None:
        self._put(_ADDRESS, address._asdict(), {})

    def _put(self, row: str, fields: Params, condition: Params) -> None:
        fields = {"region": self.region, "row": row, "format": FORMAT, **fields}
        item = {name: _value(each) for name, each in fields.items() if each is not None}
        put = {"TableName": self._name, "Item": item, **condition}
        self._dynamodb.send(Request("PutItem", put, self._clock.monotonic() + _PUT_SECONDS))

    def _add(self, view: View, row: Item) -> None:
        fields = {name: _plain(value) for name, value in row.items()}
        if fields["row"] == _ADDRESS:
            view.addresses[fields["region"]] = Address(fields["url"], fields["arn"])
        elif fields["row"].startswith(_SCOPE):
            scope, state = fields["row"].removeprefix(_SCOPE), _scope_state(fields)
            if scope not in view.states or state.epoch > view.states[scope].epoch:
                view.states[scope] = state
            if fields["region"] == self.region:
                view.revisions[scope] = int(fields["revision"])


def _scope_state(fields: Params) -> ScopeState:
    return ScopeState(
        Epoch(int(fields["term"]), fields["forcer"], int(fields["step"])),
        fields["owner"],
        fields.get("successor"),
        fields["wait"],
        fields.get("ends_at"),
        fields["forced"],
        Move(fields["next_move_at"], fields["next_move"]) if "next_move" in fields else None,
        fields.get("abandoned"),
        fields.get("controls_moved", False),
    )


def _value(plain: str | bool | float) -> Value:
    if isinstance(plain, bool):
        return {"BOOL": plain}
    return {"S": plain} if isinstance(plain, str) else {"N": str(plain)}


def _plain(value: Value) -> Any:
    ((kind, content),) = value.items()
    return float(content) if kind == "N" else content


class Ownership:
    """A briefly cached view of the control table. `context` is the current request's.

    A failed read raises `RegionUnavailable`: DynamoDB's error could be mistaken for the write's.
    """

    def __init__(self, control: ControlTable, clock: Clock) -> None:
        self._control = control
        self._clock = clock
        self._latest: tuple[View, Stopwatch] | None = None

    def view(self, context: Params | None = None, max_age: float = VIEW_SECONDS) -> View:
        """Takes no lock: reading the table runs the caller's event handlers."""
        if not self._latest or self._latest[1].seconds >= max_age:
            self._refresh(context)
        if not (latest := self._latest) or latest[1].seconds >= VIEW_SECONDS:
            region = self._control.region
            raise _unavailable(region, f"{region} cannot read its control table in time.")
        return latest[0]

    def state(
        self, scope: str, context: Params | None = None, max_age: float = VIEW_SECONDS
    ) -> ScopeState:
        if state := self.view(context, max_age).states.get(scope):
            return state
        message = f"{scope!r} has no owner yet. The deploy of data_region gives it one."
        raise _unavailable(self._control.region, message)

    def address(self, region: str, context: Params | None = None) -> Address:
        if address := self.view(context).addresses.get(region):
            return address
        raise _unavailable(region, f"{region} has no API yet. Its deploy records one.")

    def owners(self, scopes: Iterable[str]) -> dict[str, str]:
        states = self.view().states
        return {scope: states[scope].owner for scope in scopes if scope in states}

    def _refresh(self, context: Params | None) -> None:
        age = Stopwatch(self._clock)
        try:
            view = self._control.read(context)
        except (ClientError, BotoCoreError) as error:
            logger.warning("The control table cannot be read: %s", error)
            return
        # Of reads that overlap, the one that began last is kept.
        if not self._latest or self._latest[1].seconds >= age.seconds:
            self._latest = view, age


def _unavailable(region: str, message: str) -> ClientError:
    return RegionUnavailable.of("", message, Region=region)
