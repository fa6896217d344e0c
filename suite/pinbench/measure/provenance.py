"""Observing a build, in a process of its own, because verbose libraries are slow."""

import contextlib
from typing import NamedTuple

from pinbench.measure.connection import Message
from pinbench.measure.identity import check_identity, check_origin, check_variant
from pinbench.measure.settings import tuning_variables
from pinbench.measure.station import Station
from pinbench.measure.verbose import VERBOSE_VARIABLES, WORKLOAD_MARK, with_printed_facts
from pinbench.measure.worker import CaseError
from pinbench.results.build import Build, Library
from pinbench.results.recipe import Recipe
from pinbench.results.run import Settings
from pinbench.runtimes.builder import Built
from pinbench.system.errors import BuildError
from pinbench.system.files import write_atomically
from pinbench.system.paths import cache_folder
from pinbench.system.privacy import scrub, scrub_variables
from pinbench.system.processes import log_tail
from pinbench.workloads.workload import Task

# These libraries cannot be asked, so their version is that of the conda package that installed them.
_CONDA_PACKAGE_OF = {"libgomp": "libgomp", "libstdc++": "libstdcxx", "pocl": "pocl-core", "opencl": "ocl-icd"}


class Observation(NamedTuple):
    build: Build
    settings: Settings
    ran: bool
    """False if the task failed, so that only the import was seen."""
    compile_seconds: float | None


def observe_build(station: Station, built: Built, task: Task | None) -> Observation:
    """The software and the settings of a process that has run one iteration of a task."""
    identity, observed, log, ran = _probe(station, built, task)
    recipe, resolved = built.recipe, built.resolved
    mapped = [_library(fields, identity, recipe) for fields in observed["libraries"]]
    libraries = with_printed_facts(mapped, log)
    check_origin(built, libraries, observed["shadowed"])
    check_variant(built, libraries, station.settings)
    conda = {f"conda:{pin.name}": pin.version for pin in recipe.lock.conda} if recipe else {}
    compilation = recipe.compilation if recipe else None
    build = Build(
        target=resolved.setup.target,
        variant=resolved.variant,
        version=(recipe and recipe.version) or identity["version"],
        commit=(recipe and recipe.commit) or identity["commit"],
        commit_info=resolved.tree.info if resolved.tree else None,
        dirty=bool(compilation and compilation.diff_sha256),
        repository=scrub(resolved.tree.location) if resolved.tree and resolved.tree.location else None,
        pinned=recipe is not None,
        flags=identity["flags"] | (compilation.flags if compilation else {}),
        python=observed["python"],
        libraries=libraries,
        packages=dict(sorted(observed["packages"].items())) | conda,
        recipe=recipe,
    )
    settings = _settings(station.settings, observed, resolved.target.file.tuning)
    return Observation(build, settings, ran, observed["compile_seconds"])


def check_build(station: Station, built: Built) -> Build:
    """Raises BuildError unless it imports, and is what was asked for."""
    return observe_build(station, built, None).build


def merge_builds(known: Build, seen: Build) -> Build:
    """Another workload may load more libraries, and use more kernels."""
    libraries = {(library.name, library.file): library for library in known.libraries}
    for library in seen.libraries:
        first = libraries.get((library.name, library.file), library)
        facts = {
            "version": first.version or library.version,
            "commit": first.commit or library.commit,
            "kernels": sorted({*first.kernels, *library.kernels}),
        }
        libraries[library.name, library.file] = first.model_copy(update=facts)
    return known.model_copy(update={"libraries": list(libraries.values())})


def _probe(station: Station, built: Built, task: Task | None) -> tuple[Message, Message, str, bool]:
    """If the task fails, its own measurement will report that, and the import alone is observed."""
    with contextlib.suppress(CaseError):
        if task and not (task.refusal or task.workload.is_whole_process):
            return (*_observe(station, built, task), True)
    try:
        return (*_observe(station, built, None), bool(task and task.workload.is_whole_process))
    except CaseError as error:
        log = cache_folder("logs") / f"import-{built.recipe.digest if built.recipe else 'unpinned'}.log"
        write_atomically(log, error.log)
        advice = "\nIf it needs a package that it does not declare, add that with --with." * (
            "No module" in str(error) and bool(built.recipe)
        )
        raise BuildError(
            f"{built.resolved.setup.build_name} does not import: {error}\n"
            f"{log_tail(log)}\nThe whole log is {log}{advice}"
        ) from None


def _observe(station: Station, built: Built, task: Task | None) -> tuple[Message, Message, str]:
    with station.worker(0, VERBOSE_VARIABLES) as worker:
        identity = worker.ask("identify", package=built.package, devices=station.settings.devices)
        check_identity(built, identity)
        worker.ask("mark", text=WORKLOAD_MARK)
        modules, target, compile_seconds = built.modules, built.resolved.target, None
        if task:
            spec = task.spec
            modules -= {spec.get("package")}  # a build may ship its asv folder too
            compile_seconds = worker.ask("prepare", spec=spec)["compile_seconds"]
            worker.ask("time", samples=1, loops=1)
        cores = {target.file.core: target.name} if target.file.core else {}
        observed = worker.ask("observe", modules=sorted(modules), cores=cores)
        return identity, observed | {"compile_seconds": compile_seconds}, worker.end()


def _library(fields: Message, identity: Message, recipe: Recipe | None) -> Library:
    library = Library.model_validate(fields)
    if library.role == "framework":
        return library.model_copy(update={"version": identity["version"], "commit": identity["commit"]})
    if recipe and not (library.version or library.system or library.package):
        versions = {pin.name: pin.version for pin in recipe.lock.conda}
        return library.model_copy(update={"version": versions.get(_CONDA_PACKAGE_OF.get(library.name, ""))})
    return library


def _settings(asked: Settings, observed: Message, globs: list[str]) -> Settings:
    """An image may set tuning variables of its own. The probe's own variables are left out."""
    started_with = {name: value for name, value in observed["variables"].items() if name not in VERBOSE_VARIABLES}
    variables = tuning_variables(started_with, globs) | asked.variables
    recorded = scrub_variables(dict(sorted(variables.items())))
    threads = min(filter(None, (asked.threads, observed["thread_limit"])))
    return asked.model_copy(update={"threads": threads, "cpus": observed["cpus"], "variables": recorded})
