"""Comparisons and explanations on the terminal."""

import collections
import math
from collections.abc import Sequence
from dataclasses import replace

from pinbench.report import terminal
from pinbench.report.cells import MOST_OPERATORS, build_title, label, measure_in_words, why_undecided
from pinbench.report.comparisons import (
    cause_table,
    changes_not_judged,
    difference_table,
    factor_of,
    judged_of,
    operator_panels,
    short_value,
    untestable_notes,
    verdict_table,
)
from pinbench.report.functions import print_functions
from pinbench.report.printed.notes import Notes, counted, without_shared_params
from pinbench.results.comparison import (
    Comparison,
    Difference,
    Explanation,
    MeasureVerdict,
    OperatorChange,
    Reproduction,
    compared_operators,
)
from pinbench.results.run import Run

_MOST_DIFFERENCES = 30
_FIGURES = {
    "agree": "the figures agree",
    "differ": "the figures differ",
    "undecided": "the figures neither agree nor differ for certain",
}
_IN_ORDER = ("slower", "larger", "faster", "smaller", "failed", "incomparable", "undecided", "same", "unsupported")


def print_comparison(comparison: Comparison) -> None:
    found, notes = comparison.reproduction, Notes()
    terminal.line(_reproduced(found) if found else answer(comparison), "bold")
    _print_sides(comparison, notes)
    for difference in comparison.differences:
        terminal.line(f"differs: {difference.field}: {short_value(difference.a)} against {short_value(difference.b)}")
    _print_verdicts(comparison, notes)
    print_operators(compared_operators(comparison))
    if found:
        _print_reproduction(found, comparison.b)
    notes.print()


def print_explanation(explanation: Explanation) -> None:
    notes = Notes()
    terminal.line(_explained(explanation), "bold")
    _print_sides(explanation, notes)
    _print_verdicts(explanation, notes)
    if explanation.differences:
        terminal.line("\nWhat differs, the likely causes first", "bold")
        print_differences(explanation.differences)
    else:
        terminal.line("\nNothing that was recorded differs.")
    print_operators(explanation.operators)
    print_functions(explanation)
    for remainder in explanation.unexplained:
        terminal.line(f"\nCarried from A to B on this machine: {label(remainder)}", "bold")
        panel = cause_table(explanation, remainder)
        rows = [
            replace(row, cells=[row.cells[0], row.cells[1] + notes.marks("untested", [row.remark]), *row.cells[2:]])
            for row in panel.rows
        ]
        terminal.table(replace(panel, rows=rows))
    for note in untestable_notes(explanation) if explanation.unexplained else ():
        terminal.line(note)
    notes.print()


def answer(document: Comparison | Explanation) -> str:
    judged = [each for case in document.cases for each in judged_of(case)]
    if not judged:
        return "The two sides have no case in common."
    a, b = _names(document.a, document.b)
    accepted = {name for case in document.cases if case.accepted for name, each in judged_of(case) if _is_worse(each)}
    changed = [entry for entry in judged if entry[1].verdict in _IN_ORDER[:4]]
    far = [name for name, each in judged if each.alarm == "far-slower" and name not in accepted]
    if far and not any(_is_worse(each) and name not in accepted for name, each in changed):
        said = f"{b} was far slower than {a} in every pair of {far[0]}, which is not proven yet"
    elif changed:
        name, worst = max(changed, key=lambda x: (_is_worse(x[1]), x[0] not in accepted, _size(x[1])))
        said = f"{b} is {measure_in_words(worst)} than {a} on {name}" + ", which is accepted" * (name in accepted)
    elif all(each.verdict == "same" for _, each in judged):
        limit = max(each.threshold for _, each in judged)
        where = f"on {judged[0][0]}" if len(judged) == 1 else f"in all {_how_many(len(judged), len(document.cases))}"
        return f"{b} is the same as {a}, within {limit * 100:g}%, {where}."
    elif len(judged) == 1:
        return f"There is no verdict on {judged[0][0]}: it is {judged[0][1].verdict}.".replace(
            "it is failed", "it failed"
        )
    else:
        said = f"No change from {a} to {b} is proven"
    verdicts = [each.verdict + " but accepted" * (name in accepted) for name, each in judged]
    return f"{said}." if len(judged) == 1 else f"{said} ({tally_of(verdicts, len(document.cases))})."


