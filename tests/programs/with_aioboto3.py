"""Run by a Python that has aioboto3, with the proxy's URL."""

import asyncio
import sys

import aioboto3
from boto3.dynamodb.conditions import Key


async def main(url):
    async with aioboto3.Session().resource("dynamodb", endpoint_url=url) as dynamodb:
        table = await dynamodb.Table("orders")
        orders = [{"customerId": "async", "orderId": f"{n:02}", "data": b"\xff"} for n in range(40)]
        await asyncio.gather(*(table.put_item(Item=each) for each in orders[:10]))
        async with table.batch_writer() as batch:
            for each in orders[10:]:
                await batch.put_item(Item=each)
        found = await table.query(KeyConditionExpression=Key("customerId").eq("async"))
        print(found["Items"] == orders, [each.name async for each in dynamodb.tables.all()])


asyncio.run(main(sys.argv[1]))
