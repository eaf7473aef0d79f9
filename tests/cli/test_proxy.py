"""`sunward proxy`: who may use it, and what it says of a bad request."""

import json
import re
import signal
import subprocess
from contextlib import closing
from types import SimpleNamespace

import click
import pytest
from botocore.session import get_session

from sunward.clients.connect import open_api
from sunward_cli.commands import proxy as command
from sunward_cli.local.http.messages import HttpRequest
from sunward_cli.local.run import LocalRun
from sunward_cli.proxy import Proxy
from tests.support.answers import error
from tests.support.configs import config_from
from tests.support.local import http, port_of
from tests.support.ports import free_port
from tests.support.programs import SUNWARD_UNWOKEN
from tests.support.world import US

LIST = {"X-Amz-Target": "DynamoDB_20120810.ListTables"}


@pytest.fixture
def run_proxy(world, monkeypatch, capsys):
    """Runs the command, and calls `use` with its URL and its output where it would wait."""
    target = SimpleNamespace(kind="test", regions=[US], api=lambda *_: world.us.server)
    monkeypatch.setattr(command, "find_target", lambda *_, **__: target)

    def run(use, *arguments):
        def sleep(_):
            output = capsys.readouterr().out
            results.append(use(re.search(r"http://\S+", output)[0], output))
            signal.raise_signal(signal.SIGINT)

        results = []
        monkeypatch.setattr(command, "time", SimpleNamespace(sleep=sleep))
        command.proxy(["--port", str(free_port()), *arguments], standalone_mode=False)
        return results[0]

    return run


def list_tables(url, key):
    signed = {
        "Authorization": f"AWS4-HMAC-SHA256 Credential={key}/20260101/a/dynamodb/aws4_request"
    }
    return http("POST", url, {}, **LIST, **(signed if key is not None else {}))


def test_only_a_caller_with_the_chosen_key_is_served(world, run_proxy, monkeypatch):
    monkeypatch.setenv("SUNWARD_PROXY_KEY", "opensesame\r\n")

    def use(url, output):
        for key in (None, "", "opensesam", "opensesame1", "OPENSESAME", "x/opensesame", "é"):
            refused = list_tables(url, key)
            assert refused.json["__type"].endswith("#UnrecognizedClientException")
            assert "opensesame" not in refused.json["message"] + output
        assert world.us.received == []
        return list_tables(url, "opensesame").json

    assert run_proxy(use) == {"TableNames": ["orders", "users"]}


def test_with_none_chosen_it_makes_a_new_key_and_prints_it(run_proxy, monkeypatch):
    monkeypatch.setenv("SUNWARD_PROXY_KEY", "")

    def use(url, output):
        key = re.search(r"AWS_ACCESS_KEY_ID=(\w{32}) ", output)[1]
        assert [list_tables(url, each).status for each in (key, "", None)] == [200, 400, 400]
        return key

    assert run_proxy(use) != run_proxy(use)


def test_a_local_run_needs_no_key(run_proxy):
    assert run_proxy(lambda url, _: list_tables(url, None).status, "--local") == 200


def test_a_key_that_no_sdk_could_send_is_refused_and_not_repeated(run_proxy, monkeypatch):
    monkeypatch.setenv("SUNWARD_PROXY_KEY", "open/sesame")
    with pytest.raises(click.ClickException, match="letters and digits") as refused:
        run_proxy(None)
    assert "sesame" not in refused.value.message


@pytest.mark.slow
def test_ctrl_c_stops_it_even_if_the_signal_does_not_wake_its_main_thread():
    config = config_from(f'name = "shop"\nregions = ["{US}"]\ntables.users.partition_key = "id"')
    with LocalRun(config, port=0, lag=0) as run:
        arguments = [*SUNWARD_UNWOKEN, "proxy", f"--port={free_port()}", "--local", port_of(run)]
        with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as proxy:
            try:
                url = proxy.stdout.readline().split()[0]
                assert list_tables(url, None).json == {"TableNames": ["users"]}
                proxy.send_signal(signal.SIGINT)
                assert proxy.wait(20) == 0
            finally:
                proxy.kill()


def test_a_bad_request_is_refused_in_the_regions_words(world):
    def dynamodb(_, params):
        is_sunwards = params.get("TableName") == "shop.control" or "sunward-health" in str(params)
        return not is_sunwards and error("ValidationException")

    world.us.wire.intercept, session = dynamodb, get_session()
    unknown_placeholder = {"KeyConditionExpression": "customerId = :c", "ConsistentRead": True}
    with closing(open_api([world.us.server.url], session)) as calls:
        proxy = Proxy(calls, session.get_service_model("dynamodb"), key=None)
        for operation, params in [
            ("PutItem", {"TableName": "users", "Item": {"customerId": {"S": "ada"}, "a": {}}}),
            ("PutItem", {"TableName": "users"}),
            ("Scan", {"TableName": "users", "Limit": 0}),
            ("Scan", {"TableName": ""}),
            ("Query", {"TableName": "users", **unknown_placeholder}),
            ("GetItem", {"TableName": "users", "Key": {"customerId": {"N": 1}}}),
            ("BatchGetItem", {"RequestItems": {"users": {"ConsistentRead": True}}}),
            ("BatchWriteItem", {}),
            ("BatchWriteItem", {"RequestItems": {"users": [{}, {"PutRequest": {}}]}}),
            ("TransactWriteItems", {"TransactItems": [{"Put": {}}]}),
            ("TransactGetItems", {"TransactItems": []}),
        ]:
            target = {"X-Amz-Target": f"DynamoDB_20120810.{operation}"}
            answer = proxy.serve(HttpRequest("POST", "/", target, json.dumps(params).encode()))
            found, direct = json.loads(answer.body), world.us.call(operation, **params).json
            assert (answer.status, found["__type"]) == (400, direct["__type"]), params
            assert found["message"] == direct["message"], params
