"""The document that `pinbench explain` writes."""

from typing import Literal

from pydantic import PositiveFloat

from pinbench.results.base import Record
from pinbench.results.comparison import ComparedCase, Difference, OperatorChange
from pinbench.results.run import Interval, Params, Run


class Cause(Record):
    """What carrying a difference from A to B does to a case, measured in pairs on this machine."""

    workload: str
    params: Params
    factor: str
    """Several that matter only together are joined by " + "."""
    given: list[str]
    """The factors that had been carried already. If there are any, the ratio is on top of their own."""
    verdict: Literal["slower", "faster", "same", "undecided", "untested"]
    ratio: PositiveFloat | None
    interval: Interval | None
    share: float | None
    """Of the gap, as one logarithm over the other."""
    share_interval: tuple[float, float] | None
    reason: str | None
    """Why it is untested."""


class Remainder(Record):
    """What the causes that were found leave of a case's gap."""

    workload: str
    params: Params
    ratio: PositiveFloat
    interval: Interval | None
    share: float


class Explanation(Record):
    kind: Literal["explanation"]
    schema_version: Literal[1]
    complete: bool
    paired: bool
    a: Run
    b: Run
    cases: list[ComparedCase]
    differences: list[Difference]
    """The likely causes first."""
    operators: list[OperatorChange]
    """Within a case, the largest change first."""
    causes: list[Cause]
    """With --test. Within a case, the largest first."""
    unexplained: list[Remainder]
    untestable: list[str]
    """The fields of the differences that no experiment on one machine can carry."""
    warnings: list[str]
    command: str | None = None
    """Measures the same pairs again."""
