"""The capacity model, as plain boto3 meets it, and `sunward fault`."""

import itertools
import shlex
from contextlib import closing, suppress

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError
from click.testing import CliRunner

import sunward
from sunward_cli.local.run import LocalRun
from sunward_cli.main import main
from tests.support.clock import FakeClock
from tests.support.configs import INDEXES, SHOP, config_from
from tests.support.local import http
from tests.support.ports import free_port
from tests.support.tables import ORDERS, READINGS, by_status, order, query
from tests.support.waiting import eventually

CONFIG = f"""{SHOP}{INDEXES}
[tables.fixed]
partition_key = "id"
capacity = {{ mode = "provisioned", min_reads = 1, max_reads = 2, min_writes = 1, max_writes = 3 }}

[tables.capped]
partition_key = "id"
capacity = {{ max_writes = 50 }}

[tables.capped.indexes.by-kind]
partition_key = "kind"
shards = 2
capacity = {{ max_writes = 4 }}
"""
ARN = "arn:aws:dynamodb:us-east-1:000000000000:table/shop-orders"
JSON = {"Content-Type": "application/json"}

numbers = map(str, itertools.count())
CLOCK = FakeClock()


@pytest.fixture(scope="module")
def run():
    with LocalRun(config_from(CONFIG), port=0, lag=0, clock=CLOCK) as run:
        yield run


@pytest.fixture(autouse=True)
def clock(run):
    """The buckets' time stands still, and each test finds them full."""
    eventually(lambda: not run.replication.in_flight)
    CLOCK.sleep(3600)
    return CLOCK


@pytest.fixture
def fault(run):
    def invoke(words, status=0):
        port = run.urls["us-east-1"].rpartition(":")[2]
        result = CliRunner().invoke(main, ["fault", *shlex.split(words), "--local", port])
        assert result.exit_code == status, result.output
        return result.output

    yield invoke
    invoke("mend")


def client_of(run, region):
    endpoint = run.regions[region].env["AWS_ENDPOINT_URL"]
    once = Config(retries={"total_max_attempts": 1})
    return closing(boto3.client("dynamodb", region, endpoint_url=endpoint, config=once))


@pytest.fixture(scope="module")
def db(run):
    with client_of(run, "us-east-1") as client:
        yield client


def new_order(status="open", **more):
    return order(f"customer{next(numbers)}", status=status, createdAt="1", **more)


def key_of(item):
    return {name: item[name] for name in ("customerId", "orderId")}


def stored(db, item):
    return db.get_item(TableName=ORDERS, Key=key_of(item)).get("Item")


def put(db, item=None, table=ORDERS):
    db.put_item(TableName=table, Item=(item := item or new_order()))
    return item


def update(db, item, attribute, value):
    db.update_item(
        TableName=ORDERS,
        Key=key_of(item),
        UpdateExpression="SET #a = :v",
        ExpressionAttributeNames={"#a": attribute},
        ExpressionAttributeValues={":v": {"S": value}},
    )


def refusal(call, *arguments, **named):
    with pytest.raises(ClientError) as caught:
        call(*arguments, **named)
    return caught.value


def accepted(call):
    """How many calls get in before the first is throttled."""
    for count in range(30):
        try:
            call()
        except ClientError as error:
            if not sunward.diagnose(error):
                raise
            return count
    return None


@pytest.mark.parametrize("access", ["read", "write"])
@pytest.mark.parametrize("index", [None, "by-status"])
@pytest.mark.parametrize(
    ("kind", "code", "field"),
    [
        ("provisioned", "ProvisionedThroughputExceededException", "ThrottlingReasons"),
        ("on-demand-maximum", "ThrottlingException", "throttlingReasons"),
        ("key-range", "ThrottlingException", "throttlingReasons"),
        ("account-quota", "RequestLimitExceeded", "ThrottlingReasons"),
    ],
)
def test_each_of_the_16_reasons(db, fault, kind, code, field, index, access):
    fault(f"limit orders --kind {kind} --{access}s 0" + (f" --index {index}" if index else ""))
    item = new_order()
    if access == "write":
        error = refusal(put, db, item)
        assert stored(db, item) is None
    else:
        error = refusal(db.query, **(by_status("open") if index else query()))
        put(db, item)
    assert isinstance(error, getattr(db.exceptions, code))
    (reason,) = error.response[field]
    assert reason["resource"] == (f"{ARN}/index/{index}" if index else ARN)
    assert reason["reason"].startswith("Index" if index else "Table")
    found = sunward.diagnose(error)
    assert (found.limit, found.access) == (kind, access)


