"""The tables of comparisons and explanations: verdicts, causes, differences and operators."""

import collections
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pinbench.report import Panel, Point, Row, grouped
from pinbench.report.cells import (
    MOST_OPERATORS,
    figure_cell,
    label,
    measure_in_words,
    notable,
    operator_cells,
    other_changes,
    ratio_with_interval,
    short_hashes,
    why_undecided,
)
from pinbench.report.figures import machine_name, run_origin
from pinbench.report.findings import findings_not_judged, verdict_finding, with_warnings
from pinbench.report.functions import function_panels
from pinbench.request.values import case_label, format_value, measure_label
from pinbench.results.comparison import (
    Cause,
    ComparedCase,
    Comparison,
    Difference,
    Explanation,
    MeasureVerdict,
    OperatorChange,
    Remainder,
    compared_operators,
)
from pinbench.results.run import Run
from pinbench.system.units import format_bytes, format_seconds, ratio_in_words

_LONGEST_VALUE = 60
_ALARMS = {"far-slower": "{} in every pair", "unmeasured": "never measured", "lost": "only A runs it"}
_UNSETTLED = "It has no verdict. `pinbench compare` on the two setups, with a larger --budget, may settle it."
_UNSETTLED_CAUSE = "An undecided difference may have an effect or none. A larger --budget may settle it."
_WORST_FIRST = ("slower", "larger", "failed", "incomparable", "undecided", "faster", "smaller", "same", "unsupported")


def changes_not_judged(cases: Sequence[ComparedCase]) -> Iterator[str]:
    return other_changes((_label(case), case.measures) for case in cases)


def judged_of(case: ComparedCase) -> Iterator[tuple[str, MeasureVerdict]]:
    """Each with its label."""
    return ((measure_label(_label(case), name), each) for name, each in _judged_measures(case).items())


def _judged_measures(case: ComparedCase) -> dict[str, MeasureVerdict]:
    """A document from before there were measures has only the case's own fields."""
    own = case.model_dump(include={*MeasureVerdict.model_fields} - {"pairs"})
    measures = case.measures or {"time": MeasureVerdict(a=case.a_seconds, b=case.b_seconds, unit="seconds", **own)}
    return {name: each for name, each in measures.items() if each.is_judged}


def _label(case: ComparedCase) -> str:
    other = case.b_params or case.params
    params = {
        name: value if other.get(name) == value else f"{format_value(value)}→{format_value(other.get(name))}"
        for name, value in case.params.items()
    }
    workload = case.workload + f"→{case.b_workload}".replace("inference/", "") * bool(case.b_workload)
    return case_label(workload, notable(params))


def _warnings(a: Run, b: Run, own: Sequence[str]) -> list[str]:
    sides: dict[str, list[str]] = {}
    for name, run in (("A", a), ("B", b)):
        of_cases = (f"{case_label(case.workload, case.params)}: {each}" for case in run.cases for each in case.warnings)
        for warning in (*run.warnings, *of_cases):
            sides.setdefault(warning, []).append(name)
    return [*(f"{' and '.join(names)}: {warning}" for warning, names in sides.items()), *own]


def short_value(value: object) -> str:
    text = "none" if value is None else value if isinstance(value, str) else json.dumps(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 1]}…"


def factor_of(cause: Cause) -> str:
    if " + ".join(cause.given) == cause.factor:
        return f"{cause.factor}, beyond their own effects"
    together = " together" * (" + " in cause.factor)
    return cause.factor + together + f", on top of {' + '.join(cause.given)}" * bool(cause.given)


def _effect(cause: Cause) -> str:
    if cause.ratio and cause.verdict in ("slower", "faster"):
        return ratio_in_words(cause.ratio)
    return "none alone" if cause.verdict == "same" else cause.verdict


def _share(cause: Cause) -> str:
    if cause.share is None or cause.verdict == "same":
        return ""
    bounds = " ({} to {})".format(*map(_percent, cause.share_interval)) if cause.share_interval else ""
    return _percent(cause.share) + bounds


def _percent(share: float) -> str:
    return f"{share:z.0%}"


