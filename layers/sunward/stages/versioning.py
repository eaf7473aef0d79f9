"""The stage that gives each write of a versioned table a new version.

It follows the retries, so each attempt has a version of its own. Otherwise an attempt that landed
late could bring back a version that another write had replaced.
"""

import os
from collections.abc import Iterable
from hashlib import blake2b

from sunward.core.clock import Clock
from sunward.core.errors import TokenMismatch
from sunward.core.hidden import with_hidden
from sunward.core.operations import WRITES, tables_in
from sunward.core.pipeline import Reply, Request, Stage
from sunward.core.schema import Table
from sunward.core.versions import UNIQUE_BYTES, VERSION, make_version

_TOKEN_SECONDS = 600
"""How long DynamoDB honours a `ClientRequestToken`."""


class VersioningStage:
    def __init__(
        self, following: Stage, tables: Iterable[Table], region: str, clock: Clock
    ) -> None:
        self._following = following
        self._tables = {table.name: table for table in tables}
        self._region = region
        self._clock = clock

    def send(self, request: Request) -> Reply:
        params = request.params
        if request.operation not in WRITES or self._tables.keys().isdisjoint(tables_in(params)):
            return self._following.send(request)
        if "ClientRequestToken" in params:
            return self._send_transaction(request, params["ClientRequestToken"])
        return self._send_as(request, os.urandom(UNIQUE_BYTES))

    def _send_transaction(self, request: Request, token: str) -> Reply:
        """DynamoDB refuses a repeat that differs at all, so the version comes from the token.

        It comes from the time too, as a token that has expired may be used for another write. So
        a repeat may need the version of the period before.
        """
        period = int(self._clock.time() // _TOKEN_SECONDS)
        try:
            return self._send_as(request, _derived(token, period))
        except TokenMismatch:
            return self._send_as(request, _derived(token, period - 1))

    def _send_as(self, request: Request, unique: bytes) -> Reply:
        version = make_version(self._region, unique)
        versioned = with_hidden(request, self._tables, lambda *_: {VERSION: {"S": version}})
        reply = self._following.send(versioned)
        reply.version = version
        return reply


def _derived(token: str, period: int) -> bytes:
    return blake2b(ascii((token, period)).encode(), digest_size=UNIQUE_BYTES).digest()
