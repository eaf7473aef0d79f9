"""The control table. Each region writes only its own rows, so replication never picks a winner.

Its format is stored in users' accounts: add attributes, and never change or remove one.
"""

from typing import Any, NamedTuple

from sunward.core import Clock, ConditionFailed, Item, KeyAttribute, Params, Request, Stage, Value
from sunward.ownership.states import Epoch, Move, ScopeState

CONTROL_KEY = (KeyAttribute("region", "S"), KeyAttribute("row", "S"))
FORMAT = 1
READ_SECONDS = 1.5

_WRITE_SECONDS = 5
_SCOPE = "scope#"
_ADDRESS = "address"


class Address(NamedTuple):
    """A region's API."""

    url: str
    arn: str
    """`arn:{partition}:execute-api:{region}:{account}:{api id}/{stage}`"""


class View(NamedTuple):
    states: dict[str, ScopeState]
    """The winner, by scope."""
    revisions: dict[str, int]
    """Of this region's own rows, by scope."""
    addresses: dict[str, Address]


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
        self._dynamodb.send(Request("PutItem", put, self._clock.monotonic() + _WRITE_SECONDS))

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
