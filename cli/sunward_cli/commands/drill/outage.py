"""Taking a region of a local run down, and bringing it back in the worst order."""

from contextlib import ExitStack
from typing import Self

from sunward_cli.asking import ask_path
from sunward_cli.commands.drill.system import System
from sunward_cli.targets import Local


class Outage:
    """Takes the region down for a `with` block. The region replicates again only after the block.

    Within the block, `restore_api` and then `restore_quorum` bring back the rest.
    """

    def __init__(self, system: System, region: str) -> None:
        assert isinstance(system.target, Local), "the command refuses --lose for a deployed system"
        self._admin = system.target.admin
        self._timeline = system.timeline
        self._region = region
        self._fault = 0
        """The number of the fault that is in force."""
        self._span = ExitStack()

    def __enter__(self) -> Self:
        self._replace_fault(type="down")
        self._record("is down")
        self._began = self._timeline.now()
        return self

    def __exit__(self, *_: object) -> None:
        with self._span:
            self._mend(self._fault)

    @property
    def seconds(self) -> float:
        """How long ago the region went down."""
        return self._timeline.now() - self._began

    def restore_api(self) -> None:
        self._replace_fault(type="cut")
        self._record("answers, but does not replicate")

    def restore_quorum(self) -> None:
        self._replace_fault(type="cut", keep_quorum=True)

    def _replace_fault(self, **fault: object) -> None:
        """Causes the next fault before it mends the last, so that nothing replicates in between."""
        (caused,) = ask_path(self._admin, "POST", "/faults", [fault | {"region": self._region}])
        earlier, self._fault = self._fault, caused["number"]
        if earlier:
            self._mend(earlier)

    def _mend(self, number: int) -> None:
        ask_path(self._admin, "DELETE", f"/faults/{number}", None)

    def _record(self, state: str) -> None:
        self._span.close()
        span = self._timeline.span(self._timeline.faults, f"{self._region} {state}")
        self._span.enter_context(span)
