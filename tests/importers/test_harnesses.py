"""Made-up figures, in the JSON of benchmark harnesses."""

import copy
import gzip
import json
import statistics
from pathlib import Path

import pytest

from pinbench import load
from pinbench.commands.saved import compare_saved
from pinbench.request.values import Thresholds
from pinbench.stats.intervals import mean_interval
from pinbench.system.errors import UsageError
from tests.importers.samples import imported, llama_test
from tests.support.cli import document, pinbench

TIMES = [0.100, 0.102, 0.098, 0.101, 0.099, 0.106]
MEAN, DEVIATION = statistics.fmean(TIMES), statistics.stdev(TIMES)


def pytest_file(**test):
    stats = {"mean": MEAN, "stddev": DEVIATION, "rounds": 6, "data": TIMES}
    return {
        "machine_info": {"node": "lab-7", "machine": "arm64", "python_version": "3.12.1", "cpu": {"brand_raw": "M9"}},
        "commit_info": {"id": "abcdef012345", "dirty": True},
        "benchmarks": [{"fullname": "t.py::test_x[8]", "param": "8", "params": {"n": 8}, "stats": stats} | test],
    }


def pyperf_file(**metadata):
    runs = [{"warmups": [[1, 9.0]]}, *({"warmups": [[1, 9.0]], "values": [t - 0.01, t + 0.01]} for t in TIMES)]
    common = {"name": "timeit", "timeit_stmt": "'f()'", "python_version": "3.12.1 (64-bit)"}
    return {"version": "1.0", "metadata": common, "benchmarks": [{"metadata": metadata, "runs": runs}]}


def hyperfine_file(**command):
    return {"results": [{"command": "make", "mean": MEAN, "times": TIMES, "exit_codes": [0] * 6} | command]}


def hyperfine_2_file(times=TIMES):
    runs = [{"time_wall_clock": {"value": time, "unit": "second"}, "exit_code": 0} for time in times]
    return {"schema_version": 2, "results": [{"command": "make -s", "name": "make", "measurements": runs}]}


def row(milliseconds, aggregate=None, name="BM_x/8", **more):
    names = {"name": f"{name}_{aggregate}", "aggregate_name": aggregate} if aggregate else {"name": name}
    fixed = {"run_name": name, "repetitions": 6, "iterations": 6, "cpu_time": 1.0, "time_unit": "ms"}
    return names | fixed | {"real_time": milliseconds} | more


REPETITIONS = [row(time * 1000) for time in TIMES]
AGGREGATES = [row(MEAN * 1000, "mean"), row(7, "median"), row(DEVIATION * 1000, "stddev"), row(float("nan"), "cv")]
FITS = [{"name": f"BM_x_{name}", "run_name": "BM_x", "aggregate_name": name} for name in ("BigO", "RMS")]


def google_file(rows=(*REPETITIONS, *AGGREGATES, *FITS), **context):
    return {"context": {"host_name": "lab-7"} | context, "benchmarks": list(rows)}


def read(file, **options):
    return imported(json.dumps(file, indent=1), **options)


FILES = {
    "pytest-benchmark": pytest_file(),
    "pytest-benchmark, saved": pytest_file(stats={"mean": MEAN, "stddev": DEVIATION, "rounds": 6}),
    "pyperf": pyperf_file(),
    "hyperfine": hyperfine_file(),
    "hyperfine 2": hyperfine_2_file(),
    "Google Benchmark": google_file(),
    "Google Benchmark, aggregates": google_file(AGGREGATES),
    "llama-bench": [llama_test(samples_ns=[time * 1e9 for time in TIMES])],
}
SAVED = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "Windows": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian": lambda text: f"\ufeffRun:\n{text}".encode("utf-16-be"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "in a message": lambda text: f'I ran it with {{"threads": 2}} and {{"x": ...}}:\n```json\n{text}\n```\nWhy?',
    "CI": lambda text: "".join(f"2026-05-01T10:00:00.1234567Z \x1b[1m{line}\x1b[0m\n" for line in text.splitlines()),
}


