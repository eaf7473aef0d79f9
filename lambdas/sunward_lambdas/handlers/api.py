"""The API function: the REST routes, DynamoDB's own protocol, and discovery for clients."""

import os
from base64 import b64encode
from functools import cache, partial
from typing import TYPE_CHECKING

import orjson
from botocore.session import Session

from sunward.core import Clock, aliases_of
from sunward.protocol import Function, Route
from sunward.runtime import (
    EmbeddedMetrics,
    Settings,
    build_pipeline,
    open_cache,
    open_dynamodb,
    open_ownership,
)
from sunward_lambdas.dynamodb import DynamoDBViews, as_dynamodb_error
from sunward_lambdas.handlers import entry_point
from sunward_lambdas.http import Answer, Call, HttpHandler, ViewFunction
from sunward_lambdas.rest import delete_item, get_item, get_page, patch_item, put_item

if TYPE_CHECKING:
    from sunward.ownership import Ownership

SAMPLE_BYTES = 256 * 1024


def build(settings: Settings, session: Session, clock: Clock) -> HttpHandler:
    metrics = EmbeddedMetrics(settings.name, clock)
    dynamodb = open_dynamodb(settings, session, clock, validate=False)
    ownership = open_ownership(settings, dynamodb, metrics, clock)
    opened = open_cache(settings, dynamodb, session, metrics, clock)
    pipeline = build_pipeline(
        settings, dynamodb, ownership, opened, session, metrics, clock, validate=False
    )
    document = cache(partial(_openapi, settings))
    views: dict[Route, ViewFunction] = {
        Route.GET_ITEM: get_item,
        Route.PUT_ITEM: put_item,
        Route.PATCH_ITEM: patch_item,
        Route.DELETE_ITEM: delete_item,
        Route.TABLE_PAGE: get_page,
        Route.INDEX_PAGE: get_page,
        Route.DYNAMODB: DynamoDBViews(dynamodb.client.meta.service_model, settings, dynamodb).post,
        Route.OWNERS: partial(_owners, ownership),
        Route.BANDWIDTH: _bandwidth,
        Route.OPENAPI: lambda call: call.answer(200, document()),
    }
    errors = {Route.DYNAMODB: as_dynamodb_error}
    return HttpHandler(Function.API, views, settings, pipeline, metrics, clock, errors)


def _openapi(settings: Settings) -> bytes:
    from sunward_lambdas.openapi import describe

    return orjson.dumps(describe(settings))


def _owners(ownership: "Ownership | None", call: Call) -> Answer:
    routing = call.settings.routing
    tables = aliases_of(call.settings.tables).items()
    document = {
        "write_mode": routing.write_mode,
        "owners": ownership.owners(routing.first_owners) if ownership else routing.first_owners,
        "homes": routing.homes,
        "partition_keys": {
            name: table.partition_key.name for name, table in tables if name != table.arn
        },
    }
    return call.answer(200, orjson.dumps(document))


def _bandwidth(call: Call) -> Answer:
    """The sample is random, so that compression in transit cannot shrink it much."""
    sample = b64encode(os.urandom(SAMPLE_BYTES * 3 // 4))
    return call.answer(200, sample, "text/plain", {"Cache-Control": "no-store"})


handler = entry_point(build)
