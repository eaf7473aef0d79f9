"""The OpenAPI document, which names the configured tables and their keys."""

from typing import Any

from sunward.core import SERVED, KeyAttribute, Keyed, Table
from sunward.protocol import OPERATION_HEADER
from sunward.runtime import Settings
from sunward_lambdas.dynamodb import CONTENT_TYPE
from sunward_lambdas.http import STATUS
from sunward_lambdas.rest import MAX_LIMIT

Json = dict[str, Any]

_TEXT: Json = {"type": "string", "minLength": 1}
_KEY_IN_URL: Json = {
    "S": _TEXT,
    "N": {"type": "number"},
    "B": {"type": "string", "pattern": "^[A-Za-z0-9_-]+=*$", "description": "base64url"},
}
_ITEM: Json = {"$ref": "#/components/schemas/Item"}

_SCHEMAS: Json = {
    "Item": {
        "type": "object",
        "description": 'Numbers are exact. Sets are {"$ss": […]}, {"$ns": […]} and {"$bs": […]}, '
        'binary is {"$b": "base64"}, and {"$m": {…}} wraps a map that looks like one of those.',
        "example": {"total": 19.99, "tags": {"$ss": ["gift"]}},
    },
    "Page": {
        "type": "object",
        "required": ["items", "cursor"],
        "properties": {
            "items": {"type": "array", "items": _ITEM},
            "cursor": {"type": "string", "nullable": True, "description": "Null at the end."},
        },
    },
    "Problem": {
        "type": "object",
        "required": ["code", "detail", "hint"],
        "properties": {
            "status": {"type": "integer"},
            "code": {
                "type": "string",
                "description": ", ".join(f"{code} ({status})" for code, status in STATUS.items()),
            },
            "detail": {"type": "string", "description": "The cause."},
            "hint": {"type": "string", "description": "The fix."},
            "causes": {
                "type": "array",
                "items": {"type": "object"},
                "description": "When throttled: table, index, access, limit, reason and remedy.",
            },
        },
    },
}


def describe(settings: Settings) -> Json:
    paths: Json = {}
    for name, table in settings.tables.items():
        segments = "/{partition}/{sort}" if table.sort_key else "/{partition}"
        paths[f"/tables/{name}/items{segments}"] = _item_operations(name, table)
        paths[f"/tables/{name}/items"] = _page_operation(name, table)
        for index in table.indexes.values():
            paths[f"/tables/{name}/indexes/{index.name}/items"] = _page_operation(name, index)
    if settings.routing.write_mode == "your-region":
        paths["/sign-in"] = _sign_in_operation(list(settings.tables))
    return {
        "openapi": "3.0.3",
        "info": {"title": f"{settings.name} on Sunward", "version": "1"},
        "servers": [{"url": "."}],
        "security": [{"iam": []}],
        "paths": paths | _protocol_paths() | _service_paths(),
        "components": {
            "schemas": _SCHEMAS,
            "securitySchemes": {
                "iam": {
                    "type": "apiKey",
                    "in": "header",
                    "name": "Authorization",
                    "description": "SigV4, for `execute-api`. A local run needs none.",
                    "x-amazon-apigateway-authtype": "awsSigv4",
                }
            },
        },
    }


def _parameter(where: str, name: str, schema: Json, description: str) -> Json:
    required = where == "path"
    return {
        "name": name,
        "in": where,
        "required": required,
        "schema": schema,
        "description": description,
    }


def _key_parameter(where: str, name: str, attribute: KeyAttribute, role: str = "") -> Json:
    return _parameter(where, name, _KEY_IN_URL[attribute.type], f"`{attribute.name}`{role}")


def _content(description: str, schema: Json, media_type: str = "application/json") -> Json:
    return {"description": description, "content": {media_type: {"schema": schema}}}


def _operation(tag: str, summary: str, responses: Json, *parameters: Json, **more: Any) -> Json:
    problem = {"$ref": "#/components/schemas/Problem"}
    failure = _content("Refused, or failed.", problem, "application/problem+json")
    return {
        "tags": [tag],
        "summary": summary,
        "parameters": list(parameters),
        "responses": {"default": failure, **responses},
        **more,
    }


def _read(description: str, schema: Json) -> Json:
    headers = {
        "X-Cache": {"schema": {"type": "string", "enum": ["hit", "miss", "bypass"]}},
        "Sunward-Region": {"schema": _TEXT, "description": "The region whose table served it."},
    }
    return {"200": {**_content(description, schema), "headers": headers}}


_CONSISTENT = _parameter("query", "consistent", {"type": "boolean"}, "A strong read.")
_NO_CACHE = _parameter(
    "header", "Cache-Control", {"type": "string", "enum": ["no-cache"]}, "Read the table."
)


