"""`pinbench run`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from pinbench.builds.setup import parse_setups
from pinbench.cli.jobs import run_and_show
from pinbench.cli.output import default_output, print_plan
from pinbench.fleet.commands import Measuring, prepare_run
from pinbench.report.run_tables import print_runs
from pinbench.results.run import Runs, runs_of
from pinbench.system.errors import PinbenchError


def main(
    *,
    setups: Sequence[str],
    commit: str | None,
    steps: int | None,
    plan: Path | None,
    rows: str | None,
    how: Measuring,
    as_json: bool,
    dry_run: bool,
) -> int:
    name = plan.stem if plan else parse_setups(setups, how.shared, commit)[0].build_name
    output = how.output or default_output(name)
    prepared = prepare_run(setups, commit, steps, plan, rows, dataclasses.replace(how, output=output))
    if dry_run:
        print_plan(prepared.sides, as_json)
        return 0
    document = run_and_show(prepared.job, print_runs, output, as_json)
    statuses = {case.status for run in runs_of(document) for case in run.cases}
    failed = "failed" in statuses or "ok" not in statuses or (isinstance(document, Runs) and document.failures)
    return PinbenchError.exit_status if failed or not all(run.complete for run in runs_of(document)) else 0
