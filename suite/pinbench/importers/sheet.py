"""What a reader finds in a file, before it becomes a run."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from pinbench.importers.text import Line
from pinbench.results.run import Interval, Operator, Params, Reading
from pinbench.system.errors import UsageError
from pinbench.workloads.catalog import NETWORKS

MOST_FIGURES, MOST_ROWS = 200_000, 20_000
SECONDS_IN = {"s": 1.0, "ms": 1e-3}
REMARKS = re.compile(r"(remark|note|comment|observation|annotation)s?|description", re.IGNORECASE)

_SPELLINGS = {re.sub(r"\W", "", name): name for name in NETWORKS}


@dataclass(frozen=True)
class Hints:
    """What the user says where a file is ambiguous."""

    labels: tuple[str, ...] = ()
    unit: str | None = None


@dataclass
class Entry:
    """One figure, or the place where one is missing."""

    workload: str
    params: Params
    reading: Reading | None
    series: str | None = None
    """Which of several devices, libraries, tables or columns it belongs to."""
    items: int | None = None
    flops: float | None = None
    identity: str | None = None
    profile: Operator | None = None
    problem: tuple[Literal["failed", "unsupported"], str] | None = None
    line: int = 0
    interval: Interval | None = None
    facts: dict[str, str] = field(default_factory=dict)
    """Like a sheet's, or its device. Those that all chosen entries share are the run's."""
    settings: Params = field(default_factory=dict)
    """How the work was done. One that differs between the chosen entries becomes a param."""
    defaults: set[str] = field(default_factory=set)
    """The settings that go without saying."""

    @property
    def key(self) -> str:
        return json.dumps([self.workload, self.params, self.settings, self.series], sort_keys=True)

    @property
    def seconds(self) -> float | None:
        if self.problem or not self.reading:
            return None
        value, unit = self.reading.value, self.reading.unit
        return value * SECONDS_IN[unit] if unit in SECONDS_IN else (self.items or 1) / value


@dataclass
class Sheet:
    format: str
    entries: list[Entry] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)
    """Any of target, commit, dirty, python, cpu, architecture, gpu."""
    devices: dict[str | None, str] = field(default_factory=dict)
    """By series."""
    packages: dict[str, str] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def add(self, line: Line, entry: Entry) -> None:
        if entry.reading and not entry.problem and entry.reading.value <= 0:
            entry.problem = "failed", f"Line {line.number} gives {entry.reading.value:g}, which is no time or rate."
        if len(self.entries) >= MOST_FIGURES:
            raise UsageError(f"It has over {MOST_FIGURES:,} figures, which is the limit. Split it.")
        entry.line = line.number
        self.entries.append(entry)

    def refuse(self, line: Line, cause: str) -> None:
        """A last line that was cut off costs only itself."""
        if not line.is_unfinished:
            raise line.error(cause)
        self.leave_out(line)

    def leave_out(self, line: Line) -> None:
        self.warnings.append(
            f"Line {line.number} seems cut off, and was left out. If it is whole, add a line break: {line.shown}"
        )


def stated(values: Mapping[str, object]) -> dict[str, str]:
    return {name: value for name, value in values.items() if value and isinstance(value, str)}


def has_repeats(entries: Sequence[Entry]) -> bool:
    return len({entry.key for entry in entries}) < len(entries)


def number_repeats(sheet: Sheet) -> None:
    """A harness repeats work within one figure. Two figures with one name differ in a way that its file leaves out."""
    if not has_repeats(sheet.entries):
        return
    seen: Counter[str] = Counter()
    for entry in sheet.entries:
        seen[entry.key] += 1
        entry.series = ", ".join(filter(None, (entry.series, f"run {seen[entry.key]}")))
    sheet.warnings.append("It gives a case several times. The series count them in order, and --only takes one.")


def count_row(so_far: int) -> int:
    if so_far >= MOST_ROWS:
        raise UsageError(f"Its tables have over {MOST_ROWS:,} rows, which is the limit. Split it.")
    return so_far + 1


def network(typed: str) -> str:
    """Its workload's name, which is a built-in one only where the spelling leaves no doubt."""
    words = re.sub(r"[^\w.]+|_", "-", typed.lower()).strip("-")
    return f"inference/{_SPELLINGS.get(words.replace('-', ''), words)}"
