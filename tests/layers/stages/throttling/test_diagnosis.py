import json
from itertools import product

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

import sunward
from tests.support.answers import TABLE_ARN, error, throttling
from tests.support.tables import ORDERS, order
from tests.support.wiretap import Wiretap

LIMITS = {
    "ProvisionedThroughputExceeded": ("provisioned", "provisioned capacity"),
    "MaxOnDemandThroughputExceeded": ("on-demand-maximum", "remove the"),
    "KeyRangeThroughputExceeded": ("key-range", "More capacity will not help"),
    "AccountLimitExceeded": ("account-quota", "Service Quotas"),
}
SPELLINGS = {
    "ThrottlingException": "throttlingReasons",
    "ProvisionedThroughputExceededException": "ThrottlingReasons",
    "RequestLimitExceeded": "ThrottlingReasons",
}


@pytest.fixture(scope="module")
def raised():
    """What plain boto3 raises when DynamoDB gives this answer."""
    client = boto3.client("dynamodb", config=Config(retries={"total_max_attempts": 1}))
    wire = Wiretap(client.meta.events)

    def raised(answer):
        wire.intercept = lambda *_: answer
        with pytest.raises(ClientError) as caught:
            client.transact_write_items(TransactItems=[{"Put": {"TableName": ORDERS, "Item": {}}}])
        return caught.value

    return raised


@pytest.mark.parametrize("exception", SPELLINGS)
def test_each_of_the_sixteen_reasons_is_explained(raised, exception):
    for kind, access, (suffix, (limit, fix)) in product(
        ("Table", "Index"), ("Read", "Write"), LIMITS.items()
    ):
        index = "by-status" if kind == "Index" else None
        resource = TABLE_ARN + ORDERS + (f"/index/{index}" if index else "")
        reasons = [{"reason": kind + access + suffix, "resource": resource}]
        found = sunward.diagnose(raised(error(exception, **{SPELLINGS[exception]: reasons})))
        assert (found.table, found.index, found.access) == (ORDERS, index, access.lower())
        assert found.limit == limit
        assert fix in found.remedy
        assert all(word in str(found) for word in (ORDERS, index or "", found.access, found.remedy))


def test_several_reasons_an_unknown_one_and_none(raised):
    reasons = [
        {"reason": "TableWriteAccountLimitExceeded", "resource": TABLE_ARN + ORDERS},
        {"reason": "IndexWriteSomethingNew", "resource": f"{TABLE_ARN}{ORDERS}/index/by-name"},
        {"reason": "Unheard of"},
    ]
    found = sunward.diagnose(raised(error("ThrottlingException", throttlingReasons=reasons)))
    assert [(each.limit, each.index) for each in (found, *found.others)] == [
        ("account-quota", None),
        ("unknown", "by-name"),
        ("unknown", None),
    ]
    assert "IndexWriteSomethingNew" in str(found)
    assert "gave no reason" in str(sunward.diagnose(raised(error("ThrottlingException"))))


def test_only_throttling_is_diagnosed(raised):
    def cancelled(*codes):
        reasons = [{"Code": code} for code in codes]
        return raised(error("TransactionCanceledException", CancellationReasons=reasons))

    assert sunward.diagnose(cancelled("None", "ThrottlingError")).limit == "unknown"
    assert sunward.diagnose(cancelled("ConditionalCheckFailed", "ThrottlingError")) is None
    assert sunward.diagnose(raised(error("ValidationException"))) is None
    assert sunward.diagnose(ValueError()) is None


def test_the_429_the_log_and_the_metric_agree(region, capsys, caplog):
    region.seconds_left = 0.8
    region.wire.intercept = lambda *_: throttling()
    response = region.put("/tables/orders/items/ada/1", {"status": "secret", "createdAt": "1"})
    assert (response.problem, response.headers["Retry-After"]) == ((429, "throttled"), "1")
    (cause,) = response.json["causes"]
    assert (cause["table"], cause["index"], cause["limit"]) == (ORDERS, "by-status", "key-range")
    assert f"{response.json['detail']} {cause['remedy']}" in caplog.text
    printed = capsys.readouterr().out
    (metric,) = [json.loads(line) for line in printed.splitlines() if '"Throttles"' in line]
    assert (metric["table"], metric["index"]) == (ORDERS, "by-status")
    assert (metric["reason"], metric["Throttles"]) == (cause["reason"], len(region.wire.calls))
    assert "secret" not in printed + caplog.text


def test_a_boto3_caller_gets_dynamodbs_own_exception(client, wire):
    wire.intercept = lambda *_: throttling()
    with sunward.deadline(0.2), pytest.raises(client.exceptions.ThrottlingException) as caught:
        client.put_item(TableName=ORDERS, Item=order())
    assert sunward.diagnose(caught.value).index == "by-status"
