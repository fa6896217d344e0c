"""`pinbench explain`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from pinbench.builds.options import SetupOptions
from pinbench.cli.jobs import run_and_show
from pinbench.cli.output import default_output, print_plan
from pinbench.fleet.overwriting import check_output, inputs_of
from pinbench.investigate.accepting import Accepted
from pinbench.investigate.compare import CompareJob, plan_comparison
from pinbench.investigate.explain import ExplainJob, bench_of_results, bench_of_setups
from pinbench.investigate.revival import Revival
from pinbench.investigate.saved import are_results, compare_saved, load_run
from pinbench.investigate.strangers import ask_about
from pinbench.investigate.thresholds import Thresholds
from pinbench.investigate.unpaired import Rules
from pinbench.measure.time_limits import TimeLimits
from pinbench.report.explanation_tables import print_explanation
from pinbench.runtimes.runtime import Runtime
from pinbench.system import progress
from pinbench.system.errors import PinbenchError
from pinbench.workloads.selection import Selection

_COMPARING_SECONDS, _TESTING_SECONDS = 15 * 60, 2 * 3600


def main(
    *,
    a: str,
    b: str,
    test: bool,
    yes: bool,
    shared: SetupOptions,
    selection: Selection,
    threshold: Sequence[str],
    budget: str | None,
    timeout: str | None,
    output: Path | None,
    as_json: bool,
    dry_run: bool,
    runtime: Runtime,
) -> int:
    limits = TimeLimits.parse(budget, timeout, _TESTING_SECONDS if test else _COMPARING_SECONDS)
    thresholds, output = Thresholds(threshold), output or default_output("explain")
    # Results are rebuilt with these, and take no other option of a setup.
    measuring = [*selection.choosing_words, *dataclasses.replace(shared, repo=None, targets=None).words]
    if are_results(a, b, measuring):
        check_output(output, [a, b, selection.data_path, shared.targets])
        runs, plans, bench = [load_run(Path(side)) for side in (a, b)], [], None
        if test:
            one, other = (Revival(run, shared, selection.data) for run in runs)
            check_output(output, [*one.selection.supplied_files, *other.selection.supplied_files])
            ask_about(list(dict.fromkeys([*one.foreign, *other.foreign])), yes or dry_run)
            bench = bench_of_results(one, other, runtime, limits.timeout_seconds)
        # Other hardware or another param is a difference to explain, and no reason to stop.
        saved = compare_saved(runs[0], runs[1], thresholds, rules=Rules(if_confounded="undecided"))
        job = ExplainJob(saved, bench, output, limits.budget_seconds)
    else:
        plans = plan_comparison(a, b, shared, dataclasses.replace(selection, profile=True))
        check_output(output, inputs_of(plans))
        # The comparison must leave the experiment its time.
        own = dataclasses.replace(limits, budget_seconds=limits.budget_seconds / (4 if test else 1))
        comparing = CompareJob(plans, runtime, None, own, thresholds, Accepted())
        job = ExplainJob(comparing, bench_of_setups(comparing) if test else None, output, limits.budget_seconds)
    if dry_run:
        print_plan(plans, as_json)
        if not plans:
            progress.say(
                f"Both results can be read. {'--test would rebuild them' if test else 'Nothing would be built'}."
            )
        return 0
    explanation = run_and_show(job, print_explanation, output, as_json)
    is_empty = all(case.verdict == "unsupported" for case in explanation.cases) and not explanation.operators
    return PinbenchError.exit_status if is_empty or any(case.is_broken for case in explanation.cases) else 0
