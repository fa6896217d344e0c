"""The JSON of pytest-benchmark, pyperf, hyperfine and Google Benchmark. Each name starts with its harness's."""

import json
import re
import statistics
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, JsonValue, StrictBool, StrictInt

from pinbench.build.requirements import as_version
from pinbench.importers.sheet import Entry, Sheet, stated
from pinbench.importers.timings import Count, Time, TimeOrZero, sampled, summarised
from pinbench.results.run import Params, Reading
from pinbench.system.errors import UsageError
from pinbench.system.files import value_hash

IS_ZERO = "It has a time of zero, so the work was too short to time, or was not done. Time longer work."
_LONGEST_PARAM = 80


def _param_name(name: str) -> str:
    """`series` is pinbench's own, and says that the work is the same."""
    return "series_" if name == "series" else name


class _Rounds(BaseModel):
    mean: Time
    stddev: TimeOrZero | None = None
    rounds: Count | None = None
    data: list[Time] = []


class _Test(BaseModel):
    fullname: str
    params: dict[str, Any] | None = None
    param: str | None = None
    options: dict[str, Any] = {}
    stats: _Rounds


class _Machine(BaseModel):
    machine: str | None = None
    python_version: str | None = None
    cpu: dict[str, Any] | None = None


class _Commit(BaseModel):
    id: str | None = None
    dirty: bool | None = None


class _PytestFile(BaseModel):
    machine_info: _Machine
    commit_info: _Commit | None = None
    benchmarks: list[_Test]


def read_pytest_benchmark(document: dict[str, Any]) -> Sheet:
    file = _PytestFile.model_validate(document)
    machine, commit, cpu = file.machine_info, file.commit_info or _Commit(), file.machine_info.cpu or {}
    facts = stated(
        {"cpu": cpu.get("brand_raw", cpu.get("brand")), "architecture": machine.machine}
        | {"python": machine.python_version, "dirty": "yes" if commit.dirty else None}
        | {"commit": commit.id if re.fullmatch(r"[0-9a-f]{7,64}", commit.id or "") else None}
    )
    return Sheet("result file of pytest-benchmark", list(map(_test_entry, file.benchmarks)), facts)


def _test_entry(test: _Test) -> Entry:
    params: Params = {}
    for name, value in (test.params or {}).items():
        text = json.dumps(value)
        # An object's repr holds its address, which no two runs share. The test's id stands for it.
        if not re.search(r"UNSERIALIZABLE\[|\bNaN\b|\bInfinity\b", text):
            params[_param_name(name)] = value if len(text) <= _LONGEST_PARAM else value_hash(value)
    if test.param and (not params or len(params) < len(test.params or {})):
        params["test_id"] = test.param
    if timer := re.search(r"(process|thread)_time", str(test.options.get("timer"))):
        params["timer"] = timer[0]
    workload, rounds = "pytest/" + test.fullname.removesuffix(f"[{test.param}]"), test.stats
    if rounds.data:
        return sampled(workload, params, rounds.data)
    return summarised(workload, params, rounds.mean, rounds.stddev, rounds.rounds)


class _Process(BaseModel):
    metadata: dict[str, Any] = {}
    values: list[Time] = []
    """Without the warm-ups. A process that only calibrates has none."""


class _PyperfBenchmark(BaseModel):
    metadata: dict[str, Any] = {}
    runs: Annotated[list[_Process], Field(min_length=1)]


class _PyperfFile(BaseModel):
    version: Literal["1.0", 6]
    metadata: dict[str, Any] = {}
    benchmarks: list[_PyperfBenchmark]


class _Metadata(BaseModel):
    name: str
    unit: Literal["second", "byte", "integer"] = "second"
    command: str | None = None
    timeit_stmt: str | None = None
    timeit_setup: str | None = None
    timeit_teardown: str | None = None
    timeit_duplicate: Count = 1
    inner_loops: Count = 1
    cpu_model_name: str | None = None
    python_version: str = ""
    python_config_args: str = ""


