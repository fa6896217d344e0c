"""A bisection on the terminal."""

import re
from collections.abc import Iterator

from pinbench.report import terminal
from pinbench.report.comparison_tables import ratio_with_interval, verdict_in_words
from pinbench.report.explanation_tables import print_differences
from pinbench.report.profile_tables import print_changes
from pinbench.results.bisection import Bisection, Culprit, OpenRange, SearchedCase
from pinbench.stats.search import OUT_OF_TIME, TOO_CLOSE, UNSETTLED
from pinbench.system.units import format_elapsed, format_ratio, ratio_in_words
from pinbench.workloads.workload import case_label

_OUTCOMES = {
    "found": "Found",
    "no-change": "No change between the two ends",
    "undecided": "No culprit was found",
}


def print_bisection(bisection: Bisection) -> None:
    terminal.line()
    terminal.table(["case", "NEW against OLD", "NEW/OLD (99% interval)"], map(_row, bisection.cases), left_columns=2)
    for culprit in bisection.culprits:
        _print_culprit(culprit)
    terminal.line()
    for case in bisection.cases:
        for line, style in remainder_lines(case):
            terminal.line(line, style)
    for warning in bisection.warnings:
        terminal.line(f"warning: {warning}", "yellow")
    terminal.line(f"{outcome_in_words(bisection)}.")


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
        return f"Narrowed to {_short(traced[0].last)}, which is not confirmed"
    return f"Narrowed to {sum(part.candidates for part in traced)} candidates"


def confirmation(culprit: Culprit) -> str:
    pairs = f"in {culprit.confirming_pairs} pairs of fresh processes" if culprit.confirming_pairs else "on fresh pairs"
    return f"confirmed against {_short(culprit.before)} {pairs}"


def _short(text: str) -> str:
    return re.sub(r"\b([0-9a-f]{10})[0-9a-f]{30}\b", r"\1", text)


def _row(case: SearchedCase) -> list[str]:
    verdict = verdict_in_words(case.verdict, case.ratio, case.threshold)
    return [case_label(case.workload, case.params), verdict, ratio_with_interval(case.ratio, case.interval)]


def _print_culprit(culprit: Culprit) -> None:
    terminal.line()
    terminal.line(
        f"{case_label(culprit.workload, culprit.params)}: {ratio_in_words(culprit.ratio)}; "
        f"ratio {ratio_with_interval(culprit.ratio, culprit.interval)} with 99% confidence, {confirmation(culprit)}",
        "bold",
    )
    if len(culprit.candidates) > 1:
        terminal.line("  at one of these, since all but the last were broken or skipped:")
    subjects = culprit.subjects or [f"(the release before is {culprit.before})", *[""] * len(culprit.candidates)]
    for candidate, subject in zip(culprit.candidates, subjects, strict=False):
        terminal.line(f"  {candidate} {subject}".rstrip())
    for note in culprit.notes:
        terminal.line(f"  {note}")
    terminal.line(f"  To confirm: {culprit.command}")
    if others := [each for each in culprit.differences if each.field not in ("build.commit", "build.version")]:
        terminal.line("\nWhat else differs between the build before it (A) and its own (B)")
        print_differences(others)
    if culprit.operators:
        terminal.line()
        print_changes(culprit.operators)


def remainder_lines(case: SearchedCase) -> Iterator[tuple[str, str]]:
    """What is to be said beside the culprits, each with its style."""
    label = case_label(case.workload, case.params)
    if case.reason:
        reason = case.reason + _advice(case.reason) * (case.verdict == "undecided")
        yield f"{case.verdict}: {label}: {reason}", "red" if case.verdict == "failed" else ""
    for warning in case.warnings:
        yield f"warning: {label}: {warning}", "yellow"
    if case.drift:
        size = f"{case.threshold * 100:g}%{' or near it' * bool(case.open_ranges)}"
        cause = f"by changes that are each under {size}. A lower --threshold may find them."
        yield f"drift: {label} becomes {ratio_in_words(case.drift)} {cause}", ""
    for part in case.open_ranges:
        yield f"open: {label}: {_open_range(part)}: {part.reason}.{_advice(part.reason)}", "yellow"


def _open_range(part: OpenRange) -> str:
    span = _short(f"{part.before}..{part.last}")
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