def comparison_panels(document: Comparison | Explanation, file: str) -> Iterator[Panel]:
    a, b = document.a, document.b
    origins = [run_origin(a, f"{file}::a", "A"), run_origin(b, f"{file}::b", "B")]
    names = [_side_name(run.setup, run.build.commit if run.build.commit_info else None) for run in (a, b)]
    machines = " and ".join(dict.fromkeys(machine_name(run.hardware, run.settings) for run in (a, b)))
    cases = sorted(document.cases, key=lambda case: (min(map(_rank, case.judged)), case.accepted, -_size(case)))
    warnings = [*["It is unfinished."] * (not document.complete), *_warnings(a, b, document.warnings)]
    where = short_hashes(f"{names[1]}, against {names[0]}")
    where += ", on other hardware" * (machine_name(a.hardware, a.settings) != machine_name(b.hardware, b.settings))
    panels = [_explained_verdicts(cases, where, warnings)]
    of_runs = _warnings(a.model_copy(update={"cases": []}), b.model_copy(update={"cases": []}), document.warnings)
    if isinstance(document, Explanation):
        notes = [_UNSETTLED_CAUSE] * any(each.verdict == "undecided" for each in document.causes)
        causes = (cause_table(document, remainder) for remainder in document.unexplained)
        panels += (replace(each, notes=[*notes, *each.notes], warnings=of_runs) for each in causes)
        panels += function_panels("verdicts", document)
    operators = document.operators if isinstance(document, Explanation) else compared_operators(document)
    panels += change_panels("verdicts", document.differences, operators, of_runs)
    subtitle = f"A is {names[0]}, B is {names[1]}, on {machines}"
    return (each.about(subtitle, origins, document.command) for each in panels)


def _explained_verdicts(cases: Sequence[ComparedCase], where: str, warnings: Sequence[str]) -> Panel:
    """With what the terminal says in its notes, and what the summary takes."""
    panel, rows = verdict_table(cases), []
    judged = [(case, *each) for case in cases for each in _judged_measures(case).items()]
    for (case, measure, each), row in zip(judged, panel.rows, strict=True):
        name, said, ratio, *figures = row.cells
        why = why_undecided(each) if each.verdict == "undecided" else None
        why = why or _UNSETTLED * (each.verdict == "undecided" and not each.reason)
        basis = " ".join(filter(None, ((each.reason or "").partition("\n")[0], why)))
        if not basis and each.interval:
            source = "pairs" if case.pairing else "two saved results"
            basis = with_warnings(
                f"a verdict from {source}, with the ratio {ratio}", len(warnings) + len(case.warnings)
            )
        finding = verdict_finding(
            each.verdict, each.alarm, each.ratio, measure=measure, case=name, change=said, where=where, basis=basis
        )
        cells = [name, said, ratio + " (no interval)" * bool(ratio and not each.interval), *figures]
        rows.append(
            replace(row, cells=cells, remark=" ".join(filter(None, (why, row.remark))) or None, finding=finding)
        )
    others = [each for case in cases for each in findings_not_judged(_label(case), case.measures, where)]
    return replace(panel, rows=rows, notes=list(changes_not_judged(cases)), warnings=warnings, findings=others)


def _size(case: ComparedCase) -> float:
    return abs(math.log(case.ratio or 1)) * (case.verdict != "same")


def _rank(judged: ComparedCase | MeasureVerdict) -> int:
    return 0 if judged.alarm else _WORST_FIRST.index(judged.verdict)


def change_panels(
    view: str, differences: Sequence[Difference], operators: Sequence[OperatorChange], warnings: Sequence[str]
) -> list[Panel]:
    profiles = (replace(panel, warnings=warnings) for panel in operator_panels(operators))
    return [*([replace(difference_table(differences), view=view)] if differences else []), *profiles]


def operator_panels(changes: Sequence[OperatorChange]) -> Iterator[Panel]:
    for name, own in grouped(changes, label).items():
        rows = []
        for place, change in enumerate(own):
            gap = change.b_seconds - change.a_seconds
            said = f"{format_seconds(abs(gap))} {'more' if gap > 0 else 'less'}" if gap else "the same"
            a, b = operator_cells(change.a_calls, change.a_seconds), operator_cells(change.b_calls, change.b_seconds)
            point: Point = {"name": change.name, "shown": said}
            point |= {"A": 1e3 * change.a_seconds, "B": 1e3 * change.b_seconds}
            rows.append(Row([change.name, *a, *b, said], point=point if place < MOST_OPERATORS else None))
        columns = ["operator", "A calls", "A time", "B calls", "B time", "B takes"]
        notes = ["From one profile of each side, so these have no intervals."]
        yield Panel(columns, rows, 1, "operators", name, "", "operators", {"x": "ms in the operator"}, notes)


