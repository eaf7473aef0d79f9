"""Requests and responses look as they do with boto3."""

import copy
from decimal import Decimal

import boto3
import pytest
from amazondax.Constants import DaxDataRequestParam as Asked
from amazondax.Constants import DaxResponseParam as Part
from boto3.dynamodb.conditions import Attr
from botocore.exceptions import ParamValidationError

import sunward
from tests.layers.stages.transports.dax.fake_node import cbor, key_of, success
from tests.layers.stages.transports.dax.items import (
    NOTHING,
    ONE,
    PUT,
    batch_written,
    found,
    item,
    key,
)


def test_every_type_comes_back_as_dynamodb_spells_it(node, client):
    same = {
        "N": {"M": {"B": {"B": b"\xff"}, "NS": {"L": [{"NULL": True}, {"BOOL": False}]}}},
        "sets": {"L": [{"SS": ["é"]}, {"BS": [b"\x00"]}]},
        "long": {"N": "1234567890123456789.0123456789012345678"},
    }
    node.will(found(node, same | {"n": {"NS": ["1E+2", "1.50", "1E-8"]}}))

    response = client.get_item(**ONE)

    assert response["Item"] == key() | same | {"n": {"NS": ["100", "1.5", "0.00000001"]}}
    assert response["ResponseMetadata"]["HTTPStatusCode"] == 200
    assert response["ResponseMetadata"]["HTTPHeaders"]["x-cache"] == "bypass"


@pytest.mark.parametrize("answer", [NOTHING, success({Part.Item: None})])
def test_a_missing_item_is_absent(node, client, answer):
    node.will(answer)
    assert client.get_item(**ONE).keys() == {"ResponseMetadata"}


def test_values_are_sent_as_dynamodb_would_store_them(node, client):
    node.will(NOTHING, NOTHING)
    huge = key("1" + "0" * 60)

    client.put_item(TableName="orders", Item=huge | {"b": {"B": "é"}, "n": {"N": "1.0"}})

    _, sent_key, sent_values, _ = node.calls[0].arguments
    assert sent_key == key_of(key("1E+60"))
    assert sent_values == node.values_of({"b": {"B": "é".encode()}, "n": {"N": "1"}})


def test_a_projection_may_have_spaces_in_its_paths(node, client):
    node.will(success({Part.Item: {0: "Oslo"}}))
    response = client.get_item(**ONE, ProjectionExpression="address . city")
    assert response["Item"] == {"address": {"M": {"city": {"S": "Oslo"}}}}


def test_capacity_is_a_float_and_an_update_that_returns_nothing_has_no_attributes(node, client):
    capacity = cbor("orders", 1, None, None, None)
    node.will(success({Part.ConsumedCapacity: capacity, Part.Attributes: cbor(1, {})}))

    response = client.update_item(
        **ONE,
        UpdateExpression="REMOVE a",
        ReturnValues="UPDATED_NEW",
        ReturnConsumedCapacity="TOTAL",
    )

    assert repr(response["ConsumedCapacity"]["CapacityUnits"]) == "1.0"
    assert "Attributes" not in response


def test_a_paginator_follows_the_pages(node, client):
    def page(number, more):
        rows = [[key_of(key(number)), node.values_of(item(number))]]
        return success({Part.Items: rows, Part.Count: 1, Part.ScannedCount: 1} | more)

    node.will(page(10, {Part.LastEvaluatedKey: key_of(key(10))}), page(20, {}))

    pages = client.get_paginator("scan").paginate(TableName="orders")

    assert pages.build_full_result()["Items"] == [item(10), item(20)]
    assert node.calls[1].arguments[-1][Asked.ExclusiveStartKey] == key_of(key(10))


def test_a_resource_converts_once_and_the_sessions_events_fire_once(node, cache):
    session, fired = boto3.Session(), []
    for event in ("provide-client-params", "before-parameter-build", "after-call"):
        session.events.register(
            f"{event}.dynamodb.PutItem", lambda event_name, **_: fired.append(event_name)
        )
    table = sunward.resource(cache=cache, session=session).Table("orders")
    node.will(success({Part.Attributes: node.values_of({"total": {"N": "19.99"}})}))

    response = table.put_item(
        Item={"pk": "ada", "sk": 1, "total": 20},
        ConditionExpression=Attr("total").lt(20),
        ReturnValues="ALL_OLD",
    )

    assert response["Attributes"] == {"pk": "ada", "sk": 1, "total": Decimal("19.99")}
    assert node.calls[0].arguments[2] == node.values_of({"total": {"N": "20"}})
    assert len(fired) == len(set(fired)) == 3


def test_unprocessed_writes_keep_their_keys_and_the_request_is_unchanged(node, once):
    writes = [{"PutRequest": {"Item": item(1)}}, {"PutRequest": {"Item": item(2)}}]
    writes += [{"DeleteRequest": {"Key": key(3)}}]
    before = copy.deepcopy(writes)
    left = [key_of(key(2)), node.values_of(item(2)), key_of(key(3)), None]
    node.will(batch_written({"orders": left}))

    response = once.batch_write_item(RequestItems={"orders": writes})

    assert response["UnprocessedItems"] == {"orders": before[1:]}
    assert writes == before


def test_a_batch_writer_sends_again_only_what_was_left(node, cache):
    left = {"orders": [key_of(key(2)), node.values_of(item(2))]}
    node.will(batch_written(left), batch_written())

    with sunward.resource(cache=cache).Table("orders").batch_writer() as batch:
        for number in (1, 2):
            batch.put_item({"pk": "ada", "sk": number, "note": "same"})

    assert node.calls[1].arguments[0] == left


def test_unprocessed_keys_keep_the_legacy_parameter_that_was_sent(node, once):
    asked = {"orders": {"Keys": [key(1), key(2)], "AttributesToGet": ["note"]}}
    before = copy.deepcopy(asked)
    node.will(success([{"orders": [{0: "same"}]}, {"orders": [key_of(key(2))]}], []))

    response = once.batch_get_item(RequestItems=asked)

    assert response["Responses"] == {"orders": [{"note": {"S": "same"}}]}
    assert response["UnprocessedKeys"] == {
        "orders": {"Keys": [key(2)], "AttributesToGet": ["note"]}
    }
    assert asked == before


def test_a_legacy_write_reaches_dax_with_its_condition(node, client):
    node.will(NOTHING)
    client.update_item(
        **ONE, Expected={"a": {"Exists": False}}, AttributeUpdates={"b": {"Value": {"N": "1"}}}
    )
    assert {Asked.ConditionExpression, Asked.UpdateExpression} <= node.calls[0].arguments[-1].keys()


def test_a_misspelled_condition_is_refused_and_not_dropped(node, client):
    with pytest.raises(ParamValidationError, match="ConditionExpresion"):
        client.put_item(**PUT, ConditionExpresion="attribute_not_exists(pk)")
    assert node.calls == []
