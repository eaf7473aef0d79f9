"""Phrases that several commands print."""

from collections.abc import Iterable


def counted(count: int, one: str, many: str = "") -> str:
    """Give `many` where adding an s is wrong."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def listed(names: Iterable[str]) -> str:
    return ", ".join(names)
