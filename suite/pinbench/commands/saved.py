"""Comparing two saved results."""

import re
from collections.abc import Iterator, Sequence

from pinbench.commands.differences import (
    MORE_DEVICES_MORE_WORK,
    circumstance_differences,
    match_cases,
    unmatched_notes,
    work_difference,
)
from pinbench.commands.verdicts import Rules, failed_case, unjudged_case, unpaired_case
from pinbench.request import RunInFile
from pinbench.request.values import Accepted, Thresholds
from pinbench.results import store
from pinbench.results.bisection import Bisection
from pinbench.results.comparison import ComparedCase, Comparison
from pinbench.results.run import Case, Run, Runs, runs_of
from pinbench.system.errors import UsageError
from pinbench.system.privacy import has_private_name

_FOR_A_GATE = Rules()
UNPAIRED = (
    "These results are unpaired: they were measured at different times, and whatever the machine did in between "
    "counts as a change. Comparing the two setups measures them in pairs."
)


def load_run(named: RunInFile | Run) -> Run:
    if isinstance(named, Run):
        return named
    document = store.load(path := named.path)
    if isinstance(document, Bisection):
        raise UsageError(f"{path} holds a bisection, which has no run. Each culprit has a command that confirms it.")
    runs = runs_of(document) if isinstance(document, Run | Runs) else [document.a, document.b]
    if not 0 < (number := named.number or int(len(runs) == 1)) <= len(runs):
        listed = ", ".join(f"::{place} is {run.setup}" for place, run in enumerate(runs[:10], 1))
        raise UsageError(f"{path} holds {len(runs)} runs. Choose one, as {path}::1. {listed}".strip())
    return runs[number - 1]


def compare_saved(
    a: Run, b: Run, thresholds: Thresholds, accepted: Accepted | None = None, rules: Rules = _FOR_A_GATE
) -> Comparison:
    thresholds.check([*a.definitions, *b.definitions])
    keys = [[(case.workload, case.params) for case in run.cases] for run in (a, b)]
    if a.imported or b.imported:
        keys[1] = [(_counterpart(workload, a, b), params) for workload, params in keys[1]]
    matches = match_cases(keys[0], keys[1])
    cases = [_case(a, b, a.cases[one], b.cases[other], thresholds, len(matches), rules) for one, other in matches]
    cases += _unmatched(a, b, matches, thresholds)
    if accepted:
        accepted.check(keys[0])
        cases = list(map(accepted.marked, cases))
    warnings = [UNPAIRED, *unmatched_notes(keys[0], keys[1], matches)]
    if a.imported or b.imported:
        warnings.append("What an imported run does not state is not listed as a difference, and may still be one.")
    return Comparison(
        kind="comparison",
        schema_version=1,
        complete=all(case.alarm != "unmeasured" for case in cases),
        paired=False,
        a=_without_private_files(a),
        b=_without_private_files(b),
        differences=circumstance_differences(a, b),
        cases=cases,
        warnings=warnings,
    )


def _without_private_files(run: Run) -> Run:
    """A result of pinbench 0.1 may hold one unasked, which must spread no further."""
    if not run.is_from_0_1:
        return run
    sources = {
        key: {
            path: file.model_copy(update={"text": None}) if has_private_name(path) else file
            for path, file in files.items()
        }
        for key, files in run.sources.items()
    }
    return run.model_copy(update={"sources": sources})


def _unmatched(a: Run, b: Run, matches: Sequence[tuple[int, int]], thresholds: Thresholds) -> Iterator[ComparedCase]:
    """The cases of one run that the other never came to: it is unfinished, or B failed first in a pair."""
    for side, (run, other, name) in enumerate(((a, b, "B"), (b, a, "A"))):
        matched = {match[side] for match in matches}
        for case in (case for at, case in enumerate(run.cases) if at not in matched):
            known = (case.params, case.params), thresholds.of(case.workload)
            if side and case.status == "failed" and (failure := failed_case(None, case, *known)):
                yield failure
            elif not other.complete:
                reason = f"{name} is unfinished, and never measured it. Run that again, with enough --budget."
                yield unjudged_case(case.workload, *known, verdict="undecided", alarm="unmeasured", reason=reason)


def _counterpart(workload: str, a: Run, b: Run) -> str:
    """Where each log has one VGG, a reader takes them for the same network, and has to be told otherwise."""
    family = re.sub(r"-\d+$", "", workload)
    ours, theirs = ([name for name in run.definitions if re.sub(r"-\d+$", "", name) == family] for run in (a, b))
    return ours[0] if len(ours) == len(theirs) == 1 else workload


def _case(a: Run, b: Run, one: Case, other: Case, thresholds: Thresholds, count: int, rules: Rules) -> ComparedCase:
    threshold, params = thresholds.of(one.workload), (one.params, other.params)
    definitions = a.definitions[one.workload], b.definitions[other.workload]
    if one.workload != other.workload:
        is_same_work = False
    elif one.params == other.params:
        is_same_work = one.fingerprint == other.fingerprint
    else:
        is_same_work = definitions[0].identity == definitions[1].identity
        is_same_work &= definitions[0].identity is not None or definitions[0].kind == "imported"
    if not is_same_work:
        reason = work_difference(*definitions, a.sources, b.sources, (one.workload, other.workload))
        named = None if one.workload == other.workload else other.workload
        return unjudged_case(one.workload, params, threshold, verdict="incomparable", reason=reason, b_workload=named)
    is_scaled = one.params == other.params and one.items and other.items and one.items != other.items
    if is_scaled and len(a.settings.devices) != len(b.settings.devices):
        return unjudged_case(one.workload, params, threshold, verdict="incomparable", reason=MORE_DEVICES_MORE_WORK)
    return failed_case(one, other, params, threshold) or unpaired_case((a, b), one, other, threshold, count, rules)
