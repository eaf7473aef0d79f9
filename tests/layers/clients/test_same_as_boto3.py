import copy
from collections import Counter

import boto3
import pytest

from tests.support.random_requests import RandomRequests, comparable
from tests.support.tables import cached_client, create_tables


@pytest.mark.parametrize("seed", range(2))
def test_random_requests_get_boto3s_answers_and_errors(plain, each_cache_url, seed):
    reference = create_tables(boto3.client("dynamodb", "us-west-2"))
    requests, metrics = RandomRequests(seed), Counter()
    with cached_client(each_cache_url, lambda name, n, _: metrics.update({name: n})) as client:
        for step in range(500):
            method, params = requests.next()
            untouched = copy.deepcopy(params)
            answer = comparable(client, method, params)
            assert params == untouched
            assert answer == comparable(reference, method, params), (step, method, params)
    assert metrics["CacheHits"] > 50
    assert not metrics["CacheErrors"]
