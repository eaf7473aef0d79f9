"""Moves time and replication by hand, in a world whose tables never replicate by themselves."""

from tests.support.world import EU, US


def write_row(world, *, at=None, source=US, to=None, **more):
    """Puts the row that `source` writes at each tick into a region's control table."""
    row = {
        "region": {"S": source},
        "row": {"S": "terms"},
        "at": {"N": str(at or world.clock.time())},
    }
    region = to or (world.us if source == EU else world.eu)
    region.boto3.put_item(TableName="shop.control", Item=row | more)


def wait(world, seconds):
    """Lets time pass while the control table replicates, so that no region is cut off."""
    world.clock.sleep(seconds)
    write_row(world, source=US)
    write_row(world, source=EU)


def replicate_items(world, table="shop-orders", only=lambda item: True):
    """Makes the table in `EU` equal that in `US`, without delivering its stream records."""
    names = [each["AttributeName"] for each in _key_schema(world, table)]
    theirs, ours = (region.boto3.scan(TableName=table)["Items"] for region in world.regions)
    for item in filter(only, ours):
        if item not in theirs:
            world.eu.boto3.delete_item(TableName=table, Key={name: item[name] for name in names})
    for item in filter(only, theirs):
        if item not in ours:
            world.eu.boto3.put_item(TableName=table, Item=item)


def headers(response):
    return response["ResponseMetadata"]["HTTPHeaders"]


def _key_schema(world, table):
    return world.us.boto3.describe_table(TableName=table)["Table"]["KeySchema"]
