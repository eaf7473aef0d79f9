import pytest


@pytest.fixture
def client(timed_client):
    return timed_client