def verdict_table(cases: Sequence[ComparedCase]) -> Panel:
    rows = []
    for case in cases:
        memory = [format_bytes(size) for size in (case.a_peak_memory_bytes, case.b_peak_memory_bytes) if size]
        if measured := case.measures.get("memory"):
            memory = (
                [] if measured.is_judged else [figure_cell(x, measured.unit) for x in (measured.a, measured.b) if x]
            )
        for place, (name, each) in enumerate(judged_of(case)):
            said = measure_in_words(each) + (f", {_ALARMS[each.alarm].format(each.worse)}" if each.alarm else "")
            said += ", accepted" * (case.accepted and each.verdict in ("slower", "larger", "undecided"))
            figures = [figure_cell(value, each.unit) for value in (each.a, each.b)]
            row = _ratio_row(
                name, said, each, each.verdict, *figures, " → ".join(memory) * (len(memory) == 2 and not place)
            )
            pairs = str(len(each.pairs if place else case.pairs) or "none: two saved results")
            facts = ("Pairs", pairs), ("Threshold", f"{100 * each.threshold:g}%")
            remarks = filter(None, (each.reason, *case.warnings * (not place)))
            rows.append(replace(row, facts=facts, remark=" ".join(remarks) or None))
    columns = ["case", "B against A", "B/A (99% interval)", "A", "B", "peak memory"]
    are_times = all(each.unit == "seconds" for case in cases for _, each in judged_of(case))
    axis = "B's time over A's; right is slower" if are_times else "B over A; right is slower or larger"
    return Panel(columns, rows, 2, "verdicts", _tally(cases), "", "ratios", {"x": axis})


def difference_table(differences: Sequence[Difference]) -> Panel:
    rows = [Row([each.field, short_value(each.a), short_value(each.b)]) for each in differences]
    return Panel(["", "A", "B"], rows, 3, title="What differs")


def cause_table(explanation: Explanation, left: Remainder) -> Panel:
    own = (each for each in explanation.causes if (each.workload, each.params) == (left.workload, left.params))
    rows = [
        replace(_ratio_row(factor_of(each), _effect(each), each, each.verdict, _share(each)), remark=each.reason)
        for each in own
    ]
    is_noise = left.interval and left.interval[0] <= 1 <= left.interval[1]
    said = "within the noise" if is_noise else ratio_in_words(left.ratio)
    rows.append(_ratio_row("unexplained", said, left, "undecided", _percent(left.share)))
    columns = ["difference", "effect", "ratio (99% interval)", "share of the gap"]
    axes = {"x": "the effect of carrying it from A to B; right is slower"}
    return Panel(columns, rows, 2, "verdicts", f"Why: {label(left)}", "", "ratios", axes, untestable_notes(explanation))


def untestable_notes(explanation: Explanation) -> list[str]:
    factors = ", ".join(explanation.untestable)
    return [f"No experiment on one machine can carry {factors}."] if factors else []


def _ratio_row(name: str, said: str, of: MeasureVerdict | Cause | Remainder, verdict: str, *more: str) -> Row:
    low, high = of.interval or (None, None)
    verdict = {"larger": "slower", "smaller": "faster"}.get(verdict, verdict)  # they are drawn alike
    point: Point = {"name": name, "shown": said, "value": of.ratio, "low": low, "high": high, "verdict": verdict}
    return Row([name, said, ratio_with_interval(of.ratio, of.interval), *more], point=point if of.ratio else None)


def _side_name(setup: str, commit: str | None) -> str:
    if not commit:
        return setup
    return setup.replace(commit, commit[:9]) if commit in setup else f"{setup} ({commit[:9]})"


def _tally(cases: Sequence[ComparedCase]) -> str:
    counts = collections.Counter(x.verdict + ", accepted" * case.accepted for case in cases for x in case.judged)
    others = ((name, each) for case in cases for name, each in case.measures.items() if each.command)
    counts.update(f"{each.verdict} in {name}" for name, each in others if each.verdict != "undecided")
    return "; ".join(f"{count} {verdict}" for verdict, count in counts.items()) or "No case in common"
