"""A setup with everything chosen: what it is, how it runs, and which cases it measures."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pinbench.builds.ranges import resolve_all
from pinbench.builds.resolve import Resolved
from pinbench.builds.setup import Setup, swept
from pinbench.builds.sharing import unshared_pins
from pinbench.builds.targets import ANY_PACKAGE
from pinbench.measure.commit_files import checkouts_for, export_commit
from pinbench.measure.gpu_check import check_gpus
from pinbench.measure.gpus import chosen_gpus
from pinbench.measure.modes import choose_modes, with_each_mode
from pinbench.measure.provenance import check_build
from pinbench.measure.refusals import placed
from pinbench.measure.settings import choose_settings
from pinbench.measure.station import Station, open_station
from pinbench.measure.worker import CaseError
from pinbench.results.run import Settings
from pinbench.runtimes.builder import Builder, Built
from pinbench.runtimes.runtime import Runtime
from pinbench.system import progress
from pinbench.system.errors import BuildError, UsageError
from pinbench.workloads.cases import check_names, expand
from pinbench.workloads.own.project import Project
from pinbench.workloads.params import parse_assignments
from pinbench.workloads.selection import Selection
from pinbench.workloads.workload import Task, Workload


@dataclass(frozen=True)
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

    @property
    def notes(self) -> list[str]:
        return []

    def prepare_files(self) -> None:
        """Beforehand, because it is no part of the budget."""
        for task in self.tasks:
            task.mounts()

    @contextlib.contextmanager
    def station(self) -> Iterator[Station]:
        adapter, export = self.built.resolved.target.adapter, functools.partial(export_commit, self.built)
        with open_station(
            self.built.environment, adapter, self.settings, self.tasks, self.timeout_seconds, export
        ) as station:
            yield station


class PlannedSide:
    """Its constructor finds every mistake that can be found without building."""

    def __init__(self, resolved: Resolved, selection: Selection) -> None:
        self.resolved = resolved
        self.selection = selection
        # A user's own workload chooses its own modes.
        self.settings = choose_settings(resolved, choose_modes(resolved) if selection.built_in else {})
        self._chosen = parse_assignments(resolved.setup.options.set)
        if resolved.target == ANY_PACKAGE and selection.built_in:
            raise UsageError(
                f"{resolved.setup.build_name} runs no built-in suite. Name your own workload with -w FILE, "
                "-w ASV_FOLDER or --command."
            )
        project = Project(_likely_modules(resolved), checkouts_for(resolved, selection))
        known = selection.workloads(project.modules, checkouts=project.checkouts)
        self.known_tasks = self._tasks(known, not selection.asv_folders)
        """Without those of asv folders."""
        self.known_workloads = [*known, *(folder.lister(project) for folder in selection.asv_folders)]
        """With one that stands for each asv folder."""

    def build(self, builder: Builder, timeout_seconds: float) -> Side:
        built = builder.build(self.resolved)

        workloads = built_workloads(self.selection, built, self.settings, timeout_seconds)
        return Side(built, self.settings, self._tasks(workloads, are_all=True), timeout_seconds, self.selection.profile)

    def _tasks(self, workloads: Sequence[Workload], are_all: bool) -> list[Task]:
        if are_all and not self.selection.keeps:
            check_names(workloads, self._chosen, self.settings.modes, self.resolved.setup.build_name)
        tasks = placed(expand(workloads, self._chosen), self.resolved.target, self.settings)
        return list(filter(self.selection.keeps, tasks))


def built_workloads(selection: Selection, built: Built, settings: Settings, timeout_seconds: float) -> list[Workload]:
    """With those of asv folders, which only the build can list."""

    def list_asv(folder: Path, lister: Workload) -> Sequence[dict[str, Any]]:
        return _list_asv(Side(built, settings, [Task(lister, {})], timeout_seconds), folder)

    modules = built.modules or _likely_modules(built.resolved)
    return selection.workloads(modules, list_asv, checkouts_for(built.resolved, selection))


def plan_run(setups: Sequence[Setup], steps: int | None, selection: Selection) -> list[PlannedSide]:
    """A side for each build of a range, and for each value of a swept setting."""
    builds = resolve_all(swept(setups), steps)
    if selection.built_in:
        builds = [each for resolved in builds for each in with_each_mode(resolved)]
    return [PlannedSide(resolved, selection) for resolved in builds]


def check_devices(plans: Sequence[PlannedSide], runtime: Runtime) -> None:
    for plan in plans:
        check_gpus(plan.resolved, plan.settings, runtime)


def pin_notes(sides: Sequence[Side]) -> Iterator[str]:
    """Setups of one target share every pin that they can. This names the rest."""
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


def _list_asv(side: Side, folder: Path) -> Sequence[dict[str, Any]]:
    progress.status(f"Listing the benchmarks in {folder}")
    with side.station() as station:
        try:
            with station.worker(0) as worker:
                listed: list[dict[str, Any]] = worker.ask("list_benchmarks", spec=side.workloads[0].spec({}))[
                    "benchmarks"
                ]
        except CaseError as error:
            check_build(station, side.built)
            raise BuildError(
                f"{folder} does not import on {side.built.resolved.setup.build_name}: {error}\n"
                "If it needs a package, add that with --with."
            ) from None
    return listed
