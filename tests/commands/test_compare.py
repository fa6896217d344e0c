"""Comparisons on real processes. The planted changes are so large that no noise can turn a verdict."""

import json
import signal
from pathlib import Path

import pytest

import pinbench as api
from pinbench.commands.differences import match_cases
from tests.support.cli import FIXTURES, ONE_PROCESS, document, eventually, pinbench, started, worker_processes
from tests.support.marks import DOCKER_IN_MATRIX

SIX = "pypi:six@1.11.0"
STORED = FIXTURES / "documents" / "run-1.json"
WORKLOAD = """
import itertools, os, queue, threading, time
ROUNDS = int(os.environ.get("ROUNDS", 1))

def bench_more(size=20000):
    kept = b"x" * ROUNDS * 20_000_000
    return lambda: [sum(range(size)) for _ in range(ROUNDS)] + [len(kept)]

def bench_steady():
    return lambda: sum(range(20000))

def bench_periodic(period=10):
    calls = itertools.count()

    # By the clock, so that a pair holds as many iterations on a slow machine as on a fast one.
    def spin():
        milliseconds = 4 * period if ROUNDS > 1 and next(calls) % period == period - 1 else 1
        end = time.monotonic() + milliseconds / 1000
        while time.monotonic() < end:
            pass

    return spin

def bench_token():
    expiry = [0]

    def get():
        if ROUNDS > 1 and time.monotonic() > expiry[0]:
            time.sleep(0.1)
            expiry[0] = time.monotonic() + 0.05
        time.sleep(0.001)

    return get

def bench_reader():
    items = queue.Queue(64)
    read = lambda: [items.put(time.sleep(0.001 * ROUNDS)) for _ in itertools.count()]
    threading.Thread(target=read, daemon=True).start()
    return items.get

def bench_less():
    return lambda: list(range(20000 // ROUNDS))

def bench_lost():
    if ROUNDS > 1:
        raise NotImplementedError
    return dict

def bench_crashes():
    return os.abort if ROUNDS > 1 else dict
"""


@pytest.fixture(autouse=True)
def _workload(_own_folder):
    Path("w.py").write_text(WORKLOAD)


def arguments(*names, a=SIX, b=f"ROUNDS=4 {SIX}", runtime="local"):
    chosen = [word for name in names for word in ("-w", f"w.py::{name}")]
    return "compare", a, b, *chosen, "--threads", 1, "--threshold", "50%", "--runtime", runtime


@DOCKER_IN_MATRIX
def test_each_case_gets_its_verdict_in_words(runtime):
    before = worker_processes()
    output = pinbench(*arguments("more", "steady", runtime=runtime), "-o", "c.json", status=1).stdout
    more, steady = api.load("c.json").cases

    assert (more.verdict, steady.verdict) == ("slower", "same")
    assert more.b_peak_memory_bytes > more.a_peak_memory_bytes + 50e6
    assert all(text in output for text in ("× slower", "same, within 50%", "outputs differ", "ROUNDS: none against 4"))
    assert list(api.frame("c.json")["verdict"]) == ["slower", "same"]
    assert worker_processes() <= before


@pytest.mark.integration
def test_a_param_set_differently_is_the_experiment():
    options = {"workload": "w.py::more", "threshold": ["900%", "w/more=50%"], "runtime": "local", "threads": 1}
    (case,) = api.compare(f"{SIX} --set size=80000", SIX, **options).cases
    assert (case.verdict, case.params, case.b_params) == ("faster", {"size": 80000}, {"size": 20000})


@pytest.mark.integration
def test_a_periodic_cost_is_slower_and_a_crash_fails_only_its_case():
    periodic, crashes = document(*arguments("periodic", "crashes"), status=3)["cases"]
    assert (periodic["verdict"], periodic["basis"], crashes["verdict"]) == ("slower", "total", "failed")
    assert "only some calls" in periodic["warnings"][0]
    assert crashes["reason"].startswith("B: The worker crashed")


@pytest.mark.matrix
def test_a_cost_too_rare_for_a_short_pair_is_slower():
    (case,) = document(*arguments("periodic"), "--set", "period=70", status=1)["cases"]
    assert (case["verdict"], case["basis"]) == ("slower", "total")


