"""PartiQL. Statements go straight to DynamoDB, so only reads are let through."""

import re
from collections.abc import Mapping

from sunward.core.errors import InvalidRequest
from sunward.core.pipeline import Params

_READ = re.compile(r"[\s(]*(select|exists)\b", re.IGNORECASE)
# Strings, quoted names and comments are matched only to step over any FROM inside them.
_TABLE = re.compile(
    r"""'[^']*'?|"[^"]*"?|--.*|/\*(?s:.*?)(?:\*/|\Z)"""
    r"""|(?P<keyword>\bFROM\b\s*)(?:"(?P<quoted>[^"]*)"|(?P<bare>\w+))""",
    re.IGNORECASE,
)
_LISTS = ("Statements", "TransactStatements")


def with_physical_names(
    operation: str, params: Params, physical_names: Mapping[str, str]
) -> tuple[Params, dict[str, str]]:
    """The request to send, and the caller's name for each table that it reads."""
    given_names: dict[str, str] = {}

    def renamed(match: re.Match[str]) -> str:
        if not match["keyword"]:
            return match[0]
        name = match["quoted"] or match["bare"] or ""
        physical = physical_names.get(name, name)
        given_names[physical] = name
        return match[0] if physical == name else f'{match["keyword"]}"{physical}"'

    def checked(part: Params) -> Params:
        if not _READ.match(statement := str(part.get("Statement"))):
            raise InvalidRequest.of(
                operation,
                "Sunward runs only PartiQL that starts with SELECT: a write would slip past the "
                "cache and the item's owner. Use put_item, update_item or delete_item.",
            )
        return {**part, "Statement": _TABLE.sub(renamed, statement)}

    lists = {field: list(map(checked, params[field])) for field in _LISTS if field in params}
    return {**(checked(params) if "Statement" in params else params), **lists}, given_names


def restore_names(response: Params, given_names: Mapping[str, str]) -> None:
    consumed = response.get("ConsumedCapacity", [])
    parts = [consumed] if isinstance(consumed, dict) else consumed
    for part in (*parts, *response.get("Responses", ())):
        if "TableName" in part:
            part["TableName"] = given_names.get(part["TableName"], part["TableName"])