def test_the_config_sets_limits_and_a_bucket_holds_one_second(db, clock):
    def write():
        put(db, {"id": {"S": next(numbers)}}, "shop-fixed")

    assert accepted(write) == 3
    assert sunward.diagnose(refusal(write)).limit == "provisioned"
    clock.elapsed += 0.5
    assert accepted(write) == 1
    clock.elapsed += 60
    assert accepted(write) == 3


def of_kind(shard):
    return {"id": {"S": next(numbers)}, "kind": {"S": "a"}, "_shard_by-kind": {"N": shard}}


def test_an_index_has_its_own_maximum(db):
    assert accepted(lambda: put(db, of_kind("0"), "shop-capped")) == 4
    found = sunward.diagnose(refusal(put, db, of_kind("1"), "shop-capped"))
    assert (found.index, found.limit) == ("by-kind", "on-demand-maximum")


def test_each_shard_is_a_partition(db, fault):
    fault("limit capped --index by-kind --writes 1")
    assert accepted(lambda: put(db, of_kind("0"), "shop-capped")) == 1
    assert accepted(lambda: put(db, of_kind("1"), "shop-capped")) == 1


def test_a_partition_takes_1000_write_units(db):
    large = "x" * 299 * 1024
    assert accepted(lambda: put(db, order("large", next(numbers), text=large))) == 4
    put(db, order("small"))


def test_a_hot_index_partition_stops_only_the_writes_that_touch_it(db, fault):
    named, leaving = put(db, new_order(name="hot")), put(db, new_order(name="hot"))
    other = put(db, new_order(name="cold"))
    fault("limit orders --index by-name --writes 2")
    assert accepted(lambda: put(db, new_order(name="hot"))) == 2

    put(db, new_order(name="cold"))
    put(db, new_order())
    put(db, named)
    update(db, named, "note", "which this index does not hold")
    for error in (
        refusal(update, db, other, "name", "hot"),
        refusal(update, db, leaving, "name", "new"),
        refusal(db.delete_item, TableName=ORDERS, Key=key_of(leaving)),
    ):
        assert sunward.diagnose(error).index == "by-name"
    assert (stored(db, other), stored(db, leaving)) == (other, leaving)


@pytest.mark.parametrize(("attribute", "expected"), [("note", 6), ("createdAt", 3), ("status", 3)])
def test_changing_an_index_key_costs_two_writes(db, fault, attribute, expected):
    item = put(db)
    fault("limit orders --index by-status --kind on-demand-maximum --writes 6")
    assert accepted(lambda: update(db, item, attribute, f"v{next(numbers)}")) == expected


@pytest.mark.parametrize(("consistent", "expected"), [(True, 3), (False, 6)])
def test_reads_cost_by_size_and_consistency(db, fault, consistent, expected):
    item = put(db, new_order(text="x" * 5000))
    fault("limit orders --reads 6")
    read = {"TableName": ORDERS, "Key": key_of(item), "ConsistentRead": consistent}
    assert accepted(lambda: db.get_item(**read)) == expected
    db.scan(TableName=ORDERS, Limit=1)


def test_a_failed_condition_uses_capacity(db, fault):
    def write():
        with suppress(db.exceptions.ConditionalCheckFailedException):
            db.put_item(
                TableName=ORDERS, Item=order("x"), ConditionExpression="attribute_exists(v)"
            )

    fault("limit orders --writes 2")
    assert accepted(write) == 2


def test_a_batch_is_partly_applied_and_then_raises(db, fault):
    fault("limit orders --index by-status --writes 2")
    items = [new_order(status) for status in ("open", "open", "open", "paid", "open")]
    requests = [{"PutRequest": {"Item": item}} for item in items]
    left = db.batch_write_item(RequestItems={ORDERS: requests})["UnprocessedItems"]
    assert left == {ORDERS: [requests[2], requests[4]]}
    assert sunward.diagnose(refusal(db.batch_write_item, RequestItems=left)).index == "by-status"
    assert [bool(stored(db, item)) for item in items] == [True, True, False, True, False]


def test_unprocessed_keys_keep_their_options_and_their_bytes(db, fault):
    keys = [{"sensor": {"B": b"\xff"}, "at": {"N": str(at)}} for at in range(3)]
    for key in keys:
        put(db, key, READINGS)
    fault("limit readings --reads 2")
    answer = db.batch_get_item(RequestItems={READINGS: {"Keys": keys, "ConsistentRead": True}})
    assert answer["Responses"] == {READINGS: keys[:2]}
    assert answer["UnprocessedKeys"] == {READINGS: {"Keys": keys[2:], "ConsistentRead": True}}