@pytest.mark.parametrize("name", ["reader", pytest.param("token", marks=pytest.mark.matrix)])
@pytest.mark.integration
def test_pauses_between_turns_do_not_inflate_a_ratio(name):
    """They are 4 and 3 times slower, and would read dozens of times slower."""
    (case,) = document(*arguments(name), status=1)["cases"]
    assert 1.5 < case["ratio"] < 8


def test_a_side_that_returns_less_or_cannot_run_a_case_stops_the_gate():
    (less,) = document(*arguments("less"), "--budget", "2s", status=3)["cases"]
    (lost,) = document(*arguments("lost"), status=3)["cases"]
    assert (less["verdict"], lost["verdict"], lost["alarm"]) == ("incomparable", "unsupported", "lost")
    assert "of size 5,000" in less["reason"]


def test_a_short_budget_passes_only_what_it_measured_and_did_not_see_far_slower():
    def speeds(b):
        command = ("--command", "echo $SPEED img/s", "--metric", r"(\d+)", *ONE_PROCESS)
        return *arguments(a=f"SPEED=100 {SIX}", b=f"SPEED={b} {SIX}"), *command

    assert "more would probably settle it" in pinbench(*speeds(100)).stdout
    pinbench(*speeds(100), "--fail-on", "Slower, undecided", status=1)
    assert document(*speeds(25), status=1)["cases"][0]["alarm"] == "far-slower"
    cut_short = document(*arguments("steady", "periodic"), *ONE_PROCESS, status=3)
    assert (cut_short["complete"], cut_short["cases"][1]["alarm"]) == (False, "unmeasured")


def test_commands_take_turns_as_whole_processes():
    command = ("--command", "echo $SPEED img/s", "--metric", r"(\d+)")
    (case,) = document(*arguments(a=f"SPEED=100 {SIX}", b=f"SPEED=400 {SIX}"), *command)["cases"]
    assert (case["verdict"], case["ratio"], case["pairing"]) == ("faster", pytest.approx(0.25), "processes")


@pytest.mark.matrix
def test_a_killed_comparison_resumes():
    command = (*arguments("more", "steady"), "-o", "c.json")
    with started(*command) as process:
        assert eventually(Path("c.json").exists)
        process.send_signal(signal.SIGKILL)
    kept = api.load("c.json").cases[0].pairs
    pinbench(*command, status=1)
    assert kept
    assert api.load("c.json").cases[0].pairs[: len(kept)] == kept


def saved(name, factor=1.0, edit=lambda run: None):
    """The stored run, with its times in a narrow band."""
    run = json.loads(STORED.read_bytes())
    for case in run["cases"]:
        times = [factor * (1 + position / 1000) for position in range(7)]
        replicates = [case["replicates"][0] | {"seconds": seconds, "samples": [seconds]} for seconds in times]
        case.update(replicates=replicates, seconds=times[3], interval=None, throughput=None)
    run["hardware"]["load"] = None
    for definition in run["definitions"].values():
        definition["identity"] = "0" * 16
    edit(run)
    Path(name).write_text(json.dumps(run))
    return name


@pytest.mark.parametrize(
    ("factor", "threshold", "verdict"),
    [
        (1, "2%", "undecided"),
        (1, "10%", "same"),
        (1.04, "2%", "undecided"),
        (1.3, "2%", "slower"),
        (0.7, "2%", "faster"),
    ],
)
def test_saved_results_allow_for_drift_between_runs(factor, threshold, verdict):
    cases = api.compare(saved("a.json"), saved("b.json", factor), threshold=threshold).cases
    assert {case.verdict for case in cases} == {verdict}


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda run: run["hardware"]["cpu"].update(model="Other"), "different hardware"),
        (lambda run: [case["params"].update(batch=1000 + case["params"]["batch"]) for case in run["cases"]], "batch="),
    ],
)
def test_saved_results_of_other_hardware_or_other_work_get_no_verdict(edit, cause):
    cases = api.compare(saved("a.json"), saved("b.json", 2, edit)).cases
    assert {(case.verdict, cause in case.reason) for case in cases} == {("incomparable", True)}


