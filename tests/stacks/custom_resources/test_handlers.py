"""The custom resources' handlers, on moto, answering a stand-in for CloudFormation."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import boto3
import pytest
from botocore.stub import Stubber
from moto import mock_aws

from sunward_stacks.custom_resources.handlers import logging_role, protocol, stream_arn
from tests.support.tables import create_table

OURS, THEIRS = (f"arn:aws:iam::123456789012:role/{name}" for name in ("ours", "theirs"))


@pytest.fixture
def invoke(monkeypatch):
    """Sends a handler an event, and returns what it told CloudFormation."""
    monkeypatch.delenv("AWS_ENDPOINT_URL")  # moto knows requests by their real addresses
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(protocol, "_PATIENCE_SECONDS", 0)
    received = []

    class CloudFormation(BaseHTTPRequestHandler):
        def do_PUT(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            received.append(body)
            self.send_response(403 if self.headers["Content-Type"] else 200)  # as S3 does
            self.end_headers()

    def send(module, request_type, properties, **more):
        event = {"StackId": "stack", "RequestId": "request", "LogicalResourceId": "Resource"}
        event |= {"RequestType": request_type, "ResourceProperties": properties, **more}
        listener = threading.Thread(target=server.handle_request)
        listener.start()
        module.handler(event | {"ResponseURL": f"http://127.0.0.1:{server.server_port}/"}, None)
        listener.join()
        return received.pop()

    with mock_aws(), HTTPServer(("127.0.0.1", 0), CloudFormation) as server:
        server.timeout = 10
        yield send


def create_streaming_table():
    stream = {"StreamEnabled": True, "StreamViewType": "NEW_AND_OLD_IMAGES"}
    return create_table(boto3.client("dynamodb"), "orders", "id", StreamSpecification=stream)


def test_the_streams_arn_is_reported(invoke):
    table = create_streaming_table()
    assert invoke(stream_arn, "Create", {"TableName": "orders"}) == {
        "Status": "SUCCESS",
        "Data": {"StreamArn": table["LatestStreamArn"]},
        "StackId": "stack",
        "RequestId": "request",
        "LogicalResourceId": "Resource",
        "PhysicalResourceId": "Resource",
    }


def test_a_replica_that_appears_late_is_waited_for(invoke, monkeypatch):
    monkeypatch.setattr(protocol, "_PATIENCE_SECONDS", 5)
    monkeypatch.setattr(protocol.time, "sleep", lambda _: create_streaming_table())
    assert invoke(stream_arn, "Create", {"TableName": "orders"})["Status"] == "SUCCESS"


def test_a_table_without_a_stream_fails_the_deploy_with_the_reason(invoke):
    create_table(boto3.client("dynamodb"), "orders", "id")
    answer = invoke(stream_arn, "Create", {"TableName": "orders"})
    assert answer["Status"] == "FAILED"
    assert "orders has no stream" in answer["Reason"]


def test_a_stack_can_be_deleted_after_its_table(invoke):
    answer = invoke(stream_arn, "Delete", {"TableName": "gone"}, PhysicalResourceId="as-before")
    assert (answer["Status"], answer["PhysicalResourceId"]) == ("SUCCESS", "as-before")


@pytest.fixture
def gateway(invoke, monkeypatch):
    """Stubbed, as moto's API Gateway needs more packages. An unexpected call fails the handler."""
    client = boto3.client("apigateway")
    monkeypatch.setattr(boto3, "client", lambda _: client)
    with Stubber(client) as stubber:
        yield stubber
        stubber.assert_no_pending_responses()


def test_a_region_with_no_logging_role_gets_ours_once_iam_has_caught_up(
    invoke, gateway, monkeypatch
):
    monkeypatch.setattr(protocol, "_PATIENCE_SECONDS", 5)
    monkeypatch.setattr(protocol, "_PAUSE_SECONDS", 0)
    change = {"op": "replace", "path": "/cloudwatchRoleArn", "value": OURS}
    gateway.add_response("get_account", {})
    gateway.add_client_error("update_account", "BadRequestException")
    gateway.add_response("get_account", {})
    gateway.add_response("update_account", {}, {"patchOperations": [change]})

    assert invoke(logging_role, "Create", {"RoleArn": OURS})["Status"] == "SUCCESS"


@pytest.mark.parametrize("request_type", ["Create", "Update"])
def test_someone_elses_logging_role_is_left_alone(invoke, gateway, request_type):
    gateway.add_response("get_account", {"cloudwatchRoleArn": THEIRS})
    assert invoke(logging_role, request_type, {"RoleArn": OURS})["Status"] == "SUCCESS"


def test_deleting_the_stack_does_not_touch_the_logging_role(invoke, gateway):
    assert invoke(logging_role, "Delete", {"RoleArn": OURS})["Status"] == "SUCCESS"
