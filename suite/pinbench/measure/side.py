"""A setup with everything chosen: what it is, how it runs, and which cases it measures."""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pinbench.build.pinning import unshared_pins
from pinbench.build.ranges import resolve_all
from pinbench.build.resolve import Resolved
from pinbench.build.targets import Target
from pinbench.measure.checkouts import checkouts_for, export_commit
from pinbench.measure.equipping import for_work, has_adapter
from pinbench.measure.gpus import chosen_gpus
from pinbench.measure.machine import free_memory
from pinbench.measure.provenance import observe_build
from pinbench.measure.settings import choose_modes, choose_settings, with_each_mode
from pinbench.measure.workers import CaseError, Supervisor, open_supervisor
from pinbench.request.setup import ENV, Setup, swept
from pinbench.results.run import Settings
from pinbench.runtimes.builder import Built
from pinbench.system import progress
from pinbench.system.errors import BuildError, import_advice
from pinbench.system.units import format_bytes
from pinbench.workloads import Task, Workload, check_names, expand
from pinbench.workloads.built_in import BuiltIn
from pinbench.workloads.selection import Selection
from pinbench.workloads.user import UnderTest
from pinbench_worker.protocol import Listed


@dataclass(frozen=True, eq=False)
class Side:
    built: Built
    settings: Settings
    tasks: list[Task]
    timeout_seconds: float
    is_profiled: bool = False

    @property
    def workloads(self) -> list[Workload]:
        return list({task.workload.name: task.workload for task in self.tasks}.values())

    @property
    def gpus(self) -> list[str]:
        return chosen_gpus(self.settings)

    @property
    def identity(self) -> list[object]:
        """JSON that is equal only where measurements may be pooled."""
        environment = self.built.environment
        software: list[object] = [
            str(self.built.resolved.setup),
            environment.name,
            environment.info.image_id,
            self.gpus,
        ]
        tree = self.built.resolved.tree
        # A workload may run files of the commit that are not in its wheel.
        software += [tree.commit, tree.diff_sha256] if tree else []
        return [*software, self.settings.model_dump(), self.is_profiled, *(task.fingerprint for task in self.tasks)]

    @contextlib.contextmanager
    def supervisor(self, has_spare: bool = True) -> Iterator[Supervisor]:
        target, export = self.built.resolved.target, functools.partial(export_commit, self.built)
        with open_supervisor(
            self.built.environment, target, self.settings, self.tasks, self.timeout_seconds, export, has_spare
        ) as supervisor:
            yield supervisor


class Planned(Protocol):
    """A side before it is built: from a setup, or from a result."""

    resolved: Resolved
    settings: Settings

    def side(self, built: Built, timeout_seconds: float) -> Side: ...


class PlannedSide:
    """Its constructor finds every mistake that can be found without building."""

    def __init__(self, resolved: Resolved, selection: Selection) -> None:
        self.resolved = resolved = for_work(resolved, selection)
        self.selection = selection
        # A user's own workload chooses its own modes.
        self.settings = choose_settings(resolved, choose_modes(resolved) if selection.built_in else {})
        self._chosen = resolved.setup.options.set
        project = UnderTest(_likely_modules(resolved), checkouts_for(resolved, selection))
        known = selection.workloads(project.modules, checkouts=project.checkouts)
        self.known_tasks = self._tasks(known, not selection.unlisted)
        """Without those that only the build can list."""
        self.known_workloads = [*known, *(folder.lister(project) for folder in selection.unlisted)]
        """With one that stands for each file or folder of those."""

    def side(self, built: Built, timeout_seconds: float) -> Side:
        workloads = built_workloads(self.selection, built, self.settings, timeout_seconds)
        return Side(built, self.settings, self._tasks(workloads, are_all=True), timeout_seconds, self.selection.profile)

    def _tasks(self, workloads: Sequence[Workload], are_all: bool) -> list[Task]:
        if are_all and not self.selection.keeps:
            check_names(workloads, self._chosen, self.settings.modes, self.resolved.setup.build_name)
        tasks = placed(expand(workloads, self._chosen), self.resolved.target, self.settings)
        return list(filter(self.selection.keeps, tasks))


