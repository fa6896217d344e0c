"""The commands that make builds and look after them: build, exec, lock, prune and doctor."""

import contextlib
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import requests

from pinbench.build.index import NETWORK_ADVICE, conda_url, http, pypi_url
from pinbench.build.pinning import Pinner
from pinbench.build.ranges import resolve_all
from pinbench.build.relock import relock
from pinbench.build.resolve import Resolved, resolve
from pinbench.build.targets import all_targets, outside_targets
from pinbench.cli.measuring import print_build_plan
from pinbench.cluster.plan import Plan
from pinbench.cluster.rows import PlanRow, distinct_builds
from pinbench.measure.audit import build_warnings, machine_warnings
from pinbench.measure.gpus import check_gpus, chosen_gpus
from pinbench.measure.machine import observe_hardware
from pinbench.measure.provenance import observe_build
from pinbench.measure.settings import choose_settings, tuning_variables
from pinbench.measure.side import Side
from pinbench.report import terminal
from pinbench.request import Request
from pinbench.runtimes import Launch
from pinbench.runtimes.builder import Builder, Built
from pinbench.runtimes.engine import connect
from pinbench.runtimes.images import find_image
from pinbench.runtimes.prune import cache_entries, over_the_limit, remove
from pinbench.runtimes.runtime import Runtime, check_platform
from pinbench.session import DEFAULT_TIMEOUT_SECONDS
from pinbench.system import progress
from pinbench.system.cache import cache_root, scratch_folder
from pinbench.system.concurrency import machine_lock
from pinbench.system.errors import BuildError, EngineError, PinbenchError, UsageError, nearest
from pinbench.system.privacy import without_credentials
from pinbench.system.units import format_bytes, parse_size

DEFAULT_SIZE = "20GB"

_NEEDED_BYTES = 3 * 10**9
_ANSWER_SECONDS = 5


def build(request: Request) -> int:
    runtime = Runtime.of(request)
    if not request.plan:
        return _build(resolve_all(request.setups, request.steps), runtime, request.dry_run)
    plan = Plan(request.plan, request.shared)
    with plan.inside():
        return max(_build_row(row, runtime, request.dry_run) for row in distinct_builds(plan.chosen_rows(request.rows)))


def _build_row(row: PlanRow, runtime: Runtime, dry_run: bool) -> int:
    try:
        return _build(resolve_all([row.setup]), runtime, dry_run)
    except BuildError as error:
        progress.say(f"error: {error}")
        return error.exit_status


def _build(builds: Sequence[Resolved], runtime: Runtime, dry_run: bool) -> int:
    builder = Builder(runtime, builds)
    if dry_run:
        pinner = Pinner(builds)
        for resolved in builds:
            print_build_plan(resolved, pinner)
        return 0
    status = 0
    for resolved in builds:
        try:
            built = builder.build(resolved)
            if resolved.tree:
                _check_variant(built)
            progress.clear()
            print(built.environment.name, flush=True)
        except BuildError as error:
            progress.say(f"error: {error}")
            status = error.exit_status
    return status


def _check_variant(built: Built) -> None:
    """A build can succeed and still be the wrong variant."""
    variant = built.resolved.declared_variant
    if variant and variant.devices[0] == "gpu":
        return  # it imports only beside a driver, which a machine that builds need not have
    side = Side(built, choose_settings(built.resolved), [], DEFAULT_TIMEOUT_SECONDS)
    with side.supervisor() as supervisor:
        for warning in build_warnings(observe_build(supervisor, built, None).build):
            progress.say(f"warning: {warning}")


def execute(request: Request, command: Sequence[str]) -> int:
    runtime, resolved = Runtime.of(request), resolve(request.setups[0])
    settings = choose_settings(resolved)
    check_gpus(resolved, settings, runtime)
    environment = Builder(runtime, [resolved]).build(resolved).environment
    progress.clear()
    launch = Launch(command, Path.cwd(), {}, settings.variables, settings.cpus, gpus=chosen_gpus(settings))
    return environment.attach(launch)