@pytest.mark.parametrize("name", FILES)
def test_each_gives_the_mean_with_its_interval_and_only_processes_count_as_such(name):
    (case,) = read(FILES[name]).cases
    assert (case.seconds, *case.interval) == pytest.approx((MEAN, *mean_interval(TIMES)))
    assert case.process_seconds == pytest.approx(TIMES if name.startswith(("pyperf", "hyperfine")) else [])


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_it_is_really_saved_reads_like_the_clean_one(way):
    for file in FILES.values():
        assert imported(SAVED[way](json.dumps(file, indent=1))).cases == read(file).cases


def test_pytest_benchmark_states_its_params_machine_and_commit():
    run = read(pytest_file())
    assert (run.cases[0].workload, run.cases[0].params) == ("pytest/t.py::test_x", {"n": 8})
    assert (run.hardware.cpu.model, run.build.commit, run.build.dirty) == ("M9", "abcdef012345", True)
    odd = pytest_file(params={"n": 8, "f": "UNSERIALIZABLE[<function f at 0x7f>]"}, options={"timer": "process_time"})
    assert read(odd).cases[0].params == {"n": 8, "test_id": "8", "timer": "process_time"}


def test_pyperf_keeps_sizes_and_other_statements_apart():
    assert read(pyperf_file(unit="byte")).cases[0].status == "unsupported"
    same, other = (read(pyperf_file(**each)).cases[0] for each in ({"loops": 64}, {"timeit_stmt": "'g()'"}))
    assert read(pyperf_file()).cases[0].fingerprint == same.fingerprint != other.fingerprint


def test_the_values_of_one_pyperf_process_are_no_processes():
    file = pyperf_file()
    file["benchmarks"][0]["runs"] = [{"values": TIMES}]
    (case,) = read(file).cases
    assert (case.process_seconds, case.interval) == ([], pytest.approx(mean_interval(TIMES)))


def test_a_command_that_failed_or_took_no_time_has_no_figure():
    changes = [{"exit_codes": [0, 1]}, {"exit_codes": [None]}, {"times": [0.0, 1e-5]}, {"times": [0.5]}]
    results = [hyperfine_file(command=f"c{at}", **each)["results"][0] for at, each in enumerate(changes)]
    cases = read({"results": results}).cases
    assert [(case.status, case.interval) for case in cases] == [
        (status, None) for status in ("failed", "failed", "unsupported", "ok")
    ]


def test_a_command_that_comes_twice_is_not_pooled():
    both = {"results": [*hyperfine_file()["results"], *hyperfine_file(times=[0.11, 0.12])["results"]]}
    assert [case.params for case in read(both).cases] == [{"series": "run 1"}, {"series": "run 2"}]
    assert read(both, only="run 1").cases == read(hyperfine_file()).cases


def test_a_parameter_keeps_its_spelling():
    file = hyperfine_file(parameters={"python": "3.10", "n": "8"})
    assert read(file).cases[0].params == {"python": "3.10", "n": 8}


def test_google_benchmarks_errors_skips_and_debug_builds_show():
    rows = [row(1), row(0, error_occurred=True, error_message="No GPU"), row(0, name="y", skipped=True)]
    run = read(google_file(rows, library_build_type="debug"))
    assert [case.status for case in run.cases] == ["failed", "unsupported"]
    assert (run.cases[0].error, "debug build" in run.warnings[0]) == ("No GPU", True)


def test_old_aggregates_are_told_by_name_and_give_no_interval():
    rows = [{"name": name, "real_time": 5, "time_unit": "us"} for name in ("a_mean", "a_stddev", "BM_mean")]
    assert [(case.workload, case.seconds, case.interval) for case in read(google_file(rows)).cases] == [
        ("google/a", pytest.approx(5e-6), None),
        ("google/BM_mean", pytest.approx(5e-6), None),
    ]


def test_threaded_times_do_not_compare_across_the_change_in_their_meaning():
    old, new = (read(google_file([row(1, threads=4)], library_version=each)) for each in ("v1.8.5", "v1.9.1-3-gabc"))
    assert old.cases[0].fingerprint != new.cases[0].fingerprint


