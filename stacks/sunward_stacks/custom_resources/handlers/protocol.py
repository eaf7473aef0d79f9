"""CloudFormation's side of a custom resource."""

import json
import logging
import time
import urllib.request
from collections.abc import Callable, Mapping
from typing import Any

from botocore.exceptions import ClientError

Action = Callable[[Mapping[str, str]], dict[str, str]]
"""From a resource's properties to its attributes."""

_PATIENCE_SECONDS = 120
_PAUSE_SECONDS = 5


class NotReady(Exception):
    """What the action needs may yet appear."""


def answer(event: Mapping[str, Any], action: Action) -> None:
    """Run the action on a create or an update, and report how it went. A delete undoes nothing."""
    outcome: dict[str, Any] = {"Status": "SUCCESS"}
    try:
        if event["RequestType"] != "Delete":
            outcome["Data"] = _patiently(action, event["ResourceProperties"])
    except Exception as error:  # unreported, it would leave the deploy hanging
        logging.exception("%s failed", event["LogicalResourceId"])
        outcome = {"Status": "FAILED", "Reason": str(error)[:1000]}
    _send(event, outcome)


def _patiently(action: Action, properties: Mapping[str, str]) -> dict[str, str]:
    """A new role or policy takes some seconds to work, and until then gives all sorts of errors."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            return action(properties)
        except (ClientError, NotReady):
            if time.monotonic() >= deadline:
                raise
            time.sleep(_PAUSE_SECONDS)


def _send(event: Mapping[str, Any], outcome: Mapping[str, Any]) -> None:
    body = {
        **outcome,
        **{key: event[key] for key in ("StackId", "RequestId", "LogicalResourceId")},
        "PhysicalResourceId": event.get("PhysicalResourceId", event["LogicalResourceId"]),
    }
    request = urllib.request.Request(
        event["ResponseURL"],
        method="PUT",
        data=json.dumps(body).encode(),
        headers={"Content-Type": ""},  # the URL is signed for none, and urllib would add one
    )
    urllib.request.urlopen(request, timeout=30).close()
