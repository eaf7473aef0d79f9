"""This process's view of who owns what."""

import logging
from collections.abc import Iterable

from botocore.exceptions import BotoCoreError, ClientError

from sunward.core import Clock, Params, RegionUnavailable, Stopwatch
from sunward.ownership.control import Address, ControlTable, View
from sunward.ownership.states import VIEW_SECONDS, ScopeState

logger = logging.getLogger("sunward")


class Ownership:
    """Raises `RegionUnavailable` and never the table's error, which could pass for a write's.

    `context` is that of the request on whose behalf the table is read.
    """

    def __init__(self, control: ControlTable, clock: Clock) -> None:
        self._control = control
        self._clock = clock
        self._latest: tuple[View, Stopwatch] | None = None

    def view(self, context: Params | None = None, max_age: float = VIEW_SECONDS) -> View:
        """Takes no lock: reading the table runs the caller's event handlers."""
        if not self._latest or self._latest[1].seconds >= max_age:
            self._refresh(context)
        if not (latest := self._latest) or latest[1].seconds >= VIEW_SECONDS:
            region = self._control.region
            raise _unavailable(region, f"{region} cannot read its control table in time.")
        return latest[0]

    def state(
        self, scope: str, context: Params | None = None, max_age: float = VIEW_SECONDS
    ) -> ScopeState:
        if state := self.view(context, max_age).states.get(scope):
            return state
        message = f"{scope!r} has no owner yet. The deploy of data_region gives it one."
        raise _unavailable(self._control.region, message)

    def address(self, region: str, context: Params | None = None) -> Address:
        if address := self.view(context).addresses.get(region):
            return address
        raise _unavailable(region, f"{region} has no API yet. Its deploy records one.")

    def owners(self, scopes: Iterable[str]) -> dict[str, str]:
        states = self.view().states
        return {scope: states[scope].owner for scope in scopes if scope in states}

    def _refresh(self, context: Params | None) -> None:
        age = Stopwatch(self._clock)
        try:
            view = self._control.read(context)
        except (ClientError, BotoCoreError) as error:
            logger.warning("The control table cannot be read: %s", error)
            return
        # Of reads that overlap, the one that began last is kept.
        if not self._latest or self._latest[1].seconds >= age.seconds:
            self._latest = view, age


def _unavailable(region: str, message: str) -> ClientError:
    return RegionUnavailable.of("", message, Region=region)
