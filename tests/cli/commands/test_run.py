"""`sunward run`: what a program's environment has, and that it outlasts `sunward dev`."""

import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest
from botocore.session import Session
from click.testing import CliRunner
from urllib3.exceptions import NewConnectionError

from sunward_cli.local.ports import CACHE_OFFSET, DYNAMODB_OFFSET, Ports
from sunward_cli.local.run import TICK_SECONDS, LocalRun
from sunward_cli.main import main
from tests.support.configs import config_from
from tests.support.local import http, port_of
from tests.support.ports import free_port
from tests.support.programs import SUNWARD
from tests.support.waiting import eventually
from tests.support.world import EU, US

CONFIG = f'name = "shop"\nregions = ["{US}", "{EU}"]\ntables.users.partition_key = "id"\n'
ELSEWHERE = "http://127.0.0.1:9"
PROGRAM = """
import sys, time, sunward
client = sunward.client()
for line in sys.stdin:
    client.put_item(TableName="users", Item={"id": {"S": line.strip()}})
    for _ in range(200):  # the put's stream record may invalidate the item between two reads
        got = client.get_item(TableName="users", Key={"id": {"S": "kept"}})
        if (outcome := got["ResponseMetadata"]["HTTPHeaders"]["x-cache"]) == "hit":
            break
        time.sleep(0.1)
    print("Item" in got, outcome, flush=True)
"""


@pytest.fixture(scope="module")
def run():
    with LocalRun(config_from(CONFIG), port=0, lag=0) as run:
        yield run


@pytest.fixture
def enter(run, monkeypatch, tmp_path):
    """Gives this process a user's environment, and then the one that `sunward run` makes of it."""

    def enter(*options, profile="", **variables):
        (tmp_path / "config").write_text(f"[default]\n{profile}")
        files = {"AWS_CONFIG_FILE": tmp_path / "config", "AWS_SHARED_CREDENTIALS_FILE": os.devnull}
        variables |= {"AWS_EC2_METADATA_DISABLED": "true"} | {n: str(v) for n, v in files.items()}
        monkeypatch.setattr(os, "environ", dict(variables))
        monkeypatch.setattr(os, "execvpe", lambda _, __, given: setattr(os, "environ", given))
        result = CliRunner().invoke(main, ["run", "--local", port_of(run), *options, "program"])
        assert result.exit_code == 0, result.output
        return result

    return enter


def endpoint(service):
    return Session().create_client(service).meta.endpoint_url


def test_dynamodb_alone_is_redirected(run, enter):
    mine = {
        "AWS_ACCESS_KEY_ID": "mine",
        "AWS_SECRET_ACCESS_KEY": "secret",
        "AWS_SESSION_TOKEN": "token",
        "AWS_DEFAULT_REGION": "ap-south-1",
        "AWS_ENDPOINT_URL_SQS": ELSEWHERE,
        "HTTPS_PROXY": ELSEWHERE,
        "POWERTOOLS_SERVICE_NAME": "checkout",
        "SUNWARD_PROXY_KEY": "key",
    }
    said = enter("--region", EU, **mine, AWS_ENDPOINT_URL_DYNAMODB=ELSEWHERE, NO_PROXY=".corp")
    assert os.environ.items() >= mine.items()
    assert os.environ["no_proxy"] == os.environ["NO_PROXY"] == ".corp,127.0.0.1"
    assert [endpoint(each) for each in ("dynamodb", "dynamodbstreams", "sqs", "sts", "lambda")] == [
        *[run.regions[EU].env["AWS_ENDPOINT_URL"]] * 2,
        ELSEWHERE,
        "https://sts.ap-south-1.amazonaws.com",
        "https://lambda.ap-south-1.amazonaws.com",
    ]
    assert (said.stdout, f"DynamoDB calls go to local {EU}" in said.stderr) == ("", True)


