"""Refusals and failures, as REST callers see them."""

from collections.abc import Mapping

from botocore.exceptions import BotoCoreError, ClientError

from sunward.core import (
    HANDING_OVER,
    REFUSALS,
    WRONG_OWNER,
    Diagnosis,
    code_of,
    details,
    diagnose,
    may_have_applied,
    message_of,
    status_of,
)

STATUS = {
    "malformed_json": 400,
    "invalid_key": 400,
    "invalid_item": 400,
    "item_too_deep": 400,
    "invalid_parameter": 400,
    "invalid_cursor": 400,
    "invalid_request": 400,
    "forbidden": 403,
    "unknown_route": 404,
    "unknown_table": 404,
    "unknown_index": 404,
    "item_not_found": 404,
    "method_not_allowed": 405,
    "conflict": 409,
    "not_supported": 409,
    "item_exists": 412,
    "precondition_failed": 412,
    "item_too_large": 413,
    "request_too_large": 413,
    "response_too_large": 413,
    "unsupported_media_type": 415,
    "wrong_owner": 421,
    "throttled": 429,
    "misconfigured": 502,
    "handing_over": 503,
    "unavailable": 503,
    "outcome_unknown": 504,
}
"""Every code. Callers branch on these, so one is never renamed."""

RETRY_SOON = {"Retry-After": "1"}

PROBLEM_MEMBER = "Problem"
"""In an error of /dynamodb that is Sunward's and not DynamoDB's, this member holds the code."""

APPLIED_BUT_TOO_LARGE = "ReturnValuesTooLargeException"
"""The one error of /dynamodb that follows a successful write. No SDK retries it."""


class Problem(Exception):
    def __init__(
        self,
        code: str,
        detail: str,
        hint: str,
        headers: Mapping[str, str] | None = None,
        **more: object,
    ) -> None:
        super().__init__(code)
        self.code = code
        self.status = STATUS[code]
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
    return Problem("response_too_large", detail, hint)


def problem_from(error: ClientError | BotoCoreError, *, wrote: bool) -> Problem:
    """What to tell the caller when the pipeline raises."""
    if wrote and may_have_applied(error):
        return Problem(
            "outcome_unknown",
            "The write was sent, but no answer came. It may or may not have been applied.",
            "Unless it is safe to repeat, first read the item with consistent=true.",
        )
    if isinstance(error, ClientError) and status_of(error) < 500:
        return _refused(error)
    code, detail = "unavailable", "DynamoDB did not answer."
    if isinstance(error, ClientError) and code_of(error) in REFUSALS:
        code, detail = "handing_over" if code_of(error) == HANDING_OVER else code, message_of(error)
    return Problem(code, detail, "Nothing changed. Try again.", RETRY_SOON)


def _refused(error: ClientError) -> Problem:
    code, message = code_of(error), message_of(error)
    if diagnosis := diagnose(error):
        return _throttled([diagnosis, *diagnosis.others])
    if details(error).get(PROBLEM_MEMBER) == "response_too_large":  # from the owner
        return response_too_large()
    if code == WRONG_OWNER:
        hint = "Send it there, or without Sunward-Forward."
        return Problem("wrong_owner", message, hint, owner=details(error)["Owner"])
    if code == "TransactionConflictException":
        detail = "A transaction is working on this item."
        return Problem("conflict", detail, "Nothing changed. Try again.", RETRY_SOON)
    if code == "ValidationException" and "item size" in message.lower():
        return Problem("item_too_large", message, "Keep an item under 400 KB.")
    if code == "ValidationException":
        return Problem("invalid_request", message, "Correct the request.")
    return Problem(
        "misconfigured",
        message if "Region" in details(error) else f"DynamoDB answered {code}.",
        "Check that the last deploy finished, and that the table exists in this region.",
    )


def _throttled(causes: list[Diagnosis]) -> Problem:
    fields = ("table", "index", "access", "limit", "reason", "remedy")
    return Problem(
        "throttled",
        " ".join(cause.explanation for cause in causes),
        " ".join(["Nothing changed. Try again later.", *(cause.remedy for cause in causes)]),
        RETRY_SOON,
        causes=[{name: getattr(cause, name) for name in fields} for cause in causes],
    )
