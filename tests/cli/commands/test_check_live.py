"""`sunward check --live`, against tables on moto and the real control routes."""

import json
import time
from contextlib import closing
from types import SimpleNamespace

import boto3
import pytest
from click.testing import CliRunner

from sunward.protocol import ApiClient
from sunward_cli.account import Account
from sunward_cli.commands.check.layout import layout_conflicts
from sunward_cli.main import main
from sunward_cli.tables import table_definitions
from sunward_cli.targets import Deployed, NotDeployed
from tests.layers.config.test_loading import refusal
from tests.support.configs import config_from
from tests.support.tables import create_table
from tests.support.world import AUTOMATIC, EU, ONE_REGION, US, YOUR_REGION, World

DEPLOYED = YOUR_REGION.replace("[tables.orders]", f'data_region = "{US}"\n[tables.orders]')
INDEX = '[tables.users.indexes.{}]\npartition_key = "email"\n'
LOCAL_INDEX = '[tables.orders.local_indexes.by-total]\nsort_key = "total"\n'
ADOPTER = f"""
name = "adopter"
regions = ["{US}"]
[tables.people]
existing = "shop-users"
partition_key = "customerId"
"""


@pytest.fixture
def check(aws, monkeypatch, tmp_path):
    with closing(World(DEPLOYED, None)) as world:
        urls = dict(zip((US, EU), world.urls, strict=True))
        describe = Account.table

        def api(self, region, seconds):
            if self.name != "shop" or region not in urls:
                raise NotDeployed("")
            return ApiClient(urls[region], region, None, (1, seconds), time)

        def table(self, region, name):
            """Each of moto's regions has a table of its own, which stands for a replica."""
            found = describe(self, region, name)
            return found and found | {"Replicas": [{"RegionName": each} for each in urls]}

        monkeypatch.setattr(Deployed, "api", api)
        monkeypatch.setattr(Account, "table", table)
        deploy_data_stack()

        def check(text):
            (tmp_path / "sunward.toml").write_text(text)
            result = CliRunner().invoke(
                main, ["check", "--live", "--config", tmp_path / "sunward.toml"]
            )
            return result.exit_code, " ".join(result.output.split())

        yield check


def deploy_data_stack():
    """moto keeps the template, and makes nothing of this type."""
    resources = {
        f"Table{number}": {
            "Type": "AWS::DynamoDB::GlobalTable",
            "Properties": {"TableName": each["TableName"]},
            "DeletionPolicy": policy,
        }
        for number, (each, policy) in enumerate(
            zip(table_definitions(config_from(DEPLOYED)), ("Retain", "Delete"), strict=True)
        )
    }
    resources["Receipts"] = resources["Table0"] | {"Properties": {"TableName": "shop.receipts"}}
    with pytest.warns(UserWarning, match="GlobalTable"):
        boto3.client("cloudformation", US).create_stack(
            StackName="shop-data", TemplateBody=json.dumps({"Resources": resources})
        )


def test_edits_that_can_be_deployed_pass(check):
    for text in (
        DEPLOYED,
        DEPLOYED + INDEX.format("one"),
        DEPLOYED.replace(f'"{EU}"]', f'"{EU}", "ap-south-1"]'),
        DEPLOYED.replace("shards = 2", "shards = 4\nwrite_shards = 2"),
        DEPLOYED.replace('["eu#"]', '["eu#", "uk#"]'),
        ADOPTER,
    ):
        code, said = check(text)
        assert (code, "Nothing conflicts" in said) == (0, True), said


