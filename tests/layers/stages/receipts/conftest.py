import pytest

from tests.support.tokens import honour_tokens


@pytest.fixture
def world(world):
    for region in world.regions:
        honour_tokens(region)
    return world
