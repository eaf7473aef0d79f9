"""What both ends of the HTTP API share: its routes, headers and error codes, and a client."""

from sunward.protocol.api_client import (
    FORWARD_HEADER,
    ID_HEADER,
    MAX_BODY_BYTES,
    OPERATION_HEADER,
    TIME_HEADER,
    ApiClient,
    region_in,
)
