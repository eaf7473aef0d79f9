"""Finding the cluster, losing it, and knowing whether a request was sent."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.config import Config
from botocore.exceptions import ConnectionClosedError, EndpointConnectionError, ReadTimeoutError

import sunward
from tests.layers.stages.transports.dax.fake_node import HANG_UP, SAY_NOTHING
from tests.layers.stages.transports.dax.items import NOTHING, ONE, found, item
from tests.support.certificates import self_signed
from tests.support.waiting import eventually

UPDATE = ONE | {"UpdateExpression": "REMOVE a"}


def test_nothing_connects_until_a_request_needs_dax(node, client):
    client.describe_table(TableName="orders")
    assert node.sign_ins == []

    node.will(NOTHING)
    client.get_item(**ONE)
    assert node.sign_ins


def test_a_cluster_that_is_down_at_first_is_found_later(node, once):
    node.overrides["endpoints"] = HANG_UP
    with pytest.raises(EndpointConnectionError):
        once.update_item(**UPDATE)

    node.overrides.clear()
    node.will(NOTHING)
    once.update_item(**UPDATE)
    assert len(node.calls) == 1


def test_the_wait_for_a_silent_cluster_ends_at_the_deadline(node, client):
    node.overrides["endpoints"] = SAY_NOTHING
    with sunward.deadline(0.2), pytest.raises(EndpointConnectionError):
        client.get_item(**ONE)
    assert "sunward-dax-discovery" in {thread.name for thread in threading.enumerate()}


def test_a_node_that_has_gone_was_surely_not_sent_the_write(node, once):
    node.will(NOTHING)
    once.update_item(**UPDATE)
    node.stop()
    with pytest.raises(EndpointConnectionError):
        once.update_item(**UPDATE)


def test_a_connection_lost_before_the_write_itself_was_surely_not_sent_it(node, once):
    node.overrides["defineKeySchema"] = HANG_UP
    with pytest.raises(EndpointConnectionError):
        once.update_item(**UPDATE)


def test_a_certificate_that_is_not_trusted_is_a_failure_to_connect(
    node, once, tmp_path, monkeypatch
):
    node.will(NOTHING)
    once.update_item(**UPDATE)
    node.drop_connections()
    monkeypatch.setenv("SSL_CERT_FILE", self_signed(tmp_path)[0])
    with pytest.raises(EndpointConnectionError):
        once.update_item(**UPDATE)


def test_a_connection_that_closed_while_idle_is_not_used(node, once):
    node.will(NOTHING, NOTHING)
    once.update_item(**UPDATE)
    node.drop_connections()
    once.update_item(**UPDATE)
    assert len(node.calls) == 2


@pytest.mark.parametrize(
    ("answer", "error"), [(HANG_UP, ConnectionClosedError), (SAY_NOTHING, ReadTimeoutError)]
)
def test_an_update_that_may_have_been_applied_is_not_repeated(node, cache, answer, error):
    client = sunward.client(cache=cache, config=Config(read_timeout=0.5))
    node.will(answer)
    with pytest.raises(error):
        client.update_item(**UPDATE)
    assert len(node.calls) == 1


def refreshers():
    return {thread for thread in threading.enumerate() if "bootstrap" in thread.name}


def test_threads_share_one_search_for_nodes_which_ends_with_the_client(node, cache):
    before = refreshers()
    get_item = sunward.client(cache=cache).get_item
    node.will(*[found(node, item())] * 32)

    with ThreadPoolExecutor(8) as pool:
        items = [
            each.result()["Item"] for each in [pool.submit(get_item, **ONE) for _ in range(32)]
        ]

    assert items == [item()] * 32
    (refresher,) = refreshers() - before
    del get_item
    eventually(lambda: gc.collect() is not None and not refresher.is_alive())
