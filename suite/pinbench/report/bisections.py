"""The tables of a bisection: its culprits, and the course of each search."""

import graphlib
import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from packaging.utils import canonicalize_name

from pinbench.build.requirements import as_version
from pinbench.build.targets import PROJECT, PYPI
from pinbench.report import Finding, Outcome, Panel, Point, Provenance, Row, grouped
from pinbench.report.cells import build_title, label, other_changes, ratio_with_interval, short_hashes, verdict_in_words
from pinbench.report.comparisons import change_panels
from pinbench.report.figures import build_facts, machine_facts, machine_name, stated
from pinbench.report.findings import findings_not_judged, verdict_finding, with_warnings
from pinbench.report.functions import function_panels
from pinbench.request.setup import ENV
from pinbench.request.values import measure_label
from pinbench.results.bisection import Bisection, Culprit, Measurement, OpenRange, OuterCulprit, SearchedCase, Visit
from pinbench.results.comparison import Difference, PairRatios, is_time
from pinbench.stats.evidence import total_log_ratio
from pinbench.stats.search import OUT_OF_TIME, TOO_CLOSE, UNSETTLED
from pinbench.system.units import format_elapsed, format_ratio, ratio_in_words

_OUTCOMES = {"found": "Found", "no-change": "No change between the two ends", "undecided": "No culprit was found"}
_COURSE = (
    "Each line joins two builds that were measured in pairs. A dashed one held no change. Its ratio has no interval."
)
Origins = Mapping[str, Provenance]


def searched_label(part: SearchedCase | Culprit | Measurement) -> str:
    return measure_label(label(part), part.measure)


def change_in_words(culprit: Culprit) -> str:
    """From OLD to NEW."""
    return ratio_in_words(culprit.ratio, is_time(culprit.measure)) + " without it" * culprit.is_lacked


def changes_not_judged(bisection: Bisection) -> Iterator[str]:
    return other_changes((label(case), case.measures) for case in bisection.cases)


def outcome_in_words(bisection: Bisection) -> str:
    count = len(bisection.culprits)
    broken = {visit.ref for visit in bisection.visits if visit.error} | {each.ref for each in bisection.failures}
    return (
        (_narrowed(bisection) or _OUTCOMES[bisection.outcome])
        + (f" {count} change{'s' * (count > 1)}" if count else "")
        + f", after {bisection.builds} builds"
        + (f" ({len(broken)} broken)" if broken else "")
        + f" and {format_elapsed(bisection.measuring_seconds)} of measuring"
    )


def _narrowed(bisection: Bisection) -> str | None:
    """What a search that had to stop has learned."""
    traced = [part for case in bisection.cases for part in case.open_ranges if part.ratio]
    if bisection.culprits or not traced:
        return None
    if len(traced) == traced[0].candidates == 1:
        return f"Narrowed to {short_hashes(traced[0].last)}, which is not confirmed"
    return f"Narrowed to {sum(part.candidates for part in traced)} candidates"


def remainder_lines(case: SearchedCase) -> Iterator[tuple[str, str]]:
    """What is to be said beside the culprits, each with its style."""
    name = searched_label(case)
    if case.reason:
        reason = case.reason + _advice(case.reason) * (case.verdict == "undecided")
        yield f"{case.verdict}: {name}: {reason}", "red" if case.verdict == "failed" else ""
    for warning in case.warnings:
        yield f"warning: {name}: {warning}", "yellow"
    if case.drift:
        size = f"{case.threshold * 100:g}%{' or near it' * bool(case.open_ranges)}"
        cause = f"by changes that are each under {size}. A lower --threshold may find them."
        yield f"drift: {name} becomes {ratio_in_words(case.drift, is_time(case.measure))} {cause}", ""
    if case.unsearched:
        unseen = "Smaller steps, and steps that cancel, were not looked for. --thorough does that."
        left = max(case.unsearched, 1 / case.unsearched) - 1
        within = f" to within {left:.1%}, which may be noise" * (left > case.threshold)
        yield f"note: {name}: The culprits explain the gap{within}. {unseen}", ""
    for part in case.open_ranges:
        yield f"open: {name}: {_open_range(part)}: {part.reason}.{_advice(part.reason)}", "yellow"


def _open_range(part: OpenRange) -> str:
    span = short_hashes(f"{part.before}..{part.last}")
    if not part.ratio:
        return f"{span}, {part.candidates} to go"
    change = f"a change of about {format_ratio(part.ratio)}×"
    if part.candidates > 1:
        return f"{change} was traced to {span}, with {part.candidates} to go"
    return f"{change} was traced to {part.last}{f' ({part.subject})' * bool(part.subject)}, and is not confirmed"


def _advice(reason: str) -> str:
    if OUT_OF_TIME in reason:
        return " The same command goes on from here."
    return " Try another --threshold." * (TOO_CLOSE in reason or UNSETTLED in reason)


