"""Lets one `sunward.connect` client read its own writes.

The client sets a marker for each write. For the time that the owner's answer gives, a read that
meets the marker is sent to the owner, as a strong read.

That time is only an estimate of the lag, so the marker lasts 15 minutes. For the rest of its life,
an ordinary answer is accepted only if the owner has given the same answer to the same request since
the write. No marker is cleared early: one fresh answer shows nothing about the region's other
cached answers, or about the next region that the client reads from.
"""

from hashlib import blake2b
from typing import Protocol

from sunward.clients.connect.markers import UNKNOWN_REGION, ClientMarkers, Met
from sunward.core.clock import Clock
from sunward.core.errors import InvalidRequest, Refusal
from sunward.core.operations import WRITES
from sunward.core.options import RoutingOptions
from sunward.core.pipeline import Params, Reply, Request, Stage
from sunward.core.values import fingerprint
from sunward.stages.routing import OwnerReads

MAX_OWNER_ANSWERS = 10_000
"""How many of the owner's answers are remembered. Forgetting one costs a read from the owner."""

_COVERED = ("GetItem", "BatchGetItem", "Query")


class Transport(Stage, Protocol):
    @property
    def reading_region(self) -> str | None:
        """The region that an eventual read would go to now."""

    def close(self) -> None: ...


class OwnWrites:
    """The stage that marks this client's writes, and sends its marked reads to their owner."""

    def __init__(self, transport: Transport, clock: Clock) -> None:
        self._transport = transport
        self._owner_reads = OwnerReads(clock)
        self._markers = ClientMarkers(clock)
        self._seconds = RoutingOptions().read_your_writes
        """How long reads go straight to the owner. Each reply to a write gives a new time.

        The default is for a first write that gets no reply, and may have been applied.
        """
        self._owner_answers: dict[bytes, tuple[int, bytes | None]] = {}
        """By the digest of a read: the last write that the read met, and its answer's digest."""
        self._global_indexes: set[tuple[str, str]] = set()
        """The table and name of each index that has refused a strong read."""

    def send(self, request: Request) -> Reply:
        if request.operation in WRITES:
            return self._write(request)
        is_covered = request.operation in _COVERED and _index(request) not in self._global_indexes
        if not (is_covered and (met := self._markers.met_by(request))):
            return self._transport.send(request)
        name = _digest(request.operation, request.params)
        write_number, answer = self._owner_answers.get(name, (None, None))
        answer = answer if write_number == met.write_number and not met.is_recent else None
        usual = None
        if answer or met.regions == {self._transport.reading_region}:
            usual = self._transport.send(request)
            if _is_from_the_writer(usual, met) or (answer and answer == _answer_digest(usual)):
                return usual
        return self._read_from_the_owner(request, name, met, usual)

    def _write(self, request: Request) -> Reply:
        region: str | None = UNKNOWN_REGION
        try:
            reply = self._transport.send(request)
            region = reply.region
            if reply.read_your_writes is not None:
                self._seconds = reply.read_your_writes
            return reply
        except Refusal:
            region = None
            raise
        finally:
            if region and self._seconds:
                self._markers.mark(request, region, self._seconds)

    def _read_from_the_owner(
        self, request: Request, name: bytes, met: Met, usual: Reply | None
    ) -> Reply:
        """Makes a strong read. If that fails, gives the ordinary answer, flagged as stale."""
        is_refused = False

        def send(strong: Request) -> Reply:
            nonlocal is_refused
            try:
                return self._transport.send(strong)
            except InvalidRequest:
                is_refused = True
                raise

        if reply := self._owner_reads.attempt(send, request):
            # A forced move can leave a write behind in the region that took it.
            if reply.forced_from & met.regions:
                reply.may_be_stale = True
                return reply
            if len(self._owner_answers) >= MAX_OWNER_ANSWERS:
                self._owner_answers = {}
            self._owner_answers[name] = met.write_number, _answer_digest(reply)
            return reply
        reply = usual or self._transport.send(request)
        if is_refused and (index := _index(request)):
            self._global_indexes.add(index)  # only a local index serves strong reads
        else:
            reply.may_be_stale = True
        return reply


def _is_from_the_writer(reply: Reply, met: Met) -> bool:
    """Whether the region that took the writes answered through its Valkey, which reflects them.

    A memory tier might not, and nor might DAX or an eventual read of the table.
    """
    return met.regions == {reply.region} and reply.cache != "bypass" and not reply.from_memory


def _index(request: Request) -> tuple[str, str] | None:
    params = request.params
    return (
        (str(params.get("TableName")), str(params["IndexName"])) if "IndexName" in params else None
    )


def _answer_digest(reply: Reply) -> bytes | None:
    """A digest of the items that a read returned. None if the read left keys unprocessed."""
    response: Params = reply.response
    if response.get("UnprocessedKeys"):
        return None
    batches = response.get("Responses", {}).items()
    return _digest(
        "Item" in response and fingerprint(response["Item"]),
        list(map(fingerprint, response.get("Items", ()))),
        sorted((table, fingerprint(item)) for table, items in batches for item in items),
        fingerprint(response.get("LastEvaluatedKey", {})),
        response.get("Count"),
    )


def _digest(*parts: object) -> bytes:
    return blake2b(ascii(parts).encode(), digest_size=16).digest()
