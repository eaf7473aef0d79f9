"""A region's REST API, and the functions behind it."""

from sunward_stacks.api.functions import (
    ControlFunction,
    Enrolment,
    SignInFunction,
    data_access,
    health_access,
)
from sunward_stacks.api.gateway import AccountLoggingRole, Gateway
