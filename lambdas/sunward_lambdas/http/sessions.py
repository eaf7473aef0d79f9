"""A signed-in caller's role session name, which is all that API Gateway tells of its grant.

For one table, read and written, it is a hash of the table and the key. Otherwise it is

    sunward-key.{r or w}.{two characters for each table}.{a hash of all these and the key}

A region on 0.1.0 finds that no key matches the second form, and so refuses it.
"""

import hashlib
import re
from base64 import urlsafe_b64encode
from collections.abc import Collection, Iterable
from itertools import product

from sunward.protocol import SIGNED_IN_PREFIX

MAX_SESSION_TABLES = 12
"""The most that fit in a session name."""

_LONGEST_NAME = 64
_LISTING = re.compile(rf"{re.escape(SIGNED_IN_PREFIX)}[rw]\.((?:[\w-]{{2}})+)\.[\w-]+")


def session_name(tables: Collection[str], key: bytes, read_only: bool) -> str:
    """Takes physical names. NUL is a safe separator: no table's name has it."""
    names = sorted(tables)
    if len(names) == 1 and not read_only:
        digest = hashlib.sha256(names[0].encode() + b"\0" + key).hexdigest()
        return (SIGNED_IN_PREFIX + digest)[:_LONGEST_NAME]
    access = "r" if read_only else "w"
    whole = _hashed(" ".join([access, *names]).encode() + b"\0" + key, 22)
    return f"{SIGNED_IN_PREFIX}{access}.{''.join(map(_abbreviation, names))}.{whole}"


def is_read_only(session: str) -> bool:
    return session.startswith(f"{SIGNED_IN_PREFIX}r.")


def covers(session: str, tables: set[str], key: bytes, known: Iterable[str]) -> bool:
    """Abbreviations only suggest which of the `known` tables to try. The hash decides."""
    if not (listing := _LISTING.fullmatch(session)):
        return len(tables) == 1 and session == session_name(tables, key, read_only=False)
    short = {name: _abbreviation(name) for name in known}
    meant = (
        [name for name in short if short[name] == each] for each in re.findall("..", listing[1])
    )
    return any(
        tables <= set(granted) and session == session_name(granted, key, is_read_only(session))
        for granted in product(*meant)
    )


def _abbreviation(table: str) -> str:
    return _hashed(table.encode(), 2)


def _hashed(content: bytes, length: int) -> str:
    return urlsafe_b64encode(hashlib.sha256(content).digest()).decode()[:length]
