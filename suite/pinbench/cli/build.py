"""`pinbench build`."""

from collections.abc import Sequence
from pathlib import Path

from pinbench.builds.options import SetupOptions
from pinbench.builds.ranges import resolve_all
from pinbench.builds.resolve import Resolved
from pinbench.builds.setup import parse_setups
from pinbench.cli.output import print_build_plans
from pinbench.fleet.commands import check_plan_options
from pinbench.fleet.plan import Plan
from pinbench.fleet.rows import Row, distinct_builds
from pinbench.measure.audit import build_warnings
from pinbench.measure.provenance import check_build
from pinbench.measure.settings import choose_settings
from pinbench.measure.side import Side
from pinbench.measure.time_limits import TimeLimits
from pinbench.runtimes.builder import Builder, Built
from pinbench.runtimes.runtime import Runtime
from pinbench.system import progress
from pinbench.system.errors import BuildError


def main(
    *,
    setups: Sequence[str],
    commit: str | None,
    steps: int | None,
    plan: Path | None,
    rows: str | None,
    shared: SetupOptions,
    dry_run: bool,
    runtime: Runtime,
) -> int:
    check_plan_options(plan, rows, [*setups, commit and "--commit", steps and "--steps"], shared)
    if not plan:
        return _build(resolve_all(parse_setups(setups, shared, commit), steps), runtime, dry_run)
    whole = Plan(plan, shared)
    with whole.inside():
        return max(_build_row(row, runtime, dry_run) for row in distinct_builds(whole.chosen_rows(rows)))


def _build_row(row: Row, runtime: Runtime, dry_run: bool) -> int:
    try:
        return _build(resolve_all([row.setup]), runtime, dry_run)
    except BuildError as error:
        progress.say(f"error: {error}")
        return error.exit_status


def _build(builds: Sequence[Resolved], runtime: Runtime, dry_run: bool) -> int:
    builder = Builder(runtime, builds)
    if dry_run:
        print_build_plans(builds)
        return 0
    status = 0
    for resolved in builds:
        try:
            built = builder.build(resolved)
            if resolved.tree:
                _check(built)
            progress.clear()
            print(built.environment.name, flush=True)
        except BuildError as error:
            progress.say(f"error: {error}")
            status = error.exit_status
    return status


def _check(built: Built) -> None:
    """A build can succeed and still be the wrong variant."""
    variant = built.resolved.declared_variant
    if variant and variant.devices[0] == "gpu":
        return  # it imports only beside a driver, which a machine that builds need not have
    side = Side(built, choose_settings(built.resolved), [], TimeLimits.parse(None, None).timeout_seconds)
    with side.station() as station:
        for warning in build_warnings(check_build(station, built)):
            progress.say(f"warning: {warning}")