def bisection_panels(bisection: Bisection, file: str) -> Iterator[Panel]:
    origins = {visit.ref: _origin(bisection, visit, file) for visit in bisection.visits}
    machine = machine_name(bisection.hardware, bisection.settings)
    ends = short_hashes(f"{bisection.old} to {bisection.new}, on {machine}")
    errors = [(visit.ref, visit.error) for visit in bisection.visits if visit.error]
    columns = ["case", "culprit", "change", "ratio (99% interval)", "confirming pairs"]
    rows = [_culprit_row(culprit, origins, len(bisection.warnings)) for culprit in bisection.culprits]
    notes = [
        *changes_not_judged(bisection),
        *(line for case in bisection.cases for line, _ in remainder_lines(case)),
        *(f"{short_hashes(ref)} was stepped round: {error.splitlines()[0]}" for ref, error in errors),
    ]
    warnings = [*["It is unfinished."] * (not bisection.complete), *bisection.warnings]
    title, findings = outcome_in_words(bisection), list(_findings_of_ends(bisection))
    yield Panel(columns, rows, 3, "bisections", title, ends, notes=notes, warnings=warnings, findings=findings)
    for culprit in bisection.culprits:
        a, b = named(culprit, culprit.before), f"the culprit {named(culprit, culprit.candidates[-1])}"
        sides = f"A is {b}, B is {a}" if culprit.is_lacked else f"A is {a}, B is {b}"
        own_origins = _of(origins, *_builds(culprit))
        changes = change_panels("bisections", other_differences(culprit), culprit.operators, bisection.warnings)
        for panel in (*function_panels("bisections", culprit), *changes):
            yield panel.about(sides, own_origins, culprit.command)
    for (name, _), own in grouped(bisection.measurements, lambda each: (searched_label(each), each.level)).items():
        yield _course(bisection, name, ends, own, origins)


def _findings_of_ends(bisection: Bisection) -> Iterator[Finding]:
    """NEW against OLD, for each case of which the culprits do not tell all."""
    where = short_hashes(f"{bisection.new}, against {bisection.old}")
    for case in bisection.cases:
        name = searched_label(case)
        yield from findings_not_judged(label(case), case.measures, where)
        is_blamed = any(searched_label(each) == name for each in bisection.culprits)
        if is_blamed and (case.verdict == "same" or not (case.drift or case.open_ranges)):
            continue
        said = verdict_in_words(case.verdict, case.ratio, case.threshold)
        said += ", far slower in every pair" * (case.alarm == "far-slower")
        left = "its culprits explain only a part" if is_blamed else "no culprit is confirmed"
        basis = (case.reason or f"the two ends of a bisection; {left}").partition("\n")[0]
        verdict = "undecided" if case.verdict == "same" and case.open_ranges else case.verdict
        if finding := verdict_finding(
            verdict, case.alarm, case.ratio, measure=case.measure, case=name, change=said, where=where, basis=basis
        ):
            yield finding


def _origin(bisection: Bisection, visit: Visit, file: str) -> Provenance:
    facts = {
        "File": file,
        "Measured": f"{bisection.started:%Y-%m-%d %H:%M} UTC, by pinbench {bisection.pinbench_version}",
        **(build_facts(visit.build) if visit.build else {}),
        **machine_facts(bisection.hardware, bisection.settings, bisection.runtime),
    }
    # One environment's title is like another's.
    title = build_title(visit.build) if visit.build and visit.build.target != ENV else visit.ref
    return Provenance(title, stated(facts), ())


def _culprit_row(culprit: Culprit, origins: Origins, warnings: int) -> Row:
    subjects = culprit.subjects or [""] * len(culprit.candidates)
    blamed = " or ".join(
        f"{named(culprit, ref)} {subject}".strip() for ref, subject in zip(culprit.candidates, subjects, strict=False)
    )
    figures = [ratio_with_interval(culprit.ratio, culprit.interval), str(culprit.confirming_pairs or "")]
    name, change = searched_label(culprit), change_in_words(culprit)
    blamed_refs = " or ".join(
        named(culprit, ref) + f" ({subject})" * bool(subject)
        for ref, subject in zip(culprit.candidates, subjects, strict=False)
    )
    where = f"{blamed_refs}, " + (
        "which NEW lacks" if culprit.is_lacked else f"against {named(culprit, culprit.before)}"
    )
    outcome: Outcome = "slower" if culprit.ratio > 1 else "faster"
    basis = with_warnings(f"a bisection's culprit, with the ratio {figures[0]}", warnings)
    return Row(
        [name, blamed, change, *figures],
        _of(origins, *_builds(culprit)[::-1]),
        command=culprit.command,
        remark=" ".join(remarks(culprit)) or None,
        finding=Finding(outcome, name, change, where, basis, culprit.ratio, True, culprit.measure),
    )


