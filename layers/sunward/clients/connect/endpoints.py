"""The regions that a client may call, best first."""

import logging
import math
import random
import re
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from contextvars import copy_context
from typing import Literal, get_args
from urllib.parse import urlsplit

from botocore.model import ServiceModel
from botocore.session import Session

from sunward.core import Stopwatch, after_fork, concurrently
from sunward.protocol import region_in
from sunward.stages.transports.remote import RemoteTransport

logger = logging.getLogger("sunward")

Choice = Literal["latency", "bandwidth", "random", "order"]
CHOICES = get_args(Choice)

MAX_URLS = 40
HEALTHY_SECONDS = 300
UNHEALTHY_SECONDS = 10
"""How long each verdict stands."""

_PROBE_SECONDS = 3


def checked_url(given: object) -> str:
    """Without the spaces around it. Credentials must not cross a network unencrypted."""
    url = given.strip() if isinstance(given, str) else ""
    with suppress(ValueError):
        parts = urlsplit(url)
        local = parts.scheme == "http" and parts.hostname in ("127.0.0.1", "localhost", "::1")
        safe = local or (parts.scheme == "https" and parts.hostname)
        if safe and parts.port != 0 and not re.search(r"[?#,\s]", url):
            return url
    raise ValueError(f"{given!r} is not an API's URL: give https://…, or a local run's http://…")


class Endpoint:
    def __init__(self, url: str, session: Session, model: ServiceModel, cost: float) -> None:
        url = checked_url(url)
        signer = session if urlsplit(url).scheme == "https" else None
        self.door = RemoteTransport.at(url, region_in(url) or url, signer, model)
        self.gateway = self.door.gateway
        self.cost = cost
        self.healthy = False
        self._judged: Stopwatch | None = None

    @property
    def is_due(self) -> bool:
        """Whether it has no verdict, or one that has expired."""
        seconds = HEALTHY_SECONDS if self.healthy else UNHEALTHY_SECONDS
        return not self._judged or self._judged.seconds >= seconds

    @property
    def lately_failed(self) -> bool:
        return not (self.healthy or self.is_due)

    def judge(self, healthy: bool) -> None:
        self.healthy, self._judged = healthy, Stopwatch()

    def survey(self, choose: Choice) -> str | None:
        """Gives a warning, if it is healthy and cannot be measured."""
        warning = None
        try:
            health = self.gateway.send("GET", "/health", seconds=_PROBE_SECONDS)
            self.gateway.region = health.headers.get("Sunward-Region", self.gateway.region)
            # The health route has a rate limit of its own, which says nothing of the others.
            healthy = health.status_code in (200, 429)
            if healthy and choose in ("latency", "bandwidth"):
                warning = self._measure("/health" if choose == "latency" else "/bandwidth")
        except Exception:  # even from the credentials: a request will raise it to its caller
            healthy = False
        self.judge(healthy)
        return warning

    def _measure(self, path: str) -> str | None:
        """The better of two, on an open connection: the first may have started a function."""
        seconds = []
        for _ in range(2):
            began = time.perf_counter()
            response = self.gateway.send("GET", path, seconds=_PROBE_SECONDS)
            if response.status_code != 200:
                self.cost = math.inf
                return f"{self.gateway.url}{path} answered {response.status_code}."
            seconds.append(time.perf_counter() - began)
        self.cost = min(seconds)
        return None


class Endpoints:
    """Surveys run on a thread of their own, one at a time."""

    def __init__(
        self, urls: Sequence[str], choose: Choice, session: Session, model: ServiceModel
    ) -> None:
        if len(urls) > MAX_URLS:
            raise ValueError(f"Give at most {MAX_URLS} URLs, one for each region")
        self._all = [
            Endpoint(url, session, model, random.random() if choose == "random" else at)
            for at, url in enumerate(urls)
        ]
        self._choose = choose
        self._forget_survey()
        after_fork(self._forget_survey)

    def await_survey(self, seconds: float) -> None:
        """Begin one if any verdict is due. Only the first is waited for, and for at most this."""
        if self._due() and self._surveying.acquire(blocking=False):
            thread = threading.Thread(target=copy_context().run, args=[self._survey], daemon=True)
            try:
                thread.start()
            except RuntimeError:  # no thread starts while Python exits
                self._end_survey()
        if not self._surveyed.is_set():
            self._surveyed.wait(seconds)

    def ranked(self) -> list[Endpoint]:
        """Those not known to be healthy come last."""
        return sorted(self._all, key=lambda each: (not each.healthy, each.cost))

    def close(self) -> None:
        for endpoint in self._all:
            endpoint.gateway.close()

    def _forget_survey(self) -> None:
        self._surveying = threading.Lock()
        self._surveyed = threading.Event()
        if not all(each.is_due for each in self._all):
            self._surveyed.set()

    def _due(self) -> list[Endpoint]:
        return [each for each in self._all if each.is_due]

    def _survey(self) -> None:
        # Downloads at the same time would share the link that they measure.
        workers = 1 if self._choose == "bandwidth" else len(self._all)
        try:
            warnings = concurrently(lambda each: each.survey(self._choose), self._due(), workers)
        finally:
            self._end_survey()
        for warning in filter(None, warnings):  # only now, as a log handler may use this client
            logger.warning("%s", warning)

    def _end_survey(self) -> None:
        self._surveyed.set()
        self._surveying.release()