def lock(*, names: Sequence[str], targets: str | None) -> int:
    if not (names or targets):
        raise UsageError("Name a folder with --targets, or the targets or locks to solve again.")
    chosen = outside_targets(targets) if targets else all_targets()
    known = [*chosen, *(name for target in chosen.values() for name in target.file.locks)]
    for name in set(names).difference(known):
        raise UsageError(f"There is no target or lock {name!r}. {nearest(name, known)}")
    for target in chosen.values():
        relock(target, [name for name in target.file.locks if not names or {name, target.name} & set(names)])
    progress.clear()
    return 0


def prune(*, size: str | None, failures: bool, dry_run: bool) -> int:
    limit_bytes = parse_size(DEFAULT_SIZE if size is None else size, "--size")
    client = None
    with contextlib.suppress(EngineError):
        client = connect()
    with machine_lock():
        entries = cache_entries(client)
        chosen = [] if failures and size is None else over_the_limit(entries, limit_bytes)
        if failures:
            chosen += [entry for entry in entries if entry.path.parent.name == "failures" and entry not in chosen]
        for entry in chosen:
            if dry_run:
                terminal.line(f"{format_bytes(entry.size_bytes):>9}  {entry.name}")
            else:
                remove(entry, client)
    freed = sum(entry.size_bytes for entry in chosen)
    left = sum(entry.size_bytes for entry in entries) - freed
    terminal.line(
        f"{'Would remove' if dry_run else 'Removed'} {len(chosen)} of {len(entries)} entries, "
        f"{format_bytes(freed)}. That leaves {format_bytes(left)}."
    )
    return 0


def doctor(runtime: str | None, base_image: str | None, registry: str | None) -> int:
    chosen = Runtime(runtime, base_image, registry)
    passed = [
        _check("machine", _machine),
        _check("runtime", lambda: _runtime(chosen)),
        _check("cache", _cache),
        _check("PyPI", lambda: _reachable(f"{pypi_url().rstrip('/')}/numpy/")),
        _check("conda-forge", lambda: _reachable(f"{conda_url()}noarch/repodata.json")),
    ]
    for name, value in tuning_variables(os.environ).items():
        terminal.line(f"note     {name}={value} is set in this shell. It is passed on, and recorded.")
    for warning in machine_warnings(observe_hardware()):
        terminal.line(f"warning  {warning}", "yellow")
    return 0 if all(passed) else 1


def _check(name: str, check: Callable[[], str]) -> bool:
    try:
        terminal.line(f"ok       {name}: {check()}")
    except (PinbenchError, OSError) as error:
        terminal.line(f"problem  {name}: {error}", "red")
        return False
    return True


def _machine() -> str:
    check_platform()
    hardware = observe_hardware()
    gpus = ", ".join(gpu.model for gpu in hardware.gpus) or "no GPU"
    return (
        f"{hardware.cpu.model}, {hardware.cpu.cores} cores, {(hardware.memory_bytes or 0) / 2**30:.0f} GiB, "
        f"{gpus}, virtualization: {hardware.virtualization}"
    )


def _runtime(runtime: Runtime) -> str:
    if not runtime.client:
        return "local, with the same locks as Docker"
    state = "is here" if find_image(runtime.client, runtime.base_image) else "will be pulled"
    return f"Docker {runtime.client.version()['Version']}; the base image {runtime.base_image} {state}"


def _cache() -> str:
    with scratch_folder() as folder:
        free = shutil.disk_usage(folder).free
    if free < _NEEDED_BYTES:
        raise PinbenchError(f"{cache_root()} has only {free / 1e9:.1f} GB free. Free some, or set PINBENCH_CACHE.")
    return f"{cache_root()}, {free / 1e9:.0f} GB free"


def _reachable(url: str) -> str:
    try:
        http().head(url, timeout=_ANSWER_SECONDS, allow_redirects=True).raise_for_status()
    except requests.RequestException as error:
        raise PinbenchError(f"{without_credentials(str(error))}\n{NETWORK_ADVICE}") from None
    return "reachable"
