"""What the verdicts of comparisons and bisections give to the summary."""

from collections.abc import Iterator, Mapping

from pinbench.report import Finding, Outcome
from pinbench.report.cells import measure_in_words
from pinbench.request.values import measure_label
from pinbench.results.comparison import Alarm, MeasureVerdict, Verdict, is_broken

_OUTCOMES: dict[Verdict, Outcome] = {
    "slower": "slower",
    "larger": "slower",
    "faster": "faster",
    "smaller": "faster",
    "undecided": "undecided",
    "same": "same",
}


def verdict_finding(
    verdict: Verdict,
    alarm: Alarm | None,
    ratio: float | None,
    *,
    measure: str,
    case: str,
    change: str,
    where: str,
    basis: str,
) -> Finding | None:
    """None for a case that neither side supports."""
    if is_broken(verdict, alarm):
        return Finding("failed", case, change, where, basis, measure=measure)
    outcome = _OUTCOMES.get(verdict)
    if outcome in ("slower", "faster"):
        return Finding(outcome, case, change, where, basis, ratio, is_proven=True, measure=measure)
    if alarm == "far-slower":
        return Finding("slower", case, change, where, basis, ratio, measure=measure)
    return Finding(outcome, case, change, where, basis, measure=measure) if outcome else None


def findings_not_judged(case: str, measures: Mapping[str, MeasureVerdict], where: str) -> Iterator[Finding]:
    for name, each in measures.items():
        if each.command and (outcome := _OUTCOMES.get(each.verdict)) and outcome != "same":
            is_proven, basis = outcome != "undecided", "also measured in pairs, though not asked for"
            ratio = each.ratio if is_proven else None
            yield Finding(
                outcome, measure_label(case, name), measure_in_words(each), where, basis, ratio, is_proven, name
            )


def with_warnings(basis: str, count: int) -> str:
    return basis + f"; {count} warning{'s' * (count > 1)}" * bool(count)
