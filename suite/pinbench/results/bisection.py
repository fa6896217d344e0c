"""The document that `pinbench bisect` writes."""

from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from pinbench.results import Record
from pinbench.results.comparison import Alarm, Basis, Difference, MeasureVerdict, OperatorChange, PairRatios, Verdict
from pinbench.results.environment import Build, Hardware, RuntimeInfo
from pinbench.results.functions import Profiled
from pinbench.results.run import Definition, Interval, Params, Settings, SourceFile

Probability = Annotated[float, Field(ge=0, le=1)]


class OuterCulprit(Record):
    """What was blamed at a level above a culprit's own."""

    package: str | None
    submodule: str | None
    before: str
    candidates: list[str]
    subjects: list[str]
    ratio: PositiveFloat


class Culprit(Profiled):
    workload: str
    params: Params
    measure: str = "time"
    candidates: Annotated[list[str], Field(min_length=1)]
    """Full hashes, or versions. There are several where all but the last could not be measured."""
    package: str | None = None
    """The dependency whose versions or commits those are. Where it was added or removed, a version is `absent`."""
    submodule: str | None = None
    """The path of the submodule whose commits those are."""
    moves_with: dict[str, tuple[str, str]] = {}
    """The other packages that must change at the same step, with their two versions."""
    together_with: list[str] = []
    """The packages that must be at NEW's version too, for it to matter."""
    within: list[OuterCulprit] = []
    """The levels that led to it, the outermost first."""
    subjects: list[str]
    """Of the candidates that are commits."""
    before: str
    """The commit or release that the last candidate was confirmed against."""
    visits: tuple[str, str] | None = None
    """The `ref` of those two builds among the document's visits."""
    commits: tuple[str, str] | None = None
    """Where those two are releases or nightlies, the commits that they say they were built from."""
    is_missing_from_new: bool | None = None
    """Whether OLD has it, and NEW lacks it. In pinbench 0.1, only a note says so."""
    ratio: PositiveFloat
    """The last candidate's figure over that of `before`, or the inverse if NEW lacks the commit."""
    interval: Interval
    probability: Probability
    """One minus the chance that noise alone would confirm some step so strongly. In pinbench 0.1, always 0.99."""
    confirming_pairs: NonNegativeInt | None = None
    """How many fresh pairs measured the last candidate against `before`."""
    command: str
    """Confirms it."""
    standalone_command: str | None = None
    """The same without the files of two environments, which its reader may lack."""
    notes: list[str]
    differences: list[Difference] = []
    """Between the builds of `before` and of the last candidate, the likely causes first."""
    operators: list[OperatorChange] = []
    """The largest change first, where the target has a profiler."""

    @property
    def is_lacked(self) -> bool:
        if self.is_missing_from_new is None:
            return any(note.startswith("NEW lacks this commit") for note in self.notes)
        return self.is_missing_from_new

    @property
    def own_ratio(self) -> float:
        """What it did to the figure, whichever end has it."""
        return 1 / self.ratio if self.is_lacked else self.ratio


class OpenRange(Record):
    """Where a search had got to when it had to stop."""

    before: str
    last: str
    candidates: NonNegativeInt
    reason: str
    ratio: PositiveFloat | None = None
    """Of a change that was traced to this range, and not confirmed in it. None where none is known to be in it."""
    subject: str | None = None
    """Of the one commit, if only one is left."""


class SearchedCase(Record):
    workload: str
    params: Params
    measure: str = "time"
    """A case is searched once for each that --measure names."""
    measures: dict[str, MeasureVerdict] = {}
    """Without --measure, the others that were looked at, where the time had not changed."""
    verdict: Verdict
    """Of NEW against OLD."""
    alarm: Alarm | None = None
    basis: Basis | None = None
    """Both are as in a comparison."""
    ratio: PositiveFloat | None
    interval: Interval | None
    threshold: PositiveFloat
    drift: PositiveFloat | None
    """The ratio that is left after the culprits, from changes that are each under the threshold or near it."""
    unsearched: PositiveFloat | None = None
    """The ratio that is left after the culprits, where the search stopped because they explain the rest."""
    open_ranges: list[OpenRange]
    reason: str | None
    """Why there is no verdict on speed."""
    warnings: list[str]


class Visit(Record):
    """A commit, release or mixture that was built, or that would not build."""

    ref: str
    build: Build | None
    error: str | None


class Measurement(Record):
    workload: str
    params: Params
    measure: str = "time"
    a: str
    b: str
    level: str | None = None
    refs: tuple[str, str] | None = None
    """Below the first level: what the two are, and their names there."""
    pairs: list[PairRatios]
    """In the order taken."""


class CaseFailure(Record):
    """A case that crashed, hung or was wrong on one build, which its search stepped round."""

    workload: str
    params: Params
    measure: str = "time"
    ref: str
    status: Literal["failed", "unsupported"]
    error: str


class Bisection(Record):
    kind: Literal["bisection"]
    schema_version: Literal[1]
    pinbench_version: str
    started: AwareDatetime
    complete: bool
    old: str
    new: str
    outcome: Literal["found", "no-change", "undecided"]
    culprits: list[Culprit]
    """Largest change first."""
    builds: NonNegativeInt
    measuring_seconds: NonNegativeFloat
    cases: list[SearchedCase]
    visits: list[Visit]
    measurements: list[Measurement]
    failures: list[CaseFailure]
    runtime: RuntimeInfo
    hardware: Hardware
    settings: Settings
    definitions: dict[str, Definition]
    sources: dict[str, dict[str, SourceFile]]
    warnings: list[str]
    command: str | None = None
    """Makes the same search again."""

    @model_validator(mode="after")
    def _outcome_agrees(self) -> Self:
        if (self.outcome == "found") != bool(self.culprits):
            raise ValueError("the outcome is found exactly when there are culprits")
        return self
