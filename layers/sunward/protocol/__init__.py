"""What both ends of the HTTP API share: its routes, headers and error codes, and a client."""

from sunward.protocol.api_client import ApiClient, region_in
from sunward.protocol.codes import PROBLEM_MEMBER, Code, GatewayCode
from sunward.protocol.headers import MAX_BODY_BYTES, Header
from sunward.protocol.routes import (
    HEALTH_PROBE_KEY,
    SIGNED_IN_PREFIX,
    STAGE,
    Function,
    Permission,
    Route,
    with_braces,
)
