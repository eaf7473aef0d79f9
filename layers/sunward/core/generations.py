"""How every memory tier in a process learns of that process's writes, whichever client made them.

A table has a generation while answers about it are kept. A write ends it, and with it the answers
and the reads in flight that were begun under it. Each step is one atomic dictionary operation.
"""

from collections.abc import Iterable

from sunward.core.operations import bare_name

Generations = tuple[tuple[str, object], ...]

_current: dict[str, object] = {}


def generations_of(tables: Iterable[str]) -> Generations:
    return tuple((name, _current.setdefault(name, object())) for name in map(bare_name, tables))


def are_current(generations: Generations) -> bool:
    for name, generation in generations:  # noqa: SIM110  (`all` would slow every hit)
        if _current.get(name) is not generation:
            return False
    return True


def end_generations(tables: Iterable[str] | None = None) -> None:
    """Call once a write has ended, whatever its outcome. Takes physical names, or None for all."""
    if tables is None:
        _current.clear()
    elif _current:
        for name in tables:
            _current.pop(bare_name(name), None)
