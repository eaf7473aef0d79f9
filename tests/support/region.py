"""One region's real handlers, in this process, on moto."""

import json
import os
import tempfile
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple
from unittest import mock

import boto3
import orjson
from botocore.session import get_session

from sunward.config.schema import settings_json
from sunward.core import wire
from sunward.runtime.settings import parse_settings
from sunward_cli.local.gateway import DEVELOPER, proxy_event, proxy_response
from sunward_cli.local.http.messages import HttpRequest
from sunward_cli.tables import table_definitions
from sunward_lambdas.handlers.admin import Admin
from sunward_lambdas.handlers.api import data_door
from sunward_lambdas.handlers.invalidator import StreamHandler
from tests.support.wiretap import Wiretap


class Response(NamedTuple):
    status: int
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body, parse_float=Decimal)

    @property
    def cache(self):
        return self.headers.get("X-Cache")

    @property
    def problem(self):
        assert self.headers["Content-Type"] == "application/problem+json"
        assert self.json["hint"]
        return self.status, self.json["code"]


class MotoRegion:
    def __init__(self, config, cache_url, name="us-east-1"):
        self.config = config
        self.env = {
            "AWS_REGION": name,
            "SUNWARD_TABLE_ARN_PREFIX": f"arn:aws:dynamodb:{name}:123456789012:table/",
            "SUNWARD_CACHE_URL": cache_url or "",
        }
        self.settings = parse_settings(orjson.loads(settings_json(config)), self.env)
        self.boto3 = boto3.client("dynamodb", name)
        """Goes round Sunward, as the console or replication would."""
        self._streams = boto3.client("dynamodbstreams", name)
        self._positions = {}
        for definition in table_definitions(config):
            self.follow(self.boto3.create_table(**definition)["TableDescription"])
        self.session = get_session()
        self.seconds_left = 28
        self.caller = DEVELOPER
        self.wire = Wiretap(self.session.get_component("event_emitter"))
        self.restart()

    def restart(self):
        self.door = data_door(self.settings, self.session)
        self.stream_handler = StreamHandler(self.settings, self.session)

    @cached_property
    def admin(self):
        return Admin(self.settings, self.session)

    def follow(self, table):
        """Read this table's stream, in place of any that an earlier table of its name had."""
        arn = table["LatestStreamArn"]
        (shard,) = self._streams.describe_stream(StreamArn=arn)["StreamDescription"]["Shards"]
        start = {"ShardId": shard["ShardId"], "ShardIteratorType": "TRIM_HORIZON"}
        self._positions[table["TableArn"]] = arn, start

    def get_remaining_time_in_millis(self):
        """The region doubles as its functions' context."""
        return int(self.seconds_left * 1000)

    def handler_for(self, target):
        return (self.admin.door if target.startswith("/admin/") else self.door).handle

    def request(self, method, target, body=b"", headers=None):
        if not isinstance(body, bytes):
            body = body.encode() if isinstance(body, str) else wire.dumps(body)
        event = proxy_event(HttpRequest(method, target, headers or {}, body))
        event["requestContext"]["identity"]["userArn"] = self.caller
        return Response(*proxy_response(self.handler_for(target)(event, self)))

    def get(self, target, **headers):
        return self.request("GET", target, headers=headers)

    def put(self, target, body="{}", **headers):
        return self.request("PUT", target, body, headers)

    def patch(self, target, body):
        return self.request("PATCH", target, body)

    def call(self, operation, **params):
        return self.request("POST", f"/dynamodb/{operation}", params)

    def stream_records(self):
        records = []
        for arn, position in self._positions.values():
            # A new iterator each time: moto's go silent once a transaction has been cancelled.
            iterator = self._streams.get_shard_iterator(StreamArn=arn, **position)["ShardIterator"]
            for record in self._streams.get_records(ShardIterator=iterator)["Records"]:
                change = record["dynamodb"]
                position["ShardIteratorType"] = "AFTER_SEQUENCE_NUMBER"
                position["SequenceNumber"] = change["SequenceNumber"]
                change["ApproximateCreationDateTime"] = change[
                    "ApproximateCreationDateTime"
                ].timestamp()
                records.append({**record, "eventSourceARN": arn})
        return records

    def connected(self, make, **arguments):
        """A client or resource, made as in a function that a stack has connected."""
        with tempfile.NamedTemporaryFile() as file:
            file.write(settings_json(self.config))
            file.flush()
            with mock.patch.dict(os.environ, self.env, SUNWARD_SETTINGS=file.name):
                return make(session=boto3.Session(botocore_session=self.session), **arguments)

    def deliver(self, records=None):
        records = self.stream_records() if records is None else records
        self.stream_handler.handle(orjson.loads(wire.dumps({"Records": records})))

    def everything(self):
        tables = self.settings.tables
        return {name: self.boto3.scan(TableName=tables[name].name)["Items"] for name in tables}
