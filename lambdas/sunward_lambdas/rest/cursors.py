"""Cursors: a page's last key, with a checksum that ties it to its query.

They hold no secret, so every region accepts them. They grant nothing that the query does not.
"""

from base64 import urlsafe_b64encode
from hashlib import blake2b

from sunward.core import Item, Params, wire
from sunward.protocol import Code
from sunward_lambdas.http import Problem
from sunward_lambdas.rest.urls import from_base64url

_CHECKSUM_BYTES = 8


def make_cursor(query: Params, last_key: Item) -> str:
    key = wire.dumps(last_key)
    return urlsafe_b64encode(_checksum(query, key) + key).decode().rstrip("=")


def read_cursor(query: Params, cursor: str) -> Item:
    try:
        content = from_base64url(cursor.strip())
        checksum, key = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum == _checksum(query, key):
            last_key: Item = wire.loads(key)
            return last_key
    except (ValueError, RecursionError):
        pass
    raise Problem(
        Code.INVALID_CURSOR,
        "The cursor is damaged, or belongs to another query.",
        "Pass it unchanged, with the same key, range and order; or leave it out to start again.",
    )


def _checksum(query: Params, key: bytes) -> bytes:
    return blake2b(wire.dumps(query) + key, digest_size=_CHECKSUM_BYTES).digest()
