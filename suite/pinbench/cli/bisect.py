"""`pinbench bisect`."""

import dataclasses
from collections.abc import Sequence

from pinbench.builds.setup import parse_setup
from pinbench.cli.jobs import run_and_show
from pinbench.cli.output import default_output, print_plan
from pinbench.fleet.commands import Measuring, prepare_bisection
from pinbench.investigate.history import History
from pinbench.report.bisection_text import print_bisection
from pinbench.results.comparison import is_broken
from pinbench.system import progress
from pinbench.system.errors import PinbenchError


def main(
    *,
    old: str,
    new: str,
    skip: Sequence[str],
    first_parent: bool,
    threshold: Sequence[str],
    how: Measuring,
    as_json: bool,
    dry_run: bool,
) -> int:
    history = History(parse_setup(old, how.shared), parse_setup(new, how.shared), skip)
    output = how.output or default_output("bisect")
    prepared = prepare_bisection(history, threshold, first_parent, dataclasses.replace(how, output=output))
    if dry_run:
        print_plan(prepared.sides, as_json)
        if not history.old.is_commit:
            progress.say(f"The releases to search: {', '.join(map(str, history.releases()))}")
        return 0
    bisection = run_and_show(prepared.job, print_bisection, output, as_json)
    cases = bisection.cases
    if any(is_broken(case.verdict, case.alarm) for case in cases) or all(
        case.verdict == "unsupported" for case in cases
    ):
        return PinbenchError.exit_status
    return int(bisection.outcome != "found")