def test_edits_that_aws_would_refuse_or_that_would_lose_data_are_caught(check):
    without_europe = DEPLOYED.replace(f', "{EU}"]', "]").replace(f'= "{EU}"', f'= "{US}"')
    for text, finding in (
        (DEPLOYED + INDEX.format("one") + INDEX.format("two"), "several indexes: one, two"),
        (DEPLOYED.replace(f'"{EU}"]', f'"{EU}", "ap-south-1", "sa-east-1"]'), "several regions"),
        (DEPLOYED.replace('"orderId"', '"orderId:number"'), "A key cannot change"),
        (DEPLOYED.replace("shards = 2", ""), "An index cannot change"),
        (DEPLOYED.replace("shards = 2", "shards = 1"), "queries would miss items"),
        (DEPLOYED.replace("shards = 2", "shards = 4"), "write_shards = 2 first"),
        (without_europe, "eu-west-1 owns europe"),
        (DEPLOYED.replace(', "eu#expat"', ""), "'eu#expat' would pass from us-east-1 to eu-west-1"),
        (DEPLOYED.replace('"us#", ', ""), "'us#' would have no home"),
        (DEPLOYED.replace(f'data_region = "{US}"', f'data_region = "{EU}"'), "cannot move"),
        (
            DEPLOYED.replace("tables.users", "tables.people"),
            "shop-users would leave the stack, and be deleted",
        ),
        (DEPLOYED.replace("tables.orders", "tables.sales"), "no API serves them"),
        (
            f'witness = "us-west-2"\n{DEPLOYED}'.replace(
                "[routing]", 'consistency = "strong"\n[routing]'
            ),
            "consistency is eventual, and cannot change",
        ),
        (ADOPTER.replace("shop-users", "Users"), "There is no table Users"),
        (ADOPTER.replace("customerId", "id"), "key is customerId (HASH, S)"),
        (ADOPTER + INDEX.format("one").replace("users", "people"), "has no index one"),
        (ADOPTER + INDEX.format("one").replace("users", "people"), "create it as: global, on"),
        (DEPLOYED + LOCAL_INDEX, "adds or removes the local index by-total"),
    ):
        code, said = check(text)
        assert (code, finding in said) == (1, True), said


def test_a_conflict_is_not_followed_by_an_all_clear(check):
    sound = ADOPTER.replace("[tables", f'data_region = "{US}"\n[tables')
    assert check(sound)[1].endswith("No warnings. Nothing conflicts with what is deployed.")
    _, said = check(sound.replace("shop-users", "Users"))
    assert said.endswith("add a replica there. 1 conflict with what is deployed.")


def test_an_existing_table_cannot_be_named_twice_or_be_a_sandboxs_own():
    twice = ADOPTER + '[tables.again]\nexisting = "shop-users"\npartition_key = "id"'
    assert 'are both "shop-users"' in refusal(twice)
    own = ADOPTER.replace("shop-users", "adopter-people")
    assert "would delete" in refusal("sandbox = true" + own)


def test_dropping_the_quorum_table_while_failover_is_automatic_is_caught(automatic):
    urls = dict(zip((US, EU), automatic.urls, strict=True))
    target = SimpleNamespace(
        regions=[US, EU],
        api=lambda region, seconds: ApiClient(urls[region], region, None, (1, seconds), time),
    )
    for text, codes in (
        (ONE_REGION, ["quorum-in-use"]),
        (AUTOMATIC.replace("automatic", "manual"), []),
    ):
        assert [each.code for each in layout_conflicts(config_from(text), target)] == codes


def test_an_existing_tables_own_key_must_be_named(check):
    key = boto3.client("kms", US).create_key()["KeyMetadata"]["Arn"]
    encrypted = {"Enabled": True, "SSEType": "KMS", "KMSMasterKeyId": key}
    create_table(boto3.client("dynamodb", US), "Safe", "customerId", SSESpecification=encrypted)
    text = ADOPTER.replace("shop-users", "Safe").replace(
        "[tables", 'cache.engine = "none"\n[tables'
    )
    code, said = check(text)
    assert (code, "which the functions could not use" in said) == (1, True)
    assert check(f'{text}kms_keys.{US} = "{key}"')[0] == 0


def test_warm_throughput_below_what_a_table_has_reached_is_caught(check, monkeypatch):
    describe, warm = Account.table, {"WarmThroughput": {"ReadUnitsPerSecond": 20_000}}
    monkeypatch.setattr(Account, "table", lambda *given: describe(*given) | warm)
    for reads, code in ((15_000, 1), (20_000, 0)):
        text = DEPLOYED.replace("[routing]", f"warm_throughput.reads = {reads}\n[routing]")
        assert check(text)[0] == code
