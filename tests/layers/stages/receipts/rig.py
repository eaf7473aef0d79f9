"""Transactions to repeat, and a DynamoDB that cancels them for chosen reasons."""

from tests.support.answers import error
from tests.support.tables import order
from tests.support.world import EU

RECEIPTS = "shop.receipts"


def adding(amount=10, table="orders", key=None, **more):
    values = {"ExpressionAttributeValues": {":n": {"N": str(amount)}}}
    update = {"TableName": table, "Key": key or order(), "UpdateExpression": "ADD n :n", **values}
    return {"Update": update | more}


def transact(region, *actions, token="order-1", **more):
    actions = list(actions or [adding()])
    return region.call(
        "TransactWriteItems", TransactItems=actions, ClientRequestToken=token, **more
    )


def code(response):
    return "ok" if response.status == 200 else response.json["__type"].rpartition("#")[2]


def balances(region):
    return sorted(int(item["n"]["N"]) for item in region.everything()["orders"] if "n" in item)


def receipts(region):
    return region.boto3.scan(TableName=RECEIPTS)["Items"]


def copy(world, *tables):
    for table in tables:
        for item in world.us.boto3.scan(TableName=table)["Items"]:
            world.eu.boto3.put_item(TableName=table, Item=item)


def hand_over(world):
    copy(world, "shop-orders", "shop-users", RECEIPTS)
    world.hand_over(world.us, EU)


def cancelled(*codes):
    message = f"Transaction cancelled, please refer cancellation reasons [{', '.join(codes)}]"
    reasons = [{"Code": each} for each in codes]
    return error("TransactionCanceledException", message=message, CancellationReasons=reasons)


def refuse(region, refusal, times=1):
    """Answers the region's next transactions with what `refusal` returns."""
    following, left = region.wire.intercept, iter(range(times, 0, -1))

    def intercept(operation, params):
        if operation == "TransactWriteItems" and next(left, 0):
            return refusal()
        return following and following(operation, params)

    region.wire.intercept = intercept
