"""What both ends of the HTTP API share: its routes, headers and error codes, and a client."""

from sunward.protocol.api_client import ApiClient, region_in
from sunward.protocol.codes import PROBLEM_MEMBER, Code, GatewayCode
from sunward.protocol.headers import (
    CACHE_HEADER,
    FORWARD_HEADER,
    ID_HEADER,
    MAX_BODY_BYTES,
    OPERATION_HEADER,
    REGION_HEADER,
    TIME_HEADER,
)
from sunward.protocol.routes import (
    HEALTH_PROBE_KEY,
    SIGNED_IN_PREFIX,
    STAGE,
    Function,
    Permission,
    Route,
    policy_paths,
    routes_for,
    with_braces,
)
