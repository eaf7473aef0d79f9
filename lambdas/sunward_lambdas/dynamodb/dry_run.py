"""DynamoDB's own words for a request that must not reach any table."""

import re
import uuid
from collections.abc import Callable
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
)

_COULD_BE_A_TABLE = re.compile(r"[\w.-]{3,255}|arn:.*", re.ASCII | re.DOTALL)
_STAND_IN = re.compile(r"sunward\.absent\.[0-9a-f]{32}")


def dry_run(dynamodb: Stage, request: Request) -> ClientError | None:
    """Sends the request with each table's name changed to one that does not exist.

    DynamoDB then refuses it as invalid, or for want of the table. None if it did neither.
    """
    stand_ins: dict[str, str] = {}

    def stand_in(name: str) -> str:
        if not _COULD_BE_A_TABLE.fullmatch(name):
            return name
        return stand_ins.setdefault(name, f"sunward.absent.{uuid.uuid4().hex}")

    try:
        dynamodb.send(request.with_params(_renamed(request.params, stand_in)))
    except (InvalidRequest, TableNotFound) as error:
        names = {new: old for old, new in stand_ins.items()}
        message = _STAND_IN.sub(lambda new: names.get(new[0], new[0]), message_of(error))
        return error.of(request.operation, message)
    except (ClientError, BotoCoreError, *MALFORMED):  # botocore cannot send every broken request
        pass
    return None


def _renamed(params: Params, rename: Callable[[str], str]) -> Params:
    """Unlike the naming stage's, it takes a request in which any member is missing."""
    changed: dict[str, Any] = {}
    if "TableName" in params:
        changed["TableName"] = rename(params["TableName"])
    if "RequestItems" in params:
        parts = params["RequestItems"].items()
        changed["RequestItems"] = {rename(name): part for name, part in parts}
    if "TransactItems" in params:
        changed["TransactItems"] = [
            {action: _renamed(body, rename) for action, body in entry.items()}
            for entry in params["TransactItems"]
        ]
    return params | changed
