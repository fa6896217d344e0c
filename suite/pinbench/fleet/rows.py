"""A row of a plan: one setup with its settings, on one of the plan's workloads. It is the unit of every job."""

import dataclasses
import fnmatch
import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from pinbench.builds.options import SetupOptions
from pinbench.builds.resolve import target_and_variant
from pinbench.builds.setup import Setup, parse_setup
from pinbench.builds.targets import PYPI
from pinbench.measure.modes import mode_word
from pinbench.measure.side import PlannedSide, plan_run
from pinbench.results.plan import Exclusion, Group
from pinbench.system.privacy import scrub
from pinbench.workloads.selection import Selection, select
from pinbench.workloads.workload import Task, format_value, is_named


@dataclass(frozen=True)
class Row:
    typed_setup: str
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
        own = parse_setup(self.typed_setup, SetupOptions()).options
        settings = {"--device": not own.device and self.typed_device, "--threads": not own.threads and self.threads}
        words = [word for name, value in settings.items() if value for word in (name, str(value))]
        return parse_setup(f"{self.typed_setup} {shlex.join(words)}", SetupOptions(set=assignments(self.group.set)))

    @property
    def name(self) -> str:
        return f"{self.setup.recorded()} -w {scrub(self.workload)}"

    @property
    def device(self) -> str:
        setup = parse_setup(self.typed_setup, SetupOptions())
        target, variant = target_and_variant(setup)
        declared = None if setup.target == PYPI else target.file.variants.get(variant or "")
        return (setup.options.device or self.typed_device or (declared.devices[0] if declared else "cpu")).lower()

    @property
    def selection(self) -> Selection:
        return dataclasses.replace(
            select([self.workload], data=self.group.data, may_lack_reader=True), keeps=self.keeps
        )

    def sides(self) -> list[PlannedSide]:
        """One for each build of a range, and for each value of a setting."""
        sides = plan_run([self.setup], None, self.selection)
        return [side for side in sides if side.known_tasks or side.selection.asv_folders]

    def keeps(self, task: Task) -> bool:
        return task.label not in self.measured_elsewhere and not any(
            self.is_covered_by(exclusion) and excludes(exclusion, task, self.workload) for exclusion in self.exclusions
        )

    def is_covered_by(self, exclusion: Exclusion) -> bool:
        """Going by its setup and its settings alone."""
        names = (self.typed_setup, parse_setup(self.typed_setup, SetupOptions()).target)
        devices = exclusion.devices and {self.device, self.device.partition(":")[0]}
        return (
            any(name == glob or fnmatch.fnmatchcase(name, glob) for name in names for glob in exclusion.setups or "*")
            and (not devices or not devices.isdisjoint(map(str.lower, exclusion.devices or ())))
            and (not exclusion.threads or self.threads in exclusion.threads)
        )


def distinct_builds(rows: Sequence[Row]) -> list[Row]:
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


def assignments(values: Mapping[str, Sequence[JsonValue]]) -> tuple[str, ...]:
    """As --set takes them."""
    return tuple(f"{name}={','.join(map(json.dumps, listed))}" for name, listed in values.items())


def _is_among(value: JsonValue, values: Sequence[JsonValue], is_mode: bool) -> bool:
    if is_mode:
        return str(value) in map(mode_word, values)
    return value in values or format_value(value).lower() in (format_value(each).lower() for each in values)
