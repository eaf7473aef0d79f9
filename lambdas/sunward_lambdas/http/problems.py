"""Refusals and failures, as REST callers see them."""

from collections.abc import Mapping

from botocore.exceptions import BotoCoreError, ClientError

from sunward.core import (
    Diagnosis,
    HandingOver,
    InvalidRequest,
    ItemCollectionFull,
    Refusal,
    TransactionConflict,
    WriteConflict,
    WrongOwner,
    code_of,
    details,
    diagnose,
    may_have_applied,
    message_of,
    status_of,
)
from sunward.protocol import PROBLEM_MEMBER, Code, plain_item

RETRY_SOON = {"Retry-After": "1"}


class Problem(Exception):
    def __init__(
        self,
        code: Code,
        detail: str,
        hint: str,
        headers: Mapping[str, str] | None = None,
        **more: object,
    ) -> None:
        super().__init__(code)
        self.code = code
        self.detail = detail
        self.hint = hint
        self.headers = headers or {}
        self.more = more
        """Further members of the body."""


def shortened(text: str) -> str:
    return text if len(text) <= 100 else text[:100] + "…"


def quoted(text: str) -> str:
    """A caller's text, safe and short enough to repeat in a message."""
    return repr(shortened(text))


def response_too_large() -> Problem:
    detail = "The answer is over the 6 MB that a function can return."
    hint = "Ask for fewer items, or through /dynamodb for fewer attributes."
    return Problem(Code.RESPONSE_TOO_LARGE, detail, hint)


def problem_from(error: ClientError | BotoCoreError, *, sent_write: bool) -> Problem:
    if sent_write and may_have_applied(error):
        return Problem(
            Code.OUTCOME_UNKNOWN,
            "The write was sent, but no answer came. It may or may not have been applied.",
            "Unless it is safe to repeat, first read the item with consistent=true.",
        )
    if isinstance(error, ClientError) and status_of(error) < 500:
        return _refused(error)
    code, detail = Code.UNAVAILABLE, "DynamoDB did not answer."
    if isinstance(error, Refusal):
        code = Code.HANDING_OVER if isinstance(error, HandingOver) else code
        detail = message_of(error)
    return Problem(code, detail, "Nothing changed. Try again.", RETRY_SOON)


def _refused(error: ClientError) -> Problem:
    message = message_of(error)
    if diagnosis := diagnose(error):
        return _throttled([diagnosis, *diagnosis.others])
    if details(error).get(PROBLEM_MEMBER) == Code.RESPONSE_TOO_LARGE:  # from the owner
        return response_too_large()
    if isinstance(error, WrongOwner):
        hint = "Send it there, or without Sunward-Forward."
        return Problem(Code.WRONG_OWNER, message, hint, owner=error.owner)
    if isinstance(error, TransactionConflict | WriteConflict):
        rival = "Another region" if isinstance(error, WriteConflict) else "A transaction"
        detail = f"{rival} is working on this item."
        return Problem(Code.CONFLICT, detail, "Nothing changed. Try again.", RETRY_SOON)
    if isinstance(error, ItemCollectionFull):
        detail = "This partition key holds the 10 GB that a table with a local index allows."
        return Problem(Code.ITEM_COLLECTION_FULL, detail, "Delete items, or use another key.")
    if isinstance(error, InvalidRequest) and "item size" in message.lower():  # no error code for it
        return Problem(Code.ITEM_TOO_LARGE, message, "Keep an item under 400 KB.")
    if isinstance(error, InvalidRequest):
        return Problem(Code.INVALID_REQUEST, message, "Correct the request.")
    return Problem(
        Code.MISCONFIGURED,
        message if "Region" in details(error) else f"DynamoDB answered {code_of(error)}.",
        "Check that the last deploy finished, and that the table exists in this region.",
    )


def _throttled(causes: list[Diagnosis]) -> Problem:
    fields = ("table", "index", "access", "limit", "reason", "remedy")
    return Problem(
        Code.THROTTLED,
        " ".join(cause.explanation for cause in causes),
        " ".join(["Nothing changed. Try again later.", *(cause.remedy for cause in causes)]),
        RETRY_SOON,
        causes=[
            {name: getattr(cause, name) for name in fields}
            | {"key": cause.key and plain_item(cause.key)}
            for cause in causes
        ],
    )
