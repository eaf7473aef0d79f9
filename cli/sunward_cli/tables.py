"""The config's tables, as `CreateTable` requests."""

from collections.abc import Sequence
from typing import Any

from sunward.config import Config
from sunward.config.schema import TableConfig
from sunward.core import KeyAttribute
from sunward.ownership import CONTROL_KEY


def table_definitions(config: Config) -> list[dict[str, Any]]:
    definitions = []
    for name, table in config.tables.items():
        keys = [table.key, *(index.key for index in table.indexes.values())]
        keys += map(table.stored_partition_key, table.indexes)
        types = dict(attribute for key in keys for attribute in key)
        definition = {
            "TableName": config.physical_name(name),
            "KeySchema": _key_schema([table.partition_key], table.sort_key),
            "AttributeDefinitions": [
                {"AttributeName": attribute, "AttributeType": kind}
                for attribute, kind in types.items()
            ],
            "BillingMode": "PAY_PER_REQUEST",
            "StreamSpecification": {"StreamEnabled": True, "StreamViewType": "NEW_AND_OLD_IMAGES"},
        }
        if table.indexes:
            definition["GlobalSecondaryIndexes"] = [_index(table, index) for index in table.indexes]
        definitions.append(definition)
    return definitions


def control_table_definition(config: Config) -> dict[str, Any]:
    return {
        "TableName": config.control_table_name,
        "KeySchema": _key_schema(CONTROL_KEY[:1], CONTROL_KEY[1]),
        "AttributeDefinitions": [
            {"AttributeName": attribute, "AttributeType": kind} for attribute, kind in CONTROL_KEY
        ],
        "BillingMode": "PAY_PER_REQUEST",
        "StreamSpecification": {"StreamEnabled": True, "StreamViewType": "NEW_AND_OLD_IMAGES"},
    }


def _index(table: TableConfig, name: str) -> dict[str, Any]:
    index = table.indexes[name]
    projection: dict[str, Any] = {
        "ProjectionType": "ALL" if index.projection == "all" else "KEYS_ONLY"
    }
    if isinstance(index.projection, list):
        projection = {"ProjectionType": "INCLUDE", "NonKeyAttributes": index.projection}
    key = _key_schema(table.stored_partition_key(name), index.sort_key)
    return {"IndexName": name, "KeySchema": key, "Projection": projection}


def _key_schema(
    partition: Sequence[KeyAttribute], sort: KeyAttribute | None
) -> list[dict[str, str]]:
    schema = [{"AttributeName": attribute.name, "KeyType": "HASH"} for attribute in partition]
    return [*schema, {"AttributeName": sort.name, "KeyType": "RANGE"}] if sort else schema
