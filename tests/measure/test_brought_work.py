"""Scripts, notebooks and pytest's benchmarks, in real workers."""

from pathlib import Path

import pytest

from pinbench.commands import run as run_command
from tests.support.cli import document, pinbench
from tests.support.marks import DOCKER_IN_MATRIX
from tests.workloads.test_brought import notebook

SIX = "pypi:six@1.11.0"
NEW_SIX = "pypi:six@1.17.0"
LOCAL = ("--runtime", "local", "--threads", 1)
TIMERS = """
import os, sys, time, timeit
os.mkdir("made-once")
state = []

def nap(milliseconds):
    assert state == ["inside"]
    time.sleep(milliseconds / 1000)

state.append("inside")
for size in (1, int(sys.argv[1])):
    print(min(timeit.repeat(lambda: nap(size), number=2, repeat=2)))
for _ in range(3):
    timeit.timeit("x += 1", "x = 0", number=10)
timeit.timeit("assert items[0] > items[1]; items.sort()", "items = [2, 1]", number=1)
state.clear()
"""
TESTS = """
import time
import pytest

@pytest.mark.parametrize("milliseconds", [1, 20])
def test_nap(benchmark, opened, milliseconds):
    assert benchmark(lambda: time.sleep(milliseconds / 1000) or opened[0]) == "open"
    assert benchmark.stats

def test_fresh(benchmark):
    benchmark.pedantic(list.pop, setup=lambda: (([1],), {}), rounds=3)

def test_wrong(benchmark):
    assert benchmark(int) == 1

@pytest.mark.skip(reason="no card")
def test_skipped(benchmark):
    pass

@pytest.mark.parametrize("path", [__file__], ids=str)
def test_file(benchmark, path):
    benchmark(len, path)

def test_no_benchmark():
    raise AssertionError
"""
CONFTEST = "import pytest\n\n@pytest.fixture\ndef opened():\n    state = ['open']\n    yield state\n    state.clear()\n"


@pytest.fixture(autouse=True)
def _one_process_each(monkeypatch):
    monkeypatch.setattr(run_command, "REPLICATES", 1)


def cases_of(*arguments, **options):
    return {case["workload"]: case for case in document("run", *arguments, **options)["cases"]}


def test_each_timer_is_a_case_with_the_scripts_state_around_it():
    Path("s.py").write_text(TIMERS)
    cases = cases_of(SIX, "-w", "s.py 20", *LOCAL, "-o", "r.json")
    statements = ["nap(size) size=1", "nap(size) size=20", "x += 1", "assert items[0] > items[1]; items.sort()"]
    assert list(cases) == [f"s 20/{each}" for each in (*statements, "whole run")]
    assert cases["s 20/nap(size) size=20"]["seconds"] > 0.02
    assert cases["s 20/whole run"]["seconds"] > 4 * 0.02


def test_timers_are_told_apart_by_what_the_script_chose():
    Path("s.py").write_text(
        "import os, timeit\ntimer = timeit.Timer('sum(items)', globals=globals())\n"
        "for items in ([1], [1] * 100):\n    pid = os.getpid() + len(items)\n"
        "    for _ in range(2):\n        timer.repeat(2, 5)\n"
        "once = timeit.Timer('int()')\nonce.repeat(2, once.autorange()[0])\n"
        "_ = 0\nfor f in (min, max):\n    timeit.timeit('f(1, 2)', globals=globals(), number=3)\n"
    )
    names = ["sum(items) #1 of 2", "sum(items) #2 of 2", "int()", "f(1, 2) f=min", "f(1, 2) f=max", "whole run"]
    assert list(cases_of(SIX, "-w", "s.py", *LOCAL)) == [f"s/{name}" for name in names]


def test_two_scripts_of_one_name_share_no_run():
    Path("s.py").write_text("print('a: 1.000 s')")
    Path("s.txt").write_text(">>> print('b: 2.000 s')")
    cases = document("compare", SIX, SIX, "-w", "s.py::a", "-w", "s.txt::b", *LOCAL)["cases"]
    assert [(case["a_seconds"], case["verdict"]) for case in cases] == [(1, "same"), (2, "same")]


def test_a_secret_in_a_notebook_or_an_argument_stays_out_of_the_result():
    cell = "%env HF_TOKEN=abcd1234xyz\nimport os, sys\nprint(os.environ['HF_TOKEN'], sys.argv[2], 'fit: 1.000 s')"
    Path("n.ipynb").write_text(notebook(cell))
    cases = cases_of(SIX, "-w", "n.ipynb --api-key opensesame", *LOCAL, "-o", "r.json")
    assert next(iter(cases)) == "n --api-key hidden/hidden hidden fit"
    assert not any(secret in Path("r.json").read_text() for secret in ("abcd1234xyz", "opensesame"))
    assert len(document("reproduce", "r.json", "--yes", "--runtime", "local", "--threshold", "900%")["b"]["cases"]) == 2


def test_saved_figures_allow_for_their_rounding(monkeypatch):
    monkeypatch.setattr(run_command, "REPLICATES", 3)
    Path("s.py").write_text("import os\nprint('fit:', os.environ['N'], 's')")
    for name, seconds in (("a.json", "0.01"), ("b.json", "0.02")):
        cases_of(f"N={seconds} {SIX}", "-w", "s.py::fit", *LOCAL, "-o", name)
    (case,) = document("compare", "a.json", "b.json")["cases"]
    assert (case["verdict"], "too few digits" in case["reason"]) == ("undecided", True)


