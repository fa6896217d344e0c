"""Reading the numbers that other programs printed, and making a run of them. What nobody says stays None."""

import gzip
import importlib.metadata
import io
import statistics
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import BinaryIO

from pinbench.build.requirements import is_release_number
from pinbench.importers.anonymous import anonymise
from pinbench.importers.grids import read_grids
from pinbench.importers.json_files import PROGRAMS, json_text, may_hold_json, read_json
from pinbench.importers.llama_bench import read_llama_tables
from pinbench.importers.logs import read_convnet_log, read_scores, read_speeds
from pinbench.importers.mxnet_tables import read_profiles, read_sparse_tables
from pinbench.importers.sheet import Entry, Hints, Sheet, number_repeats
from pinbench.importers.text import read_lines
from pinbench.request.setup import Setup
from pinbench.request.values import format_value
from pinbench.results.environment import Build, Cpu, Gpu, Hardware, RuntimeInfo
from pinbench.results.run import Case, Definition, Import, ImportedDefinition, Params, Run, Settings
from pinbench.system.errors import UsageError, nearest
from pinbench.system.files import value_hash
from pinbench.system.privacy import scrub, scrub_variables
from pinbench.workloads import MOST_CASES, Task, Workload
from pinbench.workloads.catalog import SUITES

LARGEST_BYTES = 100 * 1024 * 1024
_READERS = (read_scores, read_speeds, read_convnet_log, read_sparse_tables, read_profiles, read_grids)
_FORMATS = (
    "benchmark_score.py logs, training logs with Speed lines, MXNet's profiler tables and sparse benchmarks, "
    f"convnet-benchmarks logs, llama-bench's table, tables with a heading Batch or Network, and the JSON of {PROGRAMS}"
)

# The built-in workloads that were defined after these programs' own.
_ORIGINALS = {each.name: each for suite in ("inference", "convnets", "layers") for each in SUITES[suite]}
_MOST_SPREAD = 1.25
_BARE_VGG = (
    "A heading VGG does not say which: MXNet's had 11 layers until December 2017, and 16 since. Write VGG-11 or VGG-16."
)


def read_bounded(stream: BinaryIO | gzip.GzipFile) -> bytes:
    content = stream.read(LARGEST_BYTES + 1)
    if len(content) > LARGEST_BYTES:
        raise UsageError(f"It is over {LARGEST_BYTES >> 20} MB, the limit for an import. Cut out the part that counts.")
    return content


def read_sheet(content: bytes, hints: Hints) -> Sheet:
    if content.startswith(b"\x1f\x8b"):
        try:
            content = read_bounded(gzip.GzipFile(fileobj=io.BytesIO(content)))
        except (OSError, EOFError, zlib.error) as error:
            raise UsageError(f"It is a damaged gzip file: {error}. Copy it again.") from None
    is_json = content[:100].lstrip(b" \t\r\n\0\xef\xbb\xbf\xff\xfe").startswith(b"{")
    text = json_text(content) if is_json or may_hold_json(content) else ""
    if sheet := read_json(text):
        if "t/s |" in text:
            sheet.warnings.append("It holds a table of llama-bench beside its JSON. Only the JSON was read.")
        return _of_harness(sheet, text)
    if is_json and text.rstrip().endswith("}"):
        raise UsageError(f"It is JSON, and no result of {PROGRAMS}. pinbench's own results need no import.")
    return _read_printed(content, hints)


def _of_harness(sheet: Sheet, source: str) -> Sheet:
    if len(sheet.entries) > MOST_CASES:
        raise UsageError(f"It has over {MOST_CASES:,} cases, which is the limit. Split it.")
    anonymise(sheet, source)
    number_repeats(sheet)
    return sheet


