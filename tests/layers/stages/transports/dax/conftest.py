"""DynamoDB is moto and DAX is a script, so a test can tell which of the two a request reached."""

import boto3
import pytest
from botocore.config import Config

import sunward
from tests.layers.stages.transports.dax.fake_node import KEY_SCHEMA, FakeNode
from tests.support.certificates import self_signed

ONE_ATTEMPT = Config(retries={"total_max_attempts": 1})


def pytest_itemcollected(item):
    # The library's own, from Python 3.12 on.
    item.add_marker(pytest.mark.filterwarnings("ignore:.*utcfromtimestamp:DeprecationWarning"))


@pytest.fixture(scope="package")
def certificate(tmp_path_factory):
    return self_signed(tmp_path_factory.mktemp("dax"))


@pytest.fixture
def node(certificate, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", certificate[0])
    node = FakeNode(*certificate)
    yield node
    node.stop()


@pytest.fixture
def dynamodb(aws):
    client = boto3.client("dynamodb")
    for name in ("orders", "users", "audit"):
        client.create_table(
            TableName=name,
            KeySchema=[
                {"AttributeName": "pk", "KeyType": "HASH"},
                {"AttributeName": "sk", "KeyType": "RANGE"},
            ],
            AttributeDefinitions=[
                {"AttributeName": name, "AttributeType": kind} for name, kind in KEY_SCHEMA.items()
            ],
            BillingMode="PAY_PER_REQUEST",
        )
    return client


@pytest.fixture
def cache(node, dynamodb):
    return sunward.Cache(node.url, tables={"audit": sunward.TableCache(enabled=False)})


@pytest.fixture
def client(cache):
    return sunward.client(cache=cache)


@pytest.fixture
def once(cache):
    """A client that does not retry."""
    return sunward.client(cache=cache, config=ONE_ATTEMPT)
