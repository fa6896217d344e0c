"""Compiling a source tree to a wheel inside its pinned toolchain, once: wheels and failures are remembered."""

import contextlib
import fcntl
import importlib.metadata
import json
import os
import platform
import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from pinbench.build.index import download_path, fetch, is_cached, keep
from pinbench.build.layers import Stack, build_log
from pinbench.build.origins import EraSource, ProjectSource
from pinbench.build.resolve import Resolved
from pinbench.build.sources.lfs import uses_lfs
from pinbench.build.sources.patches import apply_patch
from pinbench.build.targets import find_release
from pinbench.build.wheels import pin_of
from pinbench.results import Record
from pinbench.results.recipe import Compilation, Lock, Pin
from pinbench.runtimes import Environment, Launch
from pinbench.runtimes.runtime import Runtime
from pinbench.system import WORKER, progress
from pinbench.system.cache import cache_folder, mark_used, scratch_folder
from pinbench.system.concurrency import file_lock, lock_path, machine_lock
from pinbench.system.errors import FULL_DISK, NO_NETWORK, NO_ROOM, BuildError, TransientBuildError
from pinbench.system.files import copy_code, share_with_all, value_hash, write_atomically
from pinbench.system.privacy import scrub, scrub_variables
from pinbench.system.processes import log_tail

# Raise this when pinbench_worker/compiling.py or packing.py would make another wheel from the same source.
_DRIVER_VERSION = 1
_RETRY = "This failure is remembered. --patch FILE mends source, and `pinbench prune --failures` allows another try."

_LOG_NAME = "build.log"
_BYTES_PER_JOB = 2 << 30
# The source has no .git folder, so tools that would ask git for a version are told it.
_VERSION_VARIABLES = (
    *("SETUPTOOLS_SCM_PRETEND_VERSION", "PDM_BUILD_SCM_VERSION"),
    *("POETRY_DYNAMIC_VERSIONING_BYPASS", "UV_DYNAMIC_VERSIONING_BYPASS"),
)
_ERROR_LINE = re.compile(r":\d+: (fatal )?error\b|undefined reference|ld: cannot find|CMake Error|^ *\w+Error: ")
_TRANSIENT_CAUSES = {
    NO_ROOM: FULL_DISK,
    r"Killed signal terminated|internal compiler error: Killed|memory exhausted|Cannot allocate memory": (
        "The compiler ran out of memory. Give it fewer CPUs with taskset."
    ),
}


class CompileError(BuildError):
    """The source is at fault, so the same build would fail again."""


class Wheel(Record):
    compilation: Compilation | None
    """None for a published one."""
    wheel: Pin


def compiled_wheel(runtime: Runtime, resolved: Resolved, order: Compilation) -> Wheel:
    key = value_hash([order.digest, _DRIVER_VERSION, *_treatment(resolved)])
    entry = cache_folder("compiled") / f"{key}.json"
    if not (compiled := _cached(entry)):
        # The command that held either lock, here or on another machine, may have compiled the same.
        with machine_lock(), file_lock(entry.with_suffix(".lock"), "Another machine is compiling this source."):
            compiled = _cached(entry) or _pull(runtime, key, entry) or _compile_once(runtime, resolved, order, key)
            write_atomically(entry, compiled.model_dump_json())
    if runtime.registry:
        runtime.registry.push_files(key, [entry, download_path(compiled.wheel)])
    return compiled


def compilation_order(resolved: Resolved, toolchain: Lock, tools: list[Pin], system: str) -> Compilation:
    source, target = resolved.source, resolved.target
    era = source.era if isinstance(source, EraSource) else None
    wanted = source.era_variant.downloads if isinstance(source, EraSource) else []
    return Compilation(
        commit=source.tree.commit,
        diff_sha256=source.tree.diff_sha256,
        sdist=source.tree.sdist,
        submodules={},
        moved_submodules=dict(source.tree.moved),
        patches=source.patches,
        era=era.name if era else None,
        variant=resolved.variant if era else None,
        flags=source.flags,
        script=target.compile_script if era else None,
        command=source.command if isinstance(source, ProjectSource) else None,
        toolchain=toolchain,
        tools=tools,
        downloads=[wheel for name in wanted if (wheel := find_release(target, *name.split("@")).wheel)],
        system=system,
    )