@pytest.mark.parametrize(
    ("kind", "code"),
    [("key-range", "ThrottlingError"), ("provisioned", "ProvisionedThroughputExceeded")],
)
def test_a_transaction_is_cancelled_whole(db, fault, kind, code):
    fault(f"limit orders --index by-name --kind {kind} --writes 0")
    items = [new_order(), new_order(name="ada")]
    actions = [{"Put": {"TableName": ORDERS, "Item": item}} for item in items]
    error = refusal(db.transact_write_items, TransactItems=actions)
    assert isinstance(error, db.exceptions.TransactionCanceledException)
    assert [reason["Code"] for reason in error.response["CancellationReasons"]] == ["None", code]
    assert [stored(db, item) for item in items] == [None, None]


def test_transactions_cost_double(db, fault):
    fault("limit orders --kind account-quota --writes 4 --reads 4")
    write = [{"Put": {"TableName": ORDERS, "Item": order("twice")}}]
    read = [{"Get": {"TableName": ORDERS, "Key": order("twice")}}]
    assert accepted(lambda: db.transact_write_items(TransactItems=write)) == 2
    assert accepted(lambda: db.transact_get_items(TransactItems=read)) == 2


def test_a_malformed_request_is_still_called_malformed(db, fault):
    fault("limit orders --writes 0")
    error = refusal(put, db, {"customerId": {"S": "no sort key"}})
    assert error.response["Error"]["Code"] == "ValidationException"


def test_a_limited_region_still_takes_replicated_writes(run, db, fault):
    fault("limit orders --writes 0 --region US-East-1")
    assert sunward.diagnose(refusal(put, db))
    with client_of(run, "eu-west-1") as elsewhere:
        item = put(elsewhere)
    eventually(lambda: stored(db, item) == item)


def test_faults_are_listed_replaced_and_mended(db, fault):
    fault("limit orders --index by-status --writes 5 --region us-east-1")
    fault("limit ' Orders' --index BY-STATUS --kind Key-Range --writes 0")
    east, west = fault("list").splitlines()
    assert east.endswith("key-range limit of 0 write units a second on index by-status of orders.")
    assert sunward.diagnose(refusal(put, db))
    fault("mend " + east.removeprefix("local us-east-1: fault ").partition(",")[0])
    put(db)
    assert fault("list").splitlines() == [west]
    fault("mend")
    assert fault("list") == "local: no faults.\n"


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ("limit order --writes 1", 1, "no table 'order'. Use orders, "),
        ("limit orders --index x --writes 1", 1, "no index 'x'. Use by-status, by-name"),
        ("limit orders --writes 1 --region mars", 1, "no region 'mars'"),
        ("limit orders --reads 1 --writes 1001", 1, "is 1,000 write units a second"),
        ("limit orders", 2, "Give --reads, --writes or both"),
        ("mend 99999", 1, "no fault 99999"),
    ],
)
def test_a_bad_fault_is_explained_and_changes_nothing(fault, words, status, said):
    assert said in fault(words, status)
    assert fault("list") == "local: no faults.\n"


def test_fault_takes_its_port_before_the_subcommand_too():
    port = free_port()
    result = CliRunner().invoke(main, ["fault", "--local", str(port), "list"])
    assert (result.exit_code, f"No local run answers on port {port}" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    "headers", [{}, {"Content-Type": "text/plain"}, {**JSON, "origin": "https://example.com"}]
)
def test_a_web_page_cannot_cause_or_mend_a_fault(run, fault, headers):
    url = run.urls["us-east-1"] + "/_local/faults"
    limit = {"type": "limit", "table": "users", "kind": "key-range", "access": "read", "units": 0}
    assert http("POST", url, [{**limit, "region": "us-east-1"}], **JSON).status == 200
    before = fault("list")
    assert http("POST", url, [{**limit, "region": "eu-west-1"}], **headers).status == 403
    assert http("DELETE", url, **headers).status == 403
    assert fault("list") == before


def test_a_local_index_draws_on_its_tables_capacity(db, fault):
    assert "its table's capacity" in fault("limit orders --index by-total --writes 1", status=1)
    fault("limit orders --kind provisioned --writes 6 --reads 1")
    assert accepted(lambda: put(db, new_order() | {"total": {"N": "1"}})) == 3
    assert accepted(lambda: db.query(**query(IndexName="by-total"))) == 1


def test_a_partition_is_one_value_of_each_of_its_keys_attributes(db, fault):
    def put_with(status):
        return put(db, new_order(status, shop="soho", day="mon") | {"rank": {"N": "1"}})

    fault("limit orders --index by-shop --writes 2")
    assert [accepted(lambda each=each: put_with(each)) for each in ("new", "paid")] == [2, 2]
