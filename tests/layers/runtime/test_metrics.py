"""What metrics cost in the log, and what holding them back may and may not delay."""

import json
import subprocess
import sys
from contextlib import closing

import pytest

import sunward
from tests.support.answers import error
from tests.support.tables import order

ADA = "/tables/orders/items/ada/1"
AT = {"TableName": "orders", "Key": order()}


def metric_lines(capsys):
    return [line for line in capsys.readouterr().out.splitlines() if '"_aws"' in line]


def values(lines, name):
    found = (each[name] for each in map(json.loads, lines) if name in each)
    return [value for each in found for value in (each if isinstance(each, list) else [each])]


@pytest.mark.parametrize("caller", ["the API", "a client"])
def test_a_busy_function_writes_a_tenth_of_the_bytes_and_loses_no_count(region, capsys, caller):
    with closing(region.connected(sunward.client)) as client:
        read = (lambda: region.get(ADA)) if caller == "the API" else lambda: client.get_item(**AT)
        read()
        region.clock.sleep(60)
        metric_lines(capsys)
        read()
        (alone,) = metric_lines(capsys)
        for _ in range(400):
            read()
            region.clock.sleep(0.05)
        region.clock.sleep(10)
        read()
        lines = metric_lines(capsys)
    assert len("".join(lines)) / 401 < len(alone) / 10
    assert sum(values(lines, "CacheHits")) == 401
    if caller == "the API":
        assert len(values(lines, "Latency")) == sum(values(lines, "Requests")) == 401
        assert max(len(values([line], "Latency")) for line in lines) == 100


def test_a_held_count_keeps_its_own_time_through_a_freeze(region, capsys):
    region.get(ADA), region.get(ADA), metric_lines(capsys)
    began = region.clock.time()
    region.get(ADA)
    assert metric_lines(capsys) == []
    region.clock.wall += 600
    region.get(ADA)
    times = [json.loads(line)["_aws"]["Timestamp"] / 1000 for line in metric_lines(capsys)]
    assert times == [began, began + 600]


def test_every_failure_is_written_with_its_request(region, capsys):
    region.wire.intercept = lambda *_: error("InternalServerError", 500)
    for _ in range(3):
        region.request("PATCH", ADA, '{"a": 1}')
        assert values(metric_lines(capsys), "Failures") == [1]


def test_clients_made_for_one_invocation_lose_nothing(region, capsys):
    for _ in range(3):
        client = region.connected(sunward.client)
        client.get_item(**AT), client.get_item(**AT)
    client.close()
    assert sum(values(metric_lines(capsys), "CacheHits")) == 5


def test_what_is_held_is_written_at_exit():
    program = """
import time
from sunward.runtime import metrics_of_clients
for _ in range(5):
    metrics_of_clients("shop", time)("CacheHits", 1, {})
    metrics_of_clients("shop", time).flush()
"""
    lines = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    assert sum(values(lines, "CacheHits")) == 5 > len(lines)
