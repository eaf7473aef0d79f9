"""One HTTP request: reads its input, calls the pipeline and builds the response."""

import re
from codecs import BOM_UTF8
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import orjson
from botocore.exceptions import ClientError

from sunward.core import WRITES, Clock, Params, Reply, Request, Stage
from sunward.protocol import (
    Caller,
    Code,
    Function,
    Header,
    function_cors,
    source_headers,
)
from sunward.runtime import Settings
from sunward_lambdas.http.bodies import read_body
from sunward_lambdas.http.headers import Headers
from sunward_lambdas.http.index_names import hide_in_error, hide_in_response
from sunward_lambdas.http.key_access import KeyAccess
from sunward_lambdas.http.problems import Problem, quoted

MAX_SECONDS = 10.0
"""The longest that a request may take. Longer would help few callers, and tie up functions."""

_ANSWERING_SECONDS = 0.5
"""The part of the function's time that is kept for writing the answer."""
_REQUEST_ID = re.compile(r"[\w-]{1,64}", re.ASCII)
_SECONDS = re.compile(r"[0-9]{1,4}(\.[0-9]{1,6})?")


class Answer(NamedTuple):
    """An HTTP response."""

    status: int
    headers: Mapping[str, str]
    body: bytes


class Call:
    """One HTTP request, as a view sees it. It keeps the last reply, for the answer's headers."""

    def __init__(
        self,
        event: Mapping[str, Any],
        seconds_left: float,
        settings: Settings,
        key_access: KeyAccess,
        pipeline: Stage,
        clock: Clock,
    ) -> None:
        self.event = event
        self.settings = settings
        self.headers = Headers(event)
        given_id = self._header(Header.ID, _REQUEST_ID)
        self.request_id: str = given_id or event["requestContext"]["requestId"]
        seconds = min(seconds_left - _ANSWERING_SECONDS, MAX_SECONDS)
        self._received_at: float = event["requestContext"].get("requestTimeEpoch", 0) / 1000
        if asked := self._header(Header.TIMEOUT, _SECONDS):
            # The caller has been waiting since API Gateway got the request, through any cold start.
            waited = clock.time() - self._received_at
            seconds = min(seconds, float(asked) - max(waited, 0))
            if before := self._header(Header.WAITED, _SECONDS):  # only a forward sends this
                self._received_at -= min(float(before), Function.API.timeout)
        self.deadline = clock.monotonic() + seconds
        self.route = "unknown"
        self.table: str | None = None
        self.sent_write = False
        self.reply: Reply | None = None
        self._key_access = key_access
        self._pipeline = pipeline

    def _header(self, name: str, form: re.Pattern[str]) -> str | None:
        """The header's last value that has this form. Any other value is ignored."""
        return next(filter(form.fullmatch, reversed(self.headers.values(name))), None)

    def body(self) -> bytes:
        return read_body(self.event, self.headers)

    def json(self, empty: bytes = b"") -> Any:
        """The body, parsed. `empty` is the JSON to use if there is no body."""
        try:
            return orjson.loads(self.body().removeprefix(BOM_UTF8) or empty)
        except ValueError as error:
            detail = f"The body cannot be read: {error}."
            raise Problem(Code.MALFORMED_JSON, detail, "Send UTF-8 JSON.") from None

    def parameters(self, known: Collection[str]) -> dict[str, str]:
        return {name: values[0] for name, values in self.parameter_lists(known).items()}

    def parameter_lists(
        self, known: Collection[str], repeatable: str | None = None
    ) -> dict[str, list[str]]:
        """The values of each parameter in the query string.

        An unknown parameter is refused, so that a misspelt `key` cannot turn a query into a scan.
        """
        given = {}
        for typed, values in (self.event.get("multiValueQueryStringParameters") or {}).items():
            name = typed.strip().lower()
            if name.startswith("x-amz-"):  # a presigned URL's signature
                continue
            if name not in known:
                hint = f"Use {', '.join(known)}." if known else "It takes none."
                detail = f"This route has no parameter {quoted(typed)}."
                raise Problem(Code.INVALID_PARAMETER, detail, hint)
            if (len(values) > 1 and name != repeatable) or name in given:
                raise Problem(Code.INVALID_PARAMETER, f"{name} is given twice.", "Give it once.")
            given[name] = values
        return given

    @cached_property
    def caller(self) -> Caller:
        """Who signed the request. Raises `Problem` if API Gateway did not say."""
        if not (arn := (self.event["requestContext"].get("identity") or {}).get("userArn")):
            hint = "Sign the request, and keep IAM authorisation on the gateway's route."
            raise Problem(Code.FORBIDDEN, "API Gateway did not say who the caller is.", hint)
        return Caller(arn)

    def checked_request(self, operation: str, params: Params, keep_stamp: bool = False) -> Request:
        """Builds a request for the pipeline. Raises `Problem` if the caller may not make it."""
        self._key_access.check(self.caller, operation, params)
        return Request(
            operation,
            params,
            self.deadline,
            self.headers.allow_cache,
            self.request_id,
            forward="never" not in self.headers.words(Header.FORWARD),
            caller_retries="caller" in self.headers.words(Header.RETRY),
            is_comparison="comparison" in self.headers.words(Header.PURPOSE),
            keep_stamp=keep_stamp,
            received_at=self._received_at,
            token_owner=self.caller.sign_in or self._header(Header.TOKEN_OWNER, _REQUEST_ID) or "",
        )

    def send(self, operation: str, params: Params) -> Params:
        """Checks the caller's access, sends the operation, and returns DynamoDB's response."""
        return self.send_checked(self.checked_request(operation, params))

    def send_checked(self, request: Request) -> Params:
        """Sends a request from `checked_request`, or a copy that asks for only a part of it."""
        self.sent_write = request.operation in WRITES
        try:
            self.reply = self._pipeline.send(request)
        except ClientError as error:
            if self.caller.is_signed_in:
                hide_in_error(error)
            raise
        if self.caller.is_signed_in:
            hide_in_response(self.reply.response)
        return self.reply.response

    @property
    def version(self) -> str | None:
        """The version of the item that was last read or written."""
        return self.reply.version if self.reply else None

    def answer(
        self,
        status: int,
        body: bytes = b"",
        content_type: str = "application/json",
        headers: Mapping[str, str] | None = None,
    ) -> Answer:
        """Builds the response, adding Sunward's own headers and the CORS headers."""
        every = {Header.REGION: self.settings.region, Header.ID: self.request_id, **(headers or {})}
        if origins := self.settings.api.cors_origins:
            every |= function_cors(origins, self.headers.text("Origin"))
        if self.reply:
            every |= source_headers(self.reply, is_read=not self.sent_write)
        if body:
            every.setdefault("Content-Type", content_type)
        return Answer(status, every, body)
