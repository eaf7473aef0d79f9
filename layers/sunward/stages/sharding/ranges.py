"""Ranges of sort keys, and the one condition that selects each.

DynamoDB allows one condition on the sort key, and only BETWEEN has two bounds. It includes both,
so an exclusive bound becomes the next possible key. That key is well defined, if it exists, because
keys have a limited length and numbers a limited precision.
"""

import decimal
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

_MAX_SORT_KEY_BYTES = 1024
_NUMBERS = decimal.Context(prec=38, Emin=-130, Emax=125, traps=[])
_SMALLEST_NUMBER = decimal.Decimal("1E-130")
_SURROGATES = range(0xD800, 0xE000)
_LAST_CHARACTERS = ("", "\x7f", "\u07ff", "\uffff", "\U0010ffff")
"""By their length in UTF-8."""


class Bound(NamedTuple):
    value: Any
    """A `Decimal`, a string or bytes."""
    inclusive: bool


class Range(NamedTuple):
    low: Bound | None = None
    high: Bound | None = None

    @classmethod
    def of(cls, operator: str, values: Sequence[Any]) -> "Range":
        """The operators are those of `KeyConditions`."""
        match operator, values:
            case "EQ", [value]:
                return cls(Bound(value, True), Bound(value, True))
            case "GT" | "GE", [value]:
                return cls(low=Bound(value, operator == "GE"))
            case "LT" | "LE", [value]:
                return cls(high=Bound(value, operator == "LE"))
            case "BETWEEN", [low, high]:
                return cls(Bound(low, True), Bound(high, True))
            case "BEGINS_WITH", [prefix]:
                return cls(Bound(prefix, True), Bound(_last_with_prefix(prefix), True))
        raise ValueError("not a condition on a sort key")

    def starting_at(self, start: Bound, forward: bool) -> "Range":
        """What is left of the range for a reader that has reached `start`."""
        if forward:
            low = max(start, self.low or start, key=lambda each: (each.value, not each.inclusive))
            return Range(low, self.high)
        return Range(self.low, min(start, self.high or start))

    def condition(self) -> tuple[str, list[Any]] | None:
        """The operator and its values, for a range with a bound. None if it holds no key."""
        if self.low and self.high:
            low = self.low.value if self.low.inclusive else _adjacent(self.low.value, 1)
            high = self.high.value if self.high.inclusive else _adjacent(self.high.value, -1)
            return None if low is None or high is None or low > high else ("BETWEEN", [low, high])
        if self.low:
            return "GE" if self.low.inclusive else "GT", [self.low.value]
        assert self.high
        return "LE" if self.high.inclusive else "LT", [self.high.value]


def _adjacent(value: Any, step: int) -> Any:
    """The next possible key above (1) or below (-1), or None."""
    if isinstance(value, decimal.Decimal):
        return _adjacent_number(value, step)
    return _next_text(value) if step > 0 else _previous_text(value)


def _adjacent_number(value: decimal.Decimal, step: int) -> decimal.Decimal | None:
    if not value:
        return _SMALLEST_NUMBER * step
    adjacent = value.next_plus(_NUMBERS) if step > 0 else value.next_minus(_NUMBERS)
    if adjacent.is_subnormal(_NUMBERS):
        return decimal.Decimal(0)
    return adjacent if adjacent.is_finite() else None


def _next_text(text: Any) -> Any:
    if _room(text) > 0:
        return _extended(text, 0, 1)
    while text:
        text, last = text[:-1], ord(text[-1:])
        if last < (sys.maxunicode if isinstance(text, str) else 0xFF):
            following = _extended(text, last + 1, 1)
            if _room(following) >= 0:
                return following
    return None


def _previous_text(text: Any) -> Any:
    text, last = text[:-1], ord(text[-1:])
    return _last_with_prefix(_extended(text, last - 1, -1)) if last else text or None


def _extended(text: Any, code: int, step: int) -> Any:
    """With one more byte or character. UTF-8 has no surrogates, so it steps over them."""
    while code in _SURROGATES:
        code += step
    return text + (chr(code) if isinstance(text, str) else bytes([code]))


def _last_with_prefix(prefix: Any) -> Any:
    room = max(_room(prefix), 0)
    if isinstance(prefix, str):
        return prefix + _LAST_CHARACTERS[4] * (room // 4) + _LAST_CHARACTERS[room % 4]
    return prefix + b"\xff" * room


def _room(text: str | bytes) -> int:
    return _MAX_SORT_KEY_BYTES - len(text.encode() if isinstance(text, str) else text)
