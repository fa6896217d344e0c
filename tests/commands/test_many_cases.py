"""Suites, whose cases run in forks and side by side. No noise can turn a verdict on changes so large."""

import os
import signal
from pathlib import Path

import pytest

from pinbench.measure.lanes import lane_cpus
from pinbench.results.run import Settings
from tests.support.cli import document, eventually, read_until, started, worker_processes
from tests.support.planted import FRAMING

SIX = "pypi:six@1.11.0"
SIDES = ("compare", SIX, f"PLANTED=1 {SIX}")
OPTIONS = ("--threads", 1, "--runtime", "local", "--threshold", "50%", "--measure", "time")
THREE = """
import os, random
{at_import}

def bench_sum(size=0):
    {in_set_up}
    return lambda: sum(range(2000 + size))
"""


@pytest.fixture(autouse=True)
def _short_looks(monkeypatch):
    for name in ("_LOOK_SECONDS", "_LONGER_LOOK_SECONDS"):
        monkeypatch.setattr(f"pinbench.stats.evidence.{name}", 0.02)


def three_cases(at_import="", in_set_up="pass", status=0, sides=SIDES, pairs=1):
    Path("b.py").write_text(THREE.format(at_import=at_import, in_set_up=in_set_up))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pinbench.commands.compare.most_pairs", lambda *_: pairs)
        patch.setattr("pinbench.commands.compare._FEWEST_CASES_TO_FORK", 1)
        patch.setattr("pinbench.stats.evidence.Evidence.is_far_slower", False)
        return document(*sides, *OPTIONS, "-w", "b.py", "--set", "size=1,2,3", status=status)


def first_are_shared(comparison):
    """The first pair of each case, which is never taken beside another."""
    return [case["pairs"][0]["shared"] for case in comparison["cases"]]


def test_a_case_is_not_blamed_for_what_another_leaves_in_memory_or_on_disk(monkeypatch):
    monkeypatch.setattr("pinbench.session.lane_cpus", lambda _: [])  # so that the cases keep their order
    Path("b.py").write_text(FRAMING)
    cases = {case["workload"]: case for case in document(*SIDES, *OPTIONS, "-w", "b.py", status=1)["cases"]}

    assert {name: case["verdict"] for name, case in cases.items() if case["verdict"] != "same"} == {
        "b/guilty": "slower"
    }
    assert {pair["shared"] for pair in cases["b/guilty"]["pairs"]} == {True, False}
    assert cases["b/after_memory"]["pairs"][0]["shared"]
    framed = cases["b/after_file"]
    assert not any(pair["shared"] for pair in framed["pairs"])
    assert framed["b_seconds"] < 1.5 * framed["a_seconds"] < 3 * cases["b/steady"]["a_seconds"]


def test_a_fork_keeps_the_seed_that_its_file_set_and_counts_its_parents_memory():
    seeded = "assert random.random() == random.Random(3).random()"
    comparison = three_cases("random.seed(3); table = b'x' * 50_000_000", seeded)

    assert first_are_shared(comparison) == [True] * 3
    assert all(55e6 < case["b_peak_memory_bytes"] < 80e6 for case in comparison["cases"])


@pytest.mark.parametrize(
    "at_import",
    [
        "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()",
        "source = open(__file__)",
        "import subprocess; subprocess.Popen(['sleep', '60'])",
        "import signal; signal.setitimer(signal.ITIMER_REAL, 600)",
    ],
    ids=["thread", "file", "child", "timer"],
)
def test_a_file_whose_forks_would_differ_from_it_gets_fresh_processes(at_import):
    assert first_are_shared(three_cases(at_import)) == [False] * 3


def test_a_case_that_fails_only_in_a_fork_is_measured_afresh():
    comparison = three_cases("importer = os.getpid()", "assert os.getpid() == importer")

    assert first_are_shared(comparison) == [False] * 3
    assert "failed as a fork" in str([comparison[side]["cases"][0]["warnings"] for side in "ab"])


