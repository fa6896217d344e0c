"""The little that a report keeps of each run, so that thousands fit in memory: its figures and their provenance."""

import datetime
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pinbench.build.requirements import as_version
from pinbench.report import Facts, Key, Provenance, grouped
from pinbench.report.cells import build_title, library_names, notable, rate_cell
from pinbench.request.values import case_label
from pinbench.results.environment import Build, CommitInfo, Hardware, RuntimeInfo
from pinbench.results.run import Case, Import, Interval, Params, Run, Settings
from pinbench.system.files import file_hash, value_hash

UNKNOWN_MACHINE = "unknown hardware"
_REF = re.compile(r"""^((?:\w+=(?:'[^']*'|"'"|[^\s'])*\s+)*[\w.:-]+)@\S+""")
MOST_BUILDS_SHOWN = 4
_NEVER = datetime.datetime.min.replace(tzinfo=datetime.UTC)


def run_origin(run: Run, file: str, side: str | None = None) -> Provenance:
    """`file` is as `reproduce` takes it."""
    facts = {
        "File": file,
        "Setup": run.setup,
        "Measured": f"{run.started:%Y-%m-%d %H:%M} UTC, by pinbench {run.pinbench_version}" if run.started else None,
        "Imported": _source(run.imported) if run.imported else None,
        **build_facts(run.build),
        **machine_facts(run.hardware, run.settings, run.runtime),
        "Warnings": "\n".join(_warnings(run)),
        "To reproduce": _limit_of_reproducing(run),
    }
    commands = [shlex.join(["pinbench", "reproduce", as_argument(file)])] if run.build.recipe else []
    if run.imported and (source := _file_here(run.imported)):
        commands = [shlex.join(["pinbench", "import", as_argument(source), *run.imported.options])]
    return Provenance(f"{side}: " * bool(side) + build_title(run.build), stated(facts), tuple(commands))


def _warnings(run: Run) -> tuple[str, ...]:
    return tuple(map(sys.intern, [*run.warnings, *["The run is unfinished."] * (not run.complete)]))


def _source(imported: Import) -> str:
    options = f", read with {shlex.join(imported.options)}" * bool(imported.options)
    return f"{imported.format}, from {imported.file or 'a paste'} with the SHA-256 {imported.sha256}{options}"


def _file_here(imported: Import) -> str | None:
    """An import keeps its file's name and not its folder, so a command can only find it in the current one."""
    name = imported.file
    is_here = name and os.path.isfile(name) and os.access(name, os.R_OK) and file_hash(Path(name)) == imported.sha256
    return name if is_here else None


def _limit_of_reproducing(run: Run) -> str | None:
    if run.imported:
        return "Another program measured it, so pinbench cannot measure it again."
    return None if run.build.recipe else "It has no lock, so it cannot be rebuilt."


def build_facts(build: Build) -> dict[str, str | None]:
    info = build.commit_info
    return {
        "Commit": build.commit,
        "Subject": f"{info.subject} ({info.committed:%Y-%m-%d})" if info else None,
        "Repository": build.repository,
        "Build hash": build.recipe.digest if build.recipe else None,
        "Python": build.python,
        "Libraries": ", ".join(dict.fromkeys(library_names(build))),
        "Build flags": _assignments(build.flags),
    }


def machine_facts(hardware: Hardware, settings: Settings, runtime: RuntimeInfo) -> dict[str, str | None]:
    chosen = {"device": settings.device, "threads": settings.threads, "cpus": ",".join(map(str, settings.cpus))}
    return {
        "Hardware": machine_name(hardware, settings),
        "CPU": hardware.cpu.signature,
        "Runtime": " ".join(filter(None, (runtime.kind, runtime.image, runtime.image_id))),
        "Settings": _assignments({name: str(value) for name, value in chosen.items() if value} | settings.modes),
        "Variables": _assignments(settings.variables),
    }


