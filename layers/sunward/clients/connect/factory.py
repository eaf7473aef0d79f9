"""Making the client, and retrying its calls through a handover."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import boto3
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import ClientError

from sunward.clients import adapter
from sunward.clients.connect.endpoints import CHOICES, Choice, Endpoint, Endpoints
from sunward.clients.connect.selector import RegionSelector
from sunward.clients.connect.signed_in import SignedIn
from sunward.clients.handler import CallHandler
from sunward.core import HANDING_OVER, Params, Reply, Request, Stage, code_of, refusal

_PAUSE_SECONDS = 0.25
_TIME_FOR_AN_ATTEMPT = 1


def connect(
    urls: str | Sequence[str] = (),
    *,
    writes: str | None = None,
    choose: Choice = "latency",
    session: boto3.Session | None = None,
    sign_in: Callable[[], Mapping[str, Any]] | None = None,
    resource: bool = False,
) -> Any:
    """A boto3 DynamoDB client, or resource, over Sunward's API. Making it does no I/O.

    Give each region's URL. Reads go to the healthy one that `choose` prefers, and writes and
    strong reads to their owner. `session` has the credentials to sign with.

    Behind a front door, give the read name, and the write name as `writes`.

    Or give only `sign_in`, which returns an answer of `POST /sign-in` whenever one is needed.
    """
    if bool(urls) == bool(sign_in):
        raise ValueError("Give either the regions' URLs or sign_in, and not both")
    if sign_in and not callable(sign_in):
        raise TypeError("sign_in must be a function that returns POST /sign-in's JSON")
    if writes and not urls:
        raise ValueError("writes needs the read name too: give it as the first argument")
    if choose not in CHOICES:
        raise ValueError(f"choose is {choose!r}: use {', '.join(CHOICES)}")
    session = session or boto3.DEFAULT_SESSION or boto3.Session()
    # It only lends its methods, and never sends.
    make: Any = session.resource if resource else session.client
    made = make("dynamodb", "us-east-1", config=Config(signature_version=UNSIGNED))
    client = made.meta.client if resource else made
    model = client.meta.service_model
    way: SignedIn | RegionSelector
    if sign_in:
        way = SignedIn(sign_in, model)
    else:
        listed = [urls] if isinstance(urls, str) else urls
        signer = adapter.botocore_session(session)
        write_name = Endpoint(writes, signer, model, cost=0) if writes else None
        way = RegionSelector(Endpoints(listed, choose, signer, model), write_name)
    adapter.enter(client, _ItemsOnly(HandoverRetry(way), physical_names={}, on_close=way.close))
    return made


class _ItemsOnly(CallHandler):
    def manage(self, operation: str, params: Params, send: Callable[[Params], Params]) -> Params:
        message = (
            f"The API serves only item operations and DescribeTable. Use boto3 for {operation}."
        )
        raise refusal(operation, "ValidationException", message)


class HandoverRetry:
    def __init__(self, following: Stage) -> None:
        self._following = following

    def send(self, request: Request) -> Reply:
        while True:
            try:
                return self._following.send(request)
            except ClientError as error:
                too_late = time.monotonic() + _TIME_FOR_AN_ATTEMPT > request.deadline
                if code_of(error) != HANDING_OVER or too_late:
                    raise
            time.sleep(_PAUSE_SECONDS)
