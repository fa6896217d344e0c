"""From what a reader found, and what the user adds, to a run. What neither says stays None."""

import importlib.metadata
import json
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

from pinbench.builds.releases import is_release_number
from pinbench.builds.setup import Setup
from pinbench.formats.sheet import Entry, Sheet
from pinbench.results.build import Build, RuntimeInfo
from pinbench.results.hardware import Cpu, Gpu, Hardware
from pinbench.results.run import Case, Definition, Import, ImportedDefinition, Params, Run, Settings
from pinbench.system.errors import UsageError, nearest
from pinbench.system.files import value_hash
from pinbench.system.privacy import scrub, scrub_variables
from pinbench.workloads.cases import MOST_CASES
from pinbench.workloads.catalog import SUITES
from pinbench.workloads.graphs.workloads import GraphWorkload
from pinbench.workloads.workload import Task, format_value

# The built-in workloads that were defined after these programs' own.
_ORIGINALS = {each.name: each for suite in ("inference", "convnets", "layers") for each in SUITES[suite]}
_MOST_SPREAD = 1.25
_BARE_VGG = (
    "A heading VGG does not say which: MXNet's had 11 layers until December 2017, and 16 since. Write VGG-11 or VGG-16."
)


@dataclass(frozen=True)
class Supplied:
    """What a log lacks."""

    setup: Setup | None = None
    ref: str | None = None
    cpu: str | None = None
    gpu: str | None = None
    threads: int | None = None
    peak_gflops: float | None = None
    workload: str | None = None
    params: Params = field(default_factory=dict)
    only: str | None = None


def imported_run(sheet: Sheet, origin: Import, supplied: Supplied) -> Run:
    entries, series = _chosen(sheet.entries, supplied.only)
    _check_supplied(entries, supplied)
    groups: dict[str, list[Entry]] = {}
    for entry in entries:
        entry.workload = supplied.workload or entry.workload
        entry.params = entry.params | supplied.params
        groups.setdefault(json.dumps([entry.workload, entry.params, entry.series]), []).append(entry)
    if len(groups) > MOST_CASES:
        raise UsageError(f"It has over {MOST_CASES:,} cases, which is the limit. Split it.")
    cases = [_case(group, len(series) > 1, supplied.peak_gflops) for group in groups.values()]
    devices = {sheet.devices.get(name, sheet.devices.get(None)) for name in series}
    setup, facts = supplied.setup, sheet.facts
    gpu = supplied.gpu or facts.get("gpu")
    cpu = {"model": supplied.cpu or facts.get("cpu"), "architecture": facts.get("architecture")}
    machine = {
        "cpu": dict.fromkeys(Cpu.model_fields) | {"features": [], "caches": []} | cpu,
        "numa": [],
        "gpus": [Gpu(model=gpu, memory_bytes=None, driver=None)] if gpu else [],
    }
    return Run(
        kind="run",
        schema_version=1,
        pinbench_version=importlib.metadata.version("pinbench"),
        imported=origin,
        started=None,
        complete=True,
        setup=setup.recorded() if setup else supplied.only or origin.file or "pasted",
        build=_build(sheet, supplied, is_scipys=series == ["scipy"]),
        runtime=RuntimeInfo(kind=None),
        hardware=Hardware.model_validate(dict.fromkeys(Hardware.model_fields) | machine),
        settings=Settings(
            device=(setup and setup.options.device) or (devices.pop() if len(devices) == 1 else None),
            threads=supplied.threads,
            cpus=[],
            variables=scrub_variables(sheet.variables | (setup.variables if setup else {})),
        ),
        peak_gflops=supplied.peak_gflops,
        definitions={entry.workload: _definition(entry, sheet.format) for entry in entries},
        cases=cases,
        warnings=list(map(scrub, sheet.warnings))
        + [_BARE_VGG] * any(each.workload == "inference/vgg" for each in cases),
    )


def _chosen(entries: list[Entry], only: str | None) -> tuple[list[Entry], list[str | None]]:
    series = list(dict.fromkeys(entry.series for entry in entries))
    if only is None:
        return entries, series
    for name in series:
        if name and name.casefold() == only.casefold():
            return [entry for entry in entries if entry.series == name], [name]
    advice = nearest(only, filter(None, series)) if any(series) else "Leave out --only."
    raise UsageError(f"It has no series {only!r}. {advice}")


