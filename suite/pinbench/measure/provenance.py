"""Observing a build and checking that it is the right one, in its own process, since verbose libraries are slow."""

import contextlib
import re
from typing import NamedTuple

from pinbench.build.requirements import as_version
from pinbench.build.targets import ref_matches
from pinbench.measure.settings import tuning_variables
from pinbench.measure.workers import CaseError, Supervisor
from pinbench.results.environment import Build, Library, Role
from pinbench.results.recipe import Recipe
from pinbench.results.run import Settings
from pinbench.runtimes.builder import Built
from pinbench.system.cache import cache_folder
from pinbench.system.errors import BuildError, import_advice
from pinbench.system.files import write_atomically
from pinbench.system.privacy import scrub, scrub_variables
from pinbench.system.processes import log_tail
from pinbench.workloads import Task
from pinbench_worker.protocol import Identity, Observed

# These libraries cannot be asked, so their version is that of the conda package that installed them.
_CONDA_PACKAGE_OF = {"libgomp": "libgomp", "libstdc++": "libstdcxx", "pocl": "pocl-core", "opencl": "ocl-icd"}

VERBOSE_VARIABLES = {"OPENBLAS_VERBOSE": "2", "MKLDNN_VERBOSE": "1", "DNNL_VERBOSE": "1", "MKL_VERBOSE": "1"}
WORKLOAD_MARK = "pinbench: the workload starts here"
_DNN_VERSION = re.compile(r"_verbose,(?:v1,)?info,.*?v(\d+\.\d+\.\d+) \((?:commit|Git Hash) ([0-9a-f]{7,40})?")
_DNN_KERNEL = re.compile(
    r"^(?:mkldnn|dnnl|onednn)_verbose,(?:v1,)?(?:primitive,)?exec,(?:cpu,)?(\w+),([\w:+.]+),", re.MULTILINE
)
_MKL_KERNEL = re.compile(r"^MKL_VERBOSE .*? architecture (.+?) processors", re.MULTILINE)
_OPENBLAS_CORE = re.compile(r"^Core: (\w+)", re.MULTILINE)


_Probe = tuple[Identity, Observed, float | None, str]
"""With the seconds of compiling, and the log."""


class Observation(NamedTuple):
    build: Build
    settings: Settings
    ran: bool
    """False if the task failed, so that only the import was seen."""
    compile_seconds: float | None


