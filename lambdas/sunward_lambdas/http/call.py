"""One HTTP request: what it holds, and its way to the pipeline."""

import re
from base64 import b64decode
from collections.abc import Collection, Mapping
from typing import Any

from aws_lambda_powertools.event_handler import Response

from sunward.core import WRITES, Clock, Params, Reply, Request, Stage
from sunward.protocol import (
    CACHE_HEADER,
    FORWARD_HEADER,
    ID_HEADER,
    MAX_BODY_BYTES,
    REGION_HEADER,
    TIME_HEADER,
    Code,
)
from sunward.runtime import Settings
from sunward_lambdas.http.headers import Headers, decoded
from sunward_lambdas.http.key_access import check_key_access
from sunward_lambdas.http.problems import Problem, quoted

Answer = Response[str]

MAX_SECONDS = 10.0
"""Waiting longer would help few callers, and would tie up a function for each."""

_ANSWERING_SECONDS = 0.5
_REQUEST_ID = re.compile(r"[\w-]{1,64}", re.ASCII)
_SECONDS = re.compile(r"[0-9]{1,4}(\.[0-9]{1,6})?")


class Call:
    def __init__(
        self,
        event: Mapping[str, Any],
        seconds_left: float,
        settings: Settings,
        pipeline: Stage,
        clock: Clock,
    ) -> None:
        self.event = event
        self.settings = settings
        self.headers = Headers(event)
        given_id = self._header(ID_HEADER, _REQUEST_ID)
        self.request_id: str = given_id or event["requestContext"]["requestId"]
        seconds = min(seconds_left - _ANSWERING_SECONDS, MAX_SECONDS)
        if asked := self._header(TIME_HEADER, _SECONDS):
            # The caller's clock has been running through any cold start.
            waited = clock.time() - event["requestContext"]["requestTimeEpoch"] / 1000
            seconds = min(seconds, float(asked) - max(waited, 0))
        self.deadline = clock.monotonic() + seconds
        self.route = "unknown"
        self.table: str | None = None
        self.wrote = False
        self.reply: Reply | None = None
        self._pipeline = pipeline

    def _header(self, name: str, form: re.Pattern[str]) -> str | None:
        return next(filter(form.fullmatch, reversed(self.headers.values(name))), None)

    def body(self) -> bytes:
        text = self.event.get("body") or ""
        sent = b64decode(text) if self.event.get("isBase64Encoded") else text.encode()
        body = decoded(sent, self.headers, MAX_BODY_BYTES)
        if len(body) > MAX_BODY_BYTES:
            size = f"{len(body):,} bytes" if body is sent else "over 4 MB once decompressed"
            raise Problem(
                Code.REQUEST_TOO_LARGE, f"The body is {size}.", "Keep a request under 4 MB."
            )
        return body

    def parameters(self, known: Collection[str]) -> dict[str, str]:
        """The query string. A misspelt parameter must not turn a query into a scan."""
        given = {}
        for typed, values in (self.event.get("multiValueQueryStringParameters") or {}).items():
            name = typed.strip().lower()
            if name.startswith("x-amz-"):  # a presigned URL's signature
                continue
            if name not in known:
                hint = f"Use {', '.join(known)}." if known else "It takes none."
                detail = f"This route has no parameter {quoted(typed)}."
                raise Problem(Code.INVALID_PARAMETER, detail, hint)
            if len(values) > 1 or name in given:
                raise Problem(Code.INVALID_PARAMETER, f"{name} is given twice.", "Give it once.")
            given[name] = values[0]
        return given

    def checked_request(self, operation: str, params: Params) -> Request:
        """Raises if this caller may not make it."""
        check_key_access(self.event, self.settings, operation, params)
        forward = "never" not in self.headers.words(FORWARD_HEADER)
        use_cache = self.headers.allow_cache
        return Request(
            operation, params, self.deadline, use_cache, self.request_id, forward=forward
        )

    def send(self, operation: str, params: Params) -> Params:
        request = self.checked_request(operation, params)
        self.wrote = operation in WRITES
        self.reply = self._pipeline.send(request)
        return self.reply.response

    def answer(
        self,
        status: int,
        body: bytes = b"",
        content_type: str = "application/json",
        headers: Mapping[str, str] | None = None,
    ) -> Answer:
        every = {
            REGION_HEADER: self.reply.region if self.reply else self.settings.region,
            ID_HEADER: self.request_id,
            **(headers or {}),
        }
        if self.reply and not self.wrote:
            every[CACHE_HEADER] = self.reply.cache
        return Response(status, content_type if body else None, body.decode(), every)