def _check_supplied(entries: Sequence[Entry], supplied: Supplied) -> None:
    """An option adds to what the file says. It never makes two cases one."""
    names = list(dict.fromkeys(entry.workload for entry in entries))
    if supplied.workload and len(names) > 1:
        raise UsageError(f"-w gives the work one name, and it holds both {names[0]} and {names[1]}. Leave out -w.")
    for name, value in supplied.params.items():
        stated = {format_value(entry.params[name]) for entry in entries if name in entry.params}
        # Where a file names no dtype, its float32 is only assumed.
        if stated - {format_value(value)} and (name, stated) != ("dtype", {"float32"}):
            raise UsageError(f"It gives {name} as {', '.join(sorted(stated)[:4])}. Leave out --set {name}.")


def _repeats(group: Sequence[Entry]) -> list[str]:
    """Figures with a label are the steps of one run. Any others may come from different runs."""
    timed = [(each.seconds, each.line) for each in group if each.seconds and each.reading and not each.reading.label]
    if len(timed) < 2:
        return []
    (least, one), (most, other) = min(timed), max(timed)
    if most > least * _MOST_SPREAD:
        raise UsageError(
            f"Lines {min(one, other)} and {max(one, other)} both give {group[0].workload} with the same params, "
            f"{most / least:.2f}× apart. Import each run on its own."
        )
    return [f"It is repeated. This is the mean of {len(timed)} figures, up to {most / least - 1:.0%} apart."]


def _build(sheet: Sheet, supplied: Supplied, is_scipys: bool) -> Build:
    setup, facts, ref = supplied.setup, sheet.facts, supplied.ref
    return Build(
        target=setup.target if setup else "scipy" if is_scipys else facts.get("target"),
        variant=setup.variant if setup else None,
        version=ref if is_release_number(ref) else None,
        commit=ref if ref and not is_release_number(ref) else facts.get("commit"),
        pinned=False,
        flags=scrub_variables(dict(flag.partition("=")[::2] for flag in setup.options.flag)) if setup else {},
        python=facts.get("python"),
        libraries=[],
        packages=sheet.packages,
        recipe=None,
    )


def _original(entry: Entry) -> GraphWorkload | None:
    workload = _ORIGINALS.get(entry.workload)
    is_whole = isinstance(workload, GraphWorkload) and entry.params.keys() == workload.defaults.keys()
    return workload if is_whole and isinstance(workload, GraphWorkload) else None


def _definition(entry: Entry, source: str) -> Definition:
    if workload := _original(entry):
        return workload.definition
    return ImportedDefinition(kind="imported", identity=entry.identity, description=f"Named by the imported {source}")


def _case(group: Sequence[Entry], has_series: bool, peak_gflops: float | None) -> Case:
    """The mean time counts, so that a log's speed is its work over the time that it took."""
    first = group[0]
    times = [seconds for entry in group if (seconds := entry.seconds)]
    seconds, workload = statistics.fmean(times) if times else None, _original(first)
    flops = workload.flops(first.params, first.items or 0) if workload else first.flops
    gflops = flops / seconds / 1e9 if flops and seconds else None
    problems = list(dict.fromkeys(entry.problem for entry in group if entry.problem))
    named = first.identity and value_hash([first.identity, first.params])
    operators = sorted((entry.profile for entry in group if entry.profile), key=lambda operator: -operator.seconds)
    return Case(
        workload=first.workload,
        params=first.params | ({"series": first.series} if has_series else {}),
        fingerprint=Task(workload, first.params).fingerprint if workload else named,
        status="ok" if seconds else problems[0][0],
        seconds=seconds,
        interval=None,
        items=first.items if seconds else None,
        throughput=first.items / seconds if first.items and seconds else None,
        gflops=gflops,
        peak_share=gflops / peak_gflops if gflops and peak_gflops else None,
        profile=operators or None,
        peak_memory_bytes=None,
        replicates=[],
        readings=[entry.reading for entry in group if entry.reading],
        warnings=[*_repeats(group), *(cause for _, cause in problems)] if seconds else [],
        error=None if seconds else problems[0][1],
        log=None,
    )
