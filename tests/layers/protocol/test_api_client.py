"""Signing behind a name that may lead to any region. Nothing is sent."""

import pytest
from botocore.awsrequest import AWSResponse
from botocore.httpsession import URLLib3Session
from click.testing import CliRunner
from hypothesis import HealthCheck, assume, example, given, settings
from hypothesis import strategies as st
from urllib3.util import parse_url

import sunward
from sunward_cli.main import main
from tests.support.configs import ROOT

CONFIG = ["--config", str(ROOT / "examples" / "route53-one-region.toml")]


@pytest.fixture
def sent(monkeypatch):
    requests = []

    def send(self, request):
        requests.append(request)
        response = AWSResponse(request.url, 200, {}, None)
        response._content = b"{}"
        return response

    monkeypatch.setattr(URLLib3Session, "send", send)
    return requests


@pytest.mark.parametrize(
    ("method", "name"), [("GET", "read"), ("HEAD", "read"), ("DELETE", "write")]
)
def test_call_takes_the_name_for_its_method_and_signs_for_every_region(sent, method, name):
    result = CliRunner().invoke(main, ["call", method, "/tables/orders/items/a b/1", *CONFIG])
    (request,) = sent
    assert (result.exit_code, request.url) == (
        0,
        f"https://{name}.api.example.com/tables/orders/items/a%20b/1",
    )
    assert request.headers["Authorization"].startswith("AWS4-ECDSA-P256-SHA256 ")
    assert request.headers["X-Amz-Region-Set"] == "*"


@given(st.text("%2fFzé /+;#?&=~\udcff", max_size=12))
@settings(
    suppress_health_check=[HealthCheck.function_scoped_fixture],
    max_examples=25,
    deadline=None,
    derandomize=True,
)
@example("a%2fb")
@example("100%")
@example("a?b=%ff&c=100%")
def test_urllib3_leaves_the_url_that_call_signed_as_it_is(sent, typed):
    assume("//" not in typed)
    assert CliRunner().invoke(main, ["call", "GET", f"/x{typed}", *CONFIG]).exit_code == 0
    assert parse_url(sent[-1].url).url == sent[-1].url


@pytest.mark.parametrize("path", ["/tables/orders/items/../1", "/tables/orders/items//1"])
def test_call_refuses_a_path_that_signing_would_shorten(sent, path):
    result = CliRunner().invoke(main, ["call", "GET", path, *CONFIG])
    assert (result.exit_code, "/dynamodb" in result.stderr, sent) == (2, True, [])


def test_call_joins_a_repeated_header_and_refuses_one_that_is_not_a_header(sent):
    call = ["call", "GET", "/owners", *CONFIG]
    assert CliRunner().invoke(main, [*call, "-H", "Two words: 1"]).exit_code == 2
    CliRunner().invoke(main, [*call, "-H", "Cache-Control: no-cache", "-H", "cache-control:x"])
    assert [request.headers["Cache-Control"] for request in sent] == ["no-cache, x"]


def test_without_the_extra_a_shared_name_says_what_to_install(sent, monkeypatch):
    monkeypatch.setattr("sunward.protocol.api_client.HAS_CRT", False)
    assert "sunward[sigv4a]" in CliRunner().invoke(main, ["call", "GET", "/owners", *CONFIG]).output
    with pytest.raises(Exception, match=r"sunward\[sigv4a\]"):
        sunward.connect("https://read.api.example.com")
    assert sent == []
