"""Failures that are not clean, with real functions, gateways and time.

The simulations try far more schedules. These tests show that the deployed parts fit together.
"""

import time
from contextlib import closing

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ConnectionClosedError

from sunward_cli.local.run import LocalRun
from tests.support.configs import config_from
from tests.support.ledger import Ledger, Rest
from tests.support.local import command, fault, http, numbered_fault
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

OWNER, STANDBY, THIRD = "us-east-1", "us-east-2", "us-west-2"
TWO_REGIONS = f"""
name = "shop"
regions = ["{OWNER}", "{STANDBY}"]
witness = "{THIRD}"
tables.first.partition_key = "id"
tables.ledger.partition_key = "id"
routing.replication_wait = 0
"""
AUTOMATIC = 'routing.failover = "automatic"\n'
KEY = {"id": {"S": "a"}}


def owners(run, region):
    return set(http("GET", f"{run.urls[region]}/owners").json["owners"].values())


def force(run, region):
    result = command(run, "handover", region, "--force", "--yes")
    assert result.exit_code == 0, result.output


@pytest.fixture
def run():
    with LocalRun(config_from(TWO_REGIONS), port=0, lag=0.1) as run:
        yield run


def test_a_transaction_whose_answer_is_lost_is_applied_once_across_a_handover(run):
    once = Config(retries={"total_max_attempts": 1})
    add = {"UpdateExpression": "ADD n :ten", "ExpressionAttributeValues": {":ten": {"N": "10"}}}
    transaction = {
        "TransactItems": [{"Update": {"TableName": "ledger", "Key": KEY, **add}}],
        "ClientRequestToken": "payment-7",
    }
    fault(run, "lose-answers", "--operation=TransactWriteItems", "--count=1", "--region", OWNER)
    with closing(boto3.client("dynamodb", endpoint_url=run.urls[OWNER], config=once)) as client:
        with pytest.raises(ConnectionClosedError):
            client.transact_write_items(**transaction)
        assert command(run, "handover", STANDBY).exit_code == 0

        client.transact_write_items(**transaction)

        item = client.get_item(TableName="ledger", Key=KEY, ConsistentRead=True)["Item"]
    assert (item["n"], owners(run, STANDBY)) == ({"N": "10"}, {STANDBY})


def test_the_last_force_wins_when_only_the_user_reaches_both_regions(run):
    fault(run, "cut")
    fault(run, "block")
    for region in (STANDBY, OWNER):  # by the alphabet, the first would win
        force(run, region)
        eventually(lambda region=region: owners(run, OWNER) == owners(run, STANDBY) == {region})
    fault(run, "mend")
    eventually(run.is_quiet)
    statuses = [http("GET", f"{url}/admin/control/status").json for url in run.urls.values()]
    assert [each["scopes"]["primary"]["owner"] for each in statuses] == [OWNER, OWNER]


def test_fifty_homes_fail_over_when_one_table_refuses_writes_and_the_quorum_is_poor():
    homes = "".join(
        f'routing.homes.h{n} = {{ region = "{OWNER}", prefixes = ["h{n}."] }}\n' for n in range(50)
    )
    text = f'{TWO_REGIONS}{AUTOMATIC}routing.write_mode = "your-region"\n{homes}'
    with LocalRun(config_from(text), port=0, lag=0.1) as run:
        with Ledger(run, [Rest(run, STANDBY)], ["h0.", "h49."]).running() as ledger:
            fault(run, "slow-quorum")
            fault(run, "stop-table", "--table=shop.quorum", "--share=0.05")
            fault(run, "stop-table", "--table=ledger", "--operation=writes", "--region", OWNER)
            assert http("GET", f"{run.urls[OWNER]}/tables/ledger/items/h0.counter").status == 200
            eventually(lambda: http("GET", f"{run.urls[OWNER]}/health/writes").status == 503)

            ledger.await_writes(by=STANDBY)

            fault(run, "mend")
            eventually(lambda: owners(run, STANDBY) == {STANDBY})
        audit = ledger.audit()
    assert (audit.lost, audit.doubled) == ([], [])


def test_the_fresher_standby_takes_over_from_an_owner_whose_gateway_refuses_everyone():
    stale, fresh = STANDBY, THIRD
    text = f"""
        name = "shop"
        regions = ["{OWNER}", "{stale}", "{fresh}"]
        tables.ledger.partition_key = "id"
        {AUTOMATIC}"""
    with LocalRun(config_from(text), port=0, lag=0.1) as run:
        with Ledger(run, [Rest(run, fresh)]).running() as ledger:
            fault(run, "lag", "300", "--region", stale)
            time.sleep(7)  # two heartbeats, which show the lag
            # The stale standby then begins to time the owner's silence first.
            blip = numbered_fault(run, "cut", "--region", fresh)
            fault(run, "refuse", "403", "--region", OWNER)
            time.sleep(4)
            fault(run, "mend", blip)

            ledger.await_writes(by=fresh)

            fault(run, "mend")
        assert (ledger.writers(""), ledger.audit().lost) == ([OWNER, fresh], [])
