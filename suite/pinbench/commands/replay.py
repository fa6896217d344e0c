"""A saved run, made ready to be measured again once the user has read and agreed to the code that it brings."""

import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pinbench.build.resolve import Resolved, target_and_variant
from pinbench.build.targets import Target, find_target
from pinbench.commands import check_output
from pinbench.measure.machine import one_per_core
from pinbench.measure.settings import device_name, pick_cpus, tuning_variables
from pinbench.measure.side import Side, built_workloads, placed
from pinbench.request import Request
from pinbench.request.setup import Setup, SetupOptions
from pinbench.request.values import MOST_THREADS, parse_device
from pinbench.results.recipe import Pin, Recipe
from pinbench.results.run import CodeDefinition, ModelDefinition, Run, Settings
from pinbench.runtimes.builder import Built
from pinbench.system import progress
from pinbench.system.errors import UsageError
from pinbench.system.platforms import PLATFORM, check_platform
from pinbench.system.privacy import HIDDEN, unscrub
from pinbench.workloads import Task
from pinbench.workloads.embedded import embedded_selection
from pinbench.workloads.user.snapshot import DataFiles

_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)


def trusted_replays(request: Request, runs: Sequence[Run]) -> list["Replay"]:
    """Raises UsageError unless the user agrees to the code that they bring."""
    replays = [Replay(run, request) for run in runs]
    check_output(request.output, [file for replay in replays for file in replay.selection.supplied_files])
    _ask_about(
        list(dict.fromkeys(part for replay in replays for part in replay.foreign)), request.yes or request.dry_run
    )
    return replays


class Replay:
    """Its constructor fetches nothing and runs nothing."""

    def __init__(self, run: Run, request: Request) -> None:
        recipe, options, data = run.build.recipe, request.shared, request.data
        if not recipe:
            cause = "was imported from a log" if run.imported else "measured --interpreter or --image"
            raise UsageError(f"{run.setup} {cause}, so it has no pins to rebuild from. Measure a setup instead.")
        check_platform()
        if recipe.platform != PLATFORM.machine:
            raise UsageError(
                f"{run.setup} was built for {recipe.platform}, and its pins do not run on {PLATFORM.title}. "
                "Reproduce it on such a machine, or measure its setup here with `pinbench run`."
            )
        self.run, self.recipe = run, recipe
        self.notes: list[str] = []
        repository = options.repo or (run.build.repository and unscrub(run.build.repository))
        device = parse_device(run.settings.device or "cpu")
        own = SetupOptions(repo=repository, index=options.index, targets=options.targets, device=device)
        setup = Setup({}, recipe.target, recipe.variant, None, own)
        self._target = find_target(recipe.adapter, own.targets) if recipe.adapter else target_and_variant(setup)[0]
        self.resolved = Resolved(setup, self._target, recipe.variant, None, recipe)
        self.selection = embedded_selection(run, DataFiles(data) if data else None)
        self.settings = self._settings()
        self.foreign = _foreign_parts(run, self._target, repository)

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
        update = {"device": device_name(self.resolved), "cpus": cpus, "variables": variables}
        return recorded.model_copy(update=update)


def _checked(task: Task) -> Task:
    """Its params come from a file, so they pass the rules of --set."""
    workload = task.workload
    known = task.params.keys() <= set(workload.param_names)
    chosen = workload.grids({name: [value] for name, value in task.params.items()}) if known else []
    if not (chosen and all(chosen[0].values())):
        raise UsageError(f"This pinbench has no case {task.label}. Upgrade it.")
    return Task(workload, {name: values[0] for name, values in chosen[0].items()})


@dataclass(frozen=True)
class Foreign:
    what: str
    text: str


def _foreign_parts(run: Run, target: Target, repository: str | None) -> list[Foreign]:
    recipe = run.build.recipe
    assert recipe
    return [*_of_recipe(recipe, target, repository), *_variables(run, target), *_workloads(run)]