def read_pyperf(document: dict[str, Any]) -> Sheet:
    file, sheet = _PyperfFile.model_validate(document), Sheet("result file of pyperf")
    for benchmark in file.benchmarks:
        about = _Metadata.model_validate(file.metadata | benchmark.metadata | benchmark.runs[-1].metadata)
        entry = _pyperf_entry(about, [run.values for run in benchmark.runs if run.values])
        # Every `pyperf timeit` has one name, whatever it times. Each value is divided by the inner loops.
        code = [about.timeit_stmt, *(each or "'pass'" for each in (about.timeit_setup, about.timeit_teardown))]
        entry.identity = value_hash([code, about.inner_loops / (about.timeit_duplicate or 1)])
        entry.facts = stated({"cpu": about.cpu_model_name, "python": about.python_version.partition(" ")[0]})
        sheet.entries.append(entry)
        if "--with-pydebug" in about.python_config_args:
            sheet.warnings = ["It ran on a debug build of Python, which is many times slower."]
    return sheet


def _pyperf_entry(about: _Metadata, processes: list[list[float]]) -> Entry:
    workload = f"pyperf/{about.command if about.name == 'command' and about.command else about.name}"
    means = list(map(statistics.fmean, processes))
    if not means:
        return Entry(workload, {}, None, problem=("unsupported", "It has only calibration runs."))
    if about.unit != "second":
        reading = Reading(value=statistics.fmean(means), unit=about.unit)
        problem = f"Its figure, {reading.value:g} ({about.unit}), is no time."
        return Entry(workload, {}, reading, problem=("unsupported", problem))
    return sampled(workload, {}, means, are_processes=True) if len(means) > 1 else sampled(workload, {}, processes[0])


class _Seconds(BaseModel):
    value: TimeOrZero
    unit: Literal["second"]


class _Measurement(BaseModel):
    time_wall_clock: _Seconds
    exit_code: StrictInt | None


class _Command(BaseModel):
    command: str
    parameters: dict[str, str | dict[Literal["value"], str]] = {}


class _CommandOf1(_Command):
    parameter: str | None = None
    mean: TimeOrZero
    times: list[TimeOrZero] | None = None
    exit_codes: list[StrictInt | None] = []


class _CommandOf2(_Command):
    name: str | None = None
    measurements: Annotated[list[_Measurement], Field(min_length=1)]


class _HyperfineFile1(BaseModel):
    results: list[_CommandOf1]


class _HyperfineFile2(BaseModel):
    results: list[_CommandOf2]


def read_hyperfine(document: dict[str, Any]) -> Sheet:
    if (version := document.get("schema_version", 1)) not in (1, 2):
        raise UsageError(f"It has schema version {version!r:.20}. pinbench reads hyperfine's 1 and 2.")
    file = _HyperfineFile2.model_validate(document) if version == 2 else _HyperfineFile1.model_validate(document)
    return Sheet("result file of hyperfine", [_command_entry(each) for each in file.results])


def _command_entry(run: _CommandOf1 | _CommandOf2) -> Entry:
    texts = {name: each if isinstance(each, str) else each.get("value", "") for name, each in run.parameters.items()}
    if isinstance(run, _CommandOf2):
        # Version 1 stores the name in place of the command, so the two versions pair up by it.
        name, mean = run.name or run.command, 0.0
        times = [each.time_wall_clock.value for each in run.measurements]
        codes = [each.exit_code for each in run.measurements]
    else:
        name, mean, times, codes = run.command, run.mean, run.times or [], run.exit_codes
        texts |= stated({"parameter": run.parameter})
    workload, params = f"hyperfine/{name}", {_param_name(key): _exact_param(text) for key, text in texts.items()}
    if failures := [code for code in codes if code != 0]:
        how = "a signal" if failures[0] is None else f"status {failures[0]}"
        return Entry(workload, params, None, problem=("failed", f"{len(failures)} of its runs ended with {how}."))
    if min(times or [mean]) < 1e-18:
        return Entry(workload, params, None, problem=("unsupported", f"{IS_ZERO} Or try hyperfine --shell=none."))
    if times:
        return sampled(workload, params, times, are_processes=True)
    return summarised(workload, params, mean, None, None)


def _exact_param(text: str) -> JsonValue:
    """3.10 is not 3.1."""
    return int(text) if re.fullmatch(r"0|-?[1-9]\d{0,17}", text) else text


