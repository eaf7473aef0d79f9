"""What browsers, monitors and proxies send, as API Gateway delivers it to the functions."""

import gzip
import zlib

import pytest
from multidict import CIMultiDict

from tests.support.configs import SHOP, config_from
from tests.support.region import MotoRegion

ITEM = "/tables/users/items/ada"
BODY = b'{"total": 1}'


@pytest.mark.parametrize("target", [ITEM, f"{ITEM}-absent", "/tables/users/items", "/admin/cache"])
def test_head_is_get_without_the_body(region, target):
    region.put(ITEM, '{"name": "Zoë"}')
    whole, head = region.get(target), region.request("HEAD", target)
    assert (head.status, head.body) == (whole.status, b"")
    assert head.headers["Content-Type"] == whole.headers["Content-Type"]
    assert head.headers["Content-Length"] == str(len(whole.body))


@pytest.mark.parametrize(
    ("target", "allowed"),
    [
        (ITEM, "GET, HEAD, PUT, PATCH, DELETE, OPTIONS"),
        ("/dynamodb", "POST, OPTIONS"),
        ("/admin/cache", "GET, HEAD, OPTIONS"),
    ],
)
def test_options_and_a_wrong_method_list_the_right_ones(region, target, allowed):
    for method, status in (("OPTIONS", 204), ("TRACE", 405)):
        response = region.request(method, target)
        assert (response.status, response.headers["Allow"]) == (status, allowed)


@pytest.mark.parametrize(
    ("headers", "outcome"),
    [
        ([("cache-control", "private, No-Cache")], "bypass"),
        ([("Cache-Control", "no-store"), ("Cache-Control", "private")], "bypass"),
        ([("Cache-Control", "max-age=0")], "bypass"),
        ([("Pragma", "no-cache")], "bypass"),
        ([("Pragma", "no-cache"), ("Cache-Control", "max-age=60")], "hit"),
        ([("Cache-Control", "x-no-cache")], "hit"),
    ],
)
def test_a_request_for_a_fresh_answer_skips_the_cache(region, headers, outcome):
    region.get(ITEM)
    assert region.request("GET", ITEM, headers=CIMultiDict(headers)).cache == outcome


@pytest.mark.parametrize(
    ("header", "value", "status"),
    [
        ("If-None-Match", "*", 304),
        ("If-None-Match", '"7"', 200),
        ("If-Match", "*", 200),
        ("If-Match", '"7"', 412),
        ("If-Modified-Since", "Sat, 01 Jan 2050 00:00:00 GMT", 200),
        ("Range", "bytes=0-1", 200),
    ],
)
def test_a_conditional_read_is_of_something_with_no_etag_or_date(region, header, value, status):
    assert region.get(ITEM, **{header: value}).status == 404
    region.put(ITEM)
    assert region.get(ITEM, **{header: value}).status == status


@pytest.mark.parametrize("header", ["If-Match", "If-Unmodified-Since", "Content-Range"])
def test_a_header_that_would_narrow_a_write_is_refused_on_every_route(region, header):
    assert region.put(ITEM, **{header: "x"}).problem == (400, "invalid_parameter")
    put = {"TableName": "users", "Item": {"key": {"S": "ada"}}}
    assert region.request("POST", "/dynamodb/PutItem", put, {header: "x"}).status == 400
    assert region.everything()["users"] == []


@pytest.mark.parametrize(
    ("coding", "body"),
    [
        ("GZIP", gzip.compress(BODY, mtime=0)),
        ("deflate", zlib.compress(BODY)),
        ("identity", BODY),
        ("gzip", BODY),  # as API Gateway leaves one that it has decompressed
    ],
)
def test_a_compressed_body_is_read(region, coding, body):
    assert region.put(ITEM, body, **{"Content-Encoding": coding}).json["total"] == 1


def test_a_body_that_cannot_be_decompressed_is_refused(region):
    for coding, body, problem in [
        ("br", BODY, (415, "unsupported_media_type")),
        ("gzip", gzip.compress(BODY)[:-4], (400, "malformed_json")),
        ("gzip", gzip.compress(BODY) * 2, (400, "malformed_json")),
        ("gzip", gzip.compress(b" " * 5_000_000 + BODY), (413, "request_too_large")),
    ]:
        assert region.put(ITEM, body, **{"Content-Encoding": coding}).problem == problem
    assert region.everything()["users"] == []


def test_json_patch_is_told_which_patch_to_send(region):
    response = region.request("PATCH", ITEM, "[]", {"Content-Type": "application/json-patch+json"})
    assert response.problem == (415, "unsupported_media_type")
    assert response.headers["Accept-Patch"] == "application/merge-patch+json"


def test_the_signature_of_a_presigned_url_is_not_an_unknown_parameter(region):
    assert region.get("/tables/users/items?X-Amz-Expires=60&X-Amz-Signature=0").status == 200


def test_only_a_listed_origin_may_read_an_answer_and_none_by_default(aws, cache_url):
    config = config_from(f'api.cors_origins = ["https://a.example"]\n{SHOP}')
    region = MotoRegion(config, cache_url)
    unlisted = region.get("/tables/users/items/ada", Origin="https://b.example").headers
    assert (unlisted["Vary"], "Access-Control-Allow-Origin" in unlisted) == ("Origin", False)
    usual = MotoRegion(config_from(SHOP), cache_url, "eu-west-1")
    assert "Vary" not in usual.get("/tables/users/items/ada", Origin="https://a.example").headers
