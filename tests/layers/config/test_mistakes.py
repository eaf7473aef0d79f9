"""One run reports every mistake in a config, each once, with a fix that works."""

import itertools

import pytest

from tests.layers.config.test_loading import refusal
from tests.support.configs import config_from

SOUND = """
name = "shop"
regions = ["us-east-1", "eu-west-1"]
data_region = "us-east-1"
sandbox = true

[routing]
front_door = "route53"
domain = { name = "api.example.com", hosted_zone_id = "Z1" }
schedule = { time_zone = "UTC", moves = { "07:00" = "eu-west-1", "19:00" = "us-east-1" } }

[cache]
nodes = 2
item_ttl = 60

[tables.orders]
partition_key = "customerId"
sort_key = "orderId"
ttl_attribute = "expires"
capacity.max_reads = 50

[tables.orders.indexes.by-status]
partition_key = "status"
projection = ["total"]
shards = 4
write_shards = 2

[tables.users]
partition_key = "id"
"""

# Of every kind: in a key, in a value, in part of a value, and between keys.
MISTAKES = [
    ('name = "shop"', 'name = "My Shop"'),
    ('data_region = "us-east-1"', 'data_region = "us-west-2"'),
    ("sandbox = true", "sandbocks = true"),
    ('"api.example.com"', '"https://api.example.com"'),
    (', hosted_zone_id = "Z1"', ""),
    ('"UTC"', '"Europe/Londn"'),
    ('"07:00"', '"7am"'),
    ('"19:00" = "us-east-1"', '"19:00" = "ap-south-1"'),
    ("nodes = 2", "nodes = 7"),
    ("item_ttl = 60", 'item_ttl = "60"'),
    ('sort_key = "orderId"', 'sort_key = "customerId"'),
    ('"expires"', '"status"'),
    ("capacity.max_reads", "capacity.min_reads"),
    ('["total"]', '["total", "total"]'),
    ("write_shards = 2", "write_shards = 8"),
    ("[tables.users]", '[tables."my users"]'),
]


def problems(*edits):
    text = SOUND
    for old, new in edits:
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    return sorted(refusal(text).split("\n  - ")[1:])


def test_no_mistake_hides_another_or_brings_a_false_one():
    alone = {mistake: problems(mistake) for mistake in MISTAKES}
    assert [said for said in alone.values() if len(said) != 1] == []
    for some in (*itertools.combinations(alone, 2), alone):
        assert problems(*some) == sorted(alone[mistake][0] for mistake in some)


def test_a_bad_name_or_a_misspelt_heading_does_not_hide_the_mistakes_under_it():
    unknown, bad_name = problems(
        ("[tables.users]", '[tables."my users"]'), ('partition_key = "id"', 'hash_key = "id"')
    )
    assert "unknown key 'hash_key'" in unknown
    assert 'tables has "my users"' in bad_name
    nodes, heading = problems(("[cache]", "[cahce]"), ("nodes = 2", "nodes = 7"))
    assert "cache.nodes = 7" in nodes
    assert "did you mean 'cache'?" in heading


def test_each_bad_member_of_a_list_is_reported():
    said = problems(('["us-east-1", "eu-west-1"]', '["ohio", "paris", "us-east-1", "us-east-1"]'))
    assert [each.rpartition(": ")[0] for each in said] == [
        'regions = ["us-east-1", "us-east-1"]',
        'regions has "ohio"',
        'regions has "paris"',
    ]


@pytest.mark.parametrize(
    ("old", "new", "hint"),
    [
        ('partition_key = "id"', 'hash_key = "id"', "did you mean 'partition_key'?"),
        ('sort_key = "orderId"', 'range_key = "orderId"', "did you mean 'sort_key'?"),
        ("item_ttl = 60", "ttl = 60", "did you mean 'item_ttl'?"),
        ("sandbox = true", 'write_mode = "one-region"', "move it to [routing]"),
        ("nodes = 2", "sandbox = true", "move it above the first [section]"),
        ("capacity.max_reads", "max_reads", "move it to [tables.orders.capacity]"),
        ("orders.indexes.by-status", "orders.by-status", "[tables.orders.indexes.by-status] for"),
        ("[tables.users]", "[[tables.users]]", "write [tables.users], in single brackets"),
        ("nodes = 2", "nodes = 2.5", "write a whole number"),
        ("nodes = 2", "nodes = 12", "use 6 at most"),
        ('"UTC"', '"New York"', "did you mean 'America/New_York'?"),
        ('"UTC"', '"CEST"', "give a name such as UTC"),
        ('data_region = "us-east-1"', 'data_region = "us-east-2"', "use us-east-1 or eu-west-1"),
        ("sandbox = true", 'region_stack = "{name}-data"', "a stack that the regions share"),
    ],
)
def test_a_hint_leads_to_what_was_meant(old, new, hint):
    (said,) = problems((old, new))
    assert hint in said


def test_the_config_that_the_mistakes_are_made_in_is_sound():
    assert config_from(SOUND).tables.keys() == {"orders", "users"}


def test_a_flood_of_mistakes_is_cut_short():
    said = problems(("sandbox = true", "\n".join(f"key{n} = 1" for n in range(1500))))
    assert len(said) == 101
    assert "and 1,400 more" in said