_IN_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}
_OLD_AGGREGATE = re.compile(r"(.*)_(mean|median|stddev|BigO|RMS)")


class _Row(BaseModel):
    name: str
    run_name: str | None = None
    aggregate_name: str | None = None
    family_index: Count | None = None
    per_family_instance_index: Count | None = None
    repetitions: Count = 0
    iterations: Count = 0
    threads: Count = 1
    real_time: Any = None
    """Checked where it is used: an aggregate such as cv may be NaN."""
    time_unit: Literal["ns", "us", "ms", "s"] | None = None
    error_occurred: StrictBool = False
    error_message: str = "Google Benchmark recorded an error."
    skipped: StrictBool = False
    skip_message: str = "Google Benchmark skipped it."

    @property
    def seconds(self) -> float:
        if type(self.real_time) not in (int, float) or not 0 <= self.real_time < 1e18 or not self.time_unit:
            raise UsageError(f"{self.name!r} needs a time_unit, and a real_time that is a time. Export it again.")
        return float(self.real_time * _IN_SECONDS[self.time_unit])


class _Context(BaseModel):
    library_version: str | None = None
    library_build_type: str | None = None
    cpu_scaling_enabled: bool | None = None


class _GoogleFile(BaseModel):
    context: _Context
    benchmarks: list[_Row]


def read_google_benchmark(document: dict[str, Any]) -> Sheet:
    file, sheet = _GoogleFile.model_validate(document), Sheet("result file of Google Benchmark")
    names = {row.name for row in file.benchmarks}
    groups: dict[tuple[str, int | None, int | None], list[_Row]] = {}
    for row in file.benchmarks:
        # In old files only its name marks an aggregate, and a benchmark may itself be called BM_mean.
        old = None if row.run_name else _OLD_AGGREGATE.fullmatch(row.name)
        if old and {f"{old[1]}_stddev", f"{old[1]}_RMS"} & names:
            row.run_name, row.aggregate_name = old[1], old[2]
        if row.aggregate_name not in ("BigO", "RMS"):
            key = row.run_name or row.name, row.family_index, row.per_family_instance_index
            groups.setdefault(key, []).append(row)
    version = as_version((file.context.library_version or "").partition("-")[0])
    for (name, *_), rows in groups.items():
        sheet.entries.append(entry := _google_entry(f"google/{name}", rows))
        is_threaded = rows[0].threads > 1 or re.search(r"/threads:(?!1\b)", name)
        if is_threaded and not (version and version.release >= (1, 9)):
            entry.identity = "time that may be divided by the threads"
    if any(entry.identity for entry in sheet.entries):
        sheet.warnings.append(
            "Before 1.9, Google Benchmark divided a time by the number of threads. This file states no later version, "
            "so its cases with several threads do not compare with those of one that does."
        )
    if file.context.library_build_type == "debug":
        sheet.warnings.append("Google Benchmark was a debug build, which adds to every time. Build it for release.")
    if file.context.cpu_scaling_enabled:
        sheet.warnings.append("The CPU's clock was free to vary. `cpupower frequency-set -g performance` steadies it.")
    return sheet


def _google_entry(workload: str, rows: list[_Row]) -> Entry:
    """real_time is the wall clock's, or the manual time. cpu_time leaves out waiting, and other threads."""
    for row in rows:
        if row.error_occurred:
            return Entry(workload, {}, None, problem=("failed", row.error_message))
        if row.skipped:
            return Entry(workload, {}, None, problem=("unsupported", row.skip_message))
    times = [row.seconds for row in rows if not row.aggregate_name]
    aggregates = {row.aggregate_name: row for row in rows}
    if not times and "mean" not in aggregates:
        return Entry(workload, {}, None, problem=("unsupported", "It has neither repetitions nor their mean."))
    if min(times or [aggregates["mean"].seconds]) < 1e-18:
        return Entry(workload, {}, None, problem=("unsupported", IS_ZERO))
    if times:
        return sampled(workload, {}, times)
    mean, deviation = aggregates["mean"], aggregates.get("stddev")
    # An aggregate's iterations are the repetitions that succeeded. Old files state neither.
    count = min(mean.repetitions, mean.iterations) or None
    return summarised(workload, {}, mean.seconds, deviation.seconds if deviation else None, count)