def _treatment(resolved: Resolved) -> list[str]:
    """How the tree is taken, where that is not as its files alone would suggest."""
    is_application = bool(resolved.project and resolved.project.is_application)
    return ["application"] * is_application + ["lfs"] * uses_lfs(resolved.source.tree)


def _cached(entry: Path) -> Wheel | None:
    with contextlib.suppress(OSError, ValueError):
        compiled = Wheel.model_validate_json(entry.read_bytes())
        mark_used(entry)
        return compiled if is_cached(compiled.wheel) else None
    return None


def _pull(runtime: Runtime, key: str, entry: Path) -> Wheel | None:
    with scratch_folder() as folder:
        if not (runtime.registry and runtime.registry.pull_files(key, folder)):
            return None
        compiled = Wheel.model_validate_json((folder / entry.name).read_bytes())
        keep(folder / compiled.wheel.file, compiled.wheel)
    return compiled if is_cached(compiled.wheel) else None


def _compile_once(runtime: Runtime, resolved: Resolved, order: Compilation, key: str) -> Wheel:
    failure = cache_folder("failures") / value_hash([key, importlib.metadata.version("pinbench")])
    if failure.exists() and build_log(key).exists():
        raise CompileError(f"{failure.read_text()}\n{_RETRY}")
    recipes = resolved.target.file.source
    if order.script and recipes and recipes.caveat:
        progress.say(f"note: {recipes.caveat}")
    try:
        return _compile(runtime, resolved, order, build_log(key))
    except CompileError as error:
        write_atomically(failure, str(error))
        raise


def _compile(runtime: Runtime, resolved: Resolved, order: Compilation, log: Path) -> Wheel:
    """Its compilation is the order, with the submodules and patches filled in. The file is left among the downloads."""
    digest = value_hash([order.toolchain.digest, resolved.target.dockerfile, [pin.sha256 for pin in order.tools]])
    stack = Stack("toolchain", resolved.target.name, digest, resolved.target.dockerfile, order.toolchain, order.tools)
    with machine_lock(), _work_folder() as folder:
        progress.status(f"Checking out {resolved.setup.build_name}")
        submodules = resolved.source.tree.export(folder / "source", resolved.submodules)
        patches = [apply_patch(patch, folder / "source") for patch in order.patches]
        _write_order(folder, resolved, order)
        toolchain = runtime.install(stack, shared=False)
        try:
            status = _run(toolchain, folder, resolved.setup.build_name)
        finally:  # that of a build which was cut short says how far it came
            (folder / _LOG_NAME).touch()
            shutil.copyfile(folder / _LOG_NAME, log)
        wheel = next((folder / "wheel").glob("*.whl"), None)
        if status != 0 or not wheel:
            raise _failure(resolved.setup.build_name, status, log)
        pin = pin_of(wheel)
        keep(wheel, pin)
    typed = {"flags": scrub_variables(order.flags), "command": order.command and scrub(order.command)}
    compilation = order.model_copy(update={"submodules": submodules, "patches": patches, **typed})
    return Wheel(compilation=compilation, wheel=pin)


@contextlib.contextmanager
def _work_folder() -> Iterator[Path]:
    """Always the same path, because paths end up in what the compiler cache hashes."""
    private = _private(cache_folder("compiling")) / value_hash([platform.node(), lock_path()])
    shutil.rmtree(private, ignore_errors=True)
    (private / "source").mkdir(parents=True)
    try:
        yield private
    finally:
        shutil.rmtree(private, ignore_errors=True)


