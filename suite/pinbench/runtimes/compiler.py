"""Compiling a source tree to a wheel, inside its pinned toolchain."""

import contextlib
import fcntl
import json
import os
import platform
import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from pinbench.builds import downloads
from pinbench.builds.layers import Stack
from pinbench.builds.origins import EraSource, ProjectSource, Source
from pinbench.builds.resolve import Resolved
from pinbench.builds.sources.patches import apply_patch
from pinbench.builds.sources.tree import SubmoduleChoice
from pinbench.builds.wheels import pin_of
from pinbench.results.recipe import Compilation, Pin
from pinbench.runtimes.interface import Environment, Launch
from pinbench.runtimes.runtime import Runtime
from pinbench.system import progress
from pinbench.system.cache import mark_used
from pinbench.system.errors import FULL_DISK, NO_NETWORK, NO_ROOM, BuildError, PassingBuildError
from pinbench.system.files import copy_code, share_with_all, value_hash
from pinbench.system.machine_lock import lock_path, machine_lock
from pinbench.system.paths import WORKER, cache_folder
from pinbench.system.privacy import scrub, scrub_variables
from pinbench.system.processes import log_tail

_LOG_NAME = "build.log"
_BYTES_PER_JOB = 2 << 30
# The source has no .git folder, so tools that would ask git for a version are told it.
_VERSION_VARIABLES = (
    *("SETUPTOOLS_SCM_PRETEND_VERSION", "PDM_BUILD_SCM_VERSION"),
    *("POETRY_DYNAMIC_VERSIONING_BYPASS", "UV_DYNAMIC_VERSIONING_BYPASS"),
)
_ERROR_LINE = re.compile(r":\d+: (fatal )?error\b|undefined reference|ld: cannot find|CMake Error|^ *\w+Error: ")
_PASSING_CAUSES = {
    NO_ROOM: FULL_DISK,
    r"Killed signal terminated|internal compiler error: Killed|memory exhausted|Cannot allocate memory": (
        "The compiler ran out of memory. Give it fewer CPUs with taskset."
    ),
}


class CompileError(BuildError):
    """The source is at fault, so the same build would fail again."""


def compile_wheel(runtime: Runtime, resolved: Resolved, order: Compilation, log: Path) -> tuple[Compilation, Pin]:
    """Gives the order with its submodules and patches filled in. The wheel is left among the downloads."""
    source = resolved.origin
    assert isinstance(source, Source)
    digest = value_hash([order.toolchain.digest, resolved.target.dockerfile, [pin.sha256 for pin in order.tools]])
    stack = Stack("toolchain", resolved.target.name, digest, resolved.target.dockerfile, order.toolchain, order.tools)
    with machine_lock(), _work_folder() as folder:
        progress.status(f"Checking out {resolved.setup.build_name}")
        submodules = source.tree.export(folder / "source", _submodules(resolved))
        patches = [apply_patch(patch, folder / "source") for patch in order.patches]
        _write_order(folder, resolved, order)
        status = _run(runtime.install(stack, shared=False), folder, resolved.setup.build_name)
        shutil.copyfile(folder / _LOG_NAME, log)
        wheel = next((folder / "wheel").glob("*.whl"), None)
        if status != 0 or not wheel:
            raise _failure(resolved.setup.build_name, status, log)
        pin = pin_of(wheel)
        downloads.keep(wheel, pin)
    typed = {"flags": scrub_variables(order.flags), "command": order.command and scrub(order.command)}
    return order.model_copy(update={"submodules": submodules, "patches": patches, **typed}), pin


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


def _submodules(resolved: Resolved) -> SubmoduleChoice:
    source, recipes = resolved.origin, resolved.target.file.source
    if not (isinstance(source, EraSource) and recipes):
        return SubmoduleChoice()
    paths = [*source.era.submodules, *source.era.variants[str(resolved.variant)].submodules]
    return SubmoduleChoice(paths, recipes.moved_submodules)


def _write_order(folder: Path, resolved: Resolved, order: Compilation) -> None:
    source = resolved.origin
    assert isinstance(source, Source)
    (folder / "downloads").mkdir()
    for path in downloads.fetch(order.downloads):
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
        "packaged": isinstance(source, ProjectSource) and source.project.is_packaged,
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
                time.sleep(0.1)
    (folder / _LOG_NAME).touch()
    status = folder / "status"
    return int(status.read_text()) if status.exists() and status.stat().st_size else None


def _failure(name: str, status: int | None, log: Path) -> BuildError:
    text = log.read_text(errors="replace")
    tail = log_tail(log)
    # The last ones, because a build's own probes fail on purpose before them.
    errors = [scrub(line.strip())[:400] for line in text.splitlines() if _ERROR_LINE.search(line)][-3:]
    cause = "".join(f"  {line}\n  …\n" for line in errors if line not in tail)
    message = f"Could not compile {name}:\n{cause}{tail}\nThe whole log is {log}"
    for pattern, advice in _PASSING_CAUSES.items():
        if re.search(pattern, text):
            return PassingBuildError(f"{message}\n{advice}")
    if re.search(NO_NETWORK, text):
        return BuildError(f"{message}\nThe build has no network. Add what it fetches with --with, or --patch it.")
    if status is None or status > 128:
        return BuildError(f"{message}\nThe build was killed or cut short. Check the memory and the disk.")
    return CompileError(message)
