"""The commands that make builds and look after them: build, exec, lock and prune."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from pinbench.build.pinning import Pinner
from pinbench.build.ranges import resolve_all
from pinbench.build.relock import relock
from pinbench.build.resolve import Resolved, resolve
from pinbench.build.targets import all_targets, outside_targets
from pinbench.cli.measuring import print_build_plan
from pinbench.cluster.plan import Plan
from pinbench.cluster.rows import PlanRow, distinct_builds
from pinbench.measure.audit import build_warnings
from pinbench.measure.gpu_fit import check_gpus
from pinbench.measure.gpus import chosen_gpus
from pinbench.measure.provenance import observe_build
from pinbench.measure.settings import choose_settings
from pinbench.measure.side import Side
from pinbench.report import terminal
from pinbench.request import Request
from pinbench.runtimes import Launch
from pinbench.runtimes.builder import Builder, Built
from pinbench.runtimes.engine import connect
from pinbench.runtimes.prune import cache_entries, over_the_limit, remove
from pinbench.runtimes.runtime import Runtime
from pinbench.session import DEFAULT_TIMEOUT_SECONDS
from pinbench.system import progress
from pinbench.system.concurrency import machine_lock
from pinbench.system.errors import BuildError, EngineError, UsageError, nearest
from pinbench.system.platforms import check_platform
from pinbench.system.units import format_bytes, parse_size

DEFAULT_SIZE = "20GB"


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
    check_platform()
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
        client = connect(may_start_podman=os.environ.get("PINBENCH_RUNTIME") in ("docker", "podman")).client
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
