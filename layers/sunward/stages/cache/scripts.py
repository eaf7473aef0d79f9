"""How answers are stored, and the Lua scripts that keep them fresh.

A token is a random value kept for an item, a partition or a table. An answer (a cached response) is
prefixed with a copy of its token, and is valid only while the two are equal. So deleting a token
invalidates every answer under it, and losing any key to eviction costs only a miss.

A reader claims the token before it reads the table. If a write comes between that read and the
fill, the token is gone or different, and the fill does nothing. A token ends with the time at which
it was made, on the cache's clock.

A writer replaces its tokens with a lease before writing. If an item's lease survives, no other
write has begun or finished meanwhile, and the writer may store its item. An answer read under a
lease expires quickly, in case the writer dies before it can invalidate.

A write whose outcome is unknown leaves a hold. Until that expires, no token is made. A forwarded
write leaves a marker, which does the same and tells the reader to ask the owner. With no token
there is no hit, so a hit need not look for either.
"""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import orjson

from sunward.core import wire
from sunward.core.pipeline import Params
from sunward.stages.cache.keys import HOLD, MARKER, Slot
from sunward.stages.cache.servers import Command

FILL_SECONDS = 1.0
"""How long other readers wait for the reader that is filling an entry."""

_TOKEN_MARGIN_MS = 60_000
_RANDOM_BYTES = 12

_LEASE = b"0"
"""A lease ends with this instead of a creation time."""
_UNDER_LEASE_MS = 1000
_MARKED = -1
"""A claim that meets a marker gives this instead of the time."""

# What follows the token in a stored value. While it is being filled, that is "?".
_JSON, _JSON_WITH_BINARY = b"j", b"b"

# In each script, KEYS are the token, the answer, the hold and the marker.
_CLAIM = """
local found = redis.call('MGET', KEYS[1], KEYS[2], KEYS[3], KEYS[4])
local token, held = found[1], found[2]
if found[4] then return {'', -1} end
if found[3] then return {'', 0} end
local time = redis.call('TIME')
local now = time[1] .. string.format('%03d', math.floor(time[2] / 1000))
if not token then
  token = ARGV[1] .. now
  redis.call('SET', KEYS[1], token, 'PX', ARGV[2])
end
if held and string.sub(held, 1, #token) == token then return {token, now, held} end
redis.call('SET', KEYS[2], token .. '?', 'PX', ARGV[3])
return {token, now}
"""

_FILL = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return end
if ARGV[3] == '0' then
  redis.call('SET', KEYS[2], ARGV[2])
  redis.call('PERSIST', KEYS[1])
else
  redis.call('SET', KEYS[2], ARGV[2], 'PXAT', ARGV[3])
  if ARGV[4] == '1' then redis.call('PEXPIREAT', KEYS[1], ARGV[3], 'GT') end
end
"""

_ABANDON = """
if redis.call('GET', KEYS[2]) == ARGV[1] .. '?' then redis.call('DEL', KEYS[2]) end
"""

_REPLACE = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] or redis.call('GET', KEYS[3]) then
  redis.call('DEL', KEYS[1], KEYS[2])
elseif ARGV[4] == '0' then
  redis.call('SET', KEYS[1], ARGV[2])
  redis.call('SET', KEYS[2], ARGV[3])
else
  redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[4])
  redis.call('SET', KEYS[2], ARGV[3], 'PX', ARGV[4])
end
"""


class Entry(NamedTuple):
    """A place for an answer, and how long one may stay there, in seconds. 0 is for ever."""

    slot: Slot
    ttl: float
    settle: float = 0
    """How long an index may lag. A page read under a younger token expires when that time is up."""


class Claim(NamedTuple):
    """A token, claimed before reading the table."""

    entry: Entry
    token: bytes
    """Empty under a hold or a marker."""
    made_at: int
    """Milliseconds, on the cache's clock."""
    answer: Params | None
    busy: bool
    """Another reader is filling this entry."""

    @property
    def is_marked(self) -> bool:
        return self.made_at == _MARKED


class Replacement(NamedTuple):
    """An item to store under a new token, provided that the token is still `lease`."""

    entry: Entry
    lease: bytes
    answer: Params


def claim_commands(entries: Sequence[Entry]) -> list[Command]:
    token, fill_ms = _new_token(), _ms(FILL_SECONDS)
    return [
        _script(_CLAIM, entry.slot, token, _ms(entry.ttl) + _TOKEN_MARGIN_MS, fill_ms)
        for entry in entries
    ]


def read_claim(entry: Entry, reply: list[Any]) -> Claim:
    token, now, *held = reply
    answer = read_answer(token, held[0]) if held else None
    return Claim(entry, token, int(now), answer, bool(held) and answer is None)


def lease_commands(tokens: Iterable[str], seconds: float) -> tuple[bytes, list[Command]]:
    lease, lifetime = _new_token() + _LEASE, _ms(seconds)
    return lease, [("SET", key, lease, "PX", lifetime) for key in tokens]


def fill_command(claim: Claim, answer: Params | None) -> Command:
    slot, token = claim.entry.slot, claim.token
    if answer is None or not (held := _encode(token, answer)):
        return _script(_ABANDON, slot, token)
    return _script(_FILL, slot, token, held, _expiry(claim), int(not _is_lease(token)))


def replace_command(replacement: Replacement) -> Command:
    entry, lease, answer = replacement
    token = _new_token()
    if held := _encode(token, answer):
        return _script(_REPLACE, entry.slot, lease, token, held, _ms(entry.ttl))
    return ("DEL", entry.slot[0])


def _script(source: str, slot: Slot, *arguments: bytes | int) -> Command:
    # EVAL, not EVALSHA: the source is short, and a new or restarted node needs no SCRIPT LOAD.
    return ("EVAL", source, 4, *slot, slot[0] + HOLD, slot[0] + MARKER, *arguments)


def _is_lease(token: bytes) -> bool:
    return token[2 * _RANDOM_BYTES :] == _LEASE


def _new_token() -> bytes:
    return os.urandom(_RANDOM_BYTES).hex().encode()


def _ms(seconds: float) -> int:
    return max(round(seconds * 1000), 1) if seconds else 0


def _expiry(claim: Claim) -> int:
    _, ttl, settle = claim.entry
    if _is_lease(claim.token):
        limits = (_UNDER_LEASE_MS, _ms(ttl), _ms(settle))
        return claim.made_at + min(filter(None, limits))
    if not ttl:
        return 0
    expiry = claim.made_at + _ms(ttl)
    if settle:
        settled_at = int(claim.token[2 * _RANDOM_BYTES :]) + _ms(settle)
        if claim.made_at < settled_at:
            return min(expiry, settled_at)
    return expiry


def _encode(token: bytes, answer: Params) -> bytes | None:
    """None if the answer cannot be serialized, and so is not cached."""
    with suppress(TypeError):
        return token + _JSON + orjson.dumps(answer)
    with suppress(TypeError):
        return token + _JSON_WITH_BINARY + wire.dumps(answer)
    return None


def read_answer(token: bytes | None, held: bytes | None) -> Params | None:
    if token and held:
        if (text := held.removeprefix(token + _JSON)) != held:
            return orjson.loads(text)  # type: ignore[no-any-return]
        if (text := held.removeprefix(token + _JSON_WITH_BINARY)) != held:
            return wire.loads(text)  # type: ignore[no-any-return]
    return None