def _course(bisection: Bisection, name: str, ends: str, measured: Sequence[Measurement], origins: Origins) -> Panel:
    refs = {ref for each in measured for ref in (each.a, each.b)}
    visits = sorted((visit for visit in bisection.visits if visit.ref in refs), key=_place)
    order = _as_measured(measured) if measured[0].level else [visit.ref for visit in visits]
    positions = {ref: position for position, ref in enumerate(order)}
    threshold = next((case.threshold for case in bisection.cases if searched_label(case) == name), 0)
    blamed = {_builds(each) for each in bisection.culprits if searched_label(each) == name}
    is_total = any(case.basis not in (None, "typical") for case in bisection.cases if searched_label(case) == name)
    rows = []
    for step, each in enumerate((each for each in measured if each.pairs), 1):
        ratio = math.exp(_plain_ratio(each.pairs, is_total))
        is_change = abs(math.log(ratio)) > math.log1p(threshold)
        kind = "culprit" if (each.a, each.b) in blamed else "change" if is_change else "flat"
        a_ref, b_ref = (_short(bisection, ref) for ref in each.refs or (each.a, each.b))
        shown = format_ratio(ratio)
        point: Point = {"step": step, "a": positions.get(each.a), "b": positions.get(each.b), "kind": kind}
        point |= {"a_ref": a_ref, "b_ref": b_ref, "shown": shown + ", the culprit" * (kind == "culprit")}
        cells = [str(step), a_ref, b_ref, shown, str(len(each.pairs))]
        rows.append(Row(cells, _of(origins, each.a, each.b), point=point, command=bisection.command))
    axes = {"x": "the builds, oldest first", "y": "in the order measured"}
    columns = ["order", "A", "B", "B/A", "pairs"]
    title = f"The search: {name}" + f", among {measured[0].level}" * bool(measured[0].level)
    return Panel(columns, rows, 3, "bisections", title, ends, "course", axes, [_COURSE])


def _plain_ratio(pairs: list[PairRatios], is_total: bool) -> float:
    if is_total:
        return total_log_ratio([pair for pair in pairs if pair.long] if pairs[-1].long else pairs)
    return statistics.median(pair.typical for pair in pairs)


def _short(bisection: Bisection, ref: str) -> str:
    """An axis has no room for two paths."""
    ends = dict(zip((visit.ref for visit in bisection.visits), ("OLD", "NEW"), strict=False))
    return ends.get(ref, ref) if ref.startswith(f"{ENV}:") else short_hashes(ref.removeprefix("mixture "))


def _as_measured(measured: Sequence[Measurement]) -> list[str]:
    """In every pair, A comes before B."""
    order = graphlib.TopologicalSorter[str]()
    for each in measured:
        order.add(each.b, each.a)
    try:
        return list(order.static_order())
    except graphlib.CycleError:  # a stored document may hold anything
        return list(dict.fromkeys(ref for each in measured for ref in (each.a, each.b)))


def _place(visit: Visit) -> tuple[Any, ...]:
    """Releases, and then the commits between two of them."""
    if info := visit.build and visit.build.commit_info:
        return 2, info.height, info.committed
    release = None if len(visit.ref) == 40 else as_version(visit.ref)
    return (0, release) if release else (1,)


def name_of_ends(bisection: Bisection) -> str:
    """With a space after it. A project's maintainers know its name."""
    build = next((visit.build for visit in bisection.visits if visit.build), None)
    name = build and (build.variant if build.target == PYPI else build.target)
    return f"{name} " if name and name != PROJECT else ""


def named(culprit: Culprit | OuterCulprit, ref: str) -> str:
    return prefix_of(culprit) + short_hashes(ref)


def prefix_of(culprit: Culprit | OuterCulprit) -> str:
    return f"{name} " if (name := culprit.submodule or culprit.package) else ""


def _builds(culprit: Culprit) -> tuple[str, str]:
    return culprit.visits or (culprit.before, culprit.candidates[-1])


def remarks(culprit: Culprit) -> Iterator[str]:
    if moving := [f"{name} ({old} to {new})" for name, (old, new) in culprit.moves_with.items()]:
        yield f"It must move together with {', '.join(moving)}, which may be the cause as well."
    if culprit.together_with:
        yield f"It matters only together with the new {' and '.join(culprit.together_with)}."
    for outer in reversed(culprit.within):
        change = ratio_in_words(outer.ratio, is_time(culprit.measure))
        subject = f" ({outer.subjects[-1]})" if outer.subjects else ""
        candidates = " or ".join(named(outer, ref) for ref in outer.candidates)
        effect = (
            f"by which NEW is {change}" if culprit.is_lacked else f"which is {change} than {named(outer, outer.before)}"
        )
        yield f"It is part of {candidates}{subject}, {effect}."
    if culprit.commits:
        yield f"The two were built from the commits {'..'.join(culprit.commits)}."
    yield from culprit.notes


def other_differences(culprit: Culprit) -> list[Difference]:
    packages = (canonicalize_name(name) for name in (culprit.package or "", *culprit.moves_with))
    said = {f"build-packages-{start}{name}" for name in packages for start in ("", "conda:")} | {
        "build-commit",
        "build-version",
    }
    return [each for each in culprit.differences if canonicalize_name(each.field) not in said]


def _of(origins: Origins, *refs: str) -> list[Provenance]:
    return [origins[ref] for ref in refs if ref in origins]
