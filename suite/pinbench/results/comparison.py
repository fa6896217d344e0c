"""The documents that `pinbench compare` and `pinbench explain` write."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import JsonValue, NonNegativeFloat, PositiveFloat, model_validator

from pinbench.results import Record
from pinbench.results.functions import Profiled
from pinbench.results.run import Interval, Operator, Params, Run

Basis = Literal["typical", "total", "processes"]

Verdict = Literal["slower", "faster", "larger", "smaller", "same", "undecided", "incomparable", "failed", "unsupported"]
Alarm = Literal["far-slower", "unmeasured", "lost"]


class PairRatios(Record):
    """Two processes. Both ratios are logarithms of B's time, or other measure, over A's."""

    typical: float
    """The median over their short turns."""
    total: float
    """Of the mean times, which a rare slow iteration also moves."""
    seconds: NonNegativeFloat
    """How long the pair took, with starting its processes."""
    long: bool = False
    """Whether it ran for long enough to meet a cost that comes on few calls."""
    shared: bool = False
    """Whether they were forks of processes that served several cases, or ran beside pairs on other cores."""
    a_seconds: PositiveFloat | None = None
    """A's mean time."""
    figures: tuple[float, float] | None = None
    """A's and B's, of any measure but time."""
    rounding: tuple[NonNegativeFloat, NonNegativeFloat] | None = None
    """Of A's and B's printed figure: half of its last digit, as a share of it."""


def is_time(measure: str) -> bool:
    """Whether its verdicts are `slower` and `faster`, and not `larger` and `smaller`."""
    return measure in ("time", "first-call", "import")


def is_broken(verdict: Verdict, alarm: Alarm | None) -> bool:
    """Whether a case has no verdict on speed for a reason that must stop a gate."""
    return verdict in ("failed", "incomparable") or alarm in ("unmeasured", "lost")


class Difference(Record):
    field: str
    a: JsonValue
    b: JsonValue


class OperatorChange(Record):
    """From one profile of each side. An operator that a side never called has no time there."""

    workload: str
    params: Params
    name: str
    a_calls: float
    b_calls: float
    a_seconds: NonNegativeFloat
    b_seconds: NonNegativeFloat


def operator_changes(
    workload: str, params: Params, a: Sequence[Operator], b: Sequence[Operator]
) -> list[OperatorChange]:
    """The largest change first. Empty unless both sides have a profile."""
    one, other = ({operator.name: (operator.count, operator.seconds) for operator in profile} for profile in (a, b))
    changes = []
    for name in one | other if a and b else ():
        (a_calls, a_seconds), (b_calls, b_seconds) = one.get(name, (0, 0)), other.get(name, (0, 0))
        figures = {"a_calls": a_calls, "b_calls": b_calls, "a_seconds": a_seconds, "b_seconds": b_seconds}
        changes.append(OperatorChange(workload=workload, params=params, name=name, **figures))
    return sorted(changes, key=lambda change: -abs(change.b_seconds - change.a_seconds))


class MeasureVerdict(Record):
    """A case on one measure. Fields that the case has too mean the same."""

    verdict: Verdict
    alarm: Alarm | None = None
    ratio: PositiveFloat | None
    interval: Interval | None
    threshold: PositiveFloat
    a: float | None
    b: float | None
    unit: str
    floor: NonNegativeFloat = 0
    """In the ratio, a smaller figure counts as this one."""
    is_judged: bool = True
    """False for one that --measure does not name, which never changes the exit status."""
    command: str | None = None
    """Pursues a clear change in one that is not judged."""
    pairs: list[PairRatios] = []
    """Those of the case's own measure stand in the case."""
    more_seconds: PositiveFloat | None = None
    reason: str | None = None

    @property
    def worse(self) -> Verdict:
        return "slower" if self.unit == "seconds" else "larger"


