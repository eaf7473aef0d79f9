"""Learning tables' keys from DynamoDB, for a client that has no config."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from hashlib import blake2b

from botocore.exceptions import BotoCoreError, ClientError, ParamValidationError

from sunward.clients.deadlines import current_deadline
from sunward.core import (
    Caching,
    Index,
    KeyAttribute,
    Params,
    Request,
    Stage,
    Table,
    bare_name,
    code_of,
    shard_attribute,
)

logger = logging.getLogger("sunward")

REMEMBER_SECONDS = 300
"""A table can be deleted and made again with other keys."""
WHILE_DELETING_SECONDS = 5


class DiscoveredCatalog:
    def __init__(
        self,
        dynamodb: Stage,
        caching: Callable[[Table], Caching],
        on_learned: Callable[[Table, float], None],
    ) -> None:
        """`on_learned` takes each table that has been described, and the call's deadline."""
        self._dynamodb = dynamodb
        self._caching = caching
        self._on_learned = on_learned
        self._known: dict[str, tuple[float, Table | None]] = {}

    def get(self, name: str, /) -> Table | None:
        """Raises if the table cannot be described, as a write could then slip past the cache."""
        until, table = self._known.get(name, (0, None))
        if (now := time.monotonic()) < until:
            return table
        deadline, seconds = current_deadline(), REMEMBER_SECONDS
        try:
            # Half of the time, so that the call itself still has some.
            request = Request("DescribeTable", {"TableName": name}, (now + deadline) / 2)
            description = self._dynamodb.send(request).response["Table"]
        except ParamValidationError:
            return None
        except (ClientError, BotoCoreError) as error:
            code = code_of(error) if isinstance(error, ClientError) else ""
            if code in ("ResourceNotFoundException", "ValidationException"):
                self._known.pop(name, None)
                return None  # the caller's own request will say so
            if code == "AccessDeniedException":
                logger.warning("%r is not cached: that needs dynamodb:DescribeTable.", name)
                table = None
            elif not table:
                raise
        else:
            table = _table(description)
            table = replace(table, caching=self._caching(table))
            if going := description.get("TableStatus") == "DELETING":
                table = replace(table, caching=table.caching._replace(enabled=False))
            if going or table.deleting:
                seconds = WHILE_DELETING_SECONDS
            self._on_learned(table, deadline)
        self._known[name] = time.monotonic() + seconds, table
        return table

    def forget(self, name: str) -> None:
        """Describe it again when it is next used. What was known serves if that fails."""
        for alias, (_, table) in self._known.copy().items():
            if bare_name(alias) == bare_name(name):
                self._known[alias] = 0, table


def _table(description: Params) -> Table:
    types = {
        attribute["AttributeName"]: attribute["AttributeType"]
        for attribute in description["AttributeDefinitions"]
    }

    def key(keyed: Params, role: str) -> list[KeyAttribute]:
        names = [each["AttributeName"] for each in keyed["KeySchema"] if each["KeyType"] == role]
        return [KeyAttribute(name, types[name]) for name in names]

    def first(keyed: Params) -> tuple[KeyAttribute, KeyAttribute | None]:
        return key(keyed, "HASH")[0], next(iter(key(keyed, "RANGE")), None)

    described = description.get("GlobalSecondaryIndexes", ())
    deleting = {each["IndexName"] for each in described if each.get("IndexStatus") == "DELETING"}
    indexes = {
        each["IndexName"]: Index(
            each["IndexName"], *first(each), compound=len(key(each, "HASH")) > 1
        )
        for each in described
        if each["IndexName"] not in deleting
    }
    created = description.get("CreationDateTime")
    identity = (
        description.get("TableId"),
        created and created.timestamp(),
        description.get("TableStatus") == "DELETING",
        sorted(indexes),
    )
    return Table(
        description["TableName"],
        *first(description),
        description["TableArn"],
        indexes,
        streamed=False,
        generation=blake2b(repr(identity).encode(), digest_size=8).hexdigest().encode(),
        deleting=frozenset(deleting),
        # A stack's functions hide the stamps of its sharded indexes, and this client does not.
        shows_stamps=any(shard_attribute(name) in types for name in indexes),
    )
