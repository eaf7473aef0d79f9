from amazondax.Constants import DaxResponseParam

from tests.layers.stages.transports.dax.fake_node import success


def key(number=1):
    return {"pk": {"S": "ada"}, "sk": {"N": str(number)}}


def item(number=1):
    return key(number) | {"note": {"S": "same"}}


ONE = {"TableName": "orders", "Key": key()}
PUT = {"TableName": "orders", "Item": item()}
NOTHING = success(None)


def found(node, whole):
    return success({DaxResponseParam.Item: node.values_of(whole)})


def batch_written(unprocessed=None):
    return success(unprocessed or {}, [], {})
