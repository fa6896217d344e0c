"""The table of functions, from py-spy and tracemalloc in real workers. The changes are too large for noise to hide."""

import contextlib
import json
from pathlib import Path

import pytest

from pinbench.commands.compare import plan_comparison
from pinbench.commands.functions import changed_functions
from pinbench.measure.profiling import recording
from pinbench.request import Request
from pinbench.request.measures import GROWTH, IMPORT, MEMORY, TIME
from pinbench.session import Session
from pinbench.workloads.selection import selection_of
from tests.support.cli import pinbench
from tests.support.marks import DOCKER_IN_MATRIX
from tests.support.planted_functions import BENCH, SETUP, line_of, planted_source

PLANTED = f"PLANTED=merge {SETUP}"
ALLOCATING = """import os

COSTLY, kept = "PLANTED" in os.environ, []
table = bytes(3_000_000)


def work():
    kept.append(bytes(5000 * COSTLY))
    scratch = bytes(1 + 20_000_000 * COSTLY)
    return len(scratch)
"""


@pytest.fixture(autouse=True)
def _briefly(monkeypatch):
    seconds = {"_SECONDS": 0.3, "_NATIVE_SECONDS": 0.05, "_PAIRS_SECONDS": 0}
    for name, value in (seconds | {"_FEWEST_RUNS": 2, "_MOST_RUNS": 2}).items():
        monkeypatch.setattr(recording, name, value)


def profiled(source, measure=TIME, runtime="local", **work):
    Path("work.py").write_text(source)
    request = Request.parse("compare", [SETUP, PLANTED], {"runtime": runtime, **(work or {"workload": "work.py"})})
    session = Session(request)
    plans = plan_comparison(session, selection_of(request))
    builder = session.builder(plans)
    with session._held, contextlib.closing(session._measurer):
        sides = [session.side(builder, plan) for plan in plans]
        return changed_functions(session, sides, [side.tasks[0].on(measure) for side in sides])


def places(found):
    return [(each.name, each.file, each.line) for each in found.functions]


@DOCKER_IN_MATRIX
def test_explain_names_a_function_that_a_library_calls_and_leaves_out_the_set_up(runtime):
    source = (
        planted_source("library", share=4, rounds=2000) + "\n\ndef bench_work():\n    merge(10**5)\n    return work\n"
    )
    Path("work.py").write_text(source)
    done = pinbench("explain", SETUP, PLANTED, "-w", "work.py", "--runtime", runtime, "--budget", "1s", "-o", "e.json")
    found, place = json.loads(Path("e.json").read_bytes()), ["merge", "work.py", line_of(source, "def merge")]

    assert [found["functions"][0][field] for field in ("name", "file", "line")] == place
    assert "{}:{}".format(*place[1:]) in done.stdout
    assert {each["name"] for each in found["stacks"] if not each["depth"]} <= {"work", "(timed call)"}
    assert {each["file"] for each in found["stacks"]} <= {"work.py", "pprint.py", ""}
    pinbench("report", "e.json", "-o", "e.md")
    assert f"| merge | `work.py:{place[2]}` |" in Path("e.md").read_text()


def test_of_a_printed_figure_only_the_lines_between_the_clocks_count():
    untimed = "import time\ntime.sleep(0.2 * bool(PLANTED))\n"
    timed = "began = time.time()\nfor _ in range(10):\n    work()\nprint(time.time() - began, 'seconds')\n"
    found = profiled(planted_source(share=6) + untimed + timed)
    assert found.functions[0].name == "merge"
    assert "<module>" not in [each.name for each in found.functions]


@pytest.mark.matrix
def test_a_commands_wait_for_its_threads_is_their_time():
    pool = (
        "import concurrent.futures\nlist(concurrent.futures.ThreadPoolExecutor(1).map(lambda _: work(), range(10)))\n"
    )
    assert profiled(planted_source(share=6) + pool, command="python work.py").functions[0].name == "merge"


@pytest.mark.matrix
def test_an_import_has_its_own_functions():
    Path("slow.py").write_text(
        "import os, time\n\n\ndef load():\n    time.sleep(0.3 if 'PLANTED' in os.environ else 0.03)\n\n\nload()\n"
    )
    assert places(profiled("import slow\n" + planted_source(share=30) + BENCH, IMPORT)) == [("load", "slow.py", 4)]


@pytest.mark.parametrize(
    ("measure", "ending", "line", "size"),
    [(MEMORY, BENCH, "scratch =", 2e7), (MEMORY, "work()\n", "scratch =", 2e7), (GROWTH, BENCH, "kept.append", 5000)],
    ids=["peak", "peak of a script", "growth"],
)
def test_the_line_that_allocates_is_the_only_row(measure, ending, line, size):
    found = profiled(ALLOCATING + ending, measure)
    assert places(found) == [("work", "work.py", line_of(ALLOCATING, line))]
    (row,) = found.functions
    assert (row.b_bytes - row.a_bytes, row.b_seconds) == (pytest.approx(size, rel=0.02), None)


def test_work_that_cannot_be_profiled_says_why(monkeypatch):
    assert "It started no Python" in profiled("", command="true").why_no_functions

    def install_broken(folder):
        (folder / "py-spy").write_text("#!/bin/sh\necho Permission Denied; exit 1\n")
        (folder / "py-spy").chmod(0o755)

    monkeypatch.setattr(recording, "install_py_spy", install_broken)
    why = profiled(planted_source() + BENCH).why_no_functions
    assert why == "A could not be profiled: py-spy failed: Permission Denied"
