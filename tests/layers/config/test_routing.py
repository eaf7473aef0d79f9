import pytest

from tests.layers.config.test_loading import refusal
from tests.support.world import ONE_REGION, YOUR_REGION

OWN_WRITES = f"routing.read_your_writes = 10\n{ONE_REGION}"
RECEIPTS = f"routing.transaction_receipts = true\n{ONE_REGION}"
SCHEDULE = ONE_REGION + '[routing.schedule]\ntime_zone = "UTC"\nmoves = {"08:00" = "eu-west-1"}'


@pytest.mark.parametrize(
    ("config", "old", "new", "expected"),
    [
        (ONE_REGION, "regions", 'routing.write_mode = "your-region"\nregions', "needs homes"),
        (YOUR_REGION, '"your-region"', '"one-region"', "routing.homes means nothing"),
        (YOUR_REGION, '["eu#"]', '["us#"]', "keep it in one"),
        (YOUR_REGION, '["eu#"]', '["eu# "]', "spaces"),
        (YOUR_REGION, 'region = "eu-west-1"', 'region = "eu-west-2"', "is not in regions"),
        (YOUR_REGION, '"customerId"', '"id:number"', "is not a string"),
        (OWN_WRITES, "regions", 'cache.engine = "dax"\nregions', "tracks writes in Valkey"),
        (OWN_WRITES, "regions", 'routing.write_mode = "any-region"\nregions', "means nothing"),
        (OWN_WRITES, "= 10", "= 61", "60"),
        (RECEIPTS, "regions", 'routing.write_mode = "any-region"\nregions', "means nothing"),
        (RECEIPTS, ', "eu-west-1"', "", "means nothing with one region"),
        (ONE_REGION, "[tables.users]", '[tables."shop.receipts"]', "receipts table: rename"),
        (ONE_REGION, "[tables.users]", '[tables.users]\nexisting = "shop.receipts"', "keep one"),
        (
            ONE_REGION,
            'sort_key = "orderId"',
            'sort_key = "_sunward_version"\nversioned = true',
            "rename",
        ),
        (SCHEDULE, '"UTC"', '"Europe/Londn"', "did you mean 'Europe/London'"),
        (SCHEDULE, '"08:00"', '"8pm"', "is not a time"),
        (SCHEDULE, '"08:00"', '"8:00" = "us-east-1", "08:00"', "listed twice"),
        (SCHEDULE, '= "eu-west-1"}', '= "eu-west-2"}', "is not in regions"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_mistake_is_refused_with_its_fix(config, old, new, expected):
    assert expected in refusal(config.replace(old, new))
