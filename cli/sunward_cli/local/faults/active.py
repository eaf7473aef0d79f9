"""The faults that are in force in a local run, by number."""

import itertools
import threading
from collections.abc import Sequence

from sunward_cli.local.faults.base import BadFault, Fault
from sunward_cli.local.region import RunParts


class Faults:
    def __init__(self, run: RunParts) -> None:
        self._run = run
        self._lock = threading.Lock()
        self._numbers = itertools.count(1)
        self._active: dict[int, Fault] = {}

    def active(self) -> dict[int, Fault]:
        with self._lock:
            return dict(self._active)

    def cause(self, faults: Sequence[Fault]) -> dict[int, Fault]:
        """Causes the faults, and returns them by number. If any is invalid, none is caused."""
        for fault in faults:
            fault.resolve(self._run)
        caused = {}
        with self._lock:
            for fault in faults:
                numbers = {each.subject: number for number, each in self._active.items()}
                number = numbers.get(fault.subject) or next(self._numbers)
                fault.switch(self._run, is_on=True)
                self._active[number] = caused[number] = fault
        return caused

    def mend(self, number: int | None) -> dict[int, Fault]:
        """Mends one fault, or with no number all of them. Returns those that were mended."""
        with self._lock:
            if number is not None and number not in self._active:
                raise BadFault(f"There is no fault {number}.", "See `sunward fault list`.")
            numbers = list(self._active) if number is None else [number]
            mended = {each: self._active.pop(each) for each in numbers}
            for fault in mended.values():
                fault.switch(self._run, is_on=False)
        return mended
