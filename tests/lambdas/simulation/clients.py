"""Programs outside the regions, which keep counters through the regions' APIs.

Each write has a name, which it adds to a set in its item. An item therefore shows which writes it
has, and its count shows whether one was applied twice.
"""

import itertools

import orjson
from botocore.exceptions import ConnectTimeoutError, ReadTimeoutError

from tests.lambdas.simulation.data import scope_of
from tests.lambdas.simulation.promises import Promise

_SDK_ATTEMPTS = 3
_NEVER = (b"TransactionCanceled", b"IdempotentParameterMismatch")
_REFUSALS = (b"HandingOverException", b"RegionUnavailableException")


class Clients:
    def __init__(self, cloud, data, require, seen):
        self._require = require
        self._cloud, self._chance, self._data, self._seen = cloud, cloud.chance, data, seen
        self.counters = set()
        """The items that are never deleted."""
        self.lost_answers = 0
        """The share of the answers to transactions that never reach their client."""
        self._numbers = itertools.count()

    def counter(self, scope, table=None):
        key = f"{scope}/counter{self._chance.randrange(2)}"
        self.counters.add(item := (f"shop-{table or self._chance.choice('ab')}", (key,)))
        return item

    def add(self, region, item):
        """Adds one. Returns the write's name if it was acknowledged."""
        write = self._name(item)
        return self._settle(write, [item], [self._send(region, "UpdateItem", _add(item, write))])

    def delete(self, region, item):
        """The condition always holds. It carries the write's name, and stops any repeat."""
        write = self._name(item)
        params = _on(item, write) | {"ConditionExpression": "nothing <> :client_write"}
        return self._settle(write, [item], [self._send(region, "DeleteItem", params)])

    def transact(self, region, items):
        """Adds one to each item. As an SDK does, it repeats the request with the same token."""
        write, outcomes = self._name(items[0]), []
        entries = [{"Update": _add(item, write)} for item in items]
        params = {"TransactItems": entries, "ClientRequestToken": write}
        while True:
            outcome = self._send(region, "TransactWriteItems", params)
            outcomes.append(None if self._chance.random() < self.lost_answers else outcome)
            if outcomes[-1] or len(outcomes) == _SDK_ATTEMPTS:
                return self._settle(write, items, outcomes)
            self._seen["repeated transaction"] += 1
            self._cloud.clock.sleep(self._chance.uniform(0, 20))
            if self._chance.random() < 0.3:  # a front door may lead anywhere
                region = self._chance.choice(self._cloud.regions)

    def read_own_write(self, region, item, write):
        self._read(region, item, [write], Promise.OWN_WRITE)

    def read_strongly(self, region, item):
        writes = list(self._data.acknowledged[item])
        self._read(region, item, writes, Promise.STRONG_READ, ConsistentRead=True)

    def read_when_cut_off(self, region, item):
        self._read(region, item, list(self._data.acknowledged[item]), Promise.CUT_OFF)

    def _read(self, region, item, expected, promise, **more):
        table, read = item[0], {"Key": {"id": {"S": item[1][0]}}}
        if is_batch := self._chance.random() < 0.3:
            request = "BatchGetItem", {"RequestItems": {table: {"Keys": [read["Key"]], **more}}}
        else:
            request = "GetItem", {"TableName": table, **read, **more}
        if not (answer := self._send(region, *request)):
            return
        is_flagged = "Sunward-Stale" in answer.headers and not more
        self._seen["flagged read" if is_flagged else "fresh read"] += 1
        if not (is_flagged or (more and self._data.may_have_two_owners(item))):
            body = orjson.loads(answer.content)
            found = next(iter(body["Responses"][table]), None) if is_batch else body.get("Item")
            self._data.check_read(item, found, expected, promise)

    def _name(self, item):
        return f"{scope_of(item[1][0])}/{next(self._numbers)}"

    def _send(self, region, operation, params):
        """The answer to a success. False for a refusal, and None if the outcome is unknown."""
        headers = {"Sunward-Timeout": self._chance.choice(["1.5", "1.5", "1.5", "6"])}
        if self._chance.random() < 0.7:
            headers["Sunward-Retry"] = "caller"
        request = "POST", f"/dynamodb/{operation}", orjson.dumps(params), headers
        try:
            answer = self._cloud.call_api(None, region, *request, seconds=7)
        except (ConnectTimeoutError, ReadTimeoutError) as error:
            return False if isinstance(error, ConnectTimeoutError) else None
        if answer.status_code == 200:
            return answer
        # No client's transaction has a condition, or the token of another.
        is_wrong = any(each in answer.content for each in _NEVER)
        self._require(not is_wrong, Promise.REPEAT, answer.content)
        is_refusal = answer.status_code < 500 or any(each in answer.content for each in _REFUSALS)
        return False if is_refusal else None

    def _settle(self, write, items, outcomes):
        if all(outcome is False for outcome in outcomes):
            self._data.refused.add(write)
        if not outcomes[-1]:
            return None
        self._seen["acknowledged write"] += 1
        for item in items:
            self._data.acknowledged[item].add(write)
        return write


def _on(item, write):
    values = {":client_write": {"SS": [write]}}
    key = {"id": {"S": item[1][0]}}
    return {"TableName": item[0], "Key": key, "ExpressionAttributeValues": values}


def _add(item, write):
    params = _on(item, write) | {"UpdateExpression": "ADD n :one, writes :client_write"}
    params["ExpressionAttributeValues"][":one"] = {"N": "1"}
    return params
