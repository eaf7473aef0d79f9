"""The control function, which alone writes the control table.

Besides API Gateway's events it takes `{"task": "tick"}` each minute, and from each deploy
`{"task": "enrol", "url": …, "arn": …}`.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import orjson
from aws_lambda_powertools.utilities.typing import LambdaContext
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session, get_session

from sunward.core import concurrently, may_have_applied
from sunward.ownership import Address, RowChanged
from sunward.ownership.handover import AlreadyDraining, NotOwner, SuccessorNotReady
from sunward.runtime import PRIMARY, EmbeddedMetrics, Settings, load_settings
from sunward_lambdas.control import STATUS_PATH, ClusterFailed, Driver, RoutingControls
from sunward_lambdas.http import RETRY_SOON, Answer, Call, Document, HttpHandler, Problem, Route
from sunward_lambdas.logs import logger

_SEE_STATUS = "See `sunward status`."


class Control:
    def __init__(self, settings: Settings, session: Session) -> None:
        self._metrics = EmbeddedMetrics(settings.name)
        self._driver = Driver(settings, session, self._metrics)
        self.door = control_door(self._driver, self._metrics)

    def handle(self, event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
        try:
            match event.get("task"):
                case "tick":
                    self._driver.tick(context.get_remaining_time_in_millis() / 1000)
                case "enrol":
                    self._driver.enrol(Address(event["url"], event["arn"]))
                case _:
                    return self.door.handle(event, context)
        finally:
            self._metrics.flush()
        return {}


@cache
def _control() -> Control:
    return Control(load_settings(), get_session())


def handler(event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
    return _control().handle(event, context)


def control_door(driver: Driver, metrics: EmbeddedMetrics) -> HttpHandler:
    changes = {
        "begin": _begin,
        "advance": _advance,
        "cancel": _cancel,
        "force": _force,
        "steer": _steer,
    }
    routes = [
        Route("GET", STATUS_PATH, partial(_status, driver)),
        Route("GET", "/admin/control/layout", _layout),
        Route("GET", "/admin/control/routing-controls", partial(_routing_controls, driver)),
        *(
            Route("POST", f"/admin/control/{name}", partial(_change, change, driver))
            for name, change in changes.items()
        ),
    ]
    return HttpHandler(routes, driver.settings, driver.assembly.raw(), metrics)


def _status(driver: Driver, call: Call) -> Answer:
    others = [region for region in call.settings.regions if region != call.settings.region]
    lags = dict(zip(others, concurrently(driver.peers.replication_lag, others), strict=True))
    return call.answer(200, orjson.dumps({**_view(driver), "replication_lag": lags}))


def _layout(call: Call) -> Answer:
    """The settings that say where data is, for `sunward check --live`."""
    settings = call.settings
    shards = {
        table.name: {name: index.shards for name, index in table.indexes.items()}
        for table in settings.tables.values()
    }
    layout = {
        "data_region": settings.data_region,
        "homes": settings.routing.homes,
        "shards": shards,
    }
    return call.answer(200, orjson.dumps(layout))


def _routing_controls(driver: Driver, call: Call) -> Answer:
    with _controls(driver) as controls:
        return call.answer(200, orjson.dumps({"on": controls.on()}))


@contextmanager
def _controls(driver: Driver) -> Iterator[RoutingControls]:
    if not driver.controls:
        hint = "Set routing.route53.recovery_controller."
        raise Problem("not_supported", "There are no routing controls.", hint)
    try:
        yield driver.controls
    except ClusterFailed as error:
        raise Problem("unavailable", str(error), "Try again.", RETRY_SOON) from None


def _view(driver: Driver) -> dict[str, Any]:
    states, routing = driver.view().states, driver.settings.routing
    return {
        "region": driver.settings.region,
        "time": time.time(),
        "write_mode": routing.write_mode,
        "has_schedule": bool(routing.schedule),
        "has_routing_controls": bool(driver.controls),
        "scopes": {
            scope: states[scope].document() if scope in states else None
            for scope in routing.first_owners
        },
    }


def _change(change: Callable[[Driver, Call], None], driver: Driver, call: Call) -> Answer:
    if not call.settings.routing.first_owners:
        hint = 'Set write_mode to "one-region" or "your-region".'
        raise Problem("not_supported", "Every region writes, so nothing has an owner.", hint)
    try:
        change(driver, call)
        return call.answer(200, orjson.dumps(_view(driver)))
    except NotOwner as error:
        raise Problem("wrong_owner", str(error), "Ask its owner.", owner=error.owner) from None
    except AlreadyDraining as error:
        raise Problem("conflict", str(error), "Let that finish, or cancel it.") from None
    except SuccessorNotReady as error:
        hint = f"The handover was refused, and writes were never paused. {_SEE_STATUS}"
        raise Problem("conflict", str(error), hint) from None
    except RowChanged:
        detail = "Ownership changed meanwhile."
        raise Problem("conflict", detail, f"Try again. {_SEE_STATUS}", RETRY_SOON) from None
    except (ClientError, BotoCoreError) as error:
        if may_have_applied(error):
            detail = "The control table did not answer, and may have changed."
            raise Problem("outcome_unknown", detail, _SEE_STATUS) from None
        raise


def _begin(driver: Driver, call: Call) -> None:
    body = Document(call, "scopes", "to")
    scopes, successor = _scopes(body, call), body.choice("to", call.settings.regions)
    driver.begin(scopes, successor)
    _record(call, "Began a handover.", scopes=scopes, to=successor)


def _advance(driver: Driver, call: Call) -> None:
    driver.advance()


def _cancel(driver: Driver, call: Call) -> None:
    scopes = _scopes(Document(call, "scopes"), call)
    driver.handovers.cancel(scopes)
    _record(call, "Cancelled a handover.", scopes=scopes)


def _force(driver: Driver, call: Call) -> None:
    scopes = _scopes(Document(call, "scopes"), call)
    driver.handovers.force(scopes)
    _record(call, "Forced a handover.", scopes=scopes)


def _steer(driver: Driver, call: Call) -> None:
    with _controls(driver) as controls:
        view = driver.view()
        owner = view.states[PRIMARY].owner if PRIMARY in view.states else None
        if owner != call.settings.region:
            raise Problem("wrong_owner", "This region is not the owner.", _SEE_STATUS, owner=owner)
        driver.take_controls(controls, view)
    _record(call, "Moved the routing controls.")


def _scopes(body: Document, call: Call) -> list[str]:
    return body.choices("scopes", call.settings.routing.first_owners)


def _record(call: Call, message: str, **more: object) -> None:
    caller = call.event["requestContext"]["identity"].get("userArn")
    logger.info(message, extra={"id": call.request_id, "caller": caller, **more})
