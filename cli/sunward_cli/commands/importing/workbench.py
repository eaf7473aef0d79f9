"""NoSQL Workbench's own format for a data model."""

from typing import Any

_ROLES = {"PartitionKey": "HASH", "SortKey": "RANGE"}


def as_request(table: dict[str, Any]) -> dict[str, Any]:
    """Like a `CreateTable` request, but with the model's auto scaling, and its other members."""
    attributes: list[dict[str, str]] = []

    def keyed(part: dict[str, Any]) -> dict[str, Any]:
        keys, schema = part["KeyAttributes"], []
        if unknown := keys.keys() - _ROLES.keys():
            raise ValueError(f"its KeyAttributes has {min(unknown)!r}, which is new to Sunward")
        for field, role in _ROLES.items():
            key = keys.get(field) or []
            for attribute in key if isinstance(key, list) else [key]:
                attributes.append(attribute)
                schema.append({"AttributeName": attribute["AttributeName"], "KeyType": role})
        rest = {name: value for name, value in part.items() if name != "KeyAttributes"}
        capacity = rest.pop("ProvisionedCapacitySettings", None) or {}
        return {**rest, **capacity, "KeySchema": schema}

    request = keyed(table)
    for field in request.keys() & {"GlobalSecondaryIndexes", "LocalSecondaryIndexes"}:
        request[field] = list(map(keyed, request[field] or ()))
    request.pop("DataAccess", None)  # Workbench's own link to a MySQL source
    return request | {"AttributeDefinitions": attributes}
