"""Memory, growth, the first call and imports, in real workers. The costs are so large that no noise can hide them."""

from pathlib import Path

import pytest

from pinbench.measure.footprint import growth
from tests.support.cli import document
from tests.support.marks import DOCKER_IN_MATRIX

SIX = "pypi:six@1.11.0"
WORKLOAD = """
import itertools, os, subprocess, sys, time
import helper

COSTLY = "COSTLY" in os.environ
kept = []

def bench_children():
    child = [sys.executable, "-c", "import time; table = b'x' * 40_000_000; time.sleep(0.3)"]
    return lambda: [each.wait() for each in [subprocess.Popen(child) for _ in range(1 + 2 * COSTLY)]][0]

def bench_compiles():
    cache = os.path.expanduser("~/compiled")

    def call():
        if not os.path.exists(cache):
            time.sleep(0.3 * COSTLY)
            open(cache, "w").close()
        return sum(range(30_000))

    return call

def bench_leaks_rarely():
    calls = itertools.count(1)
    return lambda: time.sleep(0.002) or (COSTLY and not next(calls) % 100 and kept.append(b"x" * 10**6)) or None

def bench_leaks(size=10_000):
    holes = [bytearray(5000) for _ in range(4000)][::2]
    return lambda: len(holes) + sum(range(30_000)) + len(kept.append(bytes(size)) or "" if COSTLY else "")
"""


def figures(function, measures, *options):
    Path("b.py").write_text(WORKLOAD)
    Path("helper.py").write_text("import os, time\ntime.sleep(0.2 * ('COSTLY' in os.environ))\n")
    words = ("-w", f"b.py::{function}", "--measure", measures, "--threshold", "500%", "--fail-on", "none", *options)
    (case,) = document("compare", SIX, f"COSTLY=1 {SIX}", *words)["cases"]
    return {name: (each["a"], each["b"]) for name, each in case["measures"].items()}


@DOCKER_IN_MATRIX
@pytest.mark.integration
def test_a_first_call_starts_from_empty_caches_and_leaves_the_imports_out(runtime):
    found = figures("compiles", "first-call,import", "--runtime", runtime)
    assert found["first-call"][0] < 0.15 < 0.29 < found["first-call"][1] < 0.49
    assert found["import"][0] < 0.15 < 0.19 < found["import"][1] < 0.45


@pytest.mark.matrix
def test_the_peak_is_that_of_all_processes_together(runtime):
    a, b = figures("children", "memory", "--runtime", runtime)["memory"]
    assert b - a == pytest.approx(2 * 43e6, rel=0.15)


def test_a_small_commands_peak_is_not_the_workers(runtime):
    command = "dd if=/dev/zero of=/dev/null count=1 bs=${N:-1}M"
    options = ("--command", command, "--measure", "memory", "--runtime", runtime)
    memory = document("compare", SIX, f"N=8 {SIX}", *options, status=1)["cases"][0]["measures"]["memory"]
    assert memory["a"] < 6e6 < 8e6 < memory["b"]


@pytest.mark.integration
@pytest.mark.parametrize("size", [pytest.param(300, marks=pytest.mark.matrix), 10_000])
def test_a_leak_is_seen_though_it_fills_holes_or_is_never_touched(size):
    a, b = figures("leaks", "growth", "--runtime", "local", "--set", f"size={size}")["growth"]
    assert (a < 20, b) == (True, pytest.approx(size + 45, rel=0.1))


@pytest.mark.matrix
def test_a_leak_on_few_calls_is_seen():
    a, b = figures("leaks_rarely", "growth", "--runtime", "local")["growth"]
    assert (a < 20, b) == (True, pytest.approx(10_000, rel=0.3))


@pytest.mark.parametrize(
    ("allocated", "resident", "expected"),
    [
        ([0, 100, 300, 700], [0] * 4, 100),
        ([0, 0, 10**6, 10**6], [0] * 4, 0),
        ([0] * 4, [0, 4096, 8192, 16384], 0),
        ([0] * 4, [0, 10**6, 3 * 10**6, 7 * 10**6], 10**6),
    ],
)
def test_growth_is_what_every_doubling_keeps(allocated, resident, expected):
    assert growth([{"allocated": a, "resident": r} for a, r in zip(allocated, resident, strict=True)]) == expected