class ComparedCase(Record):
    workload: str
    params: Params
    b_params: Params | None
    """B's params, where they differ from A's."""
    b_workload: str | None = None
    """B's workload, where an imported log has another of the same family."""
    measure: str = "time"
    """The one that the verdict, the ratio and the pairs are of: the first of --measure, or the work's own figure."""
    measures: dict[str, MeasureVerdict] = {}
    """Each that was taken."""
    verdict: Verdict
    accepted: bool = False
    """Whether it is slower, larger, or far slower in every pair, and --accept names it."""
    alarm: Alarm | None = None
    """Why a case with no verdict on speed must not pass: every pair was far slower, it never ran, or only A runs it."""
    basis: Basis | None = None
    """The typical ratio, where the total agrees with it; else the total of each process, or that of all processes."""
    ratio: PositiveFloat | None
    """B's over A's."""
    interval: Interval | None
    """All the intervals of a comparison hold together with 99% confidence."""
    threshold: PositiveFloat
    """The smallest change that matters, as a fraction."""
    a_seconds: PositiveFloat | None
    b_seconds: PositiveFloat | None
    """After pairs, the two are spread round their geometric mean by the ratio. The runs keep the plain means."""
    a_peak_memory_bytes: int | None
    b_peak_memory_bytes: int | None
    pairing: Literal["turns", "processes"] | None
    """Whether the two sides took short turns, or ran one whole process after another. None for saved results."""
    pairs: list[PairRatios]
    more_seconds: PositiveFloat | None
    """How much more measuring would probably settle an undecided case."""
    reason: str | None
    """Why there is no verdict on speed."""
    warnings: list[str]

    @model_validator(mode="after")
    def _figures_agree(self) -> Self:
        if self.interval and not (self.ratio and self.interval[0] <= self.ratio <= self.interval[1]):
            raise ValueError("the interval does not contain the ratio")
        low, high = self.interval or (0, float("inf"))
        limit = (1 + self.threshold) * (1 + 1e-6)
        supported = {"slower": low > 1, "larger": low > 1, "faster": high < 1, "smaller": high < 1}
        if not (supported | {"same": 1 / limit <= low and high <= limit}).get(self.verdict, True):
            raise ValueError(f"the interval does not support the verdict {self.verdict}")
        return self

    @property
    def judged(self) -> "list[ComparedCase | MeasureVerdict]":
        """Itself, and its other measures that --measure names."""
        return [self, *(each for name, each in self.measures.items() if each.is_judged and name != self.measure)]

    @property
    def worse(self) -> Verdict:
        return "slower" if is_time(self.measure) else "larger"

    @property
    def counts_as_slower(self) -> bool:
        return any(each.verdict in ("slower", "larger") or each.alarm == "far-slower" for each in self.judged)


class Reproduction(Record):
    """B was rebuilt and measured from what A holds."""

    software: list[Difference]
    """Empty if the pinned libraries, the packages and the version are identical."""
    system_libraries: list[Difference]
    """Those that come from the machine or the base image, which no lock pins."""
    same_hardware: bool
    figures: Literal["agree", "differ", "undecided"]


class Comparison(Record):
    kind: Literal["comparison"]
    schema_version: Literal[1]
    complete: bool
    """False if it was interrupted, or a case was never measured."""
    paired: bool
    """False for two saved results."""
    a: Run
    b: Run
    differences: list[Difference]
    """In hardware, runtime and settings."""
    cases: list[ComparedCase]
    warnings: list[str]
    reproduction: Reproduction | None = None
    command: str | None = None
    """Measures the same pairs again."""


def compared_operators(comparison: Comparison) -> list[OperatorChange]:
    """Case by case."""
    a, b = ({(case.workload, str(case.params)): case for case in run.cases} for run in (comparison.a, comparison.b))
    changes = []
    for case in comparison.cases:
        one = a.get((case.workload, str(case.params)))
        other = b.get((case.b_workload or case.workload, str(case.b_params or case.params)))
        # An imported profile is of all its iterations, and a measured one of one.
        if one and other and bool(one.readings) == bool(other.readings):
            changes += operator_changes(case.workload, case.params, one.profile or (), other.profile or ())
    return changes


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


class Explanation(Profiled):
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
