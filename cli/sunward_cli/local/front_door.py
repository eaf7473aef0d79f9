"""A shared name: it leads to the first region that passes a health route."""

import time
from collections.abc import Sequence

from sunward_cli.local.http.messages import HttpRequest
from sunward_cli.local.region import HEALTH_PATHS, LocalRegion

_CHECK_SECONDS = 1


class HealthBasedRouting:
    def __init__(self, regions: Sequence[LocalRegion], access: str) -> None:
        """The first region stands for the nearest."""
        self._regions = regions
        self._check = HttpRequest("GET", HEALTH_PATHS[access], {}, b"")
        self._chosen = regions[0]
        self._known_until = 0.0

    def choose(self) -> LocalRegion:
        """As on AWS, with no region healthy it leads to the nearest."""
        if time.monotonic() >= self._known_until:
            healthy = (each for each in self._regions if each.serve(self._check).status == 200)
            self._chosen = next(healthy, self._regions[0])
            self._known_until = time.monotonic() + _CHECK_SECONDS
        return self._chosen
