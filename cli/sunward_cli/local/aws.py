"""Stand-ins for the calls that Sunward makes to STS, CloudWatch, Lambda and the witness."""

import secrets
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, TypeVar
from urllib.parse import parse_qsl

import orjson

from sunward.core import reads_request
from sunward.protocol import CONTENT_TYPE, PROBE_ALIAS_PREFIX, Code, GatewayCode
from sunward_cli.local.dynamodb.emulator import ACCOUNT, error_body
from sunward_cli.local.dynamodb.replication import Replication
from sunward_cli.local.functions import FunctionFailed, FunctionPool, FunctionThrottled
from sunward_cli.local.http.messages import HttpRequest, HttpResponse, dynamodb_response

Region = TypeVar("Region")

SIGN_IN_ROLE = f"arn:aws:iam::{ACCOUNT}:role/sign-in"

_TOKEN_PREFIX = "sunward-local-"
_FUNCTION_KEY_PREFIX = "function-in-"
_QUOTAS = {
    "AccountMaxReadCapacityUnits": 80_000,
    "AccountMaxWriteCapacityUnits": 80_000,
    "TableMaxReadCapacityUnits": 40_000,
    "TableMaxWriteCapacityUnits": 40_000,
}
_ANSWER = """\
<AssumeRoleResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/">
<AssumeRoleResult><Credentials>
<AccessKeyId>local</AccessKeyId><SecretAccessKey>local</SecretAccessKey>
<SessionToken>{token}</SessionToken><Expiration>{expiry}</Expiration>
</Credentials></AssumeRoleResult>
</AssumeRoleResponse>"""


class Denied(Exception):
    """The credentials were refused. The arguments are the problem's code, detail and hint."""


class _Session(NamedTuple):
    arn: str
    expires_at: float
    resources: list[str]


@reads_request
def _session_asked_for(request: HttpRequest, now: float) -> _Session:
    form = dict(parse_qsl(request.body.decode()))
    role = form["RoleArn"].rpartition("/")[2]
    (allowed,) = orjson.loads(form["Policy"])["Statement"]
    return _Session(
        f"arn:aws:sts::{ACCOUNT}:assumed-role/{role}/{form['RoleSessionName']}",
        now + int(form["DurationSeconds"]),
        allowed["Resource"],
    )


class Sts:
    """Issues sign-in's credentials, and enforces their session policy. It checks no signatures."""

    def __init__(self) -> None:
        self._sessions: dict[str, _Session] = {}

    def assume_role(self, request: HttpRequest) -> HttpResponse:
        token = _TOKEN_PREFIX + secrets.token_hex()
        session = self._sessions[token] = _session_asked_for(request, time.time())
        expiry = datetime.fromtimestamp(session.expires_at, UTC).isoformat()
        body = _ANSWER.format(token=token, expiry=expiry).encode()
        return HttpResponse(200, {"Content-Type": "text/xml"}, body)

    def caller(self, request: HttpRequest, method_arn: str) -> str | None:
        """The ARN of the session that made the request. Raises `Denied` if it is refused.

        Returns None if this class did not issue the request's token. Such a caller is unrestricted.
        """
        token = request.header("X-Amz-Security-Token")
        if not token.startswith(_TOKEN_PREFIX):
            return None
        session = self._sessions.get(token)  # None for an earlier run's token
        if not session or time.time() >= session.expires_at:
            raise Denied(
                GatewayCode.EXPIRED_CREDENTIALS, "The credentials have expired.", "Sign in again."
            )
        if not any(fnmatchcase(method_arn, allowed) for allowed in session.resources):
            detail = "The credentials' session policy does not allow this route in this region."
            raise Denied(
                Code.FORBIDDEN, detail, "Use the endpoint and table that they were issued for."
            )
        return session.arn


def function_credentials(region: str) -> dict[str, str]:
    """The variables that make a region's functions sign in a way that `source_of` recognises."""
    return {"AWS_ACCESS_KEY_ID": _FUNCTION_KEY_PREFIX + region}


def source_of(request: HttpRequest) -> str | None:
    """The region whose function sent the request, or None if the user sent it."""
    key = request.signature.access_key
    return key.removeprefix(_FUNCTION_KEY_PREFIX) if key.startswith(_FUNCTION_KEY_PREFIX) else None


def witness_limits(replication: Replication, witness: str) -> HttpResponse:
    """Answers DynamoDB's `DescribeLimits` in the witness's region, to show whether that is up."""
    if replication.is_cut_off(witness):
        return dynamodb_response(500, error_body("InternalServerError", "The witness is stopped."))
    return dynamodb_response(200, orjson.dumps(_QUOTAS))


def metric_data(replication: Replication, region: str, request: HttpRequest) -> HttpResponse:
    """Answers CloudWatch's `GetMetricData` for the metric ReplicationLatency.

    CloudWatch has three protocols. This speaks only JSON, which is the one chosen by the botocore
    that ministack requires.
    """
    results = []
    for query, receiver in _latencies_asked_for(request).items():
        values = [replication.latency(region, receiver) * 1000] if receiver else []
        times = [time.time()] * len(values)
        results.append(
            {"Id": query, "StatusCode": "Complete", "Timestamps": times, "Values": values}
        )
    body = orjson.dumps({"MetricDataResults": results})
    return HttpResponse(200, {"Content-Type": CONTENT_TYPE}, body)


@reads_request
def _latencies_asked_for(request: HttpRequest) -> dict[str, str | None]:
    """Each query's receiving region, by the query's id. None if it asks for another metric."""
    receivers = {}
    for query in orjson.loads(request.body)["MetricDataQueries"]:
        metric = query["MetricStat"]["Metric"]
        dimensions = {each["Name"]: each["Value"] for each in metric["Dimensions"]}
        name = metric["Namespace"], metric["MetricName"]
        is_latency = name == ("AWS/DynamoDB", "ReplicationLatency")
        receivers[query["Id"]] = dimensions["ReceivingRegion"] if is_latency else None
    return receivers


@reads_request
def region_named(function_arn: str, regions: Mapping[str, Region]) -> Region:
    return regions[function_arn.split(":")[3]]


@reads_request
def _event_in(request: HttpRequest) -> Any:
    return orjson.loads(request.body)


def probe_alias(region: str) -> str:
    return f"arn:aws:lambda:{region}:{ACCOUNT}:function:api:{PROBE_ALIAS_PREFIX}local"


def invoke_function(function: FunctionPool, request: HttpRequest) -> HttpResponse:
    """Answers Lambda's `Invoke`."""
    try:
        return HttpResponse(200, {}, orjson.dumps(function.invoke(_event_in(request))))
    except FunctionThrottled:
        return HttpResponse(429, {"x-amzn-ErrorType": "TooManyRequestsException"}, b"{}")
    except FunctionFailed:
        return HttpResponse(200, {"X-Amz-Function-Error": "Unhandled"}, b"{}")
