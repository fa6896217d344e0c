"""The commands that say what there is to measure: list and matrix."""

import json
from collections.abc import Sequence
from pathlib import Path

from pinbench.build.releases import offers
from pinbench.build.targets import Target, all_targets
from pinbench.cluster.plan import Plan
from pinbench.cluster.plan_file import DEFAULT_PLAN
from pinbench.cluster.rows import build_matrix, measuring_matrix
from pinbench.report import Panel, Row, grouped, terminal
from pinbench.request.values import Grid, format_value
from pinbench.system import progress
from pinbench.system.errors import TransientBuildError, UsageError
from pinbench.workloads import expand
from pinbench.workloads.built_in import BuiltIn
from pinbench.workloads.catalog import SUITES, built_in
from pinbench.workloads.graphs.workloads import GraphWorkload, OperatorWorkload


def list_suites(*, suites: Sequence[str], targets: str | None, as_json: bool) -> int:
    listed = {name: built_in(name) for name in suites} or SUITES
    known = list(all_targets(targets).values())
    unlocked = {} if suites and not as_json else _unlocked_releases(known)
    if as_json:
        listing = {
            "kind": "list",
            "schema_version": 1,
            "targets": {target.name: [release.model_dump() for release in target.releases] for target in known},
            "unlocked": unlocked,
            "suites": {name: {each.name: each.defaults for each in suite} for name, suite in listed.items()},
            "small": {name: {each.name: each.small for each in suite} for name, suite in listed.items()},
        }
        print(json.dumps(listing, indent=1))
        return 0
    for target in () if suites else known:
        _print_releases(target, unlocked.get(target.name, {}))
    for name, workloads in listed.items():
        _print_suite(name, workloads, known)
    return 0


def _unlocked_releases(targets: Sequence[Target]) -> dict[str, dict[str, list[str]]]:
    """For each target and variant."""
    found: dict[str, dict[str, list[str]]] = {}
    try:
        for target in targets:
            for name in (name for name, variant in target.file.variants.items() if variant.unlocked):
                usable = (each for each in offers(target, name) if not (each.is_withdrawn or each.is_locked))
                found.setdefault(target.name, {})[name] = [str(each.version) for each in usable]
    except TransientBuildError as error:
        progress.say(f"warning: Releases that have no lock are left out. {error}")
    return found


def _print_releases(target: Target, unlocked: dict[str, list[str]]) -> None:
    rows = []
    for version, releases in grouped(target.releases, lambda release: release.version).items():
        commits = dict.fromkeys(release.commit[:7] for release in releases if release.commit)
        rows.append(Row([version, ", ".join(each.variant for each in releases), ", ".join(commits) or "not recorded"]))
    if rows:
        terminal.table(Panel([f"{target.name} release", "variants (default first)", "commit"], rows, 3))
    for versions, variants in grouped(unlocked, lambda name: ", ".join(unlocked[name])).items():
        if versions:
            terminal.line(
                f"{', '.join(f'{target.name}:{name}' for name in variants)}, solved as of their dates: {versions}"
            )
    terminal.line()


def _print_suite(name: str, workloads: Sequence[BuiltIn], targets: Sequence[Target]) -> None:
    modules = {f"{workload.kind}.py" for workload in workloads}
    able = [each.name for each in targets if all((each.adapter / file).exists() for file in modules)]
    small = expand(workloads, {"size": ["small"]})
    counts = f"{len(expand(workloads, {}))} cases, or {len(small)} with --set size=small"
    terminal.line(f"{name}: {counts}, with adapters for {', '.join(able)}", "bold")
    headers = ["workload", "params", "small size", "parameters", "MACs"]
    terminal.table(Panel(headers, [Row(_row(each)) for each in workloads], 3))
    terminal.line()


def _row(workload: BuiltIn) -> list[str]:
    defaults, small = workload.defaults, workload.small
    changes = {name: values for name, values in (small or {}).items() if values != defaults[name]}
    sizes = ["", ""]
    if isinstance(workload, GraphWorkload) and not isinstance(workload, OperatorWorkload):
        sizes = [f"{workload.graph.parameters:,}", f"{workload.graph.macs:,}"]
    small_size = _assignments(changes) or ("the same" if small else "only by name")
    return [workload.name, _assignments(defaults), small_size, *sizes]


def _assignments(grid: Grid) -> str:
    return " ".join(f"{name}={','.join(map(format_value, values))}" for name, values in grid.items())


def matrix(*, file: Path | None, plan: Path | None, builds: bool) -> int:
    if file and plan and file != plan:
        raise UsageError(f"{file} and --plan {plan} name different plans. Give only one.")
    whole = Plan(file or plan or DEFAULT_PLAN)
    with whole.inside():
        print(json.dumps({"include": (build_matrix if builds else measuring_matrix)(whole.rows)}))
    return 0
