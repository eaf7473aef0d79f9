"""Finds tables in an account or a file, and gives each in the shape of DynamoDB's description."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import click

from sunward.core import MALFORMED
from sunward_cli.account import Account, kms_key_of
from sunward_cli.commands.importing import workbench

MAX_BYTES = 64 * 1024 * 1024
"""A Workbench model holds its sample items too."""

_LIVE = re.compile(r"(?:arn:[\w-]+:dynamodb:([a-z0-9-]+):[0-9]+:table/)?([\w.-]{3,255})", re.ASCII)
_FORMATS = (
    "Give what `aws dynamodb describe-table --output json` prints, a create-table request, or a "
    "model that NoSQL Workbench exported in its own format."
)


class Found(NamedTuple):
    source: str
    description: dict[str, Any]
    """Or a `CreateTable` request. A live one also has `TimeToLiveDescription`."""
    kms_keys: dict[str, str]
    is_live: bool = False


def find(source: str, account: Account, region: str | None) -> list[Found]:
    """A file wins over a table of the same name."""
    live = _LIVE.fullmatch(source.strip())
    if not live or Path(source).is_file() or source.lower().endswith(".json"):
        return _in_file(source)
    if not (region := live[1] or region or account.default_region):
        raise click.ClickException(f"{source} is no file. If it is a table, give its --region.")
    return [_in_account(source.strip(), account, region)]


def _in_account(name: str, account: Account, region: str) -> Found:
    if not (table := account.table(region, name)):
        message = f"{name} is neither a file nor a table in {region}. Check its name and --region."
        raise click.ClickException(message)
    table |= account.read("dynamodb", region, "describe_time_to_live", TableName=name)
    del table["ResponseMetadata"]
    keys = {}
    if (own := kms_key_of(table)) and not account.is_managed_by_aws(own):
        # A description names the other replicas' keys as they were given, perhaps by alias.
        for other in (each["RegionName"] for each in table.get("Replicas", ())):
            keys[other] = kms_key_of(account.table(other, table["TableName"]) or {})
        keys[region] = own
    return Found(region, table, {at: arn for at, arn in keys.items() if arn}, is_live=True)


def _in_file(path: str) -> list[Found]:
    name = "standard input" if path == "-" else click.format_filename(path)
    try:
        with click.open_file(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise click.FileError(path, error.strerror) from None
    if len(content) > MAX_BYTES:
        raise click.ClickException(f"{name} is over 64 MB. Is it the right file?")
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        several = isinstance(error, json.JSONDecodeError) and error.msg == "Extra data"
        fix = "Save each table to a file of its own, or as one list." if several else _FORMATS
        cause = f"is not JSON: {error}" if content.strip() else "is empty"
        raise click.ClickException(f"{name} {cause}. {fix}") from None
    try:
        found = [Found(name, each, _keys_in(each)) for each in _tables_in(document)]
    except MALFORMED as error:
        raise malformed(name, error) from None
    if not found:
        names_only = isinstance(document, dict) and "TableNames" in document
        fix = "It only lists names: give those as the arguments." if names_only else _FORMATS
        raise click.ClickException(f"{name} describes no table. {fix}")
    return found


def _tables_in(document: Any) -> Iterator[dict[str, Any]]:
    for each in document if isinstance(document, list) else [document]:
        match each:
            case {"Table": dict(table)} | {"TableDescription": dict(table)}:
                yield table
            case {"DataModel": list(tables)}:
                yield from map(workbench.as_request, tables)
            case {"KeySchema": _}:
                yield each


def _keys_in(table: dict[str, Any]) -> dict[str, str]:
    given = [kms_key_of(table), table.get("SSESpecification", {}).get("KMSMasterKeyId", "")]
    given += (each.get("KMSMasterKeyId", "") for each in table.get("Replicas", ()))
    return {arn.split(":")[3]: arn for arn in given if re.fullmatch(r"arn:.*:key/.+", arn)}


def malformed(source: str, error: Exception) -> click.ClickException:
    cause = f"lacks {error}" if isinstance(error, KeyError) else f"cannot be read: {error}"
    return click.ClickException(
        f"{source} has a table that {cause}. Save the file again, unedited."
    )
