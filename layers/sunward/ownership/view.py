"""This process's view of who owns what."""

import logging

from botocore.exceptions import BotoCoreError, ClientError

from sunward.core import Stopwatch, unavailable
from sunward.ownership.control import Address, ControlTable, View
from sunward.ownership.states import VIEW_SECONDS, ScopeState

logger = logging.getLogger("sunward")


class Ownership:
    """Raises a refusal, never the control table's own error: no write is in doubt over that."""

    def __init__(self, control: ControlTable) -> None:
        self._control = control
        self._latest: tuple[View, Stopwatch] | None = None

    def view(self, max_age: float = VIEW_SECONDS) -> View:
        """Takes no lock: reading the table runs the caller's event handlers."""
        if not self._latest or self._latest[1].seconds >= max_age:
            self._refresh()
        if not (latest := self._latest) or latest[1].seconds >= VIEW_SECONDS:
            region = self._control.region
            raise unavailable("", region, f"{region} cannot read its control table in time.")
        return latest[0]

    def state(self, scope: str, max_age: float = VIEW_SECONDS) -> ScopeState:
        if state := self.view(max_age).states.get(scope):
            return state
        message = f"{scope!r} has no owner yet. The deploy of data_region gives it one."
        raise unavailable("", self._control.region, message)

    def address(self, region: str) -> Address:
        if address := self.view().addresses.get(region):
            return address
        raise unavailable("", region, f"{region} has no API yet. Its deploy records one.")

    def _refresh(self) -> None:
        age = Stopwatch()
        try:
            view = self._control.read()
        except (ClientError, BotoCoreError) as error:
            logger.warning("The control table cannot be read: %s", error)
            return
        # Of reads that overlap, the one that began last is kept.
        if not self._latest or self._latest[1].seconds >= age.seconds:
            self._latest = view, age