def _ask_about(parts: Sequence[Foreign], is_agreed: bool) -> None:
    """Raises UsageError unless the user agrees to them."""
    if not parts:
        return
    progress.say("The result holds or names code that is not pinbench's own:")
    for part in parts:
        progress.say(f"\n{_visible(part.what)}")
        progress.say("\n".join(f"  | {_visible(line)}" for line in part.text.removesuffix("\n").split("\n")))
    if is_agreed:
        return
    if sys.stdin.isatty():
        print("\nBuild and run it? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() in ("y", "yes"):
            return
    raise UsageError("Nothing was built or run. Read the above, and add --yes if you trust it.")


def _visible(text: str) -> str:
    """A control character could hide code from its reader."""
    return "".join(each if each.isprintable() or each == "\t" else ascii(each)[1:-1] for each in text)


def _of_recipe(recipe: Recipe, target: Target, repository: str | None) -> Iterator[Foreign]:
    locks = [target.lock(name) for name in target.file.locks]
    own = {_file(pin) for lock in locks for pin in (*lock.conda, *lock.wheels)}
    own |= {_file(release.wheel) for release in (target.releases if locks else ()) if release.wheel}
    compilation = recipe.compilation
    pins = [*recipe.lock.conda, *recipe.lock.wheels]
    if compilation:
        pins += [*compilation.toolchain.conda, *compilation.toolchain.wheels, *compilation.tools]
        pins += [*compilation.downloads, *filter(None, [compilation.sdist])]
    elif recipe.wheel:
        pins.append(recipe.wheel)
    for built in recipe.built_dependencies:
        pins += [*built.toolchain.conda, *built.toolchain.wheels, *built.tools, *filter(None, [built.sdist])]
    if others := sorted({pin.file for pin in pins if _file(pin) not in own}):
        yield Foreign("Packages from PyPI and conda-forge that pinbench's locks lack", "\n".join(others))
    if recipe.dockerfile != target.dockerfile:
        yield Foreign("Its Dockerfile", recipe.dockerfile)
    for lock in (recipe.lock, *([compilation.toolchain] if compilation else [])):
        if lock.links and all(lock.links != each.links for each in locks):
            yield Foreign("Symbolic links", "\n".join(map(" -> ".join, lock.links.items())))
    if not compilation:
        return
    if compilation.commit:
        yield Foreign("Source, with its submodules", f"commit {compilation.commit} of {repository or 'a repository'}")
    for patch in compilation.patches:
        yield Foreign(f"The patch {patch.name}", patch.text)
    if compilation.script and not (target.file.source and compilation.script == target.compile_script):
        yield Foreign("Its build script", compilation.script)
    if compilation.command:
        yield Foreign("Its build command", compilation.command)
    if compilation.flags:
        yield Foreign("Its build flags", "\n".join(map("=".join, compilation.flags.items())))


def _file(pin: Pin) -> tuple[str, str]:
    return pin.file, pin.sha256


def _variables(run: Run, target: Target) -> Iterator[Foreign]:
    """One that names a file can load code."""
    variables, file = run.settings.variables, target.file
    tuning = tuning_variables(variables, [*file.tuning, *file.thread_variables, "NVIDIA_TF32_OVERRIDE"])
    own = {*file.variables.items(), *(each for variant in file.variants.values() for each in variant.variables.items())}
    others = [
        f"{name}={value}"
        for name, value in variables.items()
        if (name, value) not in own and (name not in tuning or set(value) & set("/.=") or name.endswith("FLAGS"))
    ]
    if others:
        yield Foreign("Variables", "\n".join(others))


def _workloads(run: Run) -> Iterator[Foreign]:
    for name, model in run.definitions.items():
        if isinstance(model, ModelDefinition) and model.revision:
            yield Foreign("A model to download, none of whose code is run", f"{name}@{model.revision}")
    own = [definition for definition in run.definitions.values() if isinstance(definition, CodeDefinition)]
    for definition in (definition for definition in own if definition.kind == "command"):
        yield Foreign("A command", definition.entry)
    for arguments in dict.fromkeys(shlex.join(definition.arguments) for definition in own if definition.arguments):
        yield Foreign("The workload's arguments", arguments)
    for key in dict.fromkeys(definition.sources for definition in own):
        for path, file in run.sources.get(key, {}).items():
            text = f"It is taken from the current folder, and has the SHA-256 {file.sha256}."
            yield Foreign(f"The workload's file {path}", text if file.text is None else file.text)
