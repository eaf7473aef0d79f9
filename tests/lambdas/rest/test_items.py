from decimal import Decimal
from urllib.parse import quote

import pytest

ORDER = "/tables/orders/items/ada/1"
KEY = {"customerId": "ada", "orderId": "1"}


def test_an_item_is_put_read_and_deleted(region):
    assert region.put(ORDER, {"total": 5}).json == {**KEY, "total": 5}
    read = region.get(ORDER)
    assert (read.json, read.headers["Sunward-Region"]) == ({**KEY, "total": 5}, "us-east-1")
    deleted = region.request("DELETE", ORDER)
    assert (deleted.status, deleted.body) == (204, b"")
    assert region.get(ORDER).problem == (404, "item_not_found")


def test_numbers_keep_their_digits_cold_and_warm(region):
    digits = '"price":19.99,"n":9007199254740993,"x":[{"y":0.1}],"wide":0.' + "7" * 38
    region.put(ORDER, "{" + digits + "}")
    for _ in range(2):
        assert digits.encode() in region.get(ORDER).body


def test_what_get_returns_put_stores_unchanged(region):
    item = {
        "customerId": {"S": "ada"},
        "orderId": {"S": "1"},
        "tags": {"SS": ["a"]},
        "sizes": {"NS": ["1.5"]},
        "blobs": {"BS": [b"\xff"]},
        "B": {"B": b"\x00\xfe"},
        "lookalike": {"M": {"$ss": {"L": [{"S": "a"}]}}},
        "wrapper": {"M": {"$m": {"M": {}}}},
        "rest": {"L": [{"NULL": True}, {"BOOL": False}, {"S": ""}, {"S": "1"}]},
    }
    region.boto3.put_item(TableName="shop-orders", Item=item)
    cold, warm = region.get(ORDER), region.get(ORDER)
    assert (warm.cache, warm.body) == ("hit", cold.body)
    assert region.put(ORDER, warm.body).status == 200
    assert region.everything()["orders"] == [item]

    region.call(
        "UpdateItem",
        TableName="orders",
        Key={name: item[name] for name in KEY},
        UpdateExpression="ADD tags :tag",
        ExpressionAttributeValues={":tag": {"SS": ["b"]}},
    )
    assert sorted(region.get(ORDER).json["tags"]["$ss"]) == ["a", "b"]


@pytest.mark.parametrize("key", ["a@b", "Zoë #7", "a+b", "a/b", "50%", "%41", "{x}", '"?\\'])
def test_any_key_written_by_boto3_is_found_by_url(region, key):
    region.boto3.put_item(TableName="shop-users", Item={"key": {"S": key}})
    for safe in ("", "@+"):
        assert region.get(f"/tables/users/items/{quote(key, safe)}").json == {"key": key}
    assert region.get(f"/tables/users/items?key={quote(key, '')}").json["items"] == [{"key": key}]


def test_binary_and_number_keys_have_one_meaning_however_they_are_spelt(region):
    region.put("/tables/readings/items/_-8/1.50", '{"at": 15e-1}')
    assert region.get("/tables/readings/items/_-8%3D/1.5").json == {
        "sensor": {"$b": "/+8="},
        "at": Decimal("1.5"),
    }


def test_reserved_words_work_on_every_route(region):
    user = "/tables/users/items/ada"
    body = {"status": "new", "name": "Ada", "ttl": 4_000_000_000}
    assert region.put(user, body, **{"If-None-Match": "*"}).status == 200
    assert region.patch(user, {"status": "paid", "name": None, "a.b": 1}).json == {
        "key": "ada",
        "status": "paid",
        "ttl": 4_000_000_000,
        "a.b": 1,
    }


def test_if_none_match_keeps_an_existing_item(region):
    region.put(ORDER, {"total": 1})
    assert region.put(ORDER, {"total": 2}, **{"if-none-match": "*"}).problem == (412, "item_exists")
    assert region.get(ORDER).json["total"] == 1


@pytest.mark.parametrize(
    ("before", "patch", "after"),
    [
        ({"a": 1}, {}, {"a": 1}),
        ({"a": 1, "b": 2}, {"a": None, "c": 3, "gone": None}, {"b": 2, "c": 3}),
        ({"a": {"b": 1, "c": 2}}, {"a": {"b": None, "d": 3}}, {"a": {"c": 2, "d": 3}}),
        ({"a": 1}, {"a": {"b": {"c": None}, "d": None}}, {"a": {"b": {}}}),
        ({}, {"a": {}}, {"a": {}}),
        ({"a": {"b": 1}}, {"a": {}}, {"a": {"b": 1}}),
        (
            {"a": {"k": 1}, "z": []},
            {"a": {"b": {"c": 1}}, "z": {"y": 1}},
            {"a": {"k": 1, "b": {"c": 1}}, "z": {"y": 1}},
        ),
        ({"a": {"b": 1}}, {"a": [{"b": None}]}, {"a": [{"b": None}]}),
        ({"a": {"$ss": ["x"]}}, {"a": {"$ss": ["y"]}}, {"a": {"$ss": ["y"]}}),
        ({"status": "new"}, {"status": None, **KEY}, {}),
    ],
)
def test_patch_is_a_merge_patch(region, before, patch, after):
    region.put(ORDER, before)
    assert region.patch(ORDER, patch).json == {**KEY, **after}
    assert region.get(ORDER).json == {**KEY, **after}


@pytest.mark.parametrize("patch", [{"a": 1}, {"a": {"b": 1}}])
def test_patch_does_not_create_an_item(region, patch):
    assert region.patch(ORDER, patch).problem == (404, "item_not_found")
    assert region.everything()["orders"] == []


def test_patch_keeps_a_change_made_between_its_attempts(region):
    region.put(ORDER, {"address": "none yet"})

    def add_the_map_after_the_read(operation, params):
        if operation == "UpdateItem" and "NOT" in params["ConditionExpression"]:
            key = {name: {"S": value} for name, value in KEY.items()}
            address = {"address": {"M": {"city": {"S": "Oslo"}}}}
            region.boto3.put_item(TableName="shop-orders", Item=key | address)

    region.wire.intercept = add_the_map_after_the_read
    patched = region.patch(ORDER, {"address": {"zip": "0150"}})
    assert patched.json["address"] == {"city": "Oslo", "zip": "0150"}


def test_a_body_with_a_byte_order_mark_and_crlf_is_read(region):
    assert region.put(ORDER, b'\xef\xbb\xbf{\r\n "note": ""\r\n}\r\n').json == {**KEY, "note": ""}
