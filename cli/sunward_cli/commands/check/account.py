"""Reading what is deployed."""

from typing import Any

import click
from botocore.config import Config as ClientConfig
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import get_session

from sunward.core import TableNotFound, code_of
from sunward_cli.targets import is_missing_stack

_BRIEF = ClientConfig(connect_timeout=3, read_timeout=10, retries={"total_max_attempts": 3})


class Account:
    def __init__(self) -> None:
        self._session = get_session()
        self._clients: dict[tuple[str, str], Any] = {}

    def table(self, region: str, name: str) -> Any:
        """Its description, or None."""
        return self._read("dynamodb", region, "describe_table", TableName=name).get("Table")

    def resources(self, region: str, stack: str) -> Any:
        """Those of its template. Empty if there is no such stack."""
        answer = self._read("cloudformation", region, "get_template", StackName=stack)
        return answer["TemplateBody"]["Resources"] if answer else {}

    def _read(self, service: str, region: str, method: str, **params: str) -> Any:
        try:
            if (service, region) not in self._clients:
                client = self._session.create_client(service, region, config=_BRIEF)
                self._clients[service, region] = client
            return getattr(self._clients[service, region], method)(**params)
        except (ClientError, BotoCoreError) as error:
            if is_missing_stack(error) or _is_missing_table(error):
                return {}
            raise click.ClickException(
                f"Cannot read {', '.join(params.values())} in {region}: {error}\n"
                "Check your AWS credentials and network, or leave --live out."
            ) from None


def _is_missing_table(error: Exception) -> bool:
    return isinstance(error, ClientError) and code_of(error) == TableNotFound.code