def test_saved_results_with_too_few_processes_do_not_pass_when_far_slower():
    def cut_short(run):
        for case in run["cases"]:
            case.update(replicates=case["replicates"][3:4])

    pinbench("compare", saved("a.json"), saved("b.json", 1.2, cut_short))
    assert document("compare", "a.json", saved("b.json", 100, cut_short), status=1)["cases"][0]["alarm"] == "far-slower"


def test_a_callable_that_0_1_measured_proves_no_change_and_its_secrets_spread_no_further():
    def own(run, version="0.1.0"):
        definition = {"kind": "callable", "identity": "0", "entry": "b.py::f", "sources": "k", "data": None}
        run.update(pinbench_version=version, definitions=dict.fromkeys(run["definitions"], definition))
        run["sources"] = {"k": {".env": {"sha256": "0", "text": "hunter2" if version == "0.1.0" else None}}}

    comparison = api.compare(saved("a.json", 1, own), saved("b.json", 9, lambda run: own(run, "0.2.0")))
    assert {case.verdict for case in comparison.cases} == {"incomparable"}
    assert "hunter2" not in comparison.model_dump_json()


def test_saved_results_allow_for_a_load_that_was_seen():
    def edit(run):
        run["hardware"]["load"] = json.loads(STORED.read_bytes())["hardware"]["load"]

    assert {case.verdict for case in api.compare(saved("a.json"), saved("b.json", 1.3, edit)).cases} == {"undecided"}


def test_saved_results_say_that_they_are_unpaired_and_what_differs():
    def edit(run):
        run["hardware"]["cpu"]["model"] = "Other"
        run["cases"][0]["fingerprint"] = "other"
        run["definitions"][run["cases"][0]["workload"]]["layers"]["conv"] += 5

    output = pinbench("compare", saved("a.json"), saved("b.json", 2, edit), status=3).stdout
    assert all(text in output for text in ("unpaired", "hardware.cpu.model", "incomparable", "conv layers"))


def test_a_saved_result_is_never_overwritten_by_its_comparison():
    before = Path(saved("a.json")).read_bytes()
    with pytest.raises(ValueError, match="overwrite"):
        api.compare("a.json", saved("b.json"), output="./a.json")
    assert "overwrite" in pinbench("compare", "a.json", "b.json", "-o", "a.json", status=2).stderr
    assert Path("a.json").read_bytes() == before
    assert json.loads(pinbench("compare", "a.json", "b.json", "--dry-run", "--json").stdout)["setups"] == []


def test_cases_are_matched_by_what_they_share():
    def cases(*values):
        return [("w", {"dtype": dtype, "batch": batch}) for dtype, batch in values]

    assert match_cases(cases(("f32", 1), ("f32", 2)), cases(("f16", 2), ("f16", 4))) == [(1, 0)]


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["compare", "mxnet", "mxnet", "--threshold", "2"], "percentage"),
        (["compare", "mxnet", "mxnet", "--threshold", "resnet=2%"], "inference/resnet-50"),
        (["compare", "mxnet", "mxnet", "--fail-on", "slow"], "Did you mean slower"),
        (["compare", "mxnet", STORED], "not one of each"),
        (["compare", STORED, STORED, "--budget", "soon"], "soon"),
        (["compare", STORED, "missing.json"], "Cannot read"),
        (["compare", "mxnet@1.2.0..1.3.0", "mxnet"], "bisect"),
        (["bisect", "mxnet@1.5.0", "mxnet@1.5"], "both 1.5.0"),
        (["bisect", "mxnet:openblas@1.2.0", "mxnet:mkldnn@1.5.0"], "only in their ref"),
        (["bisect", "mxnet@1.2.0", "mxnet@1.5.0", "--skip", "1.9.0"], "names none of"),
    ],
)
def test_bad_input_is_refused_before_anything_is_built(empty_cache, words, advice):
    assert advice in pinbench(*words, status=2).stderr
    assert not empty_cache.exists()
