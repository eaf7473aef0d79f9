"""Pays an order, once."""

from boto3.dynamodb.conditions import Attr

import sunward

orders = sunward.resource().Table("orders")


def handler(event, context):
    try:
        orders.update_item(
            Key={"customerId": event["customerId"], "orderId": event["orderId"]},
            UpdateExpression="SET paid = :yes",
            ConditionExpression=Attr("paid").eq(False),
            ExpressionAttributeValues={":yes": True},
        )
    except orders.meta.client.exceptions.ConditionalCheckFailedException:
        return {"charged": False}
    return {"charged": True}