@pytest.mark.parametrize("options", ["", "cache=os.environ['SUNWARD_CACHE_URL']"])
def test_a_client_is_in_the_runs_region_whatever_the_users_is(run, enter, options):
    stale = {"SUNWARD_READ_ONLY": "1", "SUNWARD_SETTINGS": "gone.json"}
    enter("--region", EU, AWS_REGION=US, HTTP_PROXY=ELSEWHERE, **stale)
    script = f"""
import json, os, sunward
client = sunward.client(on_metric=lambda *_: None, {options})
put = client.put_item(TableName="shop-users", Item={{"id": {{"S": "ada"}}}})
writer = put["ResponseMetadata"]["HTTPHeaders"]["sunward-region"]
print(json.dumps([client.meta.region_name, writer]))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ)
    assert json.loads(printed) == [EU, US]  # the write was forwarded to its owner


def test_a_program_has_the_functions_short_tick(run, enter):
    enter(SUNWARD_TICK_SECONDS="600")
    ticks = [env["SUNWARD_TICK_SECONDS"] for env in (os.environ, run.regions[EU].env)]
    assert ticks == [str(TICK_SECONDS)] * 2


def test_a_profile_keeps_its_credentials_and_region(enter):
    enter(profile="region = ap-south-1\naws_access_key_id = mine\naws_secret_access_key = secret")
    session = Session()
    assert session.get_credentials().access_key == "mine"
    assert session.get_config_variable("region") == "ap-south-1"
    enter(profile="sso_session = work\nsso_account_id = 111122223333")
    assert "AWS_ACCESS_KEY_ID" not in os.environ


def test_a_user_with_no_aws_settings_needs_none(enter):
    enter()
    assert "shop-users" in Session().create_client("dynamodb").list_tables()["TableNames"]


@pytest.mark.parametrize("key", ["ignore_configured_endpoint_urls", "use_fips_endpoint"])
def test_no_switch_keeps_an_sdk_from_the_local_run(run, enter, key):
    assert f"Turned {key} off" in enter(profile=f"{key} = true").stderr
    assert os.environ[f"AWS_{key.upper()}"] == "false"  # other SDKs refuse what botocore ignores
    assert endpoint("dynamodb") == run.regions[US].env["AWS_ENDPOINT_URL"]
    assert Session().create_client("dynamodb").list_tables()["TableNames"]


@pytest.mark.parametrize(
    "line",
    [
        "flush",
        "backfill users",
        f"handover {US}",
        f"handover {EU} --force",
        "call PUT /tables/users/items/ada -d{}",
        "fault mend",
        "drill --only cors --json",
    ],
)
def test_a_command_that_changes_something_first_names_its_target(run, line):
    result = CliRunner().invoke(main, [*line.split(), "--local", port_of(run)])
    target = f"Target: shop, the local run on port {port_of(run)} ({US}, {EU}).\n"
    assert result.output.startswith(target)
    assert (result.stderr.count(target), target in result.stdout) == (1, False)


def test_a_busy_port_does_not_stop_a_run():
    said = []
    with socket.create_server(("127.0.0.1", busy := free_port())):
        ports = Ports(busy - DYNAMODB_OFFSET, said.append)
        with ports.bind(DYNAMODB_OFFSET, lambda port: socket.create_server(("127.0.0.1", port))):
            assert said == [
                f"Port {busy} is in use, so `sunward run` cannot reconnect after a restart."
            ]
    assert Ports(65_000, said.append).bind(CACHE_OFFSET, int) == 65_000 - CACHE_OFFSET


@contextmanager
def started(*arguments, **options):
    command = [*SUNWARD, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def port_for_a_run():
    """A free port, from which those of DynamoDB and the cache are free and not ephemeral."""
    for _ in range(50):
        port = free_port() - CACHE_OFFSET
        with suppress(OSError):
            for offset in (0, 1, 2, DYNAMODB_OFFSET):
                socket.create_server(("127.0.0.1", port + offset)).close()
            return port
    raise RuntimeError("no free ports")


@pytest.mark.slow
def test_a_program_outlasts_a_restart_of_the_local_run(tmp_path):
    (tmp_path / "sunward.toml").write_text(CONFIG.replace(f', "{EU}"', ""))
    port = port_for_a_run()
    dev = "dev", "--port", port, "--data", "data"
    script = "run", "--local", port, sys.executable, "-c", PROGRAM

    def says(program, key):
        print(key, file=program.stdin, flush=True)
        return program.stdout.readline()

    def first_answer():
        get = {"TableName": "shop-users", "Key": {"id": {"S": "kept"}}}
        url, target = f"http://127.0.0.1:{port + DYNAMODB_OFFSET}", "DynamoDB_20120810.GetItem"
        with suppress(NewConnectionError):
            return http("POST", url, get, **{"X-Amz-Target": target})

    with started(*dev, cwd=tmp_path) as first:
        assert any("is ready" in line for line in first.stdout)
        with started(*script, stdin=subprocess.PIPE) as program:
            assert says(program, "kept") == "True hit\n"
            first.terminate()
            first.wait()
            with started(*dev, cwd=tmp_path):
                assert "Item" in eventually(first_answer, seconds=60).json
                assert says(program, "later") == "True hit\n"
                later = http("GET", f"http://127.0.0.1:{port}/tables/users/items/later")
                assert later.json == {"id": "later"}
