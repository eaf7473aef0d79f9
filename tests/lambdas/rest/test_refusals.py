import json

import pytest
from botocore.exceptions import EndpointConnectionError, ReadTimeoutError

from tests.support.answers import answer, error

ORDER = "/tables/orders/items/ada/1"
PAGE = "/tables/orders/items?key=ada"


def nested(levels):
    return '{"a":' * levels + "1" + "}" * levels


BAD_BODIES = [
    ('{"a": 1,}', 400, "malformed_json", "line 1"),
    ("", 400, "malformed_json", "line 1"),
    ("[1]", 400, "malformed_json", "not an object"),
    ('{"a": NaN}', 400, "malformed_json", "NaN"),
    ('{"a": 1, "a": 2}', 400, "malformed_json", "twice"),
    (b'{"a": "Zo\xeb"}', 400, "malformed_json", "UTF-8"),
    ('{"a": "\\ud800"}', 400, "malformed_json", "UTF-8"),
    ('{"x": [{"n": ' + "1" * 39 + "}]}", 400, "invalid_item", "x[0].n"),
    ('{"n": 1e999999999999}', 400, "invalid_item", "'n'"),
    ('{"n": 1e126}', 400, "invalid_item", "range"),
    ('{"s": {"$ss": []}}', 400, "invalid_item", "empty set"),
    ('{"s": {"$ns": [1, 1.0]}}', 400, "invalid_item", "repeated"),
    ('{"s": {"$ss": [1]}}', 400, "invalid_item", "$ss"),
    ('{"b": {"$b": "?"}}', 400, "invalid_item", "base64"),
    ('{"": 1}', 400, "invalid_item", "empty name"),
    ('{"status": ""}', 400, "invalid_key", "'status'"),
    ('{"status": 7}', 400, "invalid_key", "'status'"),
    ('{"orderId": 1}', 400, "invalid_key", "another type"),
    ('{"orderId": "2"}', 400, "invalid_key", "another value"),
    (nested(33), 400, "item_too_deep", "32"),
    (nested(100_000), 400, "item_too_deep", "32"),
    ('{"a": "' + "x" * 410_000 + '"}', 413, "item_too_large", "410,"),
    ('{"a": [' + "0," * 2_000_000 + "0]}", 413, "item_too_large", "over 400 KB"),
    ('{"' + "a" * 3_000_000 + '": [' + "0," * 50_000 + "1e126]}", 400, "invalid_item", "aaa…"),
    ('{"a": "' + "x" * 4_200_000 + '"}', 413, "request_too_large", "4,200,"),
]


@pytest.mark.parametrize("method", ["PUT", "PATCH"])
def test_a_bad_body_is_refused_with_its_cause_and_changes_nothing(region, method):
    region.put(ORDER, {"total": 1})
    before = region.everything()
    for body, status, code, cause in BAD_BODIES:
        response = region.request(method, ORDER, body)
        assert response.problem == (status, code), body[:40]
        assert cause in response.json["detail"]
    assert region.everything() == before


def test_the_deepest_item_that_dynamodb_takes_is_stored(region):
    assert region.put(ORDER, nested(32)).status == 200


def test_a_bad_url_is_refused_with_its_cause(region):
    for target, status, code, cause in [
        ("/tables/ordres/items/a/b", 404, "unknown_table", "ordres"),
        ("/tables/orders/indexes/nope/items", 404, "unknown_index", "nope"),
        ("/tables/orders/items/%FF/1", 400, "invalid_key", "UTF-8"),
        ("/tables/orders/items/ada", 400, "invalid_key", "does not match"),
        ("/tables/users/items/a/b", 400, "invalid_key", "does not match"),
        ("/tables/users/items/" + "k" * 2049, 400, "invalid_key", "2,049"),
        ("/tables/readings/items/AA/soon", 400, "invalid_key", "'at'"),
        ("/tables/readings/items/%21/1", 400, "invalid_key", "base64url"),
        ("/tables/readings/items?key=AA&begins_with=1", 400, "invalid_parameter", "number"),
        ("/tables/users/items?key=a&from=a", 400, "invalid_parameter", "sort key"),
        ("/tables/orders/items?kye=ada", 400, "invalid_parameter", "kye"),
        ("/tables/orders/items?key=", 400, "invalid_key", "empty"),
        ("/tables/orders/items?order=desc", 400, "invalid_parameter", "partition"),
        ("/tables/orders/indexes/by-name/items?consistent=true", 400, "invalid_parameter", "index"),
        (PAGE + "&key=bob", 400, "invalid_parameter", "twice"),
        (PAGE + "&limit=0", 400, "invalid_parameter", "limit"),
        (PAGE + "&order=down", 400, "invalid_parameter", "down"),
        (PAGE + "&from=b&to=a", 400, "invalid_parameter", "after"),
        (PAGE + "&from=b&begins_with=a", 400, "invalid_parameter", "begins_with"),
        (PAGE + "&cursor=%C3%A9", 400, "invalid_cursor", "damaged"),
        ("/table/orders", 404, "unknown_route", "No route"),
        ("/dynamodb", 405, "method_not_allowed", "GET"),
    ]:
        response = region.get(target)
        assert response.problem == (status, code), target
        assert cause in response.json["detail"]
    assert region.wire.calls == []


def test_a_condition_that_cannot_be_honoured_is_not_ignored(region):
    assert region.put(ORDER, **{"If-Match": '"7"'}).problem == (400, "invalid_parameter")
    assert region.everything()["orders"] == []


def test_a_patch_too_wide_for_one_update_says_so(region):
    wide = {f"a{number}": number for number in range(600)}
    assert region.patch(ORDER, wide).problem == (413, "request_too_large")


def raising(exception):
    def intercept(*_):
        raise exception(endpoint_url="")

    return intercept


@pytest.mark.parametrize(
    ("intercept", "read", "write"),
    [
        (lambda *_: error("ThrottlingException"), "throttled", "throttled"),
        (lambda *_: error("InternalServerError", 500), "unavailable", "outcome_unknown"),
        (raising(ReadTimeoutError), "unavailable", "outcome_unknown"),
        (raising(EndpointConnectionError), "unavailable", "unavailable"),
        (lambda *_: answer({}, **{"x-amz-crc32": "1"}), "unavailable", "outcome_unknown"),
        (lambda *_: error("AccessDeniedException"), "misconfigured", "misconfigured"),
    ],
)
def test_a_failure_says_whether_the_write_may_have_happened(region, intercept, read, write):
    region.wire.intercept = intercept
    region.seconds_left = 0.8
    assert region.get(ORDER).json["code"] == read
    response = region.patch(ORDER, {"total": 1})
    assert response.json["code"] == write
    assert ("Retry-After" in response.headers) == (write in ("throttled", "unavailable"))


def test_logs_and_metrics_hold_no_keys_or_contents(region, caplog, capsys):
    region.put("/tables/orders/items/secret-key/1", {"card": "secret-value"})
    region.get("/tables/orders/items/secret-key/2")
    region.get("/tables/secret-table/items")
    printed = capsys.readouterr().out
    assert "secret" not in printed + str([vars(record) for record in caplog.records])
    lines = [json.loads(line) for line in printed.splitlines()]
    assert [line["status"] for line in lines if "status" in line] == [200, 404, 404]
    metrics = [line for line in lines if "_aws" in line]
    assert any(line.get("CacheMisses") == 1 and line["table"] == "shop-orders" for line in metrics)