def tally_of(verdicts: Sequence[str], cases: int) -> str:
    counts = collections.Counter(sorted(verdicts, key=lambda each: (_IN_ORDER.index(each.split()[0]), each)))
    return f"{_how_many(len(verdicts), cases)}: " + ", ".join(f"{count} {each}" for each, count in counts.items())


def _how_many(verdicts: int, cases: int) -> str:
    return f"{verdicts} verdicts on " * (verdicts > cases) + counted(cases, "case")


def _is_worse(judged: MeasureVerdict) -> bool:
    return judged.verdict in _IN_ORDER[:2] or judged.alarm == "far-slower"


def _size(judged: MeasureVerdict) -> float:
    return abs(math.log(judged.ratio or 1))


def _names(a: Run, b: Run) -> tuple[str, str]:
    """Their versions, where nothing else tells them apart."""
    one, other = (build_title(run.build).partition(",")[0] for run in (a, b))
    is_plain = one != other and not any(run.build.commit_info or run.imported for run in (a, b))
    return (one, other) if is_plain else ("A", "B")


def _explained(explanation: Explanation) -> str:
    causes = [each for each in explanation.causes if each.share and each.verdict in ("slower", "faster")]
    said = answer(explanation).removesuffix(".")
    if causes:
        largest = max(causes, key=lambda each: each.share or 0)
        return f"{said}, and {factor_of(largest)} explains {largest.share:.0%} of the gap."
    count = len(explanation.differences)
    return f"{said}; {counted(count, 'recorded fact')} differ{'s' * (count == 1)}."


def _reproduced(found: Reproduction) -> str:
    figures = _FIGURES[found.figures] if found.same_hardware else "this is other hardware"
    return f"The software is {'not ' * bool(found.software)}identical, and {figures}."


def _print_reproduction(found: Reproduction, rebuilt: Run) -> None:
    terminal.line("\nA is the result, and B was rebuilt from it here.")
    if found.software:
        print_differences(found.software)
    else:
        hashed = sum(bool(library.sha256 and not library.system) for library in rebuilt.build.libraries)
        terminal.line(f"Its packages are the same{f', and so are the hashes of {hashed} libraries' * bool(hashed)}.")
    if found.system_libraries:
        names = ", ".join(difference.field.partition(".")[2] for difference in found.system_libraries)
        terminal.line(f"What no lock pins is not: {names}. --runtime docker with the same --base-image makes it so.")
    if not found.same_hardware:
        terminal.line("The ratios compare the two machines.")


def print_differences(differences: Sequence[Difference]) -> None:
    terminal.table(difference_table(differences), _MOST_DIFFERENCES)


def print_operators(changes: Sequence[OperatorChange]) -> None:
    for panel in operator_panels(changes):
        terminal.line(f"\nOperators, from one profile of each side: {panel.title}")
        terminal.table(panel, MOST_OPERATORS)


def _print_sides(document: Comparison | Explanation, notes: Notes) -> None:
    terminal.line()
    for name, run in (("A", document.a), ("B", document.b)):
        setup = f", as {run.setup}" * bool(" " in run.setup or run.imported)
        marks = notes.marks("warning", [*run.warnings, *document.warnings * (name == "B")])
        terminal.line(f"{name}: {build_title(run.build)}{setup}{marks}")


def _print_verdicts(document: Comparison | Explanation, notes: Notes) -> None:
    panel = verdict_table(document.cases)
    sides = [
        {(each.workload, str(each.params)): each.warnings for each in run.cases} for run in (document.a, document.b)
    ]
    judged = [(case, each) for case in document.cases for _, each in judged_of(case)]
    names, rows = without_shared_params([row.cells[0] for row in panel.rows]), []
    for (case, each), name, row in zip(judged, names, panel.rows, strict=True):
        _, said, ratio, a, b, memory = row.cells
        said += notes.marks(each.verdict, [each.reason, why_undecided(each)])
        said += notes.marks("warning", case.warnings)
        a += notes.marks("warning", sides[0].get((case.workload, str(case.params)), ()))
        b += notes.marks(
            "warning", sides[1].get((case.b_workload or case.workload, str(case.b_params or case.params)), ())
        )
        rows.append(replace(row, cells=[name, said, ratio, a, b, memory]))
    terminal.line()
    terminal.table(replace(panel, rows=rows))
    for at, line in enumerate(changes_not_judged(document.cases)):
        terminal.line("\n" * (not at) + line, "bold" * line.startswith("also"))
