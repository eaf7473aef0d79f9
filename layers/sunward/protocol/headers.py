"""The headers that Sunward adds to HTTP, and the limit on a body."""

CACHE_HEADER = "X-Cache"
REGION_HEADER = "Sunward-Region"
"""The region whose table served the request."""
FORWARD_HEADER = "Sunward-Forward"
"""With `never`, a non-owner refuses the request instead of forwarding it."""
ID_HEADER = "Sunward-Request-Id"
OPERATION_HEADER = "Sunward-Operation"
"""Names the operation, since API Gateway does not promise to pass X-Amz-Target on."""
TIME_HEADER = "Sunward-Timeout"
"""Seconds to answer in."""

MAX_BODY_BYTES = 4 * 1024 * 1024
"""As base64, with the rest of the event, this still fits Lambda's 6 MB."""
