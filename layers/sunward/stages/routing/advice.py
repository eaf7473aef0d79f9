"""What an owner adds to its replies, so that `sunward.connect` can read its own writes."""

from dataclasses import dataclass

from sunward.core.operations import WRITES, reads_in, tables_in
from sunward.core.pipeline import Reply, Request, Stage
from sunward.core.shared import LONGEST_MARK_SECONDS
from sunward.ownership import Ownership, Scopes, known_lag


@dataclass
class AdviceStage:
    """Follows the routing stage, which has just read the view. So this stage reads no table."""

    following: Stage
    scopes: Scopes
    ownership: Ownership
    read_your_writes: float
    region: str

    def send(self, request: Request) -> Reply:
        if not request.received_at:  # only a caller of the API can use the advice
            return self.following.send(request)
        return self._write(request) if request.operation in WRITES else self._read(request)

    def _write(self, request: Request) -> Reply:
        """Says how long to read from the owner: `read_your_writes`, plus the known lag."""
        if self.scopes.partition_keys.keys().isdisjoint(tables_in(request.params)):
            return self.following.send(request)
        lag = known_lag(self.ownership.view(request.context), self.region)
        reply = self.following.send(request)
        reply.read_your_writes = min(self.read_your_writes + lag, LONGEST_MARK_SECONDS)
        return reply

    def _read(self, request: Request) -> Reply:
        """Says on a strong read which region, if any, this region took the scope from by force."""
        is_strong = any(read.get("ConsistentRead") for _, read in reads_in(request.params))
        scope = is_strong and next(iter(self.scopes.split(request.operation, request.params)))
        if not scope:
            return self.following.send(request)
        state = self.ownership.state(scope, request.context)
        reply = self.following.send(request)
        if state.forced and state.forced_from:
            reply.forced_from = frozenset([state.forced_from])
        return reply
