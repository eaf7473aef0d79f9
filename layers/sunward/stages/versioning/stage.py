"""The stage that gives each write a new version, and gives removals their hidden attributes.

It follows the throttle stage, so each retry has a version of its own. Otherwise an attempt that
landed late could bring back a version that another write had replaced.
"""

import os
from collections.abc import Iterable
from hashlib import blake2b

from sunward.core.clock import Clock
from sunward.core.errors import InvalidRequest, TokenMismatch
from sunward.core.hidden import quotes_request, removals_in, with_hidden
from sunward.core.operations import TOKEN_SECONDS, WRITES, tables_in
from sunward.core.pipeline import Reply, Request, Stage
from sunward.core.schema import Table
from sunward.core.values import Item
from sunward.core.versions import UNIQUE_BYTES, VERSION, make_version


class VersioningStage:
    def __init__(
        self, following: Stage, tables: Iterable[Table], region: str, clock: Clock
    ) -> None:
        """`tables` are the tables that have hidden attributes."""
        self._following = following
        self._tables = {table.name: table for table in tables}
        self._versioned = {name: table for name, table in self._tables.items() if table.versioned}
        self._region = region
        self._clock = clock

    def send(self, request: Request) -> Reply:
        params = request.params
        if request.operation not in WRITES:
            return self._following.send(request)
        if self._versioned.keys().isdisjoint(tables_in(params)):
            return self._send_with(request, {})
        if "ClientRequestToken" in params:
            return self._send_transaction(request, params["ClientRequestToken"])
        return self._send_as(request, os.urandom(UNIQUE_BYTES))

    def _send_transaction(self, request: Request, token: str) -> Reply:
        """Sends a transaction with a version that is derived from its token and the time.

        DynamoDB refuses a repeat that differs at all, so the version cannot be random. The time is
        included because an expired token may be used again for another write. A repeat may
        therefore need the version of the period before.
        """
        period = int(self._clock.time() // TOKEN_SECONDS)
        try:
            return self._send_as(request, _derived(token, period))
        except TokenMismatch:
            return self._send_as(request, _derived(token, period - 1))

    def _send_as(self, request: Request, unique: bytes) -> Reply:
        """Sends the write with the version that is made from `unique`."""
        version = make_version(self._region, unique)
        attribute = {VERSION: {"S": version}}
        versioned = with_hidden(request, self._versioned, lambda *_: attribute)
        try:
            reply = self._send_with(versioned, attribute)
        except InvalidRequest as error:
            if not quotes_request(error):
                raise
            return self._following.send(request)
        reply.version = version
        return reply

    def _send_with(self, request: Request, version: Item) -> Reply:
        """Sends a write in which only the removals still lack their hidden attributes."""
        if not (removals := removals_in(request, self._tables)):
            return self._following.send(request)
        from sunward.stages.versioning.removals import Removals

        return Removals(self._following, request, removals, self._tables, version).send()


def _derived(token: str, period: int) -> bytes:
    return blake2b(ascii((token, period)).encode(), digest_size=UNIQUE_BYTES).digest()
