"""The HTTP server, byte by byte, with an app that only records what it gets."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPResponse

import pytest

from sunward_cli.local.gateway import proxy_event
from sunward_cli.local.http import servers
from sunward_cli.local.http.messages import HttpResponse
from sunward_cli.local.http.servers import HttpServer
from tests.support.local import http
from tests.support.waiting import eventually

HOST = "Host: localhost:8000"


class Client:
    def __init__(self, url):
        self.socket = socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), 20)

    def send(self, *lines, body=b""):
        self.socket.sendall("\r\n".join([*lines, "", ""]).encode() + body)
        return self

    def answer(self, method="GET"):
        with HTTPResponse(self.socket, method=method) as response:
            response.begin()
            self.headers, self.body = response.headers, response.read()
        return response.status

    def problem(self):
        status = self.answer()
        assert self.headers["Content-Type"] == "application/problem+json"
        return status, json.loads(self.body)["code"]

    def is_closed(self):
        return self.socket.recv(1) == b""


@pytest.fixture
def received():
    return []


@pytest.fixture
def released():
    return threading.Event()


@pytest.fixture
def server(received, released):
    def app(request):
        received.append(request)
        match request.path:
            case "/held":
                released.wait(20)
            case "/dropped":
                raise ConnectionError
            case "/broken":
                raise KeyError("a bug")
        return HttpResponse(200, {}, b"hello")

    with closing(HttpServer()) as server:
        server.serve(app)
        yield server
    released.set()


@pytest.fixture
def client(server):
    client = Client(server.url)
    with client.socket:
        yield client


def test_one_connection_takes_chunks_a_head_and_an_offer_of_http_2(client, received):
    chunks = b"1\r\n{\r\n1;note=x\r\n}\r\n0\r\nTrailing: 1\r\n\r\n"
    client.send("PUT / HTTP/1.1", HOST, "Transfer-Encoding: chunked", body=chunks).answer()
    client.send("HEAD / HTTP/1.1", HOST).answer("HEAD")
    assert client.headers["Content-Length"] == "5"
    upgrade = "Connection: Upgrade", "Upgrade: h2c"  # as Java's client sends
    client.send("PUT / HTTP/1.1", HOST, *upgrade, "Content-Length: 2", body=b"[]")
    assert (client.answer(), client.body) == (200, b"hello")
    assert [request.body for request in received] == [b"{}", b"", b"[]"]


def test_a_client_that_waits_for_leave_to_send_gets_it(client, received):
    client.send("PUT / HTTP/1.1", HOST, "Expect: 100-Continue", "Content-Length: 2")
    assert client.socket.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    client.socket.sendall(b"{}")
    assert (client.answer(), received[0].body) == (200, b"{}")


def test_http_1_0_needs_no_host_and_ends_its_connection(client):
    assert (client.send("GET / HTTP/1.0").answer(), client.is_closed()) == (200, True)


def test_a_client_that_closes_its_half_gets_every_answer(client, received, released):
    client.send("PUT /held HTTP/1.1", HOST, "Content-Length: 2", body=b"{}")
    client.send("GET / HTTP/1.1", HOST).socket.shutdown(socket.SHUT_WR)
    eventually(lambda: received)
    released.set()
    with client.socket.makefile("rb") as answers:
        assert answers.read().count(b"200 OK") == 2


@pytest.mark.parametrize("framing", ["Content-Length: 9", "Transfer-Encoding: chunked"])
def test_a_body_that_the_client_gives_up_on_never_reaches_the_app(client, received, framing):
    client.send("PUT / HTTP/1.1", HOST, framing, body=b"2\r\n{}\r\n")
    client.socket.shutdown(socket.SHUT_WR)
    assert (client.is_closed(), received) == (True, [])


def test_options_for_the_whole_server_succeeds(client, received):
    assert (client.send("OPTIONS * HTTP/1.1", HOST).answer(), received) == (204, [])
    client.socket.shutdown(socket.SHUT_WR)
    assert client.is_closed()


@pytest.mark.parametrize(
    ("target", "path", "query"),
    [
        ("//a/../b%2f%2F%", "//a/../b%2f%2F%", None),
        ("/Zoë?key=Zoë", "/Zo%C3%AB", {"key": "Zoë"}),
        ("http://localhost:8000/a%2Fb?key=1", "/a%2Fb", {"key": "1"}),
        ("HTTP://localhost:8000?key=1", "/", {"key": "1"}),
    ],
)
def test_the_target_reaches_the_function_as_on_aws(client, received, target, path, query):
    assert client.send(f"GET {target} HTTP/1.1", HOST).answer() == 200
    event = proxy_event(received[0])
    assert (event["path"], event["queryStringParameters"]) == (path, query)


@pytest.mark.parametrize("name", ["cache-control", "Content-Type", "User-Agent"])
def test_a_repeated_header_keeps_every_value_and_its_case(client, received, name):
    assert client.send("GET / HTTP/1.1", HOST, f"{name}: a", f"{name}: b").answer() == 200
    event = proxy_event(received[0])
    assert (event["multiValueHeaders"][name], event["headers"][name]) == (["a", "b"], "b")


@pytest.mark.parametrize(
    ("lines", "body", "status"),
    [
        (["PUT / HTTP/1.1", HOST, "Content-Length: 101", "Expect: 100-continue"], b"", 413),
        (["PUT / HTTP/1.1", HOST, "Transfer-Encoding: chunked"], b"65\r\n" + b"x" * 101, 413),
        ([f"GET /{'x' * 66_000} HTTP/1.1", HOST], b"", 414),
        (["GET / HTTP/1.1", HOST, f"Cookie: {'x' * 66_000}"], b"", 431),
        (["PUT / HTTP/1.1", HOST, "Content-Length: -1"], b"", 400),
        (["PUT / HTTP/1.1", HOST, "Content-Length: 0", "Content-Length: 2"], b"{}", 400),
        (["CONNECT localhost:8000 HTTP/1.1", HOST], b"", 501),
        (["GET /a b HTTP/1.1", HOST], b"", 400),
    ],
)
def test_what_is_too_large_or_malformed_gets_a_problem(
    client, received, monkeypatch, lines, body, status
):
    monkeypatch.setattr(servers, "MAX_BODY_BYTES", 100)
    assert (client.send(*lines, body=body).problem()[0], received) == (status, [])


def test_a_body_that_breaks_off_never_reaches_the_app(client, received):
    client.send("PUT / HTTP/1.1", HOST, "Transfer-Encoding: chunked", "Expect: 100-continue")
    client.socket.recv(100)
    client.socket.sendall(b"1\r\n{\r\nnot a size\r\n")
    assert (client.problem(), client.is_closed(), received) == ((400, "gateway_refused"), True, [])


def test_an_app_can_drop_the_connection(client):
    assert client.send("GET /dropped HTTP/1.1", HOST).is_closed()


def test_an_app_that_fails_gives_a_problem_and_a_traceback(server, capsys):
    assert http("GET", f"{server.url}/broken").problem == (500, "gateway_error")
    assert "a bug" in capsys.readouterr().err


def test_held_requests_starve_no_other(server, received, released):
    with ThreadPoolExecutor(100) as pool:
        held = [pool.submit(http, "GET", f"{server.url}/held") for _ in range(100)]
        eventually(lambda: len(received) == 100)
        assert http("GET", server.url).status == 200
        assert not any(each.done() for each in held)
        released.set()
    assert {each.result().status for each in held} == {200}


def test_closing_waits_for_no_request(server, client, received):
    client.send("GET /held HTTP/1.1", HOST)
    eventually(lambda: received)
    server.close()
    assert client.is_closed()


@pytest.mark.parametrize(
    "lines",
    [
        ["GET / HTTP/1.1", "Host: rebound.example:8000", "Origin: http://rebound.example:8000"],
        ["GET / HTTP/1.1", "Host: localhost.example:8000"],
        ["GET / HTTP/1.1", "Host: 127.0.0.1.example"],
        ["GET http://rebound.example/ HTTP/1.1", HOST],
        ["POST / HTTP/1.1", HOST, "Origin: https://elsewhere.example"],
        ["POST / HTTP/1.1", HOST, "Origin: null"],
        ["POST / HTTP/1.1", HOST, "Origin: http://localhost:3000"],
        ["POST / HTTP/1.1", HOST, "Origin: http://localhost:8000", "origin: null"],
        ["OPTIONS / HTTP/1.1", HOST, "Origin: https://elsewhere.example"],
        ["GET / HTTP/1.1", HOST, "Sec-Fetch-Site: cross-site"],
        ["GET / HTTP/1.1", HOST, "Sec-Fetch-Site: same-site"],
    ],
)
def test_another_sites_page_is_refused(client, received, lines):
    assert (client.send(*lines).problem(), received) == ((403, "forbidden"), [])


@pytest.mark.parametrize("host", ["127.0.0.1:8000", "LocalHost:9000", "localhost"])
def test_the_ports_own_page_and_the_address_bar_are_served(client, host):
    page = f"Origin: http://{host}", "Sec-Fetch-Site: same-origin"
    assert client.send("PUT / HTTP/1.1", f"Host: {host}", *page).answer() == 200
    assert client.send("GET / HTTP/1.1", f"Host: {host}", "Sec-Fetch-Site: none").answer() == 200
