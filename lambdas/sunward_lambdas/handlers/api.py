"""The API function: the REST routes, DynamoDB's own protocol, and discovery for clients."""

import os
from base64 import b64encode
from functools import cache, partial
from typing import Any

import orjson
from aws_lambda_powertools.utilities.typing import LambdaContext
from botocore.session import Session, get_session

from sunward.runtime import Assembly, EmbeddedMetrics, Settings, load_settings
from sunward.stages.naming import aliases_of
from sunward_lambdas.dynamodb import DynamoDBViews, refuse
from sunward_lambdas.http import Answer, Call, HttpHandler, Route
from sunward_lambdas.rest import items, pages

ITEM_RULES = ("/tables/<table>/items/<partition>/<sort>", "/tables/<table>/items/<partition>")
ITEM_VIEWS = {"GET": items.get, "PUT": items.put, "PATCH": items.patch, "DELETE": items.delete}

SAMPLE_BYTES = 256 * 1024


@cache
def _door() -> HttpHandler:
    return data_door(load_settings(), get_session())


def handler(event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
    return _door().handle(event, context)


def data_door(settings: Settings, session: Session) -> HttpHandler:
    metrics = EmbeddedMetrics(settings.name)
    assembly = Assembly(settings, session, metrics, validate=False)
    protocol = DynamoDBViews(assembly.client.meta.service_model, settings, assembly.transport)

    @cache
    def document() -> bytes:
        from sunward_lambdas.openapi import describe

        return orjson.dumps(describe(settings))

    def openapi(call: Call) -> Answer:
        return call.answer(200, document())

    routes = [
        *(Route(method, rule, view) for rule in ITEM_RULES for method, view in ITEM_VIEWS.items()),
        Route("GET", "/tables/<table>/items", pages.get),
        Route("GET", "/tables/<table>/indexes/<index>/items", pages.get),
        Route("POST", "/dynamodb/<operation>", protocol.post, refuse),
        Route("POST", "/dynamodb", protocol.post, refuse),
        Route("GET", "/owners", partial(owners, assembly)),
        Route("GET", "/bandwidth", bandwidth),
        Route("GET", "/openapi.json", openapi),
    ]
    return HttpHandler(routes, settings, assembly.pipeline(), metrics)


def owners(assembly: Assembly, call: Call) -> Answer:
    routing = call.settings.routing
    current = routing.first_owners
    if routing.enforced:
        states = assembly.ownership.view().states
        current = {scope: states[scope].owner for scope in current if scope in states}
    tables = aliases_of(call.settings.tables).items()
    document = {
        "write_mode": routing.write_mode,
        "owners": current,
        "homes": routing.homes,
        "partition_keys": {
            name: table.partition_key.name for name, table in tables if name != table.arn
        },
    }
    return call.answer(200, orjson.dumps(document))


def bandwidth(call: Call) -> Answer:
    """Random, so that nothing on the way can shrink it much."""
    sample = b64encode(os.urandom(SAMPLE_BYTES * 3 // 4))
    return call.answer(200, sample, "text/plain", {"Cache-Control": "no-store"})
