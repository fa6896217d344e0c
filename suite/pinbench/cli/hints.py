"""The command that a user most likely wants next."""

import dataclasses
import shlex
from pathlib import Path

from pinbench.report.figures import as_argument
from pinbench.request import Request, RunInFile
from pinbench.request.setup import ENV
from pinbench.results.bisection import Bisection
from pinbench.results.comparison import Comparison, Explanation
from pinbench.results.store import Document
from pinbench.stats.search import OUT_OF_TIME
from pinbench.system.units import format_wait, parse_duration

_MARGIN = 1.5


def next_command(document: Document, output: Path, request: Request | None) -> str:
    report = ["pinbench", "report", as_argument(str(output)), "-o"]
    if isinstance(document, Bisection):
        reasons = [x for case in document.cases for x in (case.reason or "", *(y.reason for y in case.open_ranges))]
        if document.command and (not document.complete or any(OUT_OF_TIME in each for each in reasons)):
            return document.command
        return shlex.join([*report, "issue.md" if document.culprits else "report.html"])
    found = None
    if request and isinstance(document, Comparison):
        found = _after_comparing(document, output, request)
    elif request and isinstance(document, Explanation) and document.differences and not request.test:
        found = typed(dataclasses.replace(request, test=True))
    return found or shlex.join([*report, "report.html"])


def typed(request: Request) -> str:
    """With its result files, which a document's own command leaves out."""
    files = [
        as_argument(f"{each.path}" + f"::{each.number}" * bool(each.number))
        for each in request.results
        if isinstance(each, RunInFile)
    ]
    words = shlex.split(request.command_line())
    return shlex.join([*words[:2], *files, *words[2:]])


def _after_comparing(comparison: Comparison, output: Path, request: Request) -> str | None:
    judged = [each for case in comparison.cases for each in case.judged]
    has_changed = any(each.verdict in ("slower", "larger", "faster", "smaller") for each in judged)
    if comparison.reproduction:
        sides = (as_argument(f"{output}::{side}") for side in "ab")
        return shlex.join(["pinbench", "explain", *sides, "--test"]) if has_changed else None
    more = sum(each.more_seconds or 0 for each in judged)
    is_slower = any(each.verdict in ("slower", "larger") for each in judged)
    if request.setups and not is_slower and (more or any(each.alarm == "unmeasured" for each in judged)):
        spent = sum(pair.seconds for each in judged for pair in each.pairs)
        seconds = max(_MARGIN * (spent + more), 2 * (request.budget or 0))
        return dataclasses.replace(request, budget=parse_duration(format_wait(seconds), "--budget")).command_line()
    if not has_changed or request.plan:
        return None
    name = "explain"
    if request.setups:
        a, b = request.setups
        are_refs = a.ref and b.ref and a.ref != b.ref and dataclasses.replace(a, ref=b.ref, own=b.own) == b
        name = "bisect" if are_refs or (a.target == b.target == ENV and a.variables == b.variables) else name
    return typed(dataclasses.replace(request, name=name, budget=None))
