"""A bisection on the terminal."""

from pinbench.build.requirements import as_version
from pinbench.report import Panel, Row, terminal
from pinbench.report.bisections import (
    change_in_words,
    changes_not_judged,
    name_of_ends,
    named,
    other_differences,
    outcome_in_words,
    prefix_of,
    remainder_lines,
    remarks,
    searched_label,
)
from pinbench.report.cells import label, ratio_with_interval, verdict_in_words
from pinbench.report.functions import print_functions
from pinbench.report.printed.comparisons import print_differences, print_operators, tally_of
from pinbench.report.printed.notes import Notes, counted
from pinbench.results.bisection import Bisection, Culprit
from pinbench.results.comparison import is_time
from pinbench.system.units import ratio_in_words


def print_bisection(bisection: Bisection) -> None:
    notes, rows = Notes(), []
    terminal.line(_answer(bisection), "bold")
    terminal.line(f"\n{outcome_in_words(bisection)}.{notes.marks('warning', bisection.warnings)}\n")
    for case in bisection.cases:
        name, verdict = searched_label(case), verdict_in_words(case.verdict, case.ratio, case.threshold)
        for line, _ in remainder_lines(case):
            kind, _, text = line.partition(": ")
            verdict += notes.marks(kind, [text.removeprefix(f"{name}: ")])
        rows.append(Row([name, verdict, ratio_with_interval(case.ratio, case.interval)]))
    terminal.table(Panel(["case", "NEW against OLD", "NEW/OLD (99% interval)"], rows, 2))
    for culprit in bisection.culprits:
        _print_culprit(culprit)
    for at, line in enumerate(changes_not_judged(bisection)):
        terminal.line("\n" * (not at) + line, "bold" * line.startswith("also"))
    notes.print()


def _answer(bisection: Bisection) -> str:
    if not (culprits := bisection.culprits):
        if bisection.outcome == "no-change":
            return f"NEW is the same as OLD, within {max(case.threshold for case in bisection.cases) * 100:g}%."
        for case in (case for case in bisection.cases if case.verdict in ("slower", "faster", "larger", "smaller")):
            change = verdict_in_words(case.verdict, case.ratio, case.threshold)
            return f"NEW is {change} than OLD on {searched_label(case)}, but no culprit is confirmed."
        tally = tally_of([case.verdict for case in bisection.cases], len(set(map(label, bisection.cases))))
        return f"No change from OLD to NEW is proven, so nothing was searched ({tally})."
    first = next((each for each in culprits if each.ratio > 1), culprits[0])
    blamed = named(first, first.candidates[-1]) + "".join(f" ({subject})" for subject in first.subjects[-1:])
    if not (first.subjects or first.package or first.submodule):
        blamed = name_of_ends(bisection) + blamed
    if len(first.candidates) > 1:
        blamed = f"{'one' if first.is_lacked else 'One'} of {len(first.candidates)} candidates up to {blamed}"
    others = f", and there {'are' if culprits[2:] else 'is'} {counted(len(culprits) - 1, 'more change')}"
    change = ratio_in_words(first.own_ratio, is_time(first.measure))
    if first.is_lacked:
        blamed = f"NEW lacks {blamed}, which"
    elif _is_downgrade(first):
        blamed += f", as a step back from {first.before},"
    return f"{blamed} made {searched_label(first)} {change}{others * bool(culprits[1:])}."


def _is_downgrade(culprit: Culprit) -> bool:
    before, after = map(as_version, (culprit.before, culprit.candidates[-1]))
    return bool(before and after and after < before) and not culprit.subjects


def _print_culprit(culprit: Culprit) -> None:
    pairs = f"in {culprit.confirming_pairs} pairs of fresh processes" if culprit.confirming_pairs else "on fresh pairs"
    terminal.line(f"\n{searched_label(culprit)}: {change_in_words(culprit)}", "bold")
    if len(culprit.candidates) > 1:
        terminal.line("  at one of these, which the search could not tell apart:")
    subjects = culprit.subjects or [""] * len(culprit.candidates)
    for candidate, subject in zip(culprit.candidates, subjects, strict=False):
        terminal.line(f"  {prefix_of(culprit)}{candidate} {subject}".rstrip())
    terminal.line(
        f"  The ratio is {ratio_with_interval(culprit.ratio, culprit.interval)} with 99% confidence, "
        f"confirmed against {named(culprit, culprit.before)} {pairs}."
    )
    for note in remarks(culprit):
        terminal.line(f"  {note}")
    terminal.line(f"  To confirm: {culprit.command}")
    if others := other_differences(culprit):
        before, own = "BA" if culprit.is_lacked else "AB"
        terminal.line(f"\nWhat else differs between the build before it ({before}) and its own ({own})")
        print_differences(others)
    print_functions(culprit)
    print_operators(culprit.operators)
