"""Forwarding to the owner, and a client that goes there by itself."""

import json
from contextlib import closing

import boto3
import pytest
from botocore.exceptions import ClientError

import sunward
from tests.rehearsal.account import eventually


def test_each_regions_deploy_records_its_api_for_every_region(deployed, config):
    for reader in config.regions:
        addresses = deployed.control_table(reader).addresses
        assert set(addresses) == set(config.regions)
        for region, (url, arn, *_) in addresses.items():
            (api,) = deployed.resources(region, "AWS::ApiGateway::RestApi").values()
            assert url == deployed.public_url(region)
            assert arn.startswith(f"arn:aws:execute-api:{region}:")
            assert arn.endswith(f":{api}/v1")


def test_the_passive_region_forwards_writes_strong_reads_and_reads_of_its_writes(caller, config):
    owner, passive = config.regions
    path = "/tables/orders/items/forwarded/1"

    def write_and_read():
        return caller.send(passive, "PUT", path, {"total": 1}), caller.send(passive, "GET", path)

    # On a busy machine, a cold start can outlast the marker, or the wait for the owner.
    put, _ = eventually(write_and_read, lambda both: both[1].headers["Sunward-Region"] == owner)
    strong = caller.send(passive, "GET", f"{path}?consistent=true")
    eventual = caller.send(passive, "GET", f"{path}-unwritten")

    assert (put.status, put.headers["Sunward-Region"]) == (200, owner)
    assert (strong.body["total"], strong.headers["Sunward-Region"]) == (1, owner)
    assert eventual.headers["Sunward-Region"] == passive


def test_the_passive_region_cannot_write_without_its_grant_to_forward(deployed, caller, config):
    owner, passive = config.regions
    path = "/tables/orders/items/unforwarded/1"

    with deployed.without_grant(passive, "api", "execute-api:Invoke"):
        refused = caller.send(passive, "PUT", path, {})

    assert refused.status >= 400
    assert owner in refused.body["detail"]
    assert caller.send(owner, "GET", f"{path}?consistent=true").status == 404
    assert caller.send(passive, "PUT", path, {}).status == 200


def test_a_connected_client_writes_straight_to_the_owner(deployed, config):
    """The user has only what docs/reference/permissions.md lists for `sunward.connect`."""
    owner, passive = config.regions
    routes = ("POST/dynamodb", "GET/owners", "GET/bandwidth")
    user = deployed.user("connected", "execute-api:Invoke", resources=deployed.routes(*routes))
    session = boto3.Session(user.credentials.access_key, user.credentials.secret_key)
    urls = [deployed.public_url(passive), deployed.public_url(owner)]
    table = sunward.connect(urls, choose="order", session=session, resource=True).Table("orders")
    key = {"customerId": "connected", "orderId": "1"}
    # Warm the functions. On a busy machine, a cold start would outlast the client's probe.
    for region in config.regions:
        assert user.send(region, "GET", "/health").status == 200
        assert user.send(region, "GET", "/owners").status == 200

    with deployed.without_grant(passive, "api", "execute-api:Invoke"):
        table.put_item(Item=key | {"total": 3})

    eventually(lambda: table.get_item(Key=key), lambda got: got.get("Item", {}).get("total") == 3)
    table.meta.client.close()
    assert user.send(passive, "GET", "/bandwidth").status == 200


def test_the_minutely_rules_own_inputs_run_each_task(deployed, config):
    for region in config.regions:
        rules = deployed.resources(region, "AWS::Events::Rule")
        (rule,) = (name for id, name in rules.items() if "Tick" in id)
        targets = deployed.client("events", region).list_targets_by_rule(Rule=rule)["Targets"]
        results = [
            deployed.invoke(region, each["Arn"], json.loads(each["Input"])) for each in targets
        ]
        assert results == [{}, {}, {}]
        rows = deployed.control_table(region).rows
        assert rows[region, "terms"]["unanswered"] == rows[region, "monitor"]["faults"] == "{}"


def test_the_daily_rules_own_inputs_run_without_an_error(deployed, config):
    region = config.regions[0]
    events = deployed.client("events", region)
    rules = deployed.resources(region, "AWS::Events::Rule")
    admin, invalidator = (
        deployed.invoke(region, target["Arn"], json.loads(target["Input"]))
        for id in sorted(rules)
        if "KeepActive" in id
        for target in events.list_targets_by_rule(Rule=rules[id])["Targets"]
    )
    assert (admin["statusCode"], invalidator) == (204, None)


def test_behind_a_name_that_gives_no_region_a_client_signs_with_sigv4a(deployed, caller, config):
    """The emulator's own URL for an API names no region."""
    keys, url = caller.credentials, deployed.api_url(config.regions[-1])
    order = {"customerId": {"S": "sigv4a"}, "orderId": {"S": "1"}}

    def put(secret):
        client = sunward.connect(url, writes=url, session=boto3.Session(keys.access_key, secret))
        with closing(client):
            client.put_item(TableName="orders", Item=order)

    with pytest.raises(ClientError, match=r"(?i)signature"):
        put("not the secret")
    put(keys.secret_key)
    path = "/tables/orders/items/sigv4a/1?consistent=true"
    assert caller.send(config.regions[0], "GET", path).status == 200
