"""A request's headers, read as RFC 9110 says."""

import zlib
from codecs import BOM_UTF8
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from sunward.protocol import Code
from sunward_lambdas.http.problems import Problem, quoted

_CODINGS = ("gzip", "x-gzip", "deflate")
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class Headers:
    """Names are case-insensitive, and a repeated header keeps all its values."""

    def __init__(self, event: Mapping[str, Any]) -> None:
        # Of a repeated header, `headers` holds only the last line.
        lines = {name: [value] for name, value in (event.get("headers") or {}).items()}
        self._lines: dict[str, list[str]] = {}
        for name, values in (lines | (event.get("multiValueHeaders") or {})).items():
            self._lines.setdefault(name.lower(), []).extend(values)

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._lines

    def text(self, name: str) -> str:
        """Its lines, joined as one list."""
        return ",".join(self._lines.get(name.lower(), ()))

    def values(self, name: str) -> list[str]:
        return [part for part in map(str.strip, self.text(name).split(",")) if part]

    def words(self, name: str) -> set[str]:
        """The values of a header in which neither case nor order matters."""
        return {value.lower() for value in self.values(name)}

    @property
    def media_type(self) -> str:
        return self._lines.get("content-type", [""])[-1].partition(";")[0].strip().lower()

    @property
    def allow_cache(self) -> bool:
        """A browser reloads with `max-age=0`, and `Pragma` counts only without `Cache-Control`."""
        directives = self.words("cache-control" if "cache-control" in self else "pragma")
        return directives.isdisjoint(("no-cache", "no-store", "max-age=0", 'max-age="0"'))


def decoded(body: bytes, headers: Headers, limit: int) -> bytes:
    """Undoes `Content-Encoding`, but stops just past `limit` bytes."""
    codings = [each for each in headers.values("content-encoding") if each.lower() != "identity"]
    if not (codings and body):
        return body
    if len(codings) > 1 or codings[0].lower() not in _CODINGS:
        detail = f"The body's Content-Encoding is {quoted(', '.join(codings))}."
        hint = "Use gzip, deflate or none."
        raise Problem(
            Code.UNSUPPORTED_MEDIA_TYPE, detail, hint, {"Accept-Encoding": "gzip, deflate"}
        )
    if body.removeprefix(BOM_UTF8).lstrip().startswith(b"{"):
        return body  # API Gateway decompresses a body itself, and may leave the header in place
    stream = zlib.decompressobj(_GZIP_OR_ZLIB)
    with suppress(zlib.error):
        plain = stream.decompress(body, limit + 1)
        if len(plain) > limit or (stream.eof and not stream.unused_data):
            return plain
    detail = f"The body is not one whole {codings[0].lower()} stream."
    raise Problem(Code.MALFORMED_JSON, detail, "Compress it again, or send it as it is.")
