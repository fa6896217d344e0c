"""From a case's pairs, or from its failure, to its verdict."""

import math
import statistics
from collections.abc import Iterator
from typing import Any

from pinbench.investigate.differences import case_notes
from pinbench.measure.outputs import output_difference
from pinbench.results.comparison import ComparedCase
from pinbench.results.run import Case, Params
from pinbench.stats.evidence import Evidence
from pinbench.system.units import format_ratio


def paired_case(a: Case, b: Case, evidence: Evidence, took_turns: bool) -> ComparedCase:
    fields: dict[str, Any] = {"pairing": "turns" if took_turns else "processes", "pairs": evidence.pairs}
    if evidence.verdict == "undecided":
        fields["more_seconds"] = evidence.seconds_needed()
        fields["alarm"] = "far-slower" if evidence.is_far_slower else None
    fields |= figures(estimate := evidence.estimate, evidence.interval)
    # The two runs' own means are not paired, so on a restless machine they could contradict the ratio.
    if a.seconds and b.seconds:
        middle, half = math.sqrt(a.seconds * b.seconds), math.exp(estimate / 2)
        fields |= {"a_seconds": middle / half, "b_seconds": middle * half}
    warnings = list(basis_notes(evidence))
    return judged_case(
        a, b, evidence.threshold, verdict=evidence.verdict, basis=evidence.basis, warnings=warnings, **fields
    )


def basis_notes(evidence: Evidence) -> Iterator[str]:
    """Where a change is to be looked for, if it is not in the typical call."""
    if evidence.basis == "typical" or evidence.verdict not in ("slower", "faster"):
        return
    typical = statistics.median(pair.typical for pair in evidence.pairs)
    if abs(evidence.estimate - typical) > max(evidence.delta, abs(typical) / 4):
        unit = "call" if evidence.basis == "total" else "process"
        yield (
            f"The ratio is that of the total time. In the typical {unit} it is {format_ratio(math.exp(typical))}, "
            f"so look for a cost that only some {'calls' if unit == 'call' else 'processes'} have."
        )


def judged_case(a: Case, b: Case, threshold: float, **fields: Any) -> ComparedCase:
    """A side that returns something else is not faster, or the same, at the work."""
    for name, case in (("a", a), ("b", b)):
        fields = {f"{name}_seconds": case.seconds, f"{name}_peak_memory_bytes": case.peak_memory_bytes} | fields
    fields["warnings"] = [*fields.get("warnings", ()), *case_notes(a, b)]
    if a.params == b.params and (difference := output_difference(a.replicates, b.replicates)):
        if fields["verdict"] == "slower":
            fields["warnings"].append(difference)
        else:
            fields |= {"verdict": "incomparable", "reason": difference, "more_seconds": None, "alarm": None}
    return unjudged_case(a.workload, (a.params, b.params), threshold, **fields)


def unjudged_case(workload: str, params: tuple[Params, Params], threshold: float, **fields: Any) -> ComparedCase:
    b_params = None if params[0] == params[1] else params[1]
    known = {"workload": workload, "params": params[0], "b_params": b_params, "threshold": threshold}
    unknown = {name: None for name, field in ComparedCase.model_fields.items() if field.is_required()}
    return ComparedCase.model_validate(unknown | {"pairs": [], "warnings": []} | known | fields)


def failed_case(a: Case | None, b: Case | None, params: tuple[Params, Params], threshold: float) -> ComparedCase | None:
    """None if neither side failed."""
    problems = {name: case for name, case in (("A", a), ("B", b)) if case and case.status != "ok"}
    if not problems:
        return None
    verdict = "failed" if any(case.status == "failed" for case in problems.values()) else "unsupported"
    reason = " ".join(f"{name}: {case.error}" for name, case in problems.items())
    alarm = "lost" if verdict == "unsupported" and "A" not in problems else None
    workload = next(iter(problems.values())).workload
    return unjudged_case(workload, params, threshold, verdict=verdict, reason=reason, alarm=alarm)


def figures(estimate: float, interval: tuple[float, float] | None) -> dict[str, Any]:
    return {"ratio": math.exp(estimate), "interval": interval and tuple(map(math.exp, interval))}
