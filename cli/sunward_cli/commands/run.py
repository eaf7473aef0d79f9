import os
from collections.abc import Mapping
from pathlib import Path

import click
from botocore.exceptions import BotoCoreError
from botocore.session import Session

from sunward.runtime import Variable, pack_settings
from sunward_cli.local.children import LOOPBACK, MADE_UP_CREDENTIALS
from sunward_cli.options import DEFAULT_PORT, local_option
from sunward_cli.targets import Local, known_region

_STACK_VARIABLES = {name for key, name in vars(Variable).items() if key.isupper()}
"""The variables with which a stack connects a program. The user's own values are dropped."""

# Settings that give an SDK credentials. Each is a key of an AWS profile or, in upper case, an
# environment variable.
_CREDENTIAL_SOURCES = (
    "aws_access_key_id",
    "aws_container_credentials_full_uri",
    "aws_container_credentials_relative_uri",
    "aws_web_identity_token_file",
    "credential_process",
    "login_session",
    "role_arn",
    "sso_account_id",
)
_ENDPOINT_SWITCHES = {
    "ignore_configured_endpoint_urls": "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS",
    "endpoint_discovery_enabled": "AWS_ENDPOINT_DISCOVERY_ENABLED",
    "use_dualstack_endpoint": "AWS_USE_DUALSTACK_ENDPOINT",
    "use_fips_endpoint": "AWS_USE_FIPS_ENDPOINT",
}
"""Settings that make an SDK refuse or ignore the local endpoint: profile key, then variable."""


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True)
@click.option("--region", help="The region whose tables to use. The default is the first.")
@local_option
def run(command: tuple[str, ...], region: str | None, local: int | None) -> None:
    """Run COMMAND with the local run as its DynamoDB.

    In COMMAND, `sunward.client()` needs no arguments, just as in a connected function. Calls to
    other AWS services still use your own credentials, region and endpoints.
    """
    target = Local(local or DEFAULT_PORT)
    region = known_region(target.regions, region or target.regions[0])
    profile = _profile()
    variables = {name: value for name, value in os.environ.items() if name not in _STACK_VARIABLES}
    variables |= _connection(region, target.environments[region])
    variables |= _stand_ins(region, profile) | _loopback_unproxied()
    target.announce()
    click.echo(f"DynamoDB calls go to local {region}. No other service is redirected.", err=True)
    for key, name in _ENDPOINT_SWITCHES.items():
        if os.environ.get(name, profile.get(key, "")).lower() == "true":
            variables[name] = "false"
            click.echo(f"Turned {key} off, as it hides the local run from an SDK.", err=True)
    try:
        os.execvpe(command[0], command, variables)
    except OSError as error:
        raise click.ClickException(f"Cannot run {command[0]}: {error.strerror}.") from None


def _profile() -> Mapping[str, str]:
    """The user's AWS profile, read from its files without resolving any credentials."""
    try:
        return Session().get_scoped_config()
    except BotoCoreError as error:
        raise click.ClickException(f"{error}. Mend your AWS settings first.") from None


def _connection(region: str, function_env: Mapping[str, str]) -> dict[str, str]:
    """The variables that connect a program to a region. They stay valid if the run restarts."""
    endpoint = function_env["AWS_ENDPOINT_URL"]
    copied = function_env.keys() & {Variable.TABLE_ARN_PREFIX, Variable.CACHE_URL, Variable.TICK}
    return {
        "AWS_ENDPOINT_URL_DYNAMODB": endpoint,
        "AWS_ENDPOINT_URL_DYNAMODB_STREAMS": endpoint,
        Variable.REGION: region,
        Variable.PACKED: pack_settings(Path(function_env[Variable.FILE]).read_bytes()),
        **{name: function_env[name] for name in copied},
    }


def _stand_ins(region: str, profile: Mapping[str, str]) -> dict[str, str]:
    """Made-up credentials and a region, for a user who lacks them. An SDK needs both."""
    variables: dict[str, str] = {}
    if not any(profile.get(key) or os.environ.get(key.upper()) for key in _CREDENTIAL_SOURCES):
        variables |= MADE_UP_CREDENTIALS
    names = "AWS_REGION", "AWS_DEFAULT_REGION"  # each SDK reads only one of the two
    if not profile.get("region"):
        usual = next(filter(None, map(os.environ.get, names)), region)
        variables |= {name: usual for name in names if not os.environ.get(name)}
    return variables


def _loopback_unproxied() -> dict[str, str]:
    """The user's `NO_PROXY` variables, with the local run's address added."""
    names = "no_proxy", "NO_PROXY"
    usual = next(filter(None, map(os.environ.get, names)), "")
    exempt = {name: os.environ.get(name) or usual for name in names}
    return {
        name: hosts if hosts == "*" else f"{hosts},{LOOPBACK}".lstrip(",")
        for name, hosts in exempt.items()
    }