def machine_name(hardware: Hardware, settings: Settings) -> str:
    """A virtual machine's model name often hides which CPU it is, so this has the model's number too."""
    cpu = hardware.cpu
    numbers = [word for word in (cpu.signature or "").split() if word.isdecimal()]
    parts = [
        *(gpu.model for gpu in hardware.gpus if settings.is_gpu),
        cpu.model and cpu.model + f" ({'/'.join(numbers)})" * bool(numbers),
        cpu.cores and f"{cpu.cores} core{'s' * (cpu.cores > 1)}",
    ]
    return ", ".join(part for part in parts if part) or UNKNOWN_MACHINE


def stated(facts: Mapping[str, str | None]) -> Facts:
    """Thousands of runs repeat most of their facts."""
    return tuple((name, sys.intern(value)) for name, value in facts.items() if value)


def as_argument(file: str) -> str:
    return f"./{file}" if file.startswith("-") and file != "-" else file


def _assignments(values: dict[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items())


@dataclass(frozen=True, slots=True)
class Series:
    """What stays the same along a history."""

    setup: str
    """Without its ref."""
    circumstances: Facts


@dataclass(frozen=True, slots=True, eq=False)
class RunSummary:
    """One run."""

    file: str
    origin: Provenance
    series: Series
    machine: str
    ref: str
    version: str | None
    commit_info: CommitInfo | None
    recipe: str | None
    surroundings: str | None
    """A hash of the recipe, apart from the framework's own code."""
    started: datetime.datetime | None
    is_imported: bool
    warnings: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Figure:
    """One case of a run."""

    summary: RunSummary
    workload: str
    params: Params
    label: str
    identity: str | None
    fingerprint: str | None
    status: str
    seconds: float | None
    mean_seconds: float | None
    """For a history, whose older results hold medians."""
    may_have_skipped_work: bool
    interval: Interval | None
    figure_text: str | None
    items: int | None
    facts: Facts
    remark: str | None

    @property
    def rate(self) -> tuple[float, float | None, float | None] | None:
        """Items a second, and the two ends of their interval."""
        if not (self.items and self.seconds):
            return None
        slowest, fastest = (self.items / each for each in self.interval[::-1]) if self.interval else (None, None)
        return self.items / self.seconds, slowest, fastest

    @property
    def rate_cell(self) -> str:
        return rate_cell(self.items, self.seconds, self.interval)


def figures_of(run: Run, file: str) -> list[Figure]:
    origin = run_origin(run, file)
    # An imported table may hold several series.
    names = [str(case.params.get("series", "")) if run.imported else "" for case in run.cases]
    summaries = {name: _summary(run, file, origin, name) for name in set(names)}
    return [_figure(run, case, summaries[name]) for case, name in zip(run.cases, names, strict=True)]


def _summary(run: Run, file: str, origin: Provenance, part: str) -> RunSummary:
    build, settings, recipe, threads = run.build, run.settings, run.build.recipe, str(run.settings.threads)
    circumstances = {
        "variant": build.variant,
        "built": "from source" if build.commit_info else "as published" if build.pinned else "elsewhere",
        "device": settings.device,
        "threads": settings.threads,
        **settings.modes,
        **{name: value for name, value in settings.variables.items() if value != threads or "THREADS" not in name},
        "runtime": run.runtime.kind,
        "repository": build.repository and re.sub(r".*/|\.git$", "", build.repository.rstrip("/")),
    }
    setup = ", ".join(filter(None, (_REF.sub(r"\1", run.setup), part)))
    compilation = recipe and recipe.compilation
    compiling = compilation and compilation.model_dump(include={"flags", "patches", "toolchain", "command"})
    short_commit = build.commit and build.commit[:9] + "+changes" * build.dirty
    return RunSummary(
        file=file,
        origin=origin,
        series=Series(setup, tuple((name, str(value)) for name, value in circumstances.items() if value is not None)),
        machine=sys.intern(machine_name(run.hardware, settings)),
        ref=(short_commit if build.commit_info else build.version or short_commit) or "",
        version=None if build.commit_info else build.version,
        commit_info=build.commit_info,
        recipe=dict(origin.facts).get("Build hash"),
        surroundings=value_hash([recipe.lock.digest, compiling, run.runtime.base_image_id]) if recipe else None,
        started=run.started,
        is_imported=bool(run.imported),
        warnings=_warnings(run),
    )


def _figure(run: Run, case: Case, summary: RunSummary) -> Figure:
    params = {name: value for name, value in case.params.items() if not (run.imported and name == "series")}
    return Figure(
        summary=summary,
        workload=sys.intern(case.workload),
        params=params,
        label=sys.intern(case_label(case.workload, notable(params))),
        identity=run.definitions[case.workload].identity,
        fingerprint=case.fingerprint and sys.intern(case.fingerprint),
        status=case.status,
        seconds=case.seconds,
        mean_seconds=case.mean_seconds,
        may_have_skipped_work=run.may_have_skipped_work(case.workload),
        interval=case.interval,
        figure_text=case.figure_text,
        items=case.items,
        facts=stated({"Fingerprint": case.fingerprint, "Processes": str(len(case.replicates) or "")}),
        remark=sys.intern(" ".join(filter(None, (case.error, *case.warnings)))) or None,
    )


def in_order(figures: Sequence[Figure]) -> tuple[list[Figure], str]:
    """Of one series, with what they are ordered by."""
    by_time = sorted(figures, key=lambda figure: figure.summary.started or _NEVER)
    orders: dict[str, Callable[[RunSummary], Any]] = {
        "commit": lambda each: each.commit_info and (each.commit_info.committed, each.commit_info.height),
        "release": lambda each: as_version(each.version),
    }
    for name, place in orders.items():
        if all(place(figure.summary) for figure in figures):
            return sorted(by_time, key=lambda figure: place(figure.summary)), name
    return by_time, "run"


def newest(figures: Sequence[Figure], most_builds: float = MOST_BUILDS_SHOWN) -> list[Figure]:
    """Each build's last measurement of a case. Of a series with many builds, only the last build."""
    kept = []
    for group in grouped(figures, lambda each: (each.summary.series, each.summary.machine, each.label)).values():
        ordered = in_order(group)[0]
        builds = {
            (each.summary.ref, each.summary.recipe or each.summary.file, each.fingerprint): each for each in ordered
        }
        kept += list(builds.values()) if len(builds) <= most_builds else ordered[-1:]
    return kept


def series_names(summaries: Iterable[RunSummary]) -> dict[Series, str]:
    distinct = dict.fromkeys(summary.series for summary in summaries)
    return told_apart({series: (series.setup, dict(series.circumstances)) for series in distinct})


def build_names(figures: Iterable[Figure], names: Mapping[Series, str]) -> dict[RunSummary, str]:
    """For the figures of one machine."""
    facts = {}
    for summary in dict.fromkeys(figure.summary for figure in figures):
        is_ref_unsaid = bool(summary.ref) and summary.ref not in summary.series.setup
        name = names[summary.series] + f" at {summary.ref}" * is_ref_unsaid
        facts[summary] = name, {"build": summary.recipe[:8]} if summary.recipe else {"file": summary.file}
    return told_apart(facts)


def told_apart(things: Mapping[Key, tuple[str, Mapping[str, str]]]) -> dict[Key, str]:
    """Each has a name and facts. Those that share a name also get the facts in which they differ."""
    names = {}
    for name, alike in grouped(things, lambda key: things[key][0]).items():
        keys = dict.fromkeys(fact for key in alike for fact in things[key][1])
        differing = [fact for fact in keys if len({things[key][1].get(fact) for key in alike}) > 1]
        for key in alike:
            own = things[key][1]
            names[key] = ", ".join([name, *(f"{fact} {own[fact]}" for fact in differing if fact in own)])
    return names
