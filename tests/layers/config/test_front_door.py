import pytest

from tests.layers.config.test_loading import refusal
from tests.support.configs import config_from

SHOP = """
name = "shop"
regions = ["us-east-1", "eu-west-1", "ap-southeast-2"]
tables.orders.partition_key = "id"
[routing]
"""
DOMAIN = 'domain = { name = "api.example.com", hosted_zone_id = "Z1" }\n'
ROUTE53 = f'front_door = "route53"\n{DOMAIN}'
BY_PLACE = f'{ROUTE53}route53.policy = "geolocation"\nroute53.locations = '
BY_WEIGHT = f'{ROUTE53}route53.policy = "weighted"\nroute53.weights = '


@pytest.mark.parametrize(
    ("routing", "reason"),
    [
        ('front_door = "global-accelerator"', "needs a domain"),
        (DOMAIN, "routing.domain means nothing"),
        (f'front_door = "global-accelerator"\n{DOMAIN}route53.policy = "latency"', "means nothing"),
        (ROUTE53.replace("api.", "https://api."), "give a domain name"),
        (ROUTE53.replace("api", "a" * 50), "up to 58 characters"),
        (ROUTE53.replace("Z1", "example.com"), "starts with Z"),
        (f'{ROUTE53}route53.policy = "failover"', "exactly two regions"),
        (BY_PLACE + "{}", "needs locations"),
        (BY_PLACE + '{ EU = "eu-west-1" }', 'write "europe"'),
        (BY_PLACE + '{ europa = "eu-west-1" }', "did you mean 'europe'"),
        (BY_PLACE + '{ asia = "ap-south-1" }', "ap-south-1, which is not in regions"),
        (BY_WEIGHT + "{ us-east-1 = 1 }", "lacks eu-west-1, ap-southeast-2"),
        (f'{ROUTE53}write_mode = "any-region"\nroute53.recovery_controller = true', "one-region"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(routing, reason):
    assert reason in refusal(SHOP + routing)


def test_a_domain_and_places_may_be_typed_as_consoles_show_them():
    typed = BY_PLACE.replace("api.example.com", " API.Example.com.").replace("Z1", "/hostedzone/Z1")
    routing = config_from(
        SHOP + typed + '{ "North America" = "us-east-1", na = "eu-west-1" }'
    ).routing
    assert (routing.domain.name, routing.domain.hosted_zone_id) == ("api.example.com", "Z1")
    assert routing.route53.locations == {"north-america": "us-east-1", "NA": "eu-west-1"}
