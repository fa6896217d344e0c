"""The commands that say what there is to measure: list and matrix."""

import json
from collections.abc import Sequence
from pathlib import Path

from pinbench.build.targets import Target, all_targets
from pinbench.cluster.plan import Plan
from pinbench.cluster.plan_file import DEFAULT_PLAN
from pinbench.cluster.rows import build_matrix, measuring_matrix
from pinbench.report import Panel, Row, grouped, terminal
from pinbench.request.values import Grid, format_value
from pinbench.system.errors import UsageError
from pinbench.workloads import expand
from pinbench.workloads.built_in import BuiltIn
from pinbench.workloads.catalog import SUITES, built_in
from pinbench.workloads.graphs.workloads import GraphWorkload, OperatorWorkload


def list_suites(*, suites: Sequence[str], targets: str | None, as_json: bool) -> int:
    listed = {name: built_in(name) for name in suites} or SUITES
    known = list(all_targets(targets).values())
    if as_json:
        listing = {
            "kind": "list",
            "schema_version": 1,
            "targets": {target.name: [release.model_dump() for release in target.releases] for target in known},
            "suites": {name: {each.name: each.defaults for each in suite} for name, suite in listed.items()},
            "small": {name: {each.name: each.small for each in suite} for name, suite in listed.items()},
        }
        print(json.dumps(listing, indent=1))
        return 0
    for target in () if suites else known:
        _print_releases(target)
    for name, workloads in listed.items():
        _print_suite(name, workloads, known)
    return 0


def _print_releases(target: Target) -> None:
    rows = []
    for version, releases in grouped(target.releases, lambda release: release.version).items():
        commits = dict.fromkeys(release.commit[:7] for release in releases if release.commit)
        rows.append(Row([version, ", ".join(each.variant for each in releases), ", ".join(commits) or "not recorded"]))
    terminal.table(Panel([f"{target.name} release", "variants (default first)", "commit"], rows, 3))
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
