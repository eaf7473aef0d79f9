"""Builds the answers of /dynamodb, in DynamoDB's format and within Lambda's size limit."""

from botocore.exceptions import ClientError

from sunward.core import Params, Refusal, ReturnValuesTooLarge, code_of, status_of
from sunward.protocol import (
    CONTENT_TYPE,
    PROBLEM_MEMBER,
    Code,
    error_fields,
    relay_headers,
    render_error,
    sdk_exception,
)
from sunward_lambdas.http import (
    RETRY_SOON,
    Answer,
    Call,
    Problem,
    answer_problem,
    answer_within_limit,
    response_too_large,
)


def answer_read(call: Call, body: bytes) -> Answer:
    headers = relay_headers(call.version, read_your_writes=None)
    if answer := answer_within_limit(call, 200, body, CONTENT_TYPE, headers):
        return answer
    raise response_too_large()


def answer_write(call: Call, operation: str, body: bytes) -> Answer:
    """Answers a write that succeeded. If the response is too large, the error says what applied."""
    from_the_owner = call.reply and call.reply.read_your_writes
    headers = relay_headers(call.version, from_the_owner or call.settings.read_your_writes)
    if answer := answer_within_limit(call, 200, body, CONTENT_TYPE, headers):
        return answer
    if operation == "BatchWriteItem":
        detail = "Part of the batch was applied, and the list of the rest is over 6 MB."
        raise Problem(Code.OUTCOME_UNKNOWN, detail, "Send it all again, in smaller batches.")
    fields = {
        "message": "The write was applied, but the values that it returned are over the 6 MB that "
        "a function can return. Do not repeat it. Read the item with a projection.",
        PROBLEM_MEMBER: Code.RESPONSE_TOO_LARGE,
    }
    return _error(call, ReturnValuesTooLarge.code, 400, fields)


def answer_error(call: Call, error: ClientError) -> Answer:
    """Passes on an error from DynamoDB or from a stage, with its own code, status and members."""
    retry = isinstance(error, Refusal) and status_of(error) == 503
    return _error(call, code_of(error), status_of(error), error_fields(error), retry)


def as_dynamodb_error(call: Call, problem: Problem) -> Answer:
    """Answers one of the API's own problems as an exception that a DynamoDB SDK can read."""
    exception, message = sdk_exception(problem.code), f"{problem.detail} {problem.hint}"
    if problem.code is Code.UNSUPPORTED_MEDIA_TYPE:  # an HTTP-level error, which keeps its 415
        problem.more |= {"__type": exception, "message": message}
        return answer_problem(call, problem)
    fields = {"message": message, PROBLEM_MEMBER: problem.code}
    if problem.code is Code.UNAVAILABLE:
        fields["Region"] = call.settings.region
        return _error(call, exception, 503, fields, retry=True)
    is_failure = problem.code in (Code.INTERNAL_ERROR, Code.OUTCOME_UNKNOWN)
    return _error(call, exception, problem.status if is_failure else 400, fields)


def _error(call: Call, exception: str, status: int, fields: Params, retry: bool = False) -> Answer:
    body, headers = render_error(exception, fields), RETRY_SOON if retry else {}
    if answer := answer_within_limit(call, status, body, CONTENT_TYPE, headers):
        return answer
    detail = f"DynamoDB answered {exception}, with more than the 6 MB a function can return."
    hint = "Nothing changed. Leave out ReturnValuesOnConditionCheckFailure."
    return as_dynamodb_error(call, Problem(Code.RESPONSE_TOO_LARGE, detail, hint))