def _private(folder: Path) -> Path:
    """What is inside must be writable for a container's user, and for no other user of the machine."""
    if os.getuid() == 0:
        folder.chmod(0o700)
    return folder


def _write_order(folder: Path, resolved: Resolved, order: Compilation) -> None:
    source = resolved.source
    (folder / "downloads").mkdir()
    for path in fetch(order.downloads):
        shutil.copyfile(path, folder / "downloads" / path.name)
    if any(pin.name == "setuptools-scm" for pin in order.tools) and not order.sdist:
        # It would have asked git for the data files. Exclusions further down still count.
        manifest = folder / "source" / "MANIFEST.in"
        text = source.tree.read(manifest.name)
        manifest.unlink(missing_ok=True)
        manifest.write_text(f"global-include *\n{text}")
    (folder / "compile.py").write_text(order.script or "")
    copy_code(WORKER, folder / WORKER.name)
    versions = {} if order.sdist else dict.fromkeys(_VERSION_VARIABLES, source.tree.version)
    told = order.model_dump(include={"era", "variant", "commit", "flags", "command"}) | {
        "name": resolved.target.name,
        "script": order.script is not None,
        "packaged": bool(resolved.project and resolved.project.is_packaged),
        "downloads": [pin.file for pin in order.downloads],
        "jobs": max(1, min(len(os.sched_getaffinity(0)), psutil.virtual_memory().available // _BYTES_PER_JOB)),
        "toolchain": order.toolchain.digest,
        "variables": {"CC": "gcc", "CXX": "g++", "FC": "gfortran", "PYTHONDONTWRITEBYTECODE": "1"} | versions,
    }
    (folder / "order.json").write_text(json.dumps(told))
    (folder / "alive").touch()
    share_with_all(folder, writable=os.getuid() == 0)


def _run(toolchain: Environment, folder: Path, name: str) -> int | None:
    """The build's exit status, or None if it was killed."""
    ccache = _private(cache_folder("compiler")) / "ccache"
    ccache.mkdir(exist_ok=True)
    mark_used(ccache)
    if os.getuid() == 0:
        ccache.chmod(0o777)
    command = [*toolchain.python, "-m", "pinbench_worker.compiling"]
    launch = Launch(command, folder, {"ccache": ccache}, {}, sorted(os.sched_getaffinity(0)), ["ccache"], is_build=True)
    started, shown = time.monotonic(), -progress.interval_seconds()
    with (folder / "alive").open("r+") as alive:
        fcntl.flock(alive, fcntl.LOCK_EX)  # the build ends itself when this process lets go, however it ends
        with toolchain.background(launch, _LOG_NAME) as process:
            while process.is_alive():
                if (elapsed := time.monotonic() - started) >= shown + progress.interval_seconds():
                    progress.status(f"Compiling {name}: {elapsed // 60:.0f}:{elapsed % 60:02.0f}")
                    shown = elapsed
                time.sleep(min(0.1, 0.01 + elapsed / 100))
    status = folder / "status"
    return int(status.read_text()) if status.exists() and status.stat().st_size else None


def _failure(name: str, status: int | None, log: Path) -> BuildError:
    text = log.read_text(errors="replace")
    tail = log_tail(log)
    # The last ones, because a build's own probes fail on purpose before them.
    errors = [scrub(line.strip())[:400] for line in text.splitlines() if _ERROR_LINE.search(line)][-3:]
    cause = "".join(f"  {line}\n  …\n" for line in errors if line not in tail)
    message = f"Could not compile {name}:\n{cause}{tail}\nThe whole log is {log}"
    for pattern, advice in _TRANSIENT_CAUSES.items():
        if re.search(pattern, text):
            return TransientBuildError(f"{message}\n{advice}")
    if re.search(NO_NETWORK, text):
        return BuildError(f"{message}\nThe build has no network. Add what it fetches with --with, or --patch it.")
    if status is None or status > 128:
        return BuildError(f"{message}\nThe build was killed or cut short. Check the memory and the disk.")
    return CompileError(message)
