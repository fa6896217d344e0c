"""What is measured, in no framework's terms: a workload, and the cases that its params give."""

import abc
import functools
import itertools
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from pinbench.request.measures import TIME, Measure
from pinbench.request.values import Grid, Key, case_label, measure_label
from pinbench.results.run import Definition, Params, SourceFile
from pinbench.system.errors import UsageError, nearest
from pinbench.system.files import value_hash
from pinbench_worker.protocol import Placement, Spec

MOST_CASES = 10_000


class WrongOutputError(Exception):
    """The framework did not compute what the workload defines."""


class Workload(abc.ABC):
    name: str
    defaults: Grid
    """The values that each param takes unless the user sets it."""
    is_whole_process = False
    """Whether each iteration is a process of its own, which no warm-up can help."""
    prefetches = False
    """Whether it works ahead, so that it must not be suspended between iterations."""
    is_data_parallel = False
    is_command = False
    is_defined_here = False
    """Whether it is pinbench's own work, which no package beside the framework has a part in."""
    starts_own_python = False
    """Whether it times a process that the worker cannot look into."""
    is_in_script = False
    """Whether a script runs up to it, whose whole run is another case."""
    is_summary = False
    """Whether it is the whole run of a script that has cases of its own."""
    figure: str | None = None
    """The name of the figure that stands for it, among those that the work prints or returns."""
    unit: str | None = None
    """Of that figure, unless it is a time."""
    notes: Sequence[str] = ()
    refusal: str | None = None

    @property
    @abc.abstractmethod
    def identity(self) -> str:
        """A hash of the work, apart from its params."""

    @property
    @abc.abstractmethod
    def definition(self) -> Definition: ...

    @abc.abstractmethod
    def mounts(self, params: Params) -> dict[str, Path]:
        """What the worker reads, by its name in the worker's folder. It is made if it is not there."""

    @abc.abstractmethod
    def spec(self, params: Params, placement: Placement) -> Spec:
        """The order that makes a worker prepare this work."""

    @property
    def family(self) -> str:
        """Workloads of one family are taken to load the same libraries, so only one of them is observed."""
        return self.name

    @property
    def process(self) -> str:
        """Workloads with the same one are read from the same processes."""
        return self.name

    @property
    def sources(self) -> dict[str, dict[str, SourceFile]]:
        return {}

    @property
    def modules_under_test(self) -> Collection[str]:
        return []

    @property
    def originals(self) -> Collection[Path]:
        """The user's files that it runs or reads."""
        return []

    @property
    def secrets(self) -> Collection[str]:
        """Text from its private files, which a worker may print and a result must not hold."""
        return []

    def write_files(self, folder: Path, export: Callable[[Path], None] | None) -> None:  # noqa: B027
        """Put its copy into the workers' folder. `export` writes out the files of the side's commit."""

    def libraries(self) -> list[Path]:
        """Packages of the host that the worker imports for it."""
        return []

    @property
    def param_names(self) -> list[str]:
        return list(self.defaults)

    def grids(self, chosen: Grid) -> list[Grid]:
        """With the user's values in place of the defaults."""
        own = {name: self.chosen_values(name, values) for name, values in chosen.items() if name in self.defaults}
        return [self.defaults | own]

    def chosen_values(self, name: str, values: list[JsonValue]) -> list[JsonValue]:
        """Those of the user's values that apply. Raises a usage error for one that makes no sense."""
        return values

    def output_error(self, params: Params, outputs: Any) -> float | None:
        """How far the outputs are from the reference. Raises WrongOutputError if that is too far."""
        return None

    def flops(self, params: Params, items: int) -> float | None:
        """The arithmetic of an iteration that counted so many items, as it is defined."""
        return None

    def fewest_flops(self, params: Params, items: int) -> float | None:
        """The same with the best known algorithms."""
        return self.flops(params, items)

    def expected_items(self, params: Params) -> int:
        """For estimates alone. A rate divides what was counted."""
        return 0

    def memory_bytes(self, params: Params) -> float | None:
        """A rough estimate of what it needs on each device. None for a user's own work."""
        return None


@dataclass(frozen=True)
class Task:
    """A case that has yet to be measured."""

    workload: Workload
    params: Params
    devices: tuple[str, ...] = ("cpu",)
    modes: dict[str, str] = field(default_factory=dict)
    refusal: str | None = None
    """Why it is not even tried."""
    measure: Measure = TIME

    @property
    def spec(self) -> Spec:
        return self.workload.spec(self.params, {"devices": self.devices, "modes": self.modes})

    @property
    def precision(self) -> JsonValue:
        """TF32 multiplies with the ten bits of float16."""
        dtype = self.params.get("dtype", "float32")
        return "float16" if dtype == "float32" and self.modes.get("tf32") == "on" else dtype

    def output_error(self, outputs: Any) -> float | None:
        return self.workload.output_error(self.params | {"dtype": self.precision}, outputs)

    def mounts(self) -> dict[str, Path]:
        return {} if self.refusal else self.workload.mounts(self.params)

    @functools.cached_property
    def fingerprint(self) -> str:
        return value_hash([self.workload.identity, self.params])

    @property
    def key(self) -> Key:
        return self.workload.name, self.params

    @property
    def label(self) -> str:
        return measure_label(case_label(self.workload.name, self.params), self.measure.name)

    def on(self, measure: Measure) -> "Task":
        return replace(self, measure=measure)


def check_names(workloads: Sequence[Workload], chosen: Grid, settings: Iterable[str], setup: str) -> None:
    known = [*(name for workload in workloads for name in workload.param_names), *settings]
    for name in chosen:
        if name not in known:
            advice = nearest(name, known) if known else "They have none."
            raise UsageError(
                f"The chosen workloads have no parameter {name!r}, and {setup} has no such setting. {advice}"
            )


def expand(workloads: Sequence[Workload], chosen: Grid) -> list[Task]:
    """Every combination of each workload's params, with the chosen values in place of its defaults."""
    tasks: dict[str, Task] = {}
    named: dict[str, Workload] = {}
    for workload in workloads:
        first = named.setdefault(workload.name, workload)
        if first is not workload and first.identity != workload.identity:
            raise UsageError(f"Two different workloads are called {workload.name}. Rename one, or run them apart.")
        for grid in workload.grids(chosen):
            if len(tasks) + math.prod(map(len, grid.values())) > MOST_CASES:
                raise UsageError(f"That is over {MOST_CASES:,} cases. Choose fewer with -w or --set.")
            for combination in itertools.product(*grid.values()):
                task = Task(workload, dict(zip(grid, combination, strict=True)))
                tasks.setdefault(task.label, task)
    if workloads and not tasks:
        raise UsageError(
            "No case has the values of --set. An asv benchmark takes only values that it lists, "
            "and a built-in workload only shapes with as many axes as its own."
        )
    return list(tasks.values())
