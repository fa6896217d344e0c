"""Which case of one side is compared with which of the other."""

import json
from collections.abc import Iterator, Sequence

from pinbench.results.run import CodeDefinition, Definition, DescribedDefinition, GraphDefinition, Params, SourceFile
from pinbench.workloads.workload import case_label

MORE_DEVICES_MORE_WORK = (
    "`batch` is for each device, so the side with more devices trains on more samples in an iteration. "
    "Give both the same work with --set epoch_size=N."
)
Key = tuple[str, Params]
Sources = dict[str, dict[str, SourceFile]]


def match_cases(a: Sequence[Key], b: Sequence[Key]) -> list[tuple[int, int]]:
    """Positions in the two lists. A param with no value in common is the experiment, and its values go in order."""
    values = [_values(a), _values(b)]
    experiment = {name for name in values[0].keys() & values[1].keys() if values[0][name].isdisjoint(values[1][name])}
    groups: dict[str, tuple[list[int], list[int]]] = {}
    for side, keys in enumerate((a, b)):
        for position, (workload, params) in enumerate(keys):
            shared = {name: value for name, value in params.items() if (workload, name) not in experiment}
            groups.setdefault(json.dumps([workload, shared], sort_keys=True), ([], []))[side].append(position)
    matches: list[tuple[int, int]] = []
    for left, right in groups.values():
        if 1 in (len(left), len(right)):
            matches += [(one, other) for one in left for other in right]
        else:
            matches += zip(left, right, strict=False)
    return matches


def unmatched_notes(a: Sequence[Key], b: Sequence[Key], matches: Sequence[tuple[int, int]]) -> Iterator[str]:
    for side, (name, keys) in enumerate((("A", a), ("B", b))):
        matched = {match[side] for match in matches}
        labels = [case_label(*key) for position, key in enumerate(keys) if position not in matched]
        if labels:
            more = f" and {len(labels) - 3} more" if len(labels) > 3 else ""
            yield f"Only {name} has {', '.join(labels[:3])}{more}, so there is nothing to compare that with."


def work_difference(
    a: Definition, b: Definition, a_sources: Sources, b_sources: Sources, names: Sequence[str] = ()
) -> str:
    """For two definitions that are known to differ."""
    found = []
    if isinstance(a, GraphDefinition) and isinstance(b, GraphDefinition):
        counts = [{"parameters": each.parameters, "multiply-adds": each.macs} for each in (a, b)]
        for count, each in zip(counts, (a, b), strict=True):
            count |= {f"{kind} layers": each.layers.get(kind, 0) for kind in sorted(a.layers.keys() | b.layers.keys())}
        found = [
            f"{name} {one:,} against {counts[1][name]:,}" for name, one in counts[0].items() if one != counts[1][name]
        ]
    elif isinstance(a, CodeDefinition) and isinstance(b, CodeDefinition):
        files = [a_sources.get(a.sources, {}), b_sources.get(b.sources, {})]
        found = [path for path in sorted(files[0].keys() | files[1].keys()) if files[0].get(path) != files[1].get(path)]
        found += [name for name in ("entry", "data", "metric", "metric_unit") if getattr(a, name) != getattr(b, name)]
    elif isinstance(a, DescribedDefinition) and isinstance(b, DescribedDefinition):
        found = [name for name in ("description", "data") if getattr(a, name) != getattr(b, name)]
    elif "imported" in (a.kind, b.kind):
        found = ["an imported log names its work, and does not show it to be the same"]
    if len(set(names)) > 1:
        found.insert(0, " against ".join(name.partition("/")[2].upper() for name in names))
    return f"The two sides did different work: {'; '.join(found[:6]) or 'its fingerprint changed'}."


def _values(keys: Sequence[Key]) -> dict[tuple[str, str], set[str]]:
    values: dict[tuple[str, str], set[str]] = {}
    for workload, params in keys:
        for name, value in params.items():
            values.setdefault((workload, name), set()).add(json.dumps(value))
    return values
