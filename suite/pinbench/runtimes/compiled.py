"""Compiling each source once: the wheels and the failures that the cache and a registry remember."""

import contextlib
import importlib.metadata
from pathlib import Path

from pinbench.builds import downloads
from pinbench.builds.layers import build_log
from pinbench.builds.origins import EraSource, ProjectSource, Source
from pinbench.builds.releases import find_release
from pinbench.builds.resolve import Resolved
from pinbench.builds.sources.lfs import uses_lfs
from pinbench.results.base import Record
from pinbench.results.recipe import Compilation, Lock, Pin
from pinbench.runtimes.compiler import CompileError, compile_wheel
from pinbench.runtimes.runtime import Runtime
from pinbench.system import progress
from pinbench.system.cache import mark_used, scratch_folder
from pinbench.system.files import value_hash, write_atomically
from pinbench.system.machine_lock import file_lock, machine_lock
from pinbench.system.paths import cache_folder

# Raise this when pinbench_worker/compiling.py or packing.py would make another wheel from the same source.
_DRIVER_VERSION = 1
_RETRY = "This failure is remembered. --patch FILE mends source, and `pinbench prune --failures` allows another try."


class Compiled(Record):
    compilation: Compilation
    wheel: Pin


def compiled_wheel(runtime: Runtime, resolved: Resolved, order: Compilation) -> Compiled:
    key = value_hash([order.digest, _DRIVER_VERSION, *_reading(resolved)])
    entry = cache_folder("compiled") / f"{key}.json"
    if not (compiled := _read(entry)):
        # The command that held either lock, here or on another machine, may have compiled the same.
        with machine_lock(), file_lock(entry.with_suffix(".lock"), "Another machine is compiling this source."):
            compiled = _read(entry) or _pull(runtime, key, entry) or _compile(runtime, resolved, order, key)
            write_atomically(entry, compiled.model_dump_json())
    if runtime.registry:
        runtime.registry.push_files(key, [entry, downloads.download_path(compiled.wheel)])
    return compiled


def compilation_order(resolved: Resolved, toolchain: Lock, tools: list[Pin], system: str) -> Compilation:
    source, target = resolved.origin, resolved.target
    assert isinstance(source, Source)
    era = source.era if isinstance(source, EraSource) else None
    wanted = era.variants[str(resolved.variant)].downloads if era else []
    return Compilation(
        commit=source.tree.commit,
        diff_sha256=source.tree.diff_sha256,
        sdist=source.tree.sdist,
        submodules={},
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


def _reading(resolved: Resolved) -> list[str]:
    """How the tree is taken, where that is not as its files alone would suggest."""
    source = resolved.origin
    assert isinstance(source, Source)
    is_application = isinstance(source, ProjectSource) and source.project.is_application
    return ["application"] * is_application + ["lfs"] * uses_lfs(source.tree)


def _read(entry: Path) -> Compiled | None:
    with contextlib.suppress(OSError, ValueError):
        compiled = Compiled.model_validate_json(entry.read_bytes())
        mark_used(entry)
        return compiled if downloads.is_cached(compiled.wheel) else None
    return None


def _pull(runtime: Runtime, key: str, entry: Path) -> Compiled | None:
    with scratch_folder() as folder:
        if not (runtime.registry and runtime.registry.pull_files(key, folder)):
            return None
        compiled = Compiled.model_validate_json((folder / entry.name).read_bytes())
        downloads.keep(folder / compiled.wheel.file, compiled.wheel)
    return compiled if downloads.is_cached(compiled.wheel) else None


def _compile(runtime: Runtime, resolved: Resolved, order: Compilation, key: str) -> Compiled:
    failure = cache_folder("failures") / value_hash([key, importlib.metadata.version("pinbench")])
    if failure.exists() and build_log(key).exists():
        raise CompileError(f"{failure.read_text()}\n{_RETRY}")
    recipes = resolved.target.file.source
    if order.script and recipes and recipes.caveat:
        progress.say(f"note: {recipes.caveat}")
    try:
        compilation, wheel = compile_wheel(runtime, resolved, order, build_log(key))
    except CompileError as error:
        write_atomically(failure, str(error))
        raise
    return Compiled(compilation=compilation, wheel=wheel)
