"""`pinbench compare`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from pinbench.cli.jobs import run_and_show, show
from pinbench.cli.output import default_output, print_plan
from pinbench.fleet.commands import Measuring, prepare_comparison
from pinbench.fleet.overwriting import check_output
from pinbench.investigate.accepting import Accepted
from pinbench.investigate.saved import are_results, compare_saved, load_run
from pinbench.investigate.thresholds import Thresholds
from pinbench.measure.time_limits import TimeLimits
from pinbench.report.comparison_tables import print_comparison
from pinbench.results import store
from pinbench.results.comparison import Comparison
from pinbench.system import progress
from pinbench.system.errors import PinbenchError, UsageError, nearest

_VERDICTS = ("slower", "faster", "same", "undecided", "none")


def main(
    *,
    a: str,
    b: str,
    plan: Path | None,
    threshold: Sequence[str],
    fail_on: str,
    accept: Sequence[str],
    accept_in: str | None,
    how: Measuring,
    as_json: bool,
    dry_run: bool,
) -> int:
    failing, accepted = _failing_verdicts(fail_on), Accepted(accept, accept_in)
    output = how.output or default_output("compare")
    if are_results(a, b, [*how.choosing_words, *["--plan"] * bool(plan)]):
        TimeLimits.parse(how.budget, how.timeout)  # nothing is measured, but a mistake is still one
        check_output(output, [Path(a), Path(b)])
        comparison = compare_saved(load_run(Path(a)), load_run(Path(b)), Thresholds(threshold), accepted)
        if dry_run:
            print_plan([], as_json)
            progress.say(f"{len(comparison.cases)} cases would be compared, and nothing built.")
            return 0
        store.save(comparison, output)
        show(comparison, print_comparison, output, as_json)
        return _status(comparison, failing)
    prepared = prepare_comparison(a, b, threshold, accepted, plan, dataclasses.replace(how, output=output))
    if dry_run:
        print_plan(prepared.sides, as_json)
        return 0
    return _status(run_and_show(prepared.job, print_comparison, output, as_json), failing)


def _failing_verdicts(typed: str) -> set[str]:
    names = {name.strip().lower() for name in typed.split(",")} - {""}
    for name in names.difference(_VERDICTS):
        raise UsageError(f"--fail-on has no verdict {name!r}. {nearest(name, _VERDICTS)}")
    return names


def _status(comparison: Comparison, failing: set[str]) -> int:
    cases = comparison.cases
    if any(case.is_broken for case in cases) or all(case.verdict == "unsupported" for case in cases):
        return PinbenchError.exit_status
    stopped = (case for case in cases if case.verdict in failing or (case.counts_as_slower and "slower" in failing))
    return int(any(not case.accepted for case in stopped))
