from contextlib import ExitStack, closing
from functools import partial

import pytest

import sunward
from tests.layers.stages.sharding.twins import Twins
from tests.support.configs import SHARDED, config_from
from tests.support.region import MotoRegion

STAMP = "_shard_by-status"


@pytest.fixture
def region(aws, cache_url):
    return MotoRegion(config_from(SHARDED), cache_url)


@pytest.fixture
def client(region):
    with closing(region.connected(sunward.client, on_metric=lambda *_: None)) as client:
        yield client


@pytest.fixture
def make_twins(emulator, tmp_path):
    with ExitStack() as cleanup:
        yield partial(Twins, emulator, tmp_path, cleanup)


@pytest.fixture
def forgetful(monkeypatch):
    """As if a new process served every page."""
    monkeypatch.setattr("sunward.stages.sharding.locator.REMEMBERED_SECONDS", 0)
