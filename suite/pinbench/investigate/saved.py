"""Comparing two saved results."""

import os
from collections.abc import Sequence
from pathlib import Path

from pinbench.investigate.differences import differences
from pinbench.investigate.matching import MORE_DEVICES_MORE_WORK, match_cases, unmatched_notes, work_difference
from pinbench.investigate.thresholds import Thresholds
from pinbench.investigate.verdicts import failed_case, unjudged_case, unpaired_case
from pinbench.results import store
from pinbench.results.comparison import ComparedCase, Comparison
from pinbench.results.run import Case, Run, Runs
from pinbench.system.errors import UsageError

UNPAIRED = (
    "These results are unpaired: they were measured at different times, and whatever the machine did in between "
    "counts as a change. Comparing the two setups measures them in pairs."
)


def are_results(a: str, b: str, measuring_options: Sequence[str]) -> bool:
    """Whether the two are files, and not setups."""
    if _names_a_result(a) != _names_a_result(b):
        raise UsageError("Give two setups or two result files, not one of each. `pinbench run` saves a setup's result.")
    if _names_a_result(a) and measuring_options:
        raise UsageError(
            f"{measuring_options[0]} is for measuring, and saved results are compared whole. Leave it out."
        )
    return _names_a_result(a)


def _names_a_result(text: str) -> bool:
    return (text.lower().endswith(".json") and " -" not in text) or (
        os.path.isfile(text) and store.is_document(Path(text))
    )


def check_output(output: Path | None, inputs: Sequence[Path]) -> None:
    if not output:
        return
    if output.resolve() in map(Path.resolve, inputs):
        raise UsageError(f"The output {output} would overwrite a result that is being compared. Choose another name.")
    store.check_writable(output)


def load_run(path: Path) -> Run:
    document = store.load(path)
    if not isinstance(document, Run):
        held = f"{len(document.runs)} runs" if isinstance(document, Runs) else f"a {document.kind}"
        raise UsageError(f"{path} holds {held}, and a comparison takes one run from each file. Save each on its own.")
    return document


def compare_saved(a: Run, b: Run, thresholds: Thresholds) -> Comparison:
    thresholds.check([*a.definitions, *b.definitions])
    keys = [[(case.workload, case.params) for case in run.cases] for run in (a, b)]
    matches = match_cases(keys[0], keys[1])
    cases = [_case(a, b, a.cases[one], b.cases[other], thresholds, len(matches)) for one, other in matches]
    found = differences(a, b)
    warnings = [UNPAIRED, *unmatched_notes(keys[0], keys[1], matches)]
    if any(difference.field.startswith("hardware.") for difference in found):
        warnings.append("The hardware differs, so a verdict says nothing about the software alone.")
    return Comparison(
        kind="comparison",
        schema_version=1,
        complete=True,
        paired=False,
        a=a,
        b=b,
        differences=found,
        cases=cases,
        warnings=warnings,
    )


def _case(a: Run, b: Run, one: Case, other: Case, thresholds: Thresholds, count: int) -> ComparedCase:
    threshold, params = thresholds.of(one.workload), (one.params, other.params)
    definitions = a.definitions[one.workload], b.definitions[other.workload]
    if one.params == other.params:
        is_same_work = one.fingerprint == other.fingerprint
    else:
        is_same_work = definitions[0].identity is not None and definitions[0].identity == definitions[1].identity
    if not is_same_work:
        reason = work_difference(*definitions, a.sources, b.sources)
        return unjudged_case(one.workload, params, threshold, verdict="incomparable", reason=reason)
    is_scaled = one.params == other.params and one.items and other.items and one.items != other.items
    if is_scaled and len(a.settings.devices) != len(b.settings.devices):
        return unjudged_case(one.workload, params, threshold, verdict="incomparable", reason=MORE_DEVICES_MORE_WORK)
    return failed_case(one, other, params, threshold) or unpaired_case(one, other, threshold, count)
