"""The panels of a bisection: its culprits, and the course of each search."""

import math
import re
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pinbench.report.bisection_text import outcome_in_words, remainder_lines
from pinbench.report.cells import notable
from pinbench.report.comparison_tables import ratio_with_interval
from pinbench.report.pages.origins import build_facts, machine_facts, machine_name, stated
from pinbench.report.pages.panels import Origin, Panel, Point, Row
from pinbench.report.pages.ratio_panels import difference_panels, operator_panels
from pinbench.report.pages.series import as_release, grouped
from pinbench.report.run_tables import build_title
from pinbench.results.bisection import Bisection, Culprit, Measurement, SearchedCase, Visit
from pinbench.results.pairs import PairRatios
from pinbench.stats.evidence import total_log_ratio
from pinbench.system.units import format_ratio, ratio_in_words
from pinbench.workloads.workload import case_label

_HASH = re.compile(r"\b([0-9a-f]{9})[0-9a-f]{31}\b")
_COURSE = (
    "Each line joins two builds that were measured in pairs. A dashed one held no change. Its ratio has no interval."
)
Origins = Mapping[str, Origin]


def bisection_panels(bisection: Bisection, file: str) -> Iterator[Panel]:
    origins = {visit.ref: _origin(bisection, visit, file) for visit in bisection.visits}
    ends = _short(f"{bisection.old} to {bisection.new}, on {machine_name(bisection.hardware, bisection.settings)}")
    columns = ["case", "culprit", "change", "ratio (99% interval)", "confirming pairs"]
    rows = [_culprit_row(culprit, origins) for culprit in bisection.culprits]
    notes = [
        *["It is unfinished."] * (not bisection.complete),
        *(line for case in bisection.cases for line, _ in remainder_lines(case)),
        *(
            f"{_short(visit.ref)} was stepped round: {visit.error.splitlines()[0]}"
            for visit in bisection.visits
            if visit.error
        ),
        *bisection.warnings,
    ]
    yield Panel("bisections", outcome_in_words(bisection), ends, columns, rows, 3, notes=notes)
    for label, own in grouped(bisection.measurements, _label).items():
        yield _course(bisection, label, ends, own, origins)
    for culprit in bisection.culprits:
        sides = _short(f"A is {culprit.before}, B is the culprit {culprit.candidates[-1]}")
        own_origins = _of(origins, culprit.before, culprit.candidates[-1])
        others = [each for each in culprit.differences if each.field not in ("build.commit", "build.version")]
        yield from difference_panels("bisections", others, sides, own_origins, culprit.command)
        yield from operator_panels(culprit.operators, sides, own_origins, culprit.command)


def _origin(bisection: Bisection, visit: Visit, file: str) -> Origin:
    facts = {
        "File": file,
        "Measured": f"{bisection.started:%Y-%m-%d %H:%M} UTC, by pinbench {bisection.pinbench_version}",
        **(build_facts(visit.build) if visit.build else {}),
        **machine_facts(bisection.hardware, bisection.settings, bisection.runtime),
    }
    return Origin(build_title(visit.build) if visit.build else visit.ref, stated(facts.items()), ())


def _culprit_row(culprit: Culprit, origins: Origins) -> Row:
    subjects = culprit.subjects or [""] * len(culprit.candidates)
    named = " or ".join(
        f"{_short(ref)} {subject}".strip() for ref, subject in zip(culprit.candidates, subjects, strict=False)
    )
    figures = [ratio_with_interval(culprit.ratio, culprit.interval), str(culprit.confirming_pairs or "")]
    return Row(
        [_label(culprit), named, ratio_in_words(culprit.ratio), *figures],
        _of(origins, culprit.candidates[-1], culprit.before),
        command=culprit.command,
        remark=" ".join(culprit.notes) or None,
    )


def _course(bisection: Bisection, label: str, ends: str, measured: Sequence[Measurement], origins: Origins) -> Panel:
    refs = {ref for each in measured for ref in (each.a, each.b)}
    visits = sorted((visit for visit in bisection.visits if visit.ref in refs), key=_place)
    positions = {visit.ref: position for position, visit in enumerate(visits)}
    threshold = next((case.threshold for case in bisection.cases if _label(case) == label), 0)
    blamed = {(each.before, each.candidates[-1]) for each in bisection.culprits if _label(each) == label}
    is_total = any(case.basis not in (None, "typical") for case in bisection.cases if _label(case) == label)
    rows = []
    for step, each in enumerate((each for each in measured if each.pairs), 1):
        ratio = math.exp(_plain_ratio(each.pairs, is_total))
        kind = (
            "culprit"
            if (each.a, each.b) in blamed
            else "change"
            if abs(math.log(ratio)) > math.log1p(threshold)
            else "flat"
        )
        point: Point = {"step": step, "a": positions.get(each.a), "b": positions.get(each.b), "kind": kind}
        point |= {
            "a_ref": _short(each.a),
            "b_ref": _short(each.b),
            "shown": format_ratio(ratio) + ", the culprit" * (kind == "culprit"),
        }
        cells = [str(step), _short(each.a), _short(each.b), format_ratio(ratio), str(len(each.pairs))]
        rows.append(Row(cells, _of(origins, each.a, each.b), point=point, command=bisection.command))
    axes = {"x": "the builds, oldest first", "y": "step"}
    columns = ["step", "A", "B", "B/A", "pairs"]
    return Panel("bisections", f"The search: {label}", ends, columns, rows, 3, "course", {**axes}, [_COURSE])


def _plain_ratio(pairs: list[PairRatios], is_total: bool) -> float:
    if is_total:
        return total_log_ratio([pair for pair in pairs if pair.long] if pairs[-1].long else pairs)
    return statistics.median(pair.typical for pair in pairs)


def _place(visit: Visit) -> tuple[Any, ...]:
    """Releases, and then the commits between two of them."""
    if info := visit.build and visit.build.commit_info:
        return 2, info.height, info.committed
    release = None if _HASH.fullmatch(visit.ref) else as_release(visit.ref)
    return (0, release) if release else (1,)


def _of(origins: Origins, *refs: str) -> list[Origin]:
    return [origins[ref] for ref in refs if ref in origins]


def _label(case: Measurement | Culprit | SearchedCase) -> str:
    return case_label(case.workload, notable(case.params))


def _short(text: str) -> str:
    return _HASH.sub(r"\1", text)
