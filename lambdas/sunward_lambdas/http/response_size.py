"""The response size limit: a Lambda may return 6 MB.

DynamoDB counts an item's bytes, not its JSON, so a batch or even a 1 MB page can outgrow that.
Asking for less is always allowed: the caller follows the cursor or the unprocessed keys.
"""

from collections.abc import Callable

from sunward.core import Params, add_requests, halves
from sunward_lambdas.http.call import Call
from sunward_lambdas.http.problems import response_too_large

MAX_RESPONSE_BYTES = 6_000_000


def read_within_limit(
    call: Call, operation: str, params: Params, render: Callable[[Params], bytes]
) -> bytes:
    left_over: Params = {}
    while True:
        response = call.send(operation, params)
        if left_over:
            add_requests(response.setdefault("UnprocessedKeys", {}), left_over)
        body = render(response)
        if is_within_limit(body):
            return body
        if response.get("Count", 0) > 1:
            params = {**params, "Limit": response["Count"] // 2}
        elif operation == "BatchGetItem" and all(parts := halves(params["RequestItems"])):
            params = {**params, "RequestItems": parts[0]}
            add_requests(left_over, parts[1])
        else:
            raise response_too_large()


def is_within_limit(body: bytes) -> bool:
    if len(body) * 3 < MAX_RESPONSE_BYTES:
        return True
    # The runtime puts the body in a JSON string, and may escape all that is not ASCII.
    not_ascii = len(body) - len(body.decode("ascii", "ignore"))
    escapes = body.count(b'"') + body.count(b"\\") + 2 * not_ascii
    return len(body) + escapes < MAX_RESPONSE_BYTES
