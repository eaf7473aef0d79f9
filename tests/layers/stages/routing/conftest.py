from contextlib import closing

import pytest

import sunward


@pytest.fixture(params=["connected function", "connect"])
def client(request, world, connect):
    """Each kind of client, reading from the region that does not own writes."""
    if request.param == "connect":
        yield connect(world.urls[::-1], choose="order")
    else:
        with closing(world.eu.connected(sunward.client, on_metric=lambda *_: None)) as made:
            yield made
