"""Phrases that several commands print."""

from collections.abc import Iterable


def counted(count: int, one: str, many: str = "") -> str:
    """Give `many` where adding an s is wrong."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def listed(names: Iterable[str]) -> str:
    return ", ".join(names)


def printable(text: str) -> str:
    """Escapes whatever could act on a terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
