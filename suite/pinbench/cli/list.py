"""`pinbench list`."""

import json
from collections.abc import Sequence

from pinbench.builds.targets import Target, all_targets
from pinbench.report import terminal
from pinbench.workloads.built_in import BuiltIn
from pinbench.workloads.cases import expand
from pinbench.workloads.catalog import SUITES, built_in
from pinbench.workloads.graphs.workloads import GraphWorkload, Operator
from pinbench.workloads.workload import Grid, format_value


def main(*, suites: Sequence[str], targets: str | None, as_json: bool) -> int:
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
    for version in dict.fromkeys(release.version for release in target.releases):
        releases = [release for release in target.releases if release.version == version]
        commits = dict.fromkeys(release.commit[:7] for release in releases if release.commit)
        rows.append(
            [
                version,
                ", ".join(release.variant for release in releases),
                ", ".join(commits) or "not recorded",
            ]
        )
    terminal.table([f"{target.name} release", "variants (default first)", "commit"], rows, left_columns=3)
    terminal.line()


def _print_suite(name: str, workloads: Sequence[BuiltIn], targets: Sequence[Target]) -> None:
    modules = {f"{workload.kind}.py" for workload in workloads}
    able = [each.name for each in targets if all((each.adapter / file).exists() for file in modules)]
    small = expand(workloads, {"size": ["small"]})
    counts = f"{len(expand(workloads, {}))} cases, or {len(small)} with --set size=small"
    terminal.line(f"{name}: {counts}, with adapters for {', '.join(able)}", "bold")
    headers = ["workload", "params", "small size", "parameters", "MACs"]
    terminal.table(headers, map(_row, workloads), left_columns=3)
    terminal.line()


def _row(workload: BuiltIn) -> list[str]:
    defaults, small = workload.defaults, workload.small
    changes = {name: values for name, values in (small or {}).items() if values != defaults[name]}
    graph = workload.graph if isinstance(workload, GraphWorkload) and not isinstance(workload, Operator) else None
    sizes = [f"{graph.parameters:,}", f"{graph.macs:,}"] if graph else ["", ""]
    return [
        workload.name,
        _assignments(defaults),
        _assignments(changes) or ("the same" if small else "only by name"),
        *sizes,
    ]


def _assignments(grid: Grid) -> str:
    return " ".join(f"{name}={','.join(map(format_value, values))}" for name, values in grid.items())
