"""Probing an API function through Lambda's own API.

Lambda says when it is throttling a function. API Gateway does not.
"""

import threading
from enum import Enum, auto
from functools import cache
from typing import Any

import orjson
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, ReadTimeoutError
from botocore.session import Session

from sunward.core import status_of

# These are short because Route 53 waits only 2 s for the answer to a health check.
_BRIEF = Config(connect_timeout=1, read_timeout=1.5, retries={"total_max_attempts": 1})


class ProbeResult(Enum):
    PASSED = auto()
    FAILED = auto()
    THROTTLED = auto()
    SLOW = auto()
    """Lambda took the request and did not answer in time, as during a cold start."""


class DirectProbe:
    def __init__(self, session: Session) -> None:
        self._client = cache(lambda region: session.create_client("lambda", region, config=_BRIEF))
        self._lock = threading.Lock()  # a session cannot make two clients at once

    def invoke(self, region: str, alias: str, writes: bool = False) -> ProbeResult:
        """Probe the function's reads, or with `writes` whether it could take a write."""
        event = {"task": "probe", "writes": writes}
        try:
            with self._lock:
                client: Any = self._client(region)
            response = client.invoke(FunctionName=alias, Payload=orjson.dumps(event))
            answer = response["Payload"].read()
        except ReadTimeoutError:
            return ProbeResult.SLOW
        except ClientError as error:
            return ProbeResult.THROTTLED if status_of(error) == 429 else ProbeResult.FAILED
        except BotoCoreError:
            return ProbeResult.FAILED
        passed = "FunctionError" not in response and orjson.loads(answer)["healthy"]
        return ProbeResult.PASSED if passed else ProbeResult.FAILED
