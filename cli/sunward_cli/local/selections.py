"""Choosing the requests that a fault strikes: by table and operation, and by share or count."""

import random
import threading
import time
from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from sunward.core import Malformed, bare_name, tables_in, wire


@dataclass
class Selection:
    tables: Set[str]
    """Every name by which a request may call the chosen tables."""
    operations: Set[str]
    """Empty for every operation."""
    share: float
    left: int | None
    """How many more requests to strike. None for no limit."""
    delay: float
    """The seconds that a struck request waits before it fails."""

    def matches(self, operation: str, tables: Set[str]) -> bool:
        is_chosen = not self.operations or operation in self.operations
        return is_chosen and not self.tables.isdisjoint(tables)


@dataclass
class Selections:
    """The selections of all the faults that have one effect, at one place in one region."""

    by_fault: dict[str, Selection] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __bool__(self) -> bool:
        return bool(self.by_fault)

    def strike(self, operation: str, tables: Set[str]) -> bool:
        """Whether a fault strikes this request. If one does, this first waits for its delay."""
        for each in self.by_fault.copy().values():
            if each.matches(operation, tables) and self._draws(each):
                time.sleep(each.delay)
                return True
        return False

    def _draws(self, selection: Selection) -> bool:
        # The share is random, because a fixed rhythm could fall into step with a periodic caller.
        with self._lock:
            if selection.left == 0 or random.random() >= selection.share:
                return False
            if selection.left:
                selection.left -= 1
            return True


def params_in(body: bytes) -> Any:
    """The parameters in the body of a DynamoDB request, or None if the body is not JSON."""
    with suppress(ValueError, RecursionError):
        return wire.loads(body)
    return None


def tables_named(params: Any) -> set[str]:
    with suppress(Malformed):
        return {bare_name(str(name)) for name in tables_in(params)}
    return set()
