"""Evidence that a successor can take over: it is healthy, and replication reaches it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from sunward.core.clock import Clock
from sunward.ownership.control import ControlTable, View
from sunward.ownership.states import Epoch

PROBE_SECONDS = 12
"""Leaves time for CloudWatch and a cold start within the 20 s that `sunward handover` waits."""

_POLL_SECONDS = 0.4


class SuccessorNotReady(Exception):
    pass


class NoAnswer(Exception):
    """A region did not report its epochs."""


class Peers(Protocol):
    def is_healthy(self, region: str, url: str) -> bool: ...

    def epochs(self, region: str, url: str, seconds: float) -> Mapping[str, Epoch]:
        """The highest epoch in that region's replica, by scope. Raises `NoAnswer`."""


class Evidence(NamedTuple):
    unconfirmed: Collection[str]
    cause: str
    overruled: Collection[str] = ()
    """The scopes that the successor knows were taken from this region by force."""


@dataclass
class Probe:
    control: ControlTable
    peers: Peers
    clock: Clock

    def require(self, view: View, scopes: Collection[str], successor: str) -> None:
        """Raises `SuccessorNotReady` unless the successor confirms every scope."""
        evidence = self.run(view, scopes, successor)
        if evidence.overruled:
            forced, region = ", ".join(evidence.overruled), self.control.region
            raise SuccessorNotReady(
                f"{successor} knows of a forced handover of {forced}. {region} does not."
            )
        if evidence.unconfirmed:
            raise SuccessorNotReady(evidence.cause)

    def run(self, view: View, scopes: Collection[str], successor: str) -> Evidence:
        """Increment each scope's epoch, and wait for the successor to see it. Writes continue.

        In `view`, this region must own the scopes.
        """
        deadline = self.clock.monotonic() + PROBE_SECONDS
        address = view.addresses.get(successor)
        if not address or not self.peers.is_healthy(successor, address.url):
            return Evidence(scopes, f"{successor} is not healthy.")
        sent = {}
        for scope in scopes:
            state = view.states[scope].next()
            self.control.record(view, scope, state)
            sent[scope] = state.epoch
        return self._await(sent, successor, address.url, deadline)

    def _await(self, sent: dict[str, Epoch], successor: str, url: str, deadline: float) -> Evidence:
        seen: Mapping[str, Epoch] = {}
        while True:
            try:
                seen = self.peers.epochs(successor, url, max(deadline - self.clock.monotonic(), 1))
                cause = f"Replication did not reach {successor} within {PROBE_SECONDS} s."
            except NoAnswer as error:
                cause = str(error)
            unconfirmed = [scope for scope in sent if seen.get(scope, Epoch()) < sent[scope]]
            if not unconfirmed or self.clock.monotonic() + _POLL_SECONDS > deadline:
                break
            self.clock.sleep(_POLL_SECONDS)
        overruled = [s for s in sent if s in seen and seen[s].overrules(sent[s])]
        return Evidence(unconfirmed, cause, overruled)
