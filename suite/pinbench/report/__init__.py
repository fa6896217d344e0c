"""Documents as people read them. The terminal, Markdown and the page all show the tables that are defined here."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self, TypeVar

Facts = tuple[tuple[str, str], ...]
Point = dict[str, str | float | None]
Axes = Mapping[str, str | float | bool]
Chart = Literal["ratios", "operators", "course", "bars", "curves", "history", "flame"]
Outcome = Literal["slower", "failed", "undecided", "faster", "apart", "same"]
VIEWS = {
    "verdicts": "Verdicts",
    "bisections": "Bisections",
    "operators": "Operators",
    "history": "History",
    "frameworks": "Side by side",
    "batch": "Batch size",
    "sparse": "Sparse",
    "results": "All results",
}

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True, slots=True, eq=False)
class Provenance:
    """Where a number comes from."""

    title: str
    facts: Facts
    commands: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Finding:
    """What a row or a panel gives to the report's summary."""

    outcome: Outcome
    """`slower` is also larger, and `faster` smaller. `apart` is for two setups, of which neither came first."""
    case: str
    change: str
    where: str
    basis: str = ""
    """How it is known, or why it is not."""
    ratio: float | None = None
    is_proven: bool = False
    measure: str = "time"


@dataclass(frozen=True, slots=True)
class Row:
    cells: Sequence[str]
    origins: Sequence[Provenance] = ()
    facts: Facts = ()
    """Of this number alone."""
    point: Point | None = None
    """What the chart draws of it."""
    command: str | None = None
    remark: str | None = None
    """A warning, or why there is no number."""
    finding: Finding | None = None


@dataclass(frozen=True)
class Panel:
    """A table. On a page it also has a place among the views, and may have a chart."""

    columns: Sequence[str]
    rows: Sequence[Row]
    text_columns: int = 1
    """The columns after these hold numbers."""
    view: str = ""
    title: str = ""
    subtitle: str = ""
    chart: Chart | None = None
    axes: Axes = field(default_factory=dict)
    """The titles `x` and `y`, and whatever else its chart takes."""
    notes: Sequence[str] = ()
    points: Sequence[Point] = ()
    """What the chart draws, where that is not the rows."""
    answers: Sequence[str] = ()
    warnings: Sequence[str] = ()
    """Both stand above the figures."""
    findings: Sequence[Finding] = ()
    """Those that have no row."""

    @classmethod
    def of_columns(cls, columns: Mapping[str, Sequence[str]], text_columns: int = 1) -> Self:
        return cls(list(columns), list(map(Row, zip(*columns.values(), strict=True))), text_columns)

    def about(self, subtitle: str, origins: Sequence[Provenance], command: str | None) -> "Panel":
        """Where all its rows come from one measurement."""
        rows = [replace(row, origins=origins, command=command) for row in self.rows]
        return replace(self, subtitle=subtitle, rows=rows)

    @property
    def filled(self) -> "Panel":
        """Without the columns that are empty."""
        kept = [at for at in range(len(self.columns)) if any(row.cells[at] for row in self.rows)]
        rows = [replace(row, cells=[row.cells[at] for at in kept]) for row in self.rows]
        text_columns = sum(at < self.text_columns for at in kept)
        return replace(self, columns=[self.columns[at] for at in kept], rows=rows, text_columns=text_columns)


def grouped(items: Iterable[Item], key_of: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key_of(item), []).append(item)
    return groups
