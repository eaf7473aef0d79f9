from contextlib import closing

import pytest

import sunward
from tests.support.clock import on_clock


@pytest.fixture
def client(plain, cache_url, clock):
    with closing(on_clock(clock, sunward.client, cache=cache_url)) as client:
        yield client
