"""A saved run, made ready to be measured again."""

import os
import re

from pinbench.builds.options import SetupOptions
from pinbench.builds.resolve import Resolved, target_and_variant
from pinbench.builds.setup import Setup
from pinbench.investigate.strangers import foreign_parts
from pinbench.measure.gpu_check import check_gpus
from pinbench.measure.modes import device_name
from pinbench.measure.refusals import placed
from pinbench.measure.settings import MOST_THREADS, pick_cpus
from pinbench.measure.side import Side, built_workloads
from pinbench.measure.sysfs import one_per_core
from pinbench.results.recipe import Recipe
from pinbench.results.run import Run, Settings
from pinbench.runtimes.builder import Built
from pinbench.runtimes.rebuilder import rebuild
from pinbench.runtimes.runtime import Runtime
from pinbench.system.errors import UsageError
from pinbench.system.privacy import HIDDEN, unscrub
from pinbench.workloads.embedded import embedded_selection
from pinbench.workloads.own.snapshot import DataFiles
from pinbench.workloads.workload import Task

_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)


class Revival:
    """Its constructor fetches nothing and runs nothing."""

    def __init__(self, run: Run, options: SetupOptions, data: str | None) -> None:
        recipe = run.build.recipe
        if not recipe:
            cause = "was imported from a log" if run.imported else "measured --interpreter or --image"
            raise UsageError(f"{run.setup} {cause}, so it has no pins to rebuild from. Measure a setup instead.")
        self.run, self.recipe = run, recipe
        self.notes: list[str] = []
        repository = options.repo or (run.build.repository and unscrub(run.build.repository))
        own = SetupOptions(repo=repository, targets=options.targets, device=run.settings.device)
        self._setup = Setup({}, recipe.target, recipe.variant, None, own)
        self._target = target_and_variant(self._setup)[0]
        self._resolved = Resolved(self._setup, self._target, recipe.variant, None)
        self.selection = embedded_selection(run, DataFiles(data) if data else None)
        self.settings = self._settings()
        self.foreign = foreign_parts(run, self._target, repository)

    def check_devices(self, runtime: Runtime) -> None:
        check_gpus(self._resolved, self.settings, runtime)

    def build(self, runtime: Runtime, recipe: Recipe | None = None) -> Built:
        return rebuild(runtime, self._setup, self._target, recipe or self.recipe)

    def side(self, built: Built, timeout_seconds: float) -> Side:
        found = {each.name: each for each in built_workloads(self.selection, built, self.settings, timeout_seconds)}
        tasks = []
        for case in self.run.cases:
            if case.workload not in found:
                raise UsageError(f"The result's files have no workload {case.workload}. Check --data, if it has any.")
            tasks.append(_checked(Task(found[case.workload], case.params)))
        return Side(built, self.settings, placed(tasks, self._target, self.settings), timeout_seconds)

    def _settings(self) -> Settings:
        recorded, allowed = self.run.settings, sorted(os.sched_getaffinity(0))
        variables = {name: unscrub(value) for name, value in recorded.variables.items() if value != HIDDEN}
        if not (all(map(_VARIABLE.fullmatch, variables)) and recorded.cpus and (recorded.threads or 0) <= MOST_THREADS):
            raise UsageError("The result's settings are none that pinbench writes. Do not trust it.")
        for name in recorded.variables.keys() - variables:
            self.notes.append(f"The value of {name} was kept out of the result, so it is not set.")
        cpus = recorded.cpus
        if not set(cpus) <= set(allowed):
            cpus = pick_cpus(len(cpus), allowed, one_per_core(allowed))
            self.notes.append(f"It ran on the CPUs {recorded.cpus}, which are not all here, and now ran on {cpus}.")
        update = {"device": device_name(self._resolved), "cpus": cpus, "variables": variables}
        return recorded.model_copy(update=update)


def _checked(task: Task) -> Task:
    """Its params come from a file, so they pass the rules of --set."""
    workload = task.workload
    known = task.params.keys() <= set(workload.param_names)
    chosen = workload.grids({name: [value] for name, value in task.params.items()}) if known else []
    if not (chosen and all(chosen[0].values())):
        raise UsageError(f"This pinbench has no case {task.label}. Upgrade it.")
    return Task(workload, {name: values[0] for name, values in chosen[0].items()})
