"""`pinbench run`."""

from collections.abc import Sequence
from pathlib import Path

from pinbench.builds.options import SetupOptions
from pinbench.builds.setup import parse_setups
from pinbench.cli.jobs import run_and_show
from pinbench.cli.output import default_output, print_plan
from pinbench.measure.run import RunJob
from pinbench.measure.side import plan_run
from pinbench.measure.time_limits import TimeLimits
from pinbench.report.run_tables import print_runs
from pinbench.results.run import Runs, runs_of
from pinbench.runtimes.runtime import Runtime
from pinbench.system.errors import PinbenchError
from pinbench.workloads.selection import Selection


def main(
    *,
    setups: Sequence[str],
    commit: str | None,
    steps: int | None,
    shared: SetupOptions,
    selection: Selection,
    budget: str | None,
    timeout: str | None,
    output: Path | None,
    as_json: bool,
    dry_run: bool,
    runtime: Runtime,
) -> int:
    limits = TimeLimits.parse(budget, timeout)
    sides = plan_run(parse_setups(setups, shared, commit), steps, selection)
    output = output or default_output(sides[0].resolved.setup.build_name)
    job = RunJob(sides, runtime, output, limits)
    if dry_run:
        print_plan(sides, as_json)
        return 0
    document = run_and_show(job, print_runs, output, as_json)
    statuses = {case.status for run in runs_of(document) for case in run.cases}
    failed = "failed" in statuses or "ok" not in statuses or (isinstance(document, Runs) and document.failures)
    return PinbenchError.exit_status if failed else 0
