"""The sign-in function: lends a trusted backend's user credentials for one partition key."""

import os
from functools import cache
from typing import Any

import orjson
from aws_lambda_powertools.utilities.typing import LambdaContext
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session, get_session

from sunward.runtime import (
    SIGN_IN_ROLE_VARIABLE,
    Assembly,
    EmbeddedMetrics,
    Settings,
    load_settings,
)
from sunward_lambdas.http import (
    RETRY_SOON,
    Answer,
    Call,
    Document,
    HttpHandler,
    Problem,
    Route,
    session_name,
)
from sunward_lambdas.logs import logger
from sunward_lambdas.rest import rules, table_named

LIFETIME_SECONDS = 900
"""The shortest that STS allows."""

_BRIEF = Config(connect_timeout=1, read_timeout=3, retries={"total_max_attempts": 2})


class SignIn:
    def __init__(self, settings: Settings, session: Session, role_arn: str) -> None:
        metrics = EmbeddedMetrics(settings.name)
        self._assembly = Assembly(settings, session, metrics)
        self._sts: Any = session.create_client("sts", settings.region, config=_BRIEF)
        self._role_arn = role_arn
        routes = [Route("POST", "/sign-in", self._post)]
        self.door = HttpHandler(routes, settings, self._assembly.raw(), metrics)

    def _post(self, call: Call) -> Answer:
        body = Document(call, "table", "key")
        name, key = body.value("table", str), {"S": body.value("key", str)}
        table = table_named(call, name)
        rules.check_key_value(table, table.partition_key, key)
        if not (home := self._assembly.scopes.home(key)):
            raise Problem("invalid_key", "The key has no home.", "GET /owners lists the prefixes.")
        region = self._assembly.ownership.state(home).owner
        address = self._assembly.ownership.address(region)
        lent = self._lend(session_name(table, key), _policy(address.arn, name))
        document = {
            "region": region,
            "endpoint": address.url,
            "access_key_id": lent["AccessKeyId"],
            "secret_access_key": lent["SecretAccessKey"],
            "session_token": lent["SessionToken"],
            "expires_in": LIFETIME_SECONDS,
        }
        return call.answer(200, orjson.dumps(document), headers={"Cache-Control": "no-store"})

    def _lend(self, name: str, policy: str) -> Any:
        try:
            return self._sts.assume_role(
                RoleArn=self._role_arn,
                RoleSessionName=name,
                Policy=policy,
                DurationSeconds=LIFETIME_SECONDS,
            )["Credentials"]
        except (ClientError, BotoCoreError) as error:
            logger.warning("STS failed.", error=str(error))
            detail = "STS gave no credentials."
            raise Problem("unavailable", detail, "Try again.", RETRY_SOON) from None


def _policy(api: str, table: str) -> str:
    """The key stays out of it: the doors check that, by the session's name."""
    items, reads = f"tables/{table}/items", ("GET", "HEAD")
    routes = [f"{method}/{items}/*" for method in (*reads, "PUT", "PATCH", "DELETE")]
    routes += [*(f"{method}/{items}" for method in reads), "POST/dynamodb", "POST/dynamodb/*"]
    resources = [f"{api}/{route}" for route in routes]
    allow = {"Effect": "Allow", "Action": "execute-api:Invoke", "Resource": resources}
    return orjson.dumps({"Version": "2012-10-17", "Statement": [allow]}).decode()


@cache
def _door() -> HttpHandler:
    return SignIn(load_settings(), get_session(), os.environ[SIGN_IN_ROLE_VARIABLE]).door


def handler(event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
    return _door().handle(event, context)
