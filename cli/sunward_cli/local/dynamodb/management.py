"""Table management that a script may not do, because the run could not go on after it."""

from collections.abc import Set
from functools import cache
from typing import Any

from botocore.model import ServiceModel
from botocore.session import get_session
from botocore.validate import ParamValidator

from sunward_cli.local.dynamodb.emulator import error_body

_STORES_SETTINGS = ("CreateTable", "UpdateTable", "UpdateTimeToLive")


def refuse(operation: str, params: Any, replicated: Set[str]) -> bytes | None:
    """The body of a 400, or None for a request that the emulator may have."""
    if not isinstance(params, dict):
        return None
    names = str(params.get("TableName")).split("/")  # it may be an ARN
    if (operation == "DeleteTable" or "ReplicaUpdates" in params) and replicated & set(names):
        message = "The config's tables and their replicas last as long as the local run."
        return error_body("AccessDeniedException", message)
    if operation in _STORES_SETTINGS and (mistake := _wrong_type(operation, params)):
        return error_body("SerializationException", mistake)
    return None


def _wrong_type(operation: str, params: dict[str, Any]) -> str | None:
    """The emulator would store it, and then fail at each write to the table."""
    shape = _model().operation_model(operation).input_shape
    assert shape
    mistakes = ParamValidator().validate(params, shape).generate_report().splitlines()
    return next((each for each in mistakes if each.startswith("Invalid type")), None)


@cache
def _model() -> ServiceModel:
    return get_session().get_service_model("dynamodb")
