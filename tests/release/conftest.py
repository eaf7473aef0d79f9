from contextlib import closing

import pytest

from tests.release.promises import CONFIGS
from tests.support.world import World


@pytest.fixture
def world(aws, cache_url):
    with closing(World((CONFIGS / "homes.toml").read_text(), cache_url)) as world:
        yield world
