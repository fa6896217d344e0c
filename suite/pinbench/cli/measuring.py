"""The commands that measure: what they print, and their exit status."""

import contextlib
import dataclasses
import datetime
import json
import re
import secrets
import shlex
import sys
from collections.abc import Collection, Sequence
from pathlib import Path

from pinbench.api import prepare
from pinbench.build.conda_releases import CondaRelease
from pinbench.build.listings import Listing
from pinbench.build.origins import EraSource, Source
from pinbench.build.pinning import Pinner
from pinbench.build.pythons import feature_release
from pinbench.build.resolve import Resolved
from pinbench.build.targets import Release
from pinbench.cli.hints import next_command, typed
from pinbench.measure.side import PlannedSide
from pinbench.report import terminal
from pinbench.report.printed.bisections import print_bisection
from pinbench.report.printed.comparisons import print_comparison, print_explanation
from pinbench.report.printed.runs import print_runs
from pinbench.request import Request
from pinbench.results import store
from pinbench.results.bisection import Bisection
from pinbench.results.comparison import Comparison, Explanation, is_broken
from pinbench.results.run import Run, Runs, runs_of
from pinbench.results.store import Document
from pinbench.system import progress
from pinbench.system.errors import PinbenchError


def measure(request: Request) -> int:
    name = request.plan.stem if request.plan else request.setups[0].build_name if request.setups else ""
    output = request.output or default_output(name if request.name == "run" else request.name)
    job = prepare(dataclasses.replace(request, output=output))
    if request.dry_run:
        _print_dry_run(job.sides, request.as_json)
        if job.preview:
            progress.say(job.preview)
        return 0
    try:
        document = job.run()
    except (KeyboardInterrupt, PinbenchError):
        if unfinished := job.session.so_far():
            progress.clear()
            progress.say("It is unfinished." + " The same command goes on from here." * job.session.can_resume)
            show(unfinished, output, request.as_json, request, is_finished=False)
        raise
    show(document, output, request.as_json, request)
    return PinbenchError.exit_status if _has_failed(document) else int(_says_no(document, request.fail_on))


def show(
    document: Document, output: Path, as_json: bool, request: Request | None = None, is_finished: bool = True
) -> None:
    progress.say(f"Result: {output}\n")
    if as_json:
        print(store.to_json(document), end="")
    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
        if isinstance(document, Run | Runs):
            print_runs(document)
        elif isinstance(document, Comparison):
            print_comparison(document)
        elif isinstance(document, Bisection):
            print_bisection(document)
        else:
            print_explanation(document)
        command = typed(request) if request and not is_finished else next_command(document, output, request)
        terminal.line(f"\nhint: {command}")


def _has_failed(document: Document) -> bool:
    if isinstance(document, Run | Runs):
        statuses = {case.status for run in runs_of(document) for case in run.cases}
        is_whole = all(run.complete for run in runs_of(document)) and not getattr(document, "failures", None)
        return "failed" in statuses or "ok" not in statuses or not is_whole
    verdicts = {case.verdict for case in document.cases}
    if isinstance(document, Comparison) and (found := document.reproduction):
        has_nothing = all(case.status != "ok" for case in document.b.cases)
        is_lost = "failed" in verdicts and found.figures == "differ"
        return has_nothing or is_lost or "incomparable" in verdicts or not document.complete
    is_empty = verdicts <= {"unsupported"} and not (isinstance(document, Explanation) and document.operators)
    judged = document.cases if isinstance(document, Bisection) else [x for case in document.cases for x in case.judged]
    is_empty &= all(each.verdict == "unsupported" for each in judged)
    return is_empty or any(is_broken(each.verdict, each.alarm) for each in judged)


def _says_no(document: Document, failing: Collection[str]) -> bool:
    if not isinstance(document, Comparison):
        return isinstance(document, Bisection) and document.outcome != "found"
    if found := document.reproduction:
        return bool(found.software or (found.same_hardware and found.figures == "differ"))
    judged = [each for case in document.cases if not case.accepted for each in case.judged]
    verdicts = {each.verdict for each in judged} | {each.worse for each in judged if each.alarm == "far-slower"}
    as_times = {"larger": "slower", "smaller": "faster"}
    return any(verdict in failing or as_times.get(verdict) in failing for verdict in verdicts)


def default_output(name: str) -> Path:
    readable = re.sub(r"[^\w.]+", "-", name)[:60].strip("-")
    return Path("results") / f"{datetime.datetime.now():%Y%m%d-%H%M%S}-{readable}-{secrets.token_hex(2)}.json"


def _print_dry_run(sides: Sequence[PlannedSide], as_json: bool) -> None:
    pinner = Pinner([side.resolved for side in sides])
    if as_json:
        setups = [_planned(side, pinner) for side in sides]
        print(json.dumps({"kind": "dry-run", "schema_version": 1, "setups": setups}, indent=1))
        return
    for side in sides:
        print_build_plan(side.resolved, pinner)
        terminal.line(f"  threads: {side.settings.threads}, on CPUs {','.join(map(str, side.settings.cpus))}")
        modes = (f"{name}={value}" for name, value in side.settings.modes.items())
        terminal.line(f"  settings: {', '.join([f'device {side.settings.device}', *modes])}")
        for task in side.known_tasks:
            terminal.line(f"  case: {task.label}" + (f"; unsupported: {task.refusal}" if task.refusal else ""))
        for folder in side.selection.unlisted:
            terminal.line(f"  cases: those of {folder.path}, which only the build can list")


def print_build_plan(resolved: Resolved, pinner: Pinner) -> None:
    terminal.line(resolved.setup.recorded(), "bold")
    for name, value in _build_plan(resolved, pinner).items():
        terminal.line(f"  {name}: {value}")


def _build_plan(resolved: Resolved, pinner: Pinner) -> dict[str, str]:
    origin = resolved.origin
    if not origin:
        return {"build": "none; measured as it is, and recorded as unpinned"}
    python = pinner.python(resolved)
    facts: dict[str, str | None]
    if isinstance(origin, Source):
        tree = origin.tree
        facts = {
            "build": f"compiled from {tree.sdist.file if tree.sdist else tree.location}",
            "commit": tree.commit,
            "uncommitted changes": tree.diff_sha256,
            "era": origin.era.name if isinstance(origin, EraSource) else None,
            "flags": shlex.join(f"{name}={value}" for name, value in origin.flags.items()),
            "patches": ", ".join(patch.name for patch in origin.patches),
        }
    elif isinstance(origin, Release):
        facts = {
            "build": origin.wheel.file if origin.wheel else f"conda-forge's {origin.version}",
            "commit": origin.commit,
        }
    elif isinstance(origin, Listing):
        count = len(origin.conda) + len(origin.lock.on(feature_release(python)).wanted(resolved.extras))
        packages = f"the {count} packages of {origin.lock.file}" if count else "the packages that --with names"
        facts = {"build": f"{packages}, and what they need"}
    elif isinstance(origin, CondaRelease):
        facts = {"build": f"conda-forge's {origin.version}, solved as of {origin.dates[feature_release(python)]}"}
    else:
        wheel = origin.wheel_file(python)
        facts = {"build": wheel.filename if wheel else None}
    return {name: value for name, value in (facts | {"variant": resolved.variant, "python": python}).items() if value}


def _planned(side: PlannedSide, pinner: Pinner) -> dict[str, object]:
    cases = [{"workload": task.workload.name, "params": task.params} for task in side.known_tasks]
    return {"setup": side.resolved.setup.recorded(), **_build_plan(side.resolved, pinner), "cases": cases}