def test_no_name_of_a_user_or_host_reaches_the_result():
    paths = "/home/zoe/x /scratch/zoe/y C:\\Users\\zoe\\z /tmp/pytest-of-zoe/w zoe@lab-7"
    for file in (
        pytest_file(fullname="/Users/zoe/t.py::test_x", params={"paths": [paths[:45]]}),
        google_file([row(0, error_occurred=True, error_message=paths)]),
        hyperfine_file(command=paths[:-10], parameters={"file": "/home/zoe/x"}),
        [llama_test(model_filename="/home/zoe/m.gguf", rpc_servers="lab-7:50052", devices="RPC0[lab-7:50052]")],
    ):
        stored = read(file).model_dump_json()
        assert ("zoe" in stored, "lab-7" in stored) == (False, False)


def test_a_folder_that_is_only_called_home_stays_in_a_name():
    command = "curl https://example.org/home/a -o site/home/b"
    assert read(hyperfine_file(command=command)).cases[0].workload == f"hyperfine/{command}"


@pytest.mark.parametrize(
    ("a", "b", "verdict"),
    [
        (hyperfine_file(), hyperfine_2_file([2 * time for time in TIMES]), "slower"),
        (google_file(), google_file([row(2000 * time) for time in TIMES]), "undecided"),
        (hyperfine_file(parameters={"n": "1"}), hyperfine_file(parameters={"n": "2"}), "incomparable"),
        (pyperf_file(), pyperf_file(timeit_stmt="'g()'"), "incomparable"),
    ],
    ids=["processes", "one process", "other params", "other code"],
)
def test_only_processes_that_did_the_same_work_give_a_verdict(a, b, verdict):
    for name, file in {"a.json": a, "b.json": b}.items():
        pinbench("import", "-", "-o", name, "--cpu", "M9", stdin=json.dumps(file))

    (case,) = compare_saved(load("a.json"), load("b.json"), Thresholds.parse([])).cases
    assert case.verdict == verdict


def test_files_that_name_no_machine_give_no_verdict():
    for name, file in {"a.json": hyperfine_file(), "b.json": hyperfine_2_file([2 * time for time in TIMES])}.items():
        pinbench("import", "-", "-o", name, stdin=json.dumps(file))

    (case,) = compare_saved(load("a.json"), load("b.json"), Thresholds.parse([])).cases
    assert (case.verdict, case.alarm, "--cpu" in case.reason) == ("undecided", None, True)


def test_a_compressed_file_is_imported_by_the_command():
    Path("p.json.gz").write_bytes(gzip.compress(json.dumps(pyperf_file()).encode()))
    assert document("import", "p.json.gz", "-o", "r.json")["cases"][0]["seconds"] == pytest.approx(MEAN)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps(hyperfine_file(times=[0.1, -0.1])), r"hyperfine: results\.0\.times\.1"),
        (json.dumps(hyperfine_file(times=[0.0])), "time of zero"),
        (json.dumps(hyperfine_file() | {"schema_version": 3}), "schema version 3"),
        (json.dumps(pytest_file(stats={"mean": float("nan")})), r"stats\.mean"),
        (json.dumps(google_file([row("1")])), "needs a time_unit"),
        (json.dumps(google_file([])), "no benchmark in it"),
        (json.dumps(pyperf_file())[:-30], "cut short"),
        (json.dumps(pyperf_file()) + json.dumps(hyperfine_file()), "2 results, of pyperf and hyperfine"),
        (gzip.compress(b"{}")[:-4], "damaged gzip"),
    ],
    ids=range(9),
)
def test_what_cannot_be_read_is_named(text, cause):
    with pytest.raises(UsageError, match=cause):
        imported(text)


def places(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value[:2]) if isinstance(value, list) else ()
    for key, child in children:
        yield (*path, key)
        yield from places(child, (*path, key))


@pytest.mark.parametrize("name", FILES)
def test_any_wrong_value_gives_a_run_or_a_message(name):
    for *path, last in places(FILES[name]):
        for wrong in (None, "\ud800x", True, 0, -1, 1e-320, 10**400, float("nan"), [], {}):
            parent = file = copy.deepcopy(FILES[name])
            for key in path:
                parent = parent[key]
            parent[last] = wrong
            try:
                outcome = read(file).model_dump_json()
            except UsageError as error:
                outcome = str(error)
            assert outcome
