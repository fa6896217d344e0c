"""`pinbench doctor`: what this machine can build and measure, and the next step for what it cannot."""

import os
import shutil
from collections.abc import Callable, Iterator

import requests

from pinbench.build.index import NETWORK_ADVICE, conda_url, http, pypi_url
from pinbench.build.sources.lfs import has_git_lfs
from pinbench.build.targets import all_targets
from pinbench.measure.audit import machine_warnings
from pinbench.measure.gpu_fit import cuda_of, misfit
from pinbench.measure.gpus import describe_gpus, driver_cuda, has_nvidia_card, is_exclusive, unsliced, visible_gpus
from pinbench.measure.machine import observe_hardware
from pinbench.measure.settings import tuning_variables
from pinbench.report import terminal
from pinbench.results.environment import Gpu
from pinbench.runtimes import apptainer
from pinbench.runtimes.gpu_driver import driver_folder
from pinbench.runtimes.runtime import Runtime
from pinbench.system.cache import cache_root, scratch_folder
from pinbench.system.errors import PinbenchError
from pinbench.system.platforms import PLATFORM, check_platform
from pinbench.system.privacy import without_credentials

_NEEDED_BYTES = 3 * 10**9
_ANSWER_SECONDS = 5
Finding = tuple[str, str]
"""One of ok, note, warning and problem, and its words."""
_COLOURS = {"warning": "yellow", "problem": "red"}


def doctor(runtime: str | None, base_image: str | None, registry: str | None) -> int:
    chosen = Runtime(runtime, base_image, registry)
    check_platform(is_pinned=False)
    checks: dict[str, Callable[[], Iterator[Finding]]] = {
        "machine": _machine,
        "runtime": lambda: _runtime(chosen),
        "GPU": lambda: _gpus(chosen),
        "cache": _cache,
        "git": _git,
        "PyPI": lambda: _reachable(f"{pypi_url().rstrip('/')}/numpy/"),
        "conda-forge": lambda: _reachable(f"{conda_url()}noarch/repodata.json"),
    }
    levels = [level for name, check in checks.items() for level in _report(name, check)]
    return int("problem" in levels)


def _report(name: str, check: Callable[[], Iterator[Finding]]) -> Iterator[str]:
    def said(level: str, words: str) -> str:
        terminal.line(f"{level:<9}{name}: {words}", _COLOURS.get(level, ""))
        return level

    try:
        yield from (said(*finding) for finding in check())
    except (PinbenchError, OSError) as error:
        yield said("problem", str(error))


def _machine() -> Iterator[Finding]:
    check_platform()
    hardware = observe_hardware()
    cpu, gibibytes = hardware.cpu, (hardware.memory_bytes or 0) / 2**30
    yield "ok", f"{cpu.model}, {cpu.cores} cores, {gibibytes:.0f} GiB, virtualization: {hardware.virtualization}"
    if cpu.architecture != PLATFORM.machine:
        yield "warning", f"Builds for {PLATFORM.machine} need an emulator here. Unset PINBENCH_PLATFORM to measure."
    if lacking := [name for name, target in all_targets().items() if not target.runs_here]:
        yield "note", f"{', '.join(lacking)} have no build for {PLATFORM.title}. --interpreter measures your own."
    for name, value in tuning_variables(os.environ).items():
        yield "note", f"{name}={value} is set in this shell. It is passed on, and recorded."
    yield from (("warning", warning) for warning in machine_warnings(hardware))


def _runtime(runtime: Runtime) -> Iterator[Finding]:
    if runtime.kind == "apptainer":
        yield "ok", f"Apptainer {apptainer.version()} starts {runtime.apptainer_base.name}"
    elif engine := runtime.engine:
        yield "ok", f"{engine.title} {engine.version} starts {runtime.base_image}, and sees the work folder"
        if not engine.confines_cpus:
            yield "note", "This engine cannot confine a container to cores, so pinbench pins its processes itself."
    else:
        yield "ok", "local, with the same locks as a container"
        if runtime.why_local and "answers, but" in runtime.why_local:
            yield "warning", f"{runtime.why_local}. For containers, install Docker Engine or Podman on this machine."
        if apptainer.has_apptainer():
            yield "note", "Apptainer is here. --runtime apptainer uses it."


def _gpus(runtime: Runtime) -> Iterator[Finding]:
    if not (has_nvidia_card() or describe_gpus([])):
        yield "ok", "none"
        return
    uuids, cuda = visible_gpus(), driver_cuda()
    if not uuids:
        yield "warning", "CUDA_VISIBLE_DEVICES hides every card. Unset it, or ask your scheduler for one."
    if folder := driver_folder():
        yield "note", f"LD_LIBRARY_PATH finds the driver in {folder}. Keep it set: workers get those files alone."
    for uuid, gpu in zip(uuids, describe_gpus(uuids), strict=False):
        up_to = f", for CUDA up to {cuda[0]}.{cuda[1]}" if cuda else ""
        yield "ok", f"{gpu.model}, compute capability {gpu.compute_capability}, driver {gpu.driver}{up_to}"
        if is_exclusive(uuid):
            yield "note", "It admits one process, so two sides cannot take turns. `nvidia-smi -c DEFAULT` lets them."
        try:
            unsliced(uuid)
        except PinbenchError as error:
            yield "warning", str(error)
        yield from (("warning", each) for each in _misfits(gpu))
    if uuids:
        runtime.check_passthrough(None, uuids)


def _misfits(gpu: Gpu) -> Iterator[str]:
    for target in all_targets().values():
        for release in target.releases:
            lock = target.lock(release.lock)
            if cuda_of(lock) and (reason := misfit(lock, target.file.locks[release.lock], gpu)):
                yield f"{target.name}:{release.variant}@{release.version} {reason}"


def _cache() -> Iterator[Finding]:
    with scratch_folder() as folder:
        free = shutil.disk_usage(folder).free
    if free < _NEEDED_BYTES:
        raise PinbenchError(f"{cache_root()} has only {free / 1e9:.1f} GB free. Free some, or set PINBENCH_CACHE.")
    yield "ok", f"{cache_root()}, {free / 1e9:.0f} GB free"


def _git() -> Iterator[Finding]:
    if not shutil.which("git"):
        yield "warning", "It is not on the PATH. Install it to build from source."
    elif not has_git_lfs():
        yield "note", "git-lfs is missing. Install it if your repository keeps files in Git LFS."


def _reachable(url: str) -> Iterator[Finding]:
    try:
        http().head(url, timeout=_ANSWER_SECONDS, allow_redirects=True).raise_for_status()
    except requests.RequestException as error:
        raise PinbenchError(f"{without_credentials(str(error))}\n{NETWORK_ADVICE}") from None
    yield "ok", "reachable"
