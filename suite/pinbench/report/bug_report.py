"""A bisection as a bug report: all that a maintainer needs to see the change again."""

from collections.abc import Iterator, Sequence

from pinbench.report import Panel, Row, grouped
from pinbench.report.bisections import name_of_ends, named, remainder_lines, remarks
from pinbench.report.cells import label, ratio_with_interval, short_hashes
from pinbench.report.figures import machine_facts
from pinbench.report.functions import function_table
from pinbench.report.markup import block, code, table, text
from pinbench.request.values import measure_label
from pinbench.results.bisection import Bisection, Culprit
from pinbench.results.comparison import is_time
from pinbench.results.run import CodeDefinition
from pinbench.system.units import ratio_in_words

_MOST_CODE_BYTES = 20_000
_MOST_ROWS = 8


def bug_report(bisection: Bisection) -> Iterator[str]:
    """Cases that blame the same step share a section."""
    for own in grouped(bisection.culprits, lambda each: (each.package, each.submodule, *each.candidates)).values():
        yield from _section(own, name_of_ends(bisection))
    yield from _workload(bisection)
    yield from ("### Machine", "", *(f"- {name}: {text(fact)}" for name, fact in _facts(bisection).items() if fact))
    notes = [
        *["The search is unfinished."] * (not bisection.complete),
        *(line.removeprefix("note: ") for case in bisection.cases for line, _ in remainder_lines(case)),
        *bisection.warnings,
    ]
    yield from ("", "### Limits", "", *(f"- {text(note)}" for note in notes)) if notes else ()


def _section(culprits: Sequence[Culprit], name: str) -> Iterator[str]:
    first = culprits[0]
    refs = [named(first, ref) for ref in first.candidates]
    blamed = name * (not first.package) + (" or ".join(refs) if len(refs) < 3 else f"One of {refs[0]} to {refs[-1]}")
    change = ratio_in_words(first.own_ratio, is_time(first.measure))
    title = f"{blamed} is {change} than {short_hashes(first.before)}" + ", and NEW lacks it" * first.is_lacked
    yield from (f"## {text(title)}", "")
    yield from (
        f"- {code(ref)} {text(subject)}" for ref, subject in zip(first.candidates, first.subjects, strict=False)
    )
    yield from (f"- {text(remark)}" for remark in remarks(first))
    rows = [
        Row(
            [
                measure_label(label(each), each.measure),
                ratio_with_interval(each.ratio, each.interval),
                str(each.confirming_pairs or ""),
            ]
        )
        for each in culprits
    ]
    yield from table(Panel(["case", "new over old (99% interval)", "pairs of fresh processes"], rows))
    if first.functions:
        profiled = f"From a profile of {text(first.functions_of or first.workload)}. A is old, and B is new."
        yield from ("", "### Where it changed", "", profiled)
        yield from table(function_table(first.functions[:_MOST_ROWS]))
    yield from ("", "### To reproduce", "", block(first.standalone_command or first.command, "sh"), "")


def _workload(bisection: Bisection) -> Iterator[str]:
    definitions = {each.workload: bisection.definitions.get(each.workload) for each in bisection.culprits}
    own = [each for each in definitions.values() if isinstance(each, CodeDefinition)]
    files = {path: file for each in own for path, file in bisection.sources.get(each.sources, {}).items()}
    yield from ("### Workload", "", ", ".join(map(code, definitions)), "")
    room = _MOST_CODE_BYTES
    for path, file in list(files.items())[:_MOST_ROWS]:
        if file.text is not None and (room := room - len(file.text)) >= 0:
            yield from (f"{code(path)}:", "", block(file.text, "python" * path.endswith(".py")), "")
        else:
            yield from (f"{code(path)} is not shown, so attach it. Its SHA-256 is {code(file.sha256)}.", "")
    if len(files) > _MOST_ROWS:
        yield from (f"It has {len(files) - _MOST_ROWS:,} more files, which the result's `sources` lists.", "")


def _facts(bisection: Bisection) -> dict[str, str | None]:
    shown = bisection.culprits[0].visits or ()
    pythons = dict.fromkeys(each.build.python or "" for each in bisection.visits if each.build and each.ref in shown)
    return machine_facts(bisection.hardware, bisection.settings, bisection.runtime) | {
        "Python": " and ".join(pythons),
        "Measured": f"{bisection.started:%Y-%m-%d}, by pinbench {bisection.pinbench_version}",
    }
