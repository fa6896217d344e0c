"""What a report is made of. Every format shows the same panels."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

Facts = tuple[tuple[str, str], ...]
Point = dict[str, str | float | None]
Chart = Literal["ratios", "operators", "course", "bars", "curves", "history"]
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


@dataclass(frozen=True, slots=True, eq=False)
class Origin:
    """Where a number comes from."""

    title: str
    facts: Facts
    commands: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Row:
    cells: Sequence[str]
    origins: Sequence[Origin]
    facts: Facts = ()
    """Of this number alone."""
    point: Point | None = None
    """What the chart draws of it."""
    command: str | None = None
    remark: str | None = None
    """A warning, or why there is no number."""


@dataclass(frozen=True)
class Panel:
    view: str
    title: str
    subtitle: str
    columns: Sequence[str]
    rows: Sequence[Row]
    text_columns: int = 1
    """The columns after these hold numbers."""
    chart: Chart | None = None
    axes: dict[str, str | float | bool] = field(default_factory=dict)
    """The titles `x` and `y`, and whatever else its chart takes."""
    notes: Sequence[str] = ()