def _item_operations(name: str, table: Table) -> Json:
    stored = {
        "200": _content("The item, as stored.", _ITEM),
        "204": {"description": "It is stored, and its JSON is over 6 MB."},
    }
    body = {"required": True, **_content("A key in the body must match the path.", _ITEM)}
    only_if_new = _parameter(
        "header", "If-None-Match", {"type": "string", "enum": ["*"]}, "Refuse if it exists."
    )
    return {
        "parameters": [
            _key_parameter("path", segment, attribute)
            for segment, attribute in zip(("partition", "sort"), table.key, strict=False)
        ],
        "get": _operation(name, "Read an item", _read("The item.", _ITEM), _CONSISTENT, _NO_CACHE),
        "put": _operation(name, "Create or replace an item", stored, only_if_new, requestBody=body),
        "patch": _operation(name, "Apply a JSON merge patch", stored, requestBody=body),
        "delete": _operation(name, "Delete an item", {"204": {"description": "It is gone."}}),
    }


def _page_operation(name: str, keyed: Keyed) -> Json:
    parameters = [_key_parameter("query", "key", keyed.partition_key, ". Without it, a scan.")]
    if sort_key := keyed.sort_key:
        if sort_key.type != "N":
            parameters.append(
                _key_parameter("query", "begins_with", sort_key, " begins with this.")
            )
        parameters.append(_key_parameter("query", "from", sort_key, " is at least this."))
        parameters.append(_key_parameter("query", "to", sort_key, " is at most this."))
    limit = {"type": "integer", "minimum": 1, "maximum": MAX_LIMIT}
    parameters += [
        _parameter("query", "order", {"type": "string", "enum": ["asc", "desc"]}, "By sort key."),
        _parameter("query", "limit", limit, "The most items in a page. It may hold fewer."),
        _parameter("query", "cursor", _TEXT, "From the page before."),
        _NO_CACHE,
    ]
    if isinstance(keyed, Table):
        parameters.append(_CONSISTENT)
    page = _read("One page.", {"$ref": "#/components/schemas/Page"})
    return {"get": _operation(name, "Query or scan", page, *parameters)}


def _protocol_paths() -> Json:
    def post(*parameters: Json) -> Json:
        document = {"type": "object"}
        responses = {
            "200": _content("DynamoDB's response.", document, CONTENT_TYPE),
            "default": _content("DynamoDB's error.", document, CONTENT_TYPE),
        }
        body = {"required": True, **_content("DynamoDB's request.", document, CONTENT_TYPE)}
        summary = "DynamoDB's own JSON protocol"
        return {"post": _operation("dynamodb", summary, responses, *parameters, requestBody=body)}

    names = {"type": "string", "enum": sorted(SERVED)}
    targets = {"type": "string", "enum": [f"DynamoDB_20120810.{name}" for name in sorted(SERVED)]}
    named = _parameter("header", OPERATION_HEADER, names, "The operation.")
    target = _parameter("header", "X-Amz-Target", targets, f"In place of {OPERATION_HEADER}.")
    return {
        "/dynamodb/{operation}": post(_parameter("path", "operation", names, "The operation.")),
        "/dynamodb": post(named, target),
    }


def _sign_in_operation(tables: list[str]) -> Json:
    fields = {"table": {"type": "string", "enum": tables}, "key": _TEXT}
    schema = {"type": "object", "required": list(fields), "properties": fields}
    body = {"required": True, **_content("A partition key.", schema)}
    lent = {"200": _content("Its home's endpoint, and credentials.", {"type": "object"})}
    return {"post": _operation("service", "Credentials for one key", lent, requestBody=body)}


_ADMIN_ROUTES = (
    ("get", "cache", "Whether the cache answers"),
    ("get", "control/status", "What `sunward status` calls"),
    ("post", "control/begin", "Begins a planned handover"),
    ("post", "control/advance", "Takes a handover's next step"),
    ("post", "control/cancel", "Cancels a handover"),
    ("post", "control/force", "Makes this region the owner"),
    ("get", "control/layout", "What `sunward check --live` calls"),
    ("get", "control/routing-controls", "Which routing controls are on"),
    ("post", "control/steer", "Turns on this region's routing control, if it is the owner"),
    ("post", "flush", "What `sunward flush` calls"),
    ("post", "backfill", "What `sunward backfill` calls"),
)


def _service_paths() -> Json:
    document = {"type": "object"}
    health = {"200": _content("Healthy.", document), "503": _content("Not healthy.", document)}
    return {
        "/health": {
            "get": _operation("service", "Whether this region can serve", health, security=[])
        },
        "/health/writes": {
            "get": _operation("service", "Whether writes should come here", health, security=[])
        },
        **{
            f"/admin/{name}": {
                method: _operation("admin", summary, {"200": _content("Its outcome.", document)})
            }
            for method, name, summary in _ADMIN_ROUTES
        },
        "/owners": {
            "get": _operation("service", "Who owns what", {"200": _content("Owners.", document)})
        },
        "/bandwidth": {
            "get": _operation(
                "service", "A download to time", {"200": _content("256 KB.", _TEXT, "text/plain")}
            )
        },
        "/openapi.json": {
            "get": _operation("service", "This document", {"200": _content("OpenAPI 3.", document)})
        },
    }
