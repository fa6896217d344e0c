"""The little that a report keeps of each run, so that thousands fit in memory."""

import datetime
import re
import sys
from dataclasses import dataclass

from pinbench.report.cells import notable
from pinbench.report.pages.origins import case_facts, machine_name, run_origin
from pinbench.report.pages.panels import Facts, Origin
from pinbench.results.build import CommitInfo
from pinbench.results.run import Case, Interval, Params, Run
from pinbench.system.files import value_hash
from pinbench.system.units import format_seconds, significant
from pinbench.workloads.workload import case_label

_REF = re.compile(r"""^((?:\w+=(?:'[^']*'|"'"|[^\s'])*\s+)*[\w.:-]+)@\S+""")


@dataclass(frozen=True, slots=True)
class Series:
    """What stays the same along a history."""

    setup: str
    """Without its ref."""
    circumstances: Facts


@dataclass(frozen=True, slots=True, eq=False)
class Sitting:
    """One run."""

    file: str
    origin: Origin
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


@dataclass(frozen=True, slots=True)
class Figure:
    """One case of a run."""

    sitting: Sitting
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
        if not (rate := self.rate):
            return ""
        return significant(rate[0]) + (
            f" ({significant(rate[1])}–{significant(rate[2])})" if rate[1] and rate[2] else ""
        )

    @property
    def time_cell(self) -> str:
        if not self.seconds:
            return self.status
        bounds = " ({} – {})".format(*map(format_seconds, self.interval)) if self.interval else ""
        return format_seconds(self.seconds) + bounds

    def label_without(self, *names: str) -> str:
        return case_label(
            self.workload, {name: each for name, each in notable(self.params).items() if name not in names}
        )


def figures_of(run: Run, file: str, side: str | None = None) -> list[Figure]:
    origin = run_origin(run, file, side)
    # An imported table may hold several series.
    names = [str(case.params.get("series", "")) if run.imported else "" for case in run.cases]
    sittings = {name: _sitting(run, file, origin, name) for name in set(names)}
    return [_figure(run, case, sittings[name]) for case, name in zip(run.cases, names, strict=True)]


def _sitting(run: Run, file: str, origin: Origin, part: str) -> Sitting:
    build, settings, recipe = run.build, run.settings, run.build.recipe
    circumstances = {
        "variant": build.variant,
        "built": "from source" if build.commit_info else "as published" if build.pinned else "elsewhere",
        "device": settings.device,
        "threads": settings.threads,
        **settings.modes,
        **{
            name: value
            for name, value in settings.variables.items()
            if value != str(settings.threads) or "THREADS" not in name
        },
        "runtime": run.runtime.kind,
        "repository": build.repository and re.sub(r".*/|\.git$", "", build.repository.rstrip("/")),
    }
    setup = ", ".join(filter(None, (_REF.sub(r"\1", run.setup), part)))
    compilation = recipe and recipe.compilation
    compiling = compilation and compilation.model_dump(include={"flags", "patches", "toolchain", "command"})
    short_commit = build.commit and build.commit[:9] + "+changes" * build.dirty
    return Sitting(
        file=file,
        origin=origin,
        series=Series(setup, tuple((name, str(value)) for name, value in circumstances.items() if value is not None)),
        machine=sys.intern(machine_name(run.hardware, settings)),
        ref=(short_commit if build.commit_info else build.version or short_commit) or "",
        version=None if build.commit_info else build.version,
        commit_info=build.commit_info,
        recipe=dict(origin.facts).get("Recipe"),
        surroundings=value_hash([recipe.lock.digest, compiling, run.runtime.base_image_id]) if recipe else None,
        started=run.started,
        is_imported=bool(run.imported),
    )


def _figure(run: Run, case: Case, sitting: Sitting) -> Figure:
    params = {name: value for name, value in case.params.items() if not (run.imported and name == "series")}
    return Figure(
        sitting=sitting,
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
        items=case.items,
        facts=case_facts(case),
        remark=sys.intern(" ".join(filter(None, (case.error, *case.warnings)))) or None,
    )