def observe_build(supervisor: Supervisor, built: Built, task: Task | None) -> Observation:
    """The software and the settings of a process that has run one iteration of a task."""
    (identity, observed, compile_seconds, log), ran = _probe(supervisor, built, task)
    recipe, resolved = built.recipe, built.resolved
    mapped = [_library(fields, identity, recipe) for fields in observed["libraries"]]
    libraries = with_printed_facts(mapped, log)
    check_origin(built, libraries, observed["shadowed"])
    check_variant(built, libraries, supervisor.settings)
    conda = {f"conda:{pin.name}": pin.version for pin in recipe.lock.conda} if recipe else {}
    compilation = recipe.compilation if recipe else None
    build = Build(
        target=resolved.setup.target,
        variant=resolved.variant,
        version=(recipe.version if recipe else None) or identity["version"],
        commit=(recipe.commit if recipe else None) or identity["commit"],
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
    settings = _settings(supervisor.settings, observed, resolved.target.file.tuning)
    return Observation(build, settings, ran, compile_seconds)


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


def _probe(supervisor: Supervisor, built: Built, task: Task | None) -> tuple[_Probe, bool]:
    """If the task fails, its own measurement will report that, and the import alone is observed."""
    with contextlib.suppress(CaseError):
        if task and not (task.refusal or task.workload.is_whole_process):
            return _observe(supervisor, built, task), True
    try:
        return _observe(supervisor, built, None), bool(task and task.workload.is_whole_process)
    except CaseError as error:
        log = cache_folder("logs") / f"import-{built.recipe.digest if built.recipe else 'unpinned'}.log"
        write_atomically(log, error.log)
        advice = import_advice(str(error), built.modules, bool(built.recipe))
        raise BuildError(
            f"{built.resolved.setup.build_name} does not import: {error}\n"
            f"{log_tail(log)}\nThe whole log is {log}\n{advice}".strip()
        ) from None


def _observe(supervisor: Supervisor, built: Built, task: Task | None) -> _Probe:
    with supervisor.worker(0, VERBOSE_VARIABLES) as worker:
        identity = worker.orders.identify(package=built.package, devices=supervisor.settings.devices)
        check_identity(built, identity)
        worker.orders.mark(text=WORKLOAD_MARK)
        modules, target, compile_seconds = built.modules, built.resolved.target, None
        if task:
            spec = task.spec
            if spec["kind"] == "asv":
                modules -= {spec["package"]}  # a build may ship its asv folder too
            compile_seconds = worker.orders.prepare(spec=spec)["compile_seconds"]
            worker.orders.time(samples=1, loops=1)
        cores = {target.file.core: target.name} if target.file.core else {}
        observed = worker.orders.observe(modules=sorted(modules), cores=cores)
        return identity, observed, compile_seconds, worker.end()


def _library(fields: object, identity: Identity, recipe: Recipe | None) -> Library:
    library = Library.model_validate(fields)
    if library.role == "framework":
        return library.model_copy(update={"version": identity["version"], "commit": identity["commit"]})
    if recipe and not (library.version or library.system or library.package):
        versions = {pin.name: pin.version for pin in recipe.lock.conda}
        return library.model_copy(update={"version": versions.get(_CONDA_PACKAGE_OF.get(library.name, ""))})
    return library


def _settings(asked: Settings, observed: Observed, globs: list[str]) -> Settings:
    """An image may set tuning variables of its own. The probe's own variables are left out."""
    started_with = {name: value for name, value in observed["variables"].items() if name not in VERBOSE_VARIABLES}
    variables = tuning_variables(started_with, globs) | asked.variables
    recorded = scrub_variables(dict(sorted(variables.items())))
    threads = min(filter(None, (asked.threads, observed["thread_limit"])))
    return asked.model_copy(update={"threads": threads, "cpus": observed["cpus"], "variables": recorded})


def check_identity(built: Built, identity: Identity) -> None:
    """`identity` is what a worker says that it imported."""
    recipe, setup = built.recipe, built.resolved.setup
    version, commit = identity["version"], identity["commit"]
    if recipe:
        wanted, found = as_version(recipe.version), as_version(version)
        # __version__ drops a release's .postN or bN.
        matches = wanted is None or (found is not None and found.release == wanted.release)
        # Only a recipe tells a build its commit. For the others, check_origin makes sure of what was imported.
        is_told = built.resolved.target.file.source and not (recipe.adapter or setup.options.index)
        matches &= recipe.commit in (None, commit) or not is_told
    else:
        matches = setup.ref is None or ref_matches(setup.ref, version, commit)
    if not matches:
        raise BuildError(
            f"{setup.build_name} was asked for, but the worker imported {built.package or setup.target} {version} "
            f"(commit {commit or 'not recorded'}). Nothing was measured. "
            + ("Check the setup's variables." if recipe else "Leave out the ref to measure what is there.")
        )


def check_origin(built: Built, libraries: list[Library], shadowed: list[str]) -> None:
    foreign = [str(library.file) for library in libraries if library.role == "framework" and library.system]
    if built.recipe and (foreign or shadowed):
        raise BuildError(
            f"{built.resolved.setup.build_name} loaded {[*foreign, *shadowed][0]} from outside its pinned build. "
            "Remove what points there, such as MXNET_LIBRARY_PATH, PYTHONPATH or a change to sys.path."
        )


def check_variant(built: Built, libraries: list[Library], settings: Settings) -> None:
    resolved, variant = built.resolved, built.resolved.declared_variant
    if not variant or any(settings.variables.get(switch) == "0" for switch in variant.switches):
        return
    if variant.devices[0] == "gpu" and not settings.is_gpu:
        return  # some load their GPU's libraries only to use them
    bystanders = {"numpy", "scipy"} - {resolved.target.module}
    loaded = {library.name for library in libraries if library.package not in bystanders}
    problems = [f"did not load {library}" for library in variant.loads if library not in loaded]
    problems += [f"loaded {library}" for library in variant.lacks if library in loaded]
    if problems:
        raise BuildError(
            f"{resolved.setup.build_name} is not the {resolved.variant} variant: it {' and '.join(problems)}. "
            "Nothing was measured. Check the variant and the setup's variables."
        )


def with_printed_facts(mapped: list[Library], log: str) -> list[Library]:
    """The mapped libraries with their kernels, and the static ones that the log reveals."""
    libraries = [*mapped, *_static_openblas(mapped, log)]
    version = _DNN_VERSION.search(log)
    dnn_kernels = sorted(
        {f"{operation}: {kernel}" for operation, kernel in _DNN_KERNEL.findall(log.rpartition(WORKLOAD_MARK)[2])}
    )
    if (version or _DNN_KERNEL.search(log)) and all(library.name != "mkldnn" for library in libraries):
        libraries.append(_static("mkldnn", "dnn", []))
    facts: dict[str, dict[str, object]] = {"mkldnn": {"kernels": dnn_kernels}}
    if version:
        facts["mkldnn"] |= {"version": version[1], "commit": version[2]}
    facts["mklml"] = facts["mkl"] = {"kernels": sorted(set(_MKL_KERNEL.findall(log)))}
    return [library.model_copy(update=facts.get(library.name)) for library in libraries]


def _static_openblas(mapped: list[Library], log: str) -> list[Library]:
    """Each copy of OpenBLAS prints its core once. The lines that no mapped copy accounts for are static."""
    cores = _OPENBLAS_CORE.findall(log)
    for library in mapped:
        if library.name == "openblas" and library.kernels and library.kernels[0] in cores:
            cores.remove(library.kernels[0])
    return [_static("openblas", "blas", [core]) for core in dict.fromkeys(cores)]


def _static(name: str, role: Role, kernels: list[str]) -> Library:
    return Library(
        name=name,
        role=role,
        file=None,
        version=None,
        commit=None,
        sha256=None,
        package=None,
        system=False,
        kernels=kernels,
    )
