"""The local run's write URL and read URL, which stand in for a front door."""

from collections.abc import Sequence

from sunward.core import Clock
from sunward.protocol import Route
from sunward_cli.local.http.messages import request_for
from sunward_cli.local.region import LocalRegion

_CHECK_SECONDS = 1


class HealthBasedRouting:
    """Routes a shared URL to the first region that passes a health check."""

    def __init__(self, regions: Sequence[LocalRegion], health_check: Route, clock: Clock) -> None:
        """The first of `regions` plays the part of the nearest one."""
        self._regions = regions
        self._check = request_for(health_check)
        self._clock = clock
        self._chosen = regions[0]
        self._known_until = 0.0

    def choose(self) -> LocalRegion:
        """The first healthy region. If none is healthy, the nearest, as on AWS."""
        if self._clock.monotonic() >= self._known_until:
            self._chosen = next(filter(self._is_healthy, self._regions), self._regions[0])
            self._known_until = self._clock.monotonic() + _CHECK_SECONDS
        return self._chosen

    def _is_healthy(self, region: LocalRegion) -> bool:
        try:
            return not region.is_down and region.serve(self._check).status == 200
        except ConnectionError:  # the region began to hang during the check
            return False