def test_sides_that_cannot_import_at_once_are_measured_one_after_the_other():
    held = str(Path("held").absolute())
    at_import = f"import time; os.mkdir({held!r}); time.sleep(0.3); os.rmdir({held!r})"
    Path("b.py").write_text(THREE.format(at_import=at_import, in_set_up="pass"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pinbench.commands.compare.most_pairs", lambda *_: 3)
        (case,) = document(*SIDES, *OPTIONS, "-w", "b.py", "--fail-on", "none")["cases"]

    assert len(case["pairs"]) == 3


def test_one_asv_module_cannot_hide_a_change_in_another():
    Path("bm").mkdir()
    Path("bm/__init__.py").write_text("import os\nROUNDS = [10 if 'PLANTED' in os.environ else 1]\n")
    timed = "def time_it():\n    [sum(range(5000)) for _ in range(ROUNDS[0])]\n"
    Path("bm/a.py").write_text(f"from . import ROUNDS\n{timed}")
    Path("bm/z.py").write_text(f"from . import ROUNDS\nROUNDS[0] = 1\n{timed}time_too = lambda: time_it()\n")
    cases = document(*SIDES, *OPTIONS, "-w", "bm", status=1)["cases"]

    assert [case["workload"] for case in cases if case["verdict"] != "same"] == ["a.time_it"]


def test_a_case_that_counts_its_calls_gets_a_whole_look_among_many(monkeypatch):
    monkeypatch.setattr("pinbench.stats.evidence._LONGER_LOOK_SECONDS", 0.5)
    monkeypatch.setattr("pinbench.stats.evidence._CASES_WITH_A_WHOLE_LOOK", 0)
    counting = "calls = __import__('itertools').count()\n    if size == 1:\n        return lambda: next(calls) * 0"
    runs = three_cases(in_set_up=counting, pairs=10)["b"]["cases"]
    looks = [max(sum(each["samples"]) * each["loops"] for each in case["replicates"]) for case in runs]

    assert looks[0] > 3 * max(looks[1:])


def test_a_crash_in_a_fork_fails_that_case_alone_with_its_log():
    crash = "size == 2 and (print('last words', flush=True), os.abort())"
    comparison = three_cases(in_set_up=crash, status=3)

    assert [case["verdict"] == "failed" for case in comparison["cases"]] == [False, True, False]
    assert any("last words" in (case["log"] or "") for side in "ab" for case in comparison[side]["cases"])


def test_mxnet_is_never_forked_since_it_would_drop_its_threads():
    assert first_are_shared(three_cases("import mxnet", sides=("compare", "mxnet", "mxnet"))) == [False] * 3


@pytest.mark.parametrize(
    ("file", "size", "is_alone"), [("x", 0, False), ("x", 9, False), ("x", 10**5, True), ("{}/x", 9, True)]
)
def test_only_cases_that_write_little_and_in_their_own_folder_run_on_other_cores(file, size, is_alone):
    own = Settings(device="cpu", threads=1, cpus=[max(os.sched_getaffinity(0))], variables={})
    if not lane_cpus([own, own]):
        pytest.skip("This machine has one core.")
    Path("seen").mkdir()
    in_set_up = f"os.makedirs({str(Path('seen').absolute())!r} + '/%s' % min(os.sched_getaffinity(0)), exist_ok=True)"
    asks_a_child = "import subprocess; subprocess.check_output(['seq', '500'])"
    three_cases(asks_a_child, f"{in_set_up}; open({file.format(Path.cwd())!r}, 'wb', 0).write(b'x' * {size})", pairs=3)

    assert (len(list(Path("seen").iterdir())) == 1) == is_alone


def test_ctrl_c_among_lanes_keeps_what_was_measured_and_leaves_no_process():
    Path("b.py").write_text(THREE.format(at_import="", in_set_up="pass"))
    before, sizes = worker_processes(), ",".join(map(str, range(20)))
    words = ("-w", "b.py", "--set", f"size={sizes}", "--threshold", "0.1%", "-o", "cut.json")
    with started(*SIDES, *OPTIONS[:4], *words) as process:
        read_until(process, "so far")
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=60)[1]

    assert (process.returncode, "Traceback" in errors) == (130, False)
    assert '"pairs"' in Path("cut.json").read_text()
    assert eventually(lambda: worker_processes() <= before)


def test_a_large_suite_glances_at_the_case_whose_memory_has_changed(monkeypatch):
    monkeypatch.setattr("pinbench.commands.measures._CASES_TO_GLANCE_AT", 1)
    grows = "global kept; kept = b'x' * (30_000_000 if size == 3 and 'PLANTED' in os.environ else 0)"
    Path("b.py").write_text(THREE.format(at_import="", in_set_up=grows))
    comparison = document(*SIDES, *OPTIONS[:6], "-w", "b.py", "--set", "size=0,1,2,3")

    assert comparison["cases"][3]["measures"]["memory"]["verdict"] == "larger"
    assert any("were not looked at in" in warning for warning in comparison["warnings"])


def test_calls_that_are_steady_before_they_become_fast_are_warmed_up_in_later_pairs(monkeypatch):
    monkeypatch.setattr("pinbench.commands.compare.most_pairs", lambda *_: 3)
    monkeypatch.setattr("pinbench.measure.pace.Pace.turns", lambda *_, **__: 25)
    Path("b.py").write_text(
        "import itertools, time\ndef bench_late():\n    calls = itertools.count()\n"
        "    return lambda: time.sleep(0.02 if next(calls) < 30 else 0.002)\n"
    )
    first, *later = document(*SIDES, *OPTIONS, "-w", "b.py", "--fail-on", "none")["b"]["cases"][0]["replicates"]

    assert all(len(each["warmup"]) > len(first["warmup"]) and min(each["warmup"]) < 0.02 for each in later)
