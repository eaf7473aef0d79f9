"""The faults that strike only some requests."""

from abc import abstractmethod
from typing import Annotated, Literal

from pydantic import Field

from sunward.core import READS, WRITES
from sunward_cli.local.faults.base import BadFault, Fault, Seconds, known, physical_name
from sunward_cli.local.region import LocalRegion, RunParts
from sunward_cli.local.selections import Selection, Selections
from sunward_cli.wording import listed

_OPERATIONS = {"reads": READS, "writes": WRITES} | {each: {each} for each in sorted(READS | WRITES)}
"""The operations that each value of `--operation` stands for."""


class _Selective(Fault):
    table: str | None = None
    """None for all of the config's tables."""
    operations: list[str] = Field(default_factory=list)
    share: Annotated[float, Field(gt=0, le=1)] = 1
    count: Annotated[int, Field(ge=1, le=1_000_000_000)] | None = None
    after: Seconds = 0
    _selection: Selection

    def resolve(self, run: RunParts) -> None:
        super().resolve(run)
        if self.table is not None:
            self.table = self._table(run, self.table)
        self.operations = sorted({known("operation", op, _OPERATIONS) for op in self.operations})
        tables = [self.table] if self.table else run.config.tables
        self._selection = Selection(
            {*tables, *(physical_name(run, each) for each in tables)},
            {operation for each in self.operations for operation in _OPERATIONS[each]},
            self.share,
            self.count,
            self.after,
        )

    def switch(self, run: RunParts, is_on: bool) -> None:
        selections = self._selections(run.regions[self.region]).by_fault
        if is_on:
            selections[self.subject] = self._selection
        else:
            del selections[self.subject]

    @abstractmethod
    def _selections(self, region: LocalRegion) -> Selections: ...

    @property
    def _requests(self) -> str:
        """The struck requests in words, such as "10% of writes, after 2 s"."""
        requests = listed(self.operations)
        if self.share < 1:
            requests = f"{self.share * 100:g}% of {requests or 'requests'}"
        after = f", after {self.after:g} s" if self.after else ""
        count = f" ({self._selection.left:,} of {self.count:,} left)" if self.count else ""
        return f"{requests or 'every request'}{after}{count}"


class StoppedTable(_Selective):
    type: Literal["stop-table"]

    @property
    def description(self) -> str:
        subject = f"its table {self.table} fails" if self.table else "its tables fail"
        return f"{subject} {self._requests}"

    def _selections(self, region: LocalRegion) -> Selections:
        return region.database.failures


class LostAnswers(_Selective):
    type: Literal["lose-answers"]
    at: Literal["api", "table"] = "api"

    @property
    def description(self) -> str:
        place = "its API" if self.at == "api" else "its DynamoDB"
        table = f", for {self.table}," if self.table else ""
        return f"{place}{table} loses the answer to {self._requests}"

    def resolve(self, run: RunParts) -> None:
        super().resolve(run)
        if self.at == "api" and self.table and self.table not in run.config.tables:
            raise BadFault(f"The API does not serve {self.table}.", "Add --at table.")

    def _selections(self, region: LocalRegion) -> Selections:
        return region.lost_answers if self.at == "api" else region.database.lost_answers
