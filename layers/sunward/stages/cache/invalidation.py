"""The kinds of invalidation. Each is safe to repeat."""

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sunward.core.shared import LONGEST_MARK_SECONDS
from sunward.stages.cache.keys import FORWARDED, HOLD
from sunward.stages.cache.servers import Command

HOLD_SECONDS = 15.0
"""How long a hold lasts. A write with an unknown outcome may still be applied in this time."""

MAX_MARKER_BYTES = 8192
"""Once a partition's marker is this long, one mark of the whole partition stands for new keys."""

PLAIN = b"1"
"""The value of a hold that lists no marks, and of a `forwarded` key that release 0.2.0 set."""

_LISTED = "listed"
"""The value of a `forwarded` key whose marks are in the hold."""

_MAX_PENDING_MARKS = 100

# The key is the hold. ARGV are the hold's lifetime, and then three for each mark: its region, its
# key and the rest of its line. `markers.py` describes a line.
_MARK = f"""
local marks = redis.call('GET', KEYS[1])
if not marks or marks == '1' then marks = '' end
for at = 2, #ARGV, 3 do
  local name = ARGV[at] .. ' ' .. ARGV[at + 1] .. ' '
  if #marks > {MAX_MARKER_BYTES} and not string.find('\\n' .. marks, '\\n' .. name, 1, true) then
    name = ARGV[at] .. ' ' .. string.match(ARGV[at + 1], '[^,]+') .. ' '
  end
  local first = string.find('\\n' .. marks, '\\n' .. name, 1, true)
  if first then
    local last = string.find(marks, '\\n', first, true)
    marks = string.sub(marks, 1, first - 1) .. string.sub(marks, last + 1)
  end
  marks = marks .. name .. (first and 'again ' or 'new ') .. ARGV[at + 2] .. '\\n'
end
redis.call('SET', KEYS[1], marks, 'PX', ARGV[1])
"""

# KEYS are the hold and the `forwarded` key. ARGV are pairs of a line and its replacement, which is
# empty to clear it. A key that was marked again has a new line, so no pair matches that line.
_REVISE = f"""
local marks, revised, kept = redis.call('GET', KEYS[1]), {{}}, ''
if not marks or marks == '1' then return end
for at = 1, #ARGV, 2 do revised[ARGV[at]] = ARGV[at + 1] end
for line in string.gmatch(marks, '[^\\n]+') do
  local new = revised[line] or line
  if new ~= '' then kept = kept .. new .. '\\n' end
end
if kept ~= '' then return redis.call('SET', KEYS[1], kept, 'KEEPTTL') end
redis.call('DEL', KEYS[1])
if redis.call('GET', KEYS[2]) == '{_LISTED}' then redis.call('DEL', KEYS[2]) end
"""


class NewMark(NamedTuple):
    """A mark to add to a marker. `key` is text, as `markers.py` describes."""

    region: str
    key: str
    written_at: float
    due_at: float


class Deletion(NamedTuple):
    """Deletes one key, which is usually a token, and may leave a hold or a marker on it."""

    key: str
    hold_until: float = 0
    """When the hold ends, on the monotonic clock. Until then nothing is stored under the token."""
    forwarded_until: float = 0
    """When the `forwarded` key ends, on the monotonic clock."""
    marks: tuple[NewMark, ...] = ()
    """Until these are cleared, nothing is stored under the token, and reads go to the owner."""

    def merged(self, later: "Deletion") -> "Deletion":
        """One deletion that does the work of both. Too many marks become one for the partition."""
        marks = self.marks + later.marks
        if len(marks) > _MAX_PENDING_MARKS:
            latest = {mark.region: mark for mark in marks}.values()
            if len({mark.key for mark in marks}) > 1:
                marks = tuple(mark._replace(key=mark.key.partition(",")[0]) for mark in latest)
            else:
                marks = (*latest, *latest)  # twice, so that each still counts as repeated
        hold_until = max(self.hold_until, later.hold_until)
        forwarded_until = max(self.forwarded_until, later.forwarded_until)
        return Deletion(self.key, hold_until, forwarded_until, marks)


class Flush(NamedTuple):
    """Deletes every key that matches a pattern."""

    pattern: str
    version_key: str = ""
    key_schema: bytes = b""
    """If `version_key` is set, flush only if the version stored there has another key schema."""


Invalidation = Deletion | Flush


def commands_for(deletions: Iterable[Deletion], now: float) -> list[Command]:
    commands: list[Command] = []
    for key, hold_until, forwarded_until, marks in deletions:
        # Set the hold and the marker before deleting, or a reader could make a token in between.
        if hold_until > now:  # a hold that lists marks must keep them
            lifetime = _milliseconds(hold_until - now)
            commands.append(("PEXPIRE", key + HOLD, lifetime, "GT"))
            commands.append(("SET", key + HOLD, PLAIN, "NX", "PX", lifetime))
        if marks:
            commands.append(_mark_command(key, marks))
        if forwarded_until > now:
            lifetime = _milliseconds(forwarded_until - now)
            commands.append(("SET", key + FORWARDED, _LISTED, "PX", lifetime))
        commands.append(("DEL", key))
    return commands


def revise_command(token: str, lines: Sequence[bytes]) -> Command:
    """The command that revises a marker. `lines` has each old line, and then its replacement."""
    return ("EVAL", _REVISE, "2", token + HOLD, token + FORWARDED, *lines)


def _mark_command(token: str, marks: Iterable[NewMark]) -> Command:
    nonce, arguments = os.urandom(6).hex(), [_milliseconds(LONGEST_MARK_SECONDS)]
    for region, key, written_at, due_at in marks:
        arguments += region, key, f"{written_at:.3f} {due_at:.3f} {nonce}"
    return ("EVAL", _MARK, "1", token + HOLD, *arguments)


def _milliseconds(seconds: float) -> str:
    return str(int(seconds * 1000) + 1)


def is_needed(flush: Flush, version: bytes | None) -> bool:
    """Whether to run the flush. `version` is the value that is stored at its `version_key`."""
    return not flush.version_key or bool(version and not version.startswith(flush.key_schema))
