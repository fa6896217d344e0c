"""The rows of a plan, each one setup on one workload, and how they are packed into a GitHub workflow's jobs."""

import dataclasses
import fnmatch
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from pinbench.build.resolve import target_and_variant
from pinbench.build.targets import PYPI
from pinbench.cluster.plan_file import Exclusion, Group
from pinbench.measure.settings import mode_word
from pinbench.report import grouped
from pinbench.request import Request
from pinbench.request.setup import Setup
from pinbench.request.values import format_value, is_named, parse_device, write_rows
from pinbench.system.errors import UsageError
from pinbench.system.privacy import scrub
from pinbench.system.units import parse_duration
from pinbench.workloads import Task
from pinbench.workloads.selection import Selection, select

# GitHub allows 256 jobs. The workflow has one that plans, and one that reports.
MOST_JOBS = 254
_HOSTED, _WITH_GPUS = ["ubuntu-latest"], ["self-hosted", "gpu"]
_LONGEST_NAME = 80
Entry = dict[str, object]


@dataclass(frozen=True)
class PlanRow:
    typed_setup: str
    parsed: Setup
    """With the values of its group's `set`."""
    typed_device: str | None
    threads: int | None
    workload: str
    group: Group
    exclusions: Sequence[Exclusion]
    measured_elsewhere: frozenset[str] = frozenset()
    """The labels of its cases that an earlier row has."""
    number: int = 0

    @property
    def setup(self) -> Setup:
        """The setup's own options beat the plan's."""
        device, threads = self.typed_device and parse_device(self.typed_device), self.threads and (self.threads,)
        planned = {"device": device, "threads": threads}
        unset = {name: each for name, each in planned.items() if each and name not in self.parsed.own}
        return self.parsed.with_own(**unset)

    def request(self, whole: Request, rows: int) -> Request:
        """`whole` asked for so many rows, which share its budget."""
        budget, timeout = durations(self.group)
        return dataclasses.replace(
            whole.naming([self.setup]),
            plan=None,
            rows=(),
            on="here",
            workload=(self.workload,),
            data=self.group.data,
            budget=whole.budget / rows if whole.budget else budget,
            timeout=whole.timeout or timeout,
        )

    @property
    def name(self) -> str:
        return f"{self.setup.recorded()} -w {scrub(self.workload)}"

    @property
    def device(self) -> str:
        target, variant = target_and_variant(self.parsed)
        declared = None if self.parsed.target == PYPI else target.file.variants.get(variant or "")
        return self.setup.options.device or (declared.devices[0] if declared else "cpu")

    @property
    def selection(self) -> Selection:
        whole = select([self.workload], data=self.group.data, may_lack_reader=True)
        return dataclasses.replace(whole, keeps=self.keeps)

    def keeps(self, task: Task) -> bool:
        return task.label not in self.measured_elsewhere and not any(
            self.is_covered_by(exclusion) and excludes(exclusion, task, self.workload) for exclusion in self.exclusions
        )

    def is_covered_by(self, exclusion: Exclusion) -> bool:
        """Going by its setup and its settings alone."""
        names = (self.typed_setup, self.parsed.target)
        devices = exclusion.devices and {self.device, self.device.partition(":")[0]}
        return (
            any(name == glob or fnmatch.fnmatchcase(name, glob) for name in names for glob in exclusion.setups or "*")
            and (not devices or not devices.isdisjoint(map(str.lower, exclusion.devices or ())))
            and (not exclusion.threads or self.threads in exclusion.threads)
        )


def durations(group: Group) -> tuple[float | None, float | None]:
    """Its budget and its timeout, in seconds."""
    budget = parse_duration(group.budget, "--budget") if group.budget else None
    return budget, parse_duration(group.timeout, "--timeout") if group.timeout else None


def distinct_builds(rows: Sequence[PlanRow]) -> list[PlanRow]:
    """The first row of each."""
    firsts = {(row.typed_setup, row.device.startswith("gpu")): row for row in reversed(rows)}
    return sorted(firsts.values(), key=lambda row: row.number)


def excludes(exclusion: Exclusion, task: Task, chosen_as: str | None = None) -> bool:
    """Going by its workload, its params and its modes."""
    facts = task.params | task.modes
    return any(glob == chosen_as or is_named(task.workload.name, glob) for glob in exclusion.workloads or "*") and all(
        name in facts and _is_among(facts[name], values, is_mode=name in task.modes)
        for name, values in exclusion.set.items()
    )


def _is_among(value: JsonValue, values: Sequence[JsonValue], is_mode: bool) -> bool:
    if is_mode:
        return str(value) in map(mode_word, values)
    return value in values or format_value(value).lower() in (format_value(each).lower() for each in values)


def build_matrix(rows: Sequence[PlanRow]) -> list[Entry]:
    """A build needs no GPU, but a CUDA image needs more disk than a hosted runner has."""
    return _packed(distinct_builds(rows), MOST_JOBS // 4, _runner)


def measuring_matrix(rows: Sequence[PlanRow]) -> list[Entry]:
    return _packed(rows, MOST_JOBS - len(build_matrix(rows)), _runner)


def _runner(row: PlanRow) -> list[str]:
    return (row.group.gpu_runner or _WITH_GPUS) if row.device.startswith("gpu") else row.group.runner or _HOSTED


def _packed(rows: Sequence[PlanRow], most_jobs: int, runner_of: Callable[[PlanRow], list[str]]) -> list[Entry]:
    """Neighbours go together. They share a workload, so its setups then share a machine."""
    by_runner = grouped(rows, lambda row: tuple(runner_of(row)))
    if len(by_runner) > most_jobs:
        raise UsageError(f"The plan names {len(by_runner)} kinds of runner, and {most_jobs} fit a workflow. Split it.")
    counts = [len(own) for own in by_runner.values()]
    size = next(size for size in itertools.count(1) if sum(math.ceil(each / size) for each in counts) <= most_jobs)
    return [
        _entry(own[start : start + size], runner)
        for runner, own in by_runner.items()
        for start in range(0, len(own), size)
    ]


def _entry(rows: Sequence[PlanRow], runner: Sequence[str]) -> Entry:
    runs = itertools.groupby(enumerate(row.number for row in rows), key=lambda pair: pair[1] - pair[0])
    spans = [[number for _, number in run] for _, run in runs]
    name = f"{rows[0].number}. {rows[0].name[:_LONGEST_NAME]}" + f" and {len(rows) - 1} more" * (len(rows) > 1)
    return {"name": name, "rows": write_rows(spans), "runner": list(runner)}
