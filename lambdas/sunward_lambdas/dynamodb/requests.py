"""Parses a request as DynamoDB does, and leaves other validation to DynamoDB.

The stages must see exactly what DynamoDB will act on. So unknown and null members are dropped, as
DynamoDB ignores them. A value of the wrong JSON type is refused here: DynamoDB converts some, and
would then act on a key that no stage could read.
"""

import re
import uuid
from binascii import a2b_base64
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from sunward.core import (
    MALFORMED,
    InvalidRequest,
    Params,
    Request,
    Stage,
    TableNotFound,
    message_of,
    rename_tables,
)
from sunward.protocol import Code
from sunward_lambdas.http import Problem, quoted
from sunward_lambdas.rest import too_deep

_MAX_JSON_DEPTH = 150
"""An item's 32 levels take about 70. Far past this, botocore would overflow Python's stack."""

_JSON_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "structure": ((dict,), "an object"),
    "map": ((dict,), "an object"),
    "list": ((list,), "a list"),
    "string": ((str,), "a string"),
    "blob": ((str,), "a base64 string"),
    "boolean": ((bool,), "true or false"),
    "integer": ((int,), "a whole number"),
    "long": ((int,), "a whole number"),
}
_NUMBER = (int, float), "a number"

_COULD_BE_A_TABLE = re.compile(r"[\w.-]{3,255}|arn:.*", re.ASCII | re.DOTALL)
_STAND_IN = re.compile(r"sunward\.absent\.[0-9a-f]{32}")


def parse_request(document: Any, shape: Any) -> Params:
    """`shape` is botocore's model of the operation's input."""
    params: Params = _read(document, shape, "the body", 0)
    return params


def _read(value: Any, shape: Any, name: str, depth: int) -> Any:
    kind = shape.type_name
    types, wanted = _JSON_TYPES.get(kind, _NUMBER)
    if value is None and depth and kind in ("structure", "map", "list"):
        value = types[0]()  # botocore cannot send null; DynamoDB refuses an empty value too
    if type(value) not in types:
        raise _unreadable(name, wanted)
    if depth > _MAX_JSON_DEPTH:
        raise too_deep("The body")
    match kind:
        case "structure":
            return {
                member: _read(part, shape.members[member], member, depth + 1)
                for member, part in value.items()
                if part is not None and member in shape.members
            }
        case "map":
            return {key: _read(part, shape.value, key, depth + 1) for key, part in value.items()}
        case "list":
            return [_read(part, shape.member, name, depth + 1) for part in value]
        case "blob":
            try:
                return a2b_base64(value, strict_mode=True)
            except ValueError:
                raise _unreadable(name, wanted) from None
    return value


def _unreadable(name: str, wanted: str) -> Problem:
    detail = f"The body cannot be read: a value in {quoted(name)} is not {wanted}."
    return Problem(Code.MALFORMED_JSON, detail, "See DynamoDB's reference for the operation.")


def dry_run(dynamodb: Stage, request: Request) -> ClientError | None:
    """DynamoDB's error for the request, if any. Absent table names keep it from applying."""
    stand_ins: dict[str, str] = {}

    def stand_in(name: str) -> str:
        if not _COULD_BE_A_TABLE.fullmatch(name):
            return name
        return stand_ins.setdefault(name, f"sunward.absent.{uuid.uuid4().hex}")

    try:
        dynamodb.send(request.with_params(rename_tables(request.params, stand_in)))
    except (InvalidRequest, TableNotFound) as error:
        names = {new: old for old, new in stand_ins.items()}
        message = _STAND_IN.sub(lambda new: names.get(new[0], new[0]), message_of(error))
        return error.of(request.operation, message)
    except (ClientError, BotoCoreError, *MALFORMED):  # botocore cannot send every broken request
        pass
    return None