def built_workloads(selection: Selection, built: Built, settings: Settings, timeout_seconds: float) -> list[Workload]:
    """With those that only the build can list."""

    listings: dict[str, Sequence[Listed]] = {}

    def list_cases(path: Path, lister: Workload) -> Sequence[Listed]:
        if (key := json.dumps((task := Task(lister, {})).spec)) not in listings:
            listings[key] = _list_cases(Side(built, settings, [task], timeout_seconds), path)
        return listings[key]

    modules = built.modules or _likely_modules(built.resolved)
    return selection.workloads(modules, list_cases, checkouts_for(built.resolved, selection))


def plan_sides(setups: Sequence[Setup], steps: int | None, selection: Selection) -> list[PlannedSide]:
    """One for each build of a range, and for each value of a swept setting, unless it has no case."""
    builds = [
        for_work(each, selection) for each in resolve_all([one for setup in setups for one in swept(setup)], steps)
    ]
    if selection.built_in:
        builds = [each for resolved in builds for each in with_each_mode(resolved)]
    sides = (PlannedSide(resolved, selection) for resolved in builds)
    return [side for side in sides if side.known_tasks or selection.unlisted]


def pin_notes(sides: Sequence[Side]) -> Iterator[str]:
    """Setups of one target share every pin that they can. This names the rest."""
    sides = [side for side in sides if side.built.resolved.setup.target != ENV]  # their packages are the question
    for target in dict.fromkeys(side.built.resolved.target for side in sides):
        recipes = [side.built.recipe for side in sides if side.built.resolved.target == target]
        differing = unshared_pins([recipe.lock for recipe in recipes if recipe])
        if not differing:
            continue
        listed = [f"{name} ({', '.join(versions)})" for name, versions in differing.items()]
        more = f" and {len(listed) - 6} more" if len(listed) > 6 else ""
        yield f"The setups differ in their dependencies too, which may explain a change: {', '.join(listed[:6])}{more}."


def _likely_modules(resolved: Resolved) -> frozenset[str]:
    """Until the build says which modules it has, a whole checkout need not be read as part of a workload."""
    paths = resolved.tree.paths if resolved.tree else []
    packages = (path.partition("/")[0] for path in paths if path.count("/") == 1 and path.endswith("/__init__.py"))
    return frozenset({resolved.target.module, (resolved.variant or "").replace("-", "_"), *packages})


def _list_cases(side: Side, path: Path) -> Sequence[Listed]:
    name, is_script = side.built.resolved.setup.build_name, side.tasks[0].spec["kind"] == "script"
    progress.status(
        f"Running {path} on {name}, to find its cases" if is_script else f"Listing the benchmarks in {path}"
    )
    with side.supervisor() as supervisor:
        try:
            with supervisor.worker(0) as worker:
                return worker.orders.list_benchmarks(spec=side.tasks[0].spec)
        except CaseError as error:
            observe_build(supervisor, side.built, None)  # the build itself may be what does not import
            advice = import_advice(str(error), side.built.modules, side.built.resolved.is_pinned)
            failure = "fails" if is_script else "does not import"
            raise BuildError(f"{path} {failure} on {name}: {error}\n{advice}".strip()) from None


def placed(tasks: Sequence[Task], target: Target, settings: Settings) -> list[Task]:
    """Under these settings, or with the reason why not."""
    free, devices = free_memory(), settings.devices
    return [
        dataclasses.replace(
            task, devices=devices, modes=settings.modes, refusal=_refusal(task, target, len(devices), free)
        )
        for task in tasks
    ]


def _refusal(task: Task, target: Target, devices: int, free_bytes: float) -> str | None:
    workload = task.workload
    if not isinstance(workload, BuiltIn):
        return workload.refusal
    if not has_adapter(target, workload):
        return workload.why_no_adapter(target.name)
    if devices > 1 and not workload.is_data_parallel:
        return "Only the training suite runs on several devices. Leave out --device."
    if (needed := workload.memory_bytes(task.params) * devices) > free_bytes:
        return (
            f"It needs about {format_bytes(needed)} of memory, and {format_bytes(free_bytes)} is free. "
            "Choose smaller params with --set."
        )
    return None
