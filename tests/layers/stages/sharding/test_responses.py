"""Stamps are hidden wherever botocore's model of DynamoDB has room for one."""

import botocore.session
import pytest

from sunward.core.hidden import hide
from tests.layers.stages.sharding.conftest import STAMP

MODEL = botocore.session.get_session().get_service_model("dynamodb")
ITEMS = {"AttributeMap", "PutItemInputAttributeMap"}


def example(shape, attributes, field=""):
    """A value with every field set, and these attributes in each item and each index's key."""
    if shape.name in ITEMS or field == "LastEvaluatedKey":
        return {name: {"N": "1"} for name in attributes}
    if shape.name in ("KeySchema", "AttributeDefinitions"):
        return [{"AttributeName": name} for name in attributes]
    if shape.name == "AttributeValue":
        return {"N": "1"}
    if shape.type_name == "list":
        return [example(shape.member, attributes)]
    if shape.type_name == "map":
        return {"Item": example(shape.value, attributes)}  # a table may have this name
    if shape.type_name != "structure":
        return "text"
    never_stamped = shape.name.startswith(("LocalSecondaryIndex", "SourceTableDetails"))
    return {
        name: example(member, ["id"] if never_stamped else attributes, name)
        for name, member in shape.members.items()
    }


@pytest.mark.parametrize("operation", MODEL.operation_names)
def test_a_response_or_an_error_loses_its_stamps_and_nothing_else(operation):
    model = MODEL.operation_model(operation)
    for shape in filter(None, [model.output_shape, *model.error_shapes]):
        response = example(shape, ["id", STAMP])
        hide(response, {STAMP})
        assert response == example(shape, ["id"]), shape.name