def _read_printed(content: bytes, hints: Hints) -> Sheet:
    lines = read_lines(content)
    sheets = [sheet for reader in _READERS if (sheet := reader(lines, hints))]
    if llama := read_llama_tables(lines, hints):
        sheets.append(_of_harness(llama, "\n".join(line.text for line in lines)))
    if not (sheets and sheets[0].entries):
        raise UsageError(f"It holds no figure that pinbench knows. It reads {_FORMATS}.")
    if len(sheets) > 1:
        raise UsageError(f"It holds both a {sheets[0].format} and a {sheets[1].format}. Import each on its own.")
    return sheets[0]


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
    modes = _shared_settings(entries)
    threads = modes.pop("threads") if modes.get("threads", "").isdecimal() else None
    _check_supplied(entries, supplied)
    groups: dict[str, list[Entry]] = {}
    for entry in entries:
        entry.workload = supplied.workload or entry.workload
        entry.params = entry.params | supplied.params
        groups.setdefault(entry.key, []).append(entry)
    if len(groups) > MOST_CASES:
        raise UsageError(f"It has over {MOST_CASES:,} cases, which is the limit. Split it.")
    cases = [_case(group, len(series) > 1, supplied.peak_gflops) for group in groups.values()]
    setup, facts = supplied.setup, sheet.facts | _shared_facts(entries)
    devices = {sheet.devices.get(name, sheet.devices.get(None, facts.get("device"))) for name in series}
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
        build=_build(sheet, facts, supplied, is_scipys=series == ["scipy"]),
        runtime=RuntimeInfo(kind=None),
        hardware=Hardware.model_validate(dict.fromkeys(Hardware.model_fields) | machine),
        settings=Settings(
            device=(setup and setup.options.device) or (devices.pop() if len(devices) == 1 else None),
            threads=supplied.threads or int(threads or 0) or None,
            cpus=[],
            variables=scrub_variables(sheet.variables | (setup.variables if setup else {})),
            modes=modes,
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


def _shared_facts(entries: Sequence[Entry]) -> dict[str, str]:
    return dict(set.intersection(*(set(entry.facts.items()) for entry in entries)))


def _shared_settings(entries: Sequence[Entry]) -> dict[str, str]:
    """Those that are worth stating. Any that differ move to the params, to keep their cases apart."""
    first = entries[0]
    shared = {name for name, value in first.settings.items() if all(e.settings.get(name) == value for e in entries)}
    for entry in entries:
        entry.params = entry.params | {name: value for name, value in entry.settings.items() if name not in shared}
    return {name: str(value) for name, value in first.settings.items() if name in shared - first.defaults}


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


def _repeat_warnings(group: Sequence[Entry]) -> list[str]:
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


def _build(sheet: Sheet, facts: dict[str, str], supplied: Supplied, is_scipys: bool) -> Build:
    setup, ref = supplied.setup, supplied.ref
    return Build(
        target=setup.target if setup else "scipy" if is_scipys else facts.get("target"),
        variant=setup.variant if setup else None,
        version=ref if is_release_number(ref) else None,
        commit=ref if ref and not is_release_number(ref) else facts.get("commit"),
        dirty="dirty" in facts,
        pinned=False,
        flags=scrub_variables(setup.options.flag) if setup else {},
        python=facts.get("python"),
        libraries=[],
        packages=sheet.packages,
        recipe=None,
    )


def _original(entry: Entry) -> Workload | None:
    """The built-in workload that it measured, if it gives all of that one's params."""
    workload = _ORIGINALS.get(entry.workload)
    return workload if workload and entry.params.keys() == workload.defaults.keys() else None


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
        interval=first.interval if len(group) == 1 else None,
        items=first.items if seconds else None,
        throughput=first.items / seconds if first.items and seconds else None,
        gflops=gflops,
        peak_share=gflops / peak_gflops if gflops and peak_gflops else None,
        profile=operators or None,
        peak_memory_bytes=None,
        replicates=[],
        readings=[entry.reading for entry in group if entry.reading],
        warnings=[*_repeat_warnings(group), *(cause for _, cause in problems)] if seconds else [],
        error=None if seconds else problems[0][1],
        log=None,
    )
