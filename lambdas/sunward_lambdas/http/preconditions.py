"""`If-Match` and `If-None-Match`, as RFC 9110 says."""

import re
from typing import NamedTuple

from sunward.protocol import Code
from sunward_lambdas.http.headers import Headers
from sunward_lambdas.http.problems import Problem, quoted

IF_MATCH, IF_NONE_MATCH = "If-Match", "If-None-Match"

MAX_TAGS = 50
"""In one header of a write, whose condition must name them all."""

_TAG = r'(W/)?"([^"\x00-\x20\x7f]*+)"'  # it may hold commas
_LIST = rf"[\s,]*+(?:{_TAG}\s*+(?:,[\s,]*+|\Z))++"


class Tags(NamedTuple):
    """What one header matches. The tags have no quotes."""

    is_any: bool
    listed: frozenset[str] = frozenset()

    def match(self, tag: str | None) -> bool:
        """For something that exists, with this tag or with none."""
        return self.is_any or tag in self.listed


def tags_in(headers: Headers, name: str) -> Tags | None:
    """None without the header. Ours are strong tags, which `If-Match` compares with no weak one."""
    if name not in headers:
        return None
    if set(headers.values(name)) == {"*"}:
        return Tags(is_any=True)
    found = re.findall(_TAG, text) if re.fullmatch(_LIST, text := headers.text(name)) else []
    return Tags(False, frozenset(tag for weak, tag in found if name == IF_NONE_MATCH or not weak))


def checked_tags_in(headers: Headers, name: str) -> Tags | None:
    """For a write, which a misread header could let through."""
    tags = tags_in(headers, name)
    if tags and not tags.is_any and not re.fullmatch(_LIST, text := headers.text(name)):
        hint = "Give an ETag as you got it, with its quotes, or a list of them, or *."
        raise Problem(Code.INVALID_PARAMETER, f"{name} is {quoted(text)}.", hint)
    if tags and len(tags.listed) > MAX_TAGS:
        detail = f"{name} has {len(tags.listed)} tags."
        raise Problem(Code.INVALID_PARAMETER, detail, f"Give at most {MAX_TAGS}.")
    return tags


def refuse_headers(headers: Headers, *names: str) -> None:
    """For conditions and ranges that a write cannot honour: ignoring one could overwrite data."""
    for name in names:
        if name in headers:
            hint = (
                "The items of a table with versioned = true take If-Match and If-None-Match, and "
                "any PUT takes If-None-Match: *. Give other conditions in a request to /dynamodb."
            )
            raise Problem(Code.INVALID_PARAMETER, f"This {name} header is not supported.", hint)


def version_mismatch() -> Problem:
    detail = "If-Match does not match: the item has changed, or does not exist."
    return Problem(Code.VERSION_MISMATCH, detail, "Read it again, and use its ETag, with no W/.")


def is_not_modified(headers: Headers, etag: str | None) -> bool:
    """For a read that succeeded."""
    tag = etag and etag.strip('"')
    if (wanted := tags_in(headers, IF_MATCH)) and not wanted.match(tag):
        if tag:
            raise version_mismatch()
        detail = "If-Match names an ETag, and only the items of a versioned table have one."
        raise Problem(Code.PRECONDITION_FAILED, detail, "Leave it out.")
    known = tags_in(headers, IF_NONE_MATCH)
    return bool(known and known.match(tag))
