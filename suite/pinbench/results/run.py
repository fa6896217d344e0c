"""The documents that `pinbench run` writes."""

import math
import statistics
from typing import Annotated, Literal, Self

from pydantic import (
    AwareDatetime,
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from pinbench.results import Record
from pinbench.results.environment import Build, GpuState, Hardware, RuntimeInfo
from pinbench.system.units import format_figure

SCHEMA_VERSION = 1
Params = dict[str, JsonValue]
Interval = tuple[PositiveFloat, PositiveFloat]
Status = Literal["ok", "failed", "unsupported"]


def _is_average(seconds: float, values: list[float]) -> bool:
    """Results of pinbench 0.1 hold medians. Samples are stored rounded."""
    return any(math.isclose(seconds, of(values), rel_tol=1e-5) for of in (statistics.fmean, statistics.median))


class Settings(Record):
    """How the work was done. Recorded, but no part of a fingerprint."""

    device: str | None
    threads: PositiveInt | None
    """For each device. Only an imported run may lack these."""
    cpus: list[int]
    """The logical CPUs that the process could run on."""
    variables: dict[str, str]
    """The tuning variables, and those of the setup."""
    modes: dict[str, str] = {}
    """How the adapter ran built-in work: eager or compiled, the memory layout, autotuning, TF32."""

    @property
    def is_gpu(self) -> bool:
        return (self.device or "").startswith("gpu")

    @property
    def devices(self) -> tuple[str, ...]:
        """cpu:0,1 is cpu:0 and cpu:1."""
        kind, _, numbers = (self.device or "cpu").partition(":")
        return tuple(f"{kind}:{number}" for number in numbers.split(",")) if numbers else (kind,)


class OutputPart(Record):
    """What a user's workload returned, or one part of that. It holds none of its text."""

    kind: Literal["nothing", "numbers", "text", "sequence", "rows", "mapping", "set", "object"]
    size: NonNegativeInt | None = None
    """How many numbers, characters or items it has."""
    values: list[float | None] = []
    """Some of its numbers, evenly spaced. None is not a finite number."""
    magnitude: NonNegativeFloat | None = None
    """The mean of its numbers' absolute values."""
    missing: bool = False
    """Whether it has a NaN or an infinity."""
    precision: Literal["exact", "full", "half"] = "exact"
    """How far rounding may have moved it. `half` is for floats of 16 bits or fewer."""
    digest: str | None = None
    """A short hash of its text or keys, without the fractions, versions and times in them."""


class Replicate(Record):
    """One fresh process measuring a case."""

    seconds: PositiveFloat
    """The mean of the samples. In a result of pinbench 0.1, their median."""
    samples: Annotated[list[PositiveFloat], Field(min_length=1)]
    """Seconds per iteration, in the order taken."""
    loops: PositiveInt
    """Iterations in each sample. More than 1 where one iteration is too short to time."""
    warmup: list[PositiveFloat]
    """Seconds per iteration before the timings settled, the very first included."""
    settled: bool
    items: NonNegativeInt | None
    peak_memory_bytes: NonNegativeInt | None
    figure: float | None = None
    """In the case's `unit`. The seconds are then those of the call or the run that gave it."""
    rounding: NonNegativeFloat | None = None
    """How far printing may have moved a script's figure, as a share of it."""
    output_error: float | None
    """The largest distance from the reference's output or gradient, as a share of its spread."""
    waiting_share: float | None = None
    """Of the timed iterations, how much went on waiting for the loader."""
    compile_seconds: NonNegativeFloat | None = None
    """What its first iterations took beyond their steady time, where the framework compiles in them."""
    gpus: list[GpuState] = []
    one_device_throughput: PositiveFloat | None = None
    """With several devices, the items per second of a process that ran next, on the first alone."""
    output: list[float | None] | None = None
    """For a user's workload, the size and some values of what its first call returned. None is not a number."""
    returned: dict[str, OutputPart] = {}
    """An outline of the same, by which two sides are checked. The whole has the key "", and its first part "[0]"."""
    cached_share: float | None = None
    """Of a call with empty caches, the share that the timed calls saved by one that was taken as set-up."""
    seed: int
    """Chose the process's hash seed, environment size and heap padding. Those of one pair or round share it."""
    preempted_share: Annotated[float, Field(ge=0, lt=1)] | None = None
    """Of its time, how much other programs had its CPU. Known for work on one thread."""
    warnings: list[str] = []
    """Where the framework did not do quite as it was asked."""

    @model_validator(mode="after")
    def _figures_agree(self) -> Self:
        if not _is_average(self.seconds, self.samples):
            raise ValueError("seconds is not the mean of the samples")
        return self

    @property
    def mean_seconds(self) -> float:
        """Whichever version stored it."""
        return statistics.fmean(self.samples)


class GraphDefinition(Record):
    kind: Literal["graph"]
    identity: str | None = None
    """A hash of the work, apart from its params."""
    input_shape: list[int]
    parameters: int
    macs: int
    """Multiply-adds per sample, in convolutions and matrix products."""
    layers: dict[str, int]
    """How many layers there are of each kind."""


class Data(Record):
    name: str
    sha256: str


class CodeDefinition(Record):
    """A user's own workload."""

    kind: Literal["callable", "asv", "command", "script", "pytest"]
    identity: str
    """A hash of the work, apart from its params."""
    entry: str
    """FILE::FUNCTION, FILE::CASE, asv's or pytest's name for the benchmark, or the command."""
    arguments: list[str] = []
    """A script's, or those that stand for pytest's settings."""
    sources: str
    """Its key in the run's `sources`."""
    data: Data | None
    metric: str | None = None
    metric_unit: str | None = None
    folder: str = "."
    """Where among the sources the file or the asv package lies, or the command runs."""
    current_folder: str | None = None
    """Where a file's relative paths start. None if it reads no files."""
    checkout: str | None = None
    """Where the files of the build's commit lie. They are the project's code, and no part of `identity`."""
    data_links: list[str] = []
    """The paths that lead to the data."""


class DescribedDefinition(Record):
    """Built-in work that has no one size."""

    kind: Literal["operator", "sparse", "loader"]
    identity: str
    """A hash of the work, apart from its params."""
    description: str
    data: Data | None
    """The user's file. None for generated data."""


class ModelDefinition(Record):
    """A user's model, on inputs that pinbench makes."""

    kind: Literal["model"]
    identity: str
    """A hash of the work, apart from its params."""
    description: str
    revision: str | None
    """Its commit on Hugging Face. None for a file or a folder."""
    files: dict[str, str]
    """The SHA-256 of each that was read."""


class ImportedDefinition(Record):
    """Work that a log only names."""

    kind: Literal["imported"]
    identity: str | None
    description: str


class SourceFile(Record):
    sha256: str
    text: str | None
    """None unless the file is code that ran, or --embed names it. Also None if it is not text, or is over 1 MB."""


Definition = GraphDefinition | DescribedDefinition | CodeDefinition | ModelDefinition | ImportedDefinition


class Operator(Record):
    """From the framework's profiler. Both figures are for one iteration."""

    name: str
    count: float
    seconds: float


class Reading(Record):
    """A figure as another program printed it."""

    label: str | None = None
    value: float
    unit: str
    details: dict[str, JsonValue] = {}
    """The other figures that it came with."""
    samples: list[PositiveFloat] = []
    """Seconds per iteration, where the file holds them."""
    are_processes: bool = False
    """Whether each sample is from a process of its own. Only such samples can give a verdict."""


class Case(Record):
    workload: str
    params: Params
    fingerprint: str | None
    """Equal fingerprints mean equal work."""
    status: Status
    seconds: PositiveFloat | None
    """The time of one iteration: the mean of the replicates. In a result of pinbench 0.1, their median."""
    interval: Interval | None
    """A 95% interval for `seconds`. It takes six replicates, or an import with samples."""
    figure: float | None = None
    unit: str | None = None
    """In place of `seconds`, for work that gives a figure which is no time: the mean of the replicates'."""
    items: NonNegativeInt | None
    """The samples counted in one iteration."""
    throughput: float | None
    """Items per second."""
    gflops: float | None = None
    """The arithmetic that the workload defines for those items, in GFLOP/s. A multiply-add is two."""
    peak_share: float | None = None
    """`gflops` over the run's `peak_gflops`."""
    waiting_share: float | None = None
    """The median of the replicates'."""
    scaling_efficiency: float | None = None
    """The throughput of each of several devices, over that of one alone."""
    compile_seconds: NonNegativeFloat | None = None
    """The longest of its processes'. Later ones find what the framework has cached during the run."""
    profile: list[Operator] | None = None
    """With --profile, from a process that was not timed. The dearest operator is first."""
    peak_memory_bytes: NonNegativeInt | None
    replicates: list[Replicate]
    readings: list[Reading] = []
    """In an imported run, in place of replicates."""
    warnings: list[str]
    error: str | None
    log: str | None
    """The end of a failed process's output."""

    @model_validator(mode="after")
    def _figures_agree(self) -> Self:
        if (self.status == "ok") != (self.seconds is not None or self.figure is not None):
            raise ValueError("a case has seconds or a figure exactly when its status is ok")
        times = [replicate.seconds for replicate in self.replicates]
        if self.seconds and not (_is_average(self.seconds, times) if times else self.readings):
            raise ValueError("seconds is not the mean of the replicates")
        if self.interval and len(times) < 6 and not self.readings:
            raise ValueError("an interval takes at least six replicates")
        if self.interval and not (self.seconds and self.interval[0] <= self.seconds <= self.interval[1]):
            raise ValueError("the interval does not contain seconds")
        if self.throughput is not None and not (
            self.seconds and self.items and abs(self.throughput * self.seconds / self.items - 1) < 1e-6
        ):
            raise ValueError("throughput is not items divided by seconds")
        return self

    @property
    def mean_seconds(self) -> float | None:
        """Whichever version stored it."""
        if not (self.seconds and self.replicates):
            return self.seconds
        return statistics.fmean(self.process_seconds)

    @property
    def figure_text(self) -> str | None:
        return None if self.figure is None else format_figure(self.figure, self.unit)

    @property
    def process_seconds(self) -> list[float]:
        """The time of one iteration in each process, measured or imported."""
        imported = (each for reading in self.readings if reading.are_processes for each in reading.samples)
        return [*(replicate.mean_seconds for replicate in self.replicates), *imported]


class Import(Record):
    format: str
    file: str | None
    """Its name. None for a paste."""
    sha256: str
    options: list[str] = []
    """Those of `pinbench import`, as words."""


class Run(Record):
    """One setup, measured."""

    kind: Literal["run"]
    schema_version: Literal[1]
    pinbench_version: str
    imported: Import | None = None
    """Set if another program measured it."""
    started: AwareDatetime | None
    complete: bool
    """False while measuring goes on, if it was interrupted, and if a case was never measured."""
    setup: str
    build: Build
    runtime: RuntimeInfo
    hardware: Hardware
    settings: Settings
    peak_gflops: PositiveFloat | None = None
    """Of the cores in use, in float32, at their stated clock."""
    definitions: dict[str, Definition]
    """What each workload does."""
    sources: dict[str, dict[str, SourceFile]] = {}
    """The files of users' workloads."""
    cases: list[Case]
    warnings: list[str]

    @model_validator(mode="after")
    def _cases_are_defined(self) -> Self:
        for case in self.cases:
            if case.workload not in self.definitions:
                raise ValueError(f"the workload {case.workload!r} has no definition")
            if not self.imported and case.seconds and not case.replicates:
                raise ValueError("only an imported case has seconds and no replicates")
        if not (self.imported or all((self.started, self.build.target, self.runtime.kind, self.settings.threads))):
            raise ValueError("only an imported run lacks its time, target, runtime or threads")
        return self

    @property
    def is_from_0_1(self) -> bool:
        return self.pinbench_version.startswith("0.1.")

    def may_have_skipped_work(self, workload: str) -> bool:
        """pinbench 0.1 timed a user's callable without finishing lazy work, emptying caches or renewing inputs."""
        return self.is_from_0_1 and self.definitions[workload].kind in ("callable", "asv")


class Failure(Record):
    setup: str
    error: str


class Runs(Record):
    """Several setups. Those of one command, or of one row of a plan, are measured in shared rounds."""

    kind: Literal["runs"]
    schema_version: Literal[1]
    runs: list[Run]
    failures: list[Failure]
    """The setups that could not be built or imported."""
    unfinished: list[str] = []
    """The rows of a plan that had not been measured to the end when it was written."""
    thresholds: dict[str, PositiveFloat] = {}
    """A plan's, for each workload, as fractions."""


def runs_of(document: Run | Runs) -> list[Run]:
    return document.runs if isinstance(document, Runs) else [document]