@DOCKER_IN_MATRIX
def test_printed_figures_are_judged_from_shared_runs(runtime):
    Path("s.py").write_text(
        "import os, six\nn = int(os.environ.get('N', 1))\n"
        "print(f'six {six.__version__} step: {1.5 * n:.3f} ms, peak memory {100 * n} MB')\nprint('coarse: 0.01 s')\n"
    )
    options = ("-w", "s.py::[sc]*", "-w", "s.py::p*", "--runtime", runtime)
    cases = document("compare", SIX, "N=2 pypi:six@1.16.0", *options, status=1)["cases"]
    assert [(case["workload"], case["verdict"], case["ratio"]) for case in cases] == [
        ("s/six step", "slower", pytest.approx(2)),
        ("s/coarse", "undecided", pytest.approx(1)),
        ("s/peak memory", "larger", pytest.approx(2)),
    ]
    assert "too few digits" in cases[1]["reason"]
    assert cases[0]["pairs"][0]["seconds"] == cases[1]["pairs"][0]["seconds"]


def test_a_notebook_runs_on_the_build_under_test_and_is_reproduced():
    cells = (
        "%pip install six==1.16.0 idna\n%matplotlib inline\n%env NAP=0.002",
        "import idna, os, six, time\nassert six.__version__ == '1.11.0'",
        "%%timeit -n1 -r1 nap = float(os.environ['NAP'])\ntime.sleep(nap)",
    )
    Path("n.ipynb").write_text(notebook(*cells))
    cases = cases_of(SIX, "-w", "n.ipynb", *LOCAL, "-o", "r.json")
    assert list(cases) == ["n/time.sleep(nap)", "n/whole run"]
    Path("n.ipynb").unlink()
    again = document("reproduce", "r.json", "--yes", "--runtime", "local", "--threshold", "900%")["b"]["cases"]
    assert [case["fingerprint"] for case in again] == [case["fingerprint"] for case in cases.values()]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("n.ipynb", notebook("x = 0", "y = 1\ny / x"), "n.ipynb, code cell 2, line 2: ZeroDivisionError"),
        ("s.py", "x = 1\ninput('How many? ')", "s.py, line 2: It waits for input"),
        ("s.py", "import sys\nfor line in sys.stdin:\n    pass", "It waits for input"),
        ("s.py", "import yaml", "Add it with --with pyyaml."),
        ("s.py", "import argparse as a\np = a.ArgumentParser()\np.add_argument('n')\np.parse_args()", "ARGUMENTS'"),
    ],
    ids=lambda value: value[:20],
)
def test_a_script_that_fails_names_the_cause(name, text, message):
    Path(name).write_text(text)
    assert message in pinbench("run", SIX, "-w", name, *LOCAL, status=3).stderr


def test_a_script_with_no_figure_is_measured_whole_and_says_so():
    Path("s.py").write_text("print(0.25)")
    (case,) = cases_of(SIX, "-w", "s.py", *LOCAL).values()
    assert (case["workload"], "prints no figure with a unit" in case["warnings"][0]) == ("s/whole run", True)


def test_pytests_benchmarks_run_with_their_fixtures_and_their_checks():
    Path("tests").mkdir()
    Path("pytest.ini").write_text("[pytest]\naddopts = --benchmark-skip --cov=six\n")
    Path("tests/test_a.py").write_text(TESTS)
    Path("tests/test_other.py").write_text("import not_installed\n")
    Path("conftest.py").write_text(CONFTEST)
    cases = cases_of(NEW_SIX, "-w", "./tests", *LOCAL, status=3)
    assert {name.removeprefix("tests/test_a.py::"): case["status"] for name, case in cases.items()} == {
        **dict.fromkeys(("test_nap[1]", "test_nap[20]", "test_fresh", "test_file[tests/test_a.py]"), "ok"),
        "test_wrong": "failed",
        "test_skipped": "unsupported",
    }
    assert cases["tests/test_a.py::test_nap[20]"]["seconds"] > 0.02
    assert "line 14: AssertionError" in cases["tests/test_a.py::test_wrong"]["error"]
    assert cases["tests/test_a.py::test_skipped"]["error"] == "skipped: no card"


@pytest.mark.integration
def test_codspeeds_mark_and_fixture():
    Path("test_a.py").write_text(
        "import pytest, time\n\n@pytest.mark.benchmark\ndef test_whole():\n    time.sleep(0.01)\n\n"
        "def test_part(codspeed_benchmark):\n    assert codspeed_benchmark(max, 1, 2) == 2\n"
    )
    whole, part = cases_of(NEW_SIX, "-w", "test_a.py", *LOCAL).values()
    assert whole["seconds"] > 0.01 > 100 * part["seconds"]


@pytest.mark.matrix
def test_asvs_peaks_and_tracked_figures_are_judged():
    Path("suite").mkdir()
    Path("suite/a.py").write_text(
        "import idna, os\nN = int(os.environ.get('N', 1))\n\ndef peakmem_table():\n    b'x' * N * 50_000_000\n\n"
        "def track_nodes():\n    return 12 // N\n\ndef track_errors():\n    return 0\n"
    )
    Path("suite/__init__.py").touch()
    Path("asv.conf.json").write_text('{"benchmark_dir": "suite", "matrix": {"idna": []}}')
    cases = document("compare", NEW_SIX, f"N=2 {NEW_SIX}", "-w", "./suite", *LOCAL, status=1)["cases"]
    assert {case["workload"]: (case["measure"], case["verdict"]) for case in cases} == {
        "a.peakmem_table": ("memory", "larger"),
        "a.track_nodes": ("figure", "smaller"),
        "a.track_errors": ("figure", "same"),
    }
