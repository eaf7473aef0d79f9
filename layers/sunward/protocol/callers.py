"""Who is calling the API: an IAM principal, or a signed-in user who is confined to one key.

API Gateway tells a function only the caller's ARN, which ends in the role session's name. So
`POST /sign-in` writes what it grants into that name:

    sunward-key.{r or w}.{two characters for each table}.{a hash of the access, tables and key}

One region issues credentials for another, which may run a different release. If this form changes,
each release refuses the other's credentials.
"""

import hashlib
import re
from base64 import urlsafe_b64encode
from collections.abc import Collection, Iterable
from itertools import product

SIGNED_IN_PREFIX = "sunward-key."
"""Begins the session name of every signed-in caller. The role's trust policy requires it."""

MAX_SESSION_TABLES = 12
"""The most tables that fit in the 64 characters of a session name."""

_LISTING = re.compile(rf"{re.escape(SIGNED_IN_PREFIX)}[rw]\.((?:[\w-]{{2}})+)\.[\w-]+")


class Caller:
    """The identity that signed a request.

    Any session name with the prefix counts as signed in. If the rest of the name is not in the form
    above, the caller may reach no key at all.
    """

    def __init__(self, arn: str) -> None:
        self.arn = arn
        self._session = arn.rpartition("/")[2]
        self.is_signed_in = self._session.startswith(SIGNED_IN_PREFIX)
        self.is_read_only = self._session.startswith(f"{SIGNED_IN_PREFIX}r.")

    @property
    def sign_in(self) -> str:
        """Names what the caller signed in for, and is safe in a header. Empty if it did not."""
        return _hashed(self._session.encode(), 22) if self.is_signed_in else ""

    def was_granted(self, tables: set[str], key: bytes, known: Iterable[str]) -> bool:
        """Whether the caller signed in for this partition key, in all of these tables.

        `known` has the physical name of every table. Two tables can share an abbreviation, so the
        abbreviations only suggest which tables to try, and the hash decides.
        """
        session = self._session
        if not (listing := _LISTING.fullmatch(session)):
            return False
        short = {name: _abbreviation(name) for name in known}
        candidates = (
            [name for name in short if short[name] == each] for each in re.findall("..", listing[1])
        )
        return any(
            tables <= set(granted) and session == session_name(granted, key, self.is_read_only)
            for granted in product(*candidates)
        )


def session_name(tables: Collection[str], key: bytes, read_only: bool) -> str:
    """The role session name that grants one partition key in these tables, by physical name.

    NUL separates the tables from the key, because no table's name can contain it.
    """
    names = sorted(tables)
    access = "r" if read_only else "w"
    whole = _hashed(" ".join([access, *names]).encode() + b"\0" + key, 22)
    return f"{SIGNED_IN_PREFIX}{access}.{''.join(map(_abbreviation, names))}.{whole}"


def _abbreviation(table: str) -> str:
    return _hashed(table.encode(), 2)


def _hashed(content: bytes, length: int) -> str:
    return urlsafe_b64encode(hashlib.sha256(content).digest()).decode()[:length]
