"""`pinbench reproduce`."""

from collections.abc import Sequence
from pathlib import Path

from pinbench.builds.options import SetupOptions
from pinbench.cli.jobs import run_and_show
from pinbench.cli.output import default_output
from pinbench.fleet.overwriting import check_output
from pinbench.investigate.reproduce import DEFAULT_THRESHOLD, ReproduceJob
from pinbench.investigate.revival import Revival
from pinbench.investigate.saved import load_run
from pinbench.investigate.strangers import ask_about
from pinbench.investigate.thresholds import Thresholds
from pinbench.measure.time_limits import TimeLimits
from pinbench.report.reproduction_text import print_reproduction
from pinbench.runtimes.runtime import Runtime
from pinbench.system import progress
from pinbench.system.errors import PinbenchError


def main(
    *,
    result: str,
    threshold: Sequence[str],
    repo: str | None,
    targets: str | None,
    yes: bool,
    data: str | None,
    budget: str | None,
    timeout: str | None,
    output: Path | None,
    as_json: bool,
    dry_run: bool,
    runtime: Runtime,
) -> int:
    limits, thresholds = TimeLimits.parse(budget, timeout), Thresholds([DEFAULT_THRESHOLD, *threshold])
    output = output or default_output("reproduce")
    check_output(output, [result, data, targets])
    revival = Revival(load_run(Path(result)), SetupOptions(repo=repo, targets=targets), data)
    check_output(output, revival.selection.supplied_files)
    job = ReproduceJob(revival, runtime, output, limits, thresholds)
    ask_about(revival.foreign, yes or dry_run)
    if dry_run:
        progress.say(f"{len(revival.run.cases)} cases would be measured again, and nothing has been built.")
        return 0
    comparison = run_and_show(job, print_reproduction, output, as_json)
    found, verdicts = comparison.reproduction, {case.verdict for case in comparison.cases}
    assert found
    has_failed = "failed" in verdicts and found.figures == "differ"
    has_nothing = all(case.status != "ok" for case in comparison.b.cases)
    if has_failed or has_nothing or "incomparable" in verdicts or not comparison.complete:
        return PinbenchError.exit_status
    return int(bool(found.software or (found.same_hardware and found.figures == "differ")))
