"""A region's REST API, and the functions behind it."""

from sunward_stacks.api.control import ControlFunction, Enrolment
from sunward_stacks.api.functions import (
    SignInFunction,
    admin_function,
    api_function,
    data_access,
    health_function,
)
from sunward_stacks.api.gateway import Gateway
from sunward_stacks.api.logging_role import AccountLoggingRole
