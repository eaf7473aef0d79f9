import pytest

from sunward_lambdas.http import response_size
from tests.support.region import MotoRegion


@pytest.fixture
def orders(region):
    for number in ("a1", "a2", "b1", "b2", "c1"):
        region.put(
            f"/tables/orders/items/ada/{number}",
            {"status": "new", "createdAt": number, "note": "x" * 200},
        )
    region.put("/tables/orders/items/bob/z9", {"status": "paid", "createdAt": "z9", "name": "Bob"})
    return region


def follow(region, target):
    found, cursor = [], ""
    while cursor is not None:
        page = region.get(f"{target}&cursor={cursor}").json
        found += [item["orderId"] for item in page["items"]]
        cursor = page["cursor"]
    return found


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("items?key=ada", "a1 a2 b1 b2 c1"),
        ("items?key=ada&order=DESC&consistent=true", "c1 b2 b1 a2 a1"),
        ("items?key=ada&begins_with=b", "b1 b2"),
        ("items?key=ada&from=a2&to=b2", "a2 b1 b2"),
        ("items?key=ada&from=b2", "b2 c1"),
        ("items?key=ada&to=a2", "a1 a2"),
        ("items?key=nobody", ""),
        ("items?", "a1 a2 b1 b2 c1 z9"),
        ("indexes/by-status/items?key=new&from=b1&order=desc", "c1 b2 b1"),
        ("indexes/by-name/items?", "z9"),
    ],
)
def test_following_the_cursor_gives_each_item_once(orders, target, expected):
    assert follow(orders, f"/tables/orders/{target}&limit=2") == expected.split()


def test_a_cursor_is_tied_to_its_query_and_valid_in_every_region(orders, cache_url):
    query = "/tables/orders/items?key=ada"
    cursor = orders.get(f"{query}&limit=1").json["cursor"]
    damaged = cursor[:20] + ("A" if cursor[20] != "A" else "B") + cursor[21:]
    for target in (
        f"{query}&cursor={damaged}",
        f"{query}&cursor={cursor[:-3]}",
        f"{query}&order=desc&cursor={cursor}",
        f"/tables/orders/items?key=bob&cursor={cursor}",
    ):
        assert orders.get(target).problem == (400, "invalid_cursor")

    other = MotoRegion(orders.config, cache_url, "eu-west-1")
    for item in orders.everything()["orders"]:
        other.boto3.put_item(TableName="shop-orders", Item=item)
    assert other.get(f"{query}&limit=3&cursor={cursor}").json["items"][0]["orderId"] == "a2"


def test_an_answer_too_large_for_lambda_comes_in_parts(orders, monkeypatch):
    monkeypatch.setattr(response_size, "MAX_RESPONSE_BYTES", 1200)
    assert follow(orders, "/tables/orders/items?key=ada") == ["a1", "a2", "b1", "b2", "c1"]

    keys = [
        {"customerId": {"S": "ada"}, "orderId": {"S": n}} for n in ("a1", "a2", "b1", "b2", "c1")
    ]
    wanted, parts = {"orders": {"Keys": keys}}, []
    while wanted:
        response = orders.call("BatchGetItem", RequestItems=wanted).json
        parts.append([item["orderId"]["S"] for item in response["Responses"]["orders"]])
        wanted = response["UnprocessedKeys"]
    assert len(parts) > 1
    assert sorted(number for part in parts for number in part) == ["a1", "a2", "b1", "b2", "c1"]
