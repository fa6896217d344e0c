"""Each timed call does the whole work, once. The workloads note it in a file, so nothing here rests on their speed."""

import ast
import itertools
import multiprocessing
import os
import sys
import types
from pathlib import Path

import numpy as np  # noqa: F401  (once, and not in every child)
import pytest

from pinbench_worker.user import asv
from pinbench_worker.user import callable as own_callable
from pinbench_worker.work import Cases, Failure
from tests.support.cli import FIXTURES

FOLDER = FIXTURES / "repeating"
PLACES = {"folder": str(FOLDER), "copy": ".", "modules": [], "elsewhere": []} | dict.fromkeys(
    ("data", "checkout", "current_folder")
)
SAMPLES = 12


def benchmarks_in(file):
    functions = (getattr(node, "name", "") for node in ast.parse((FOLDER / file).read_text()).body)
    return [name for name in functions if name.startswith("bench_")]


def observe(reader, spec):
    """As the timing loop goes, which loops a call unless the work says how often."""
    sys.path.append(str(FOLDER))
    work, done, found = reader(Cases([spec | PLACES]), is_plain=False), Path(os.environ["DONE"]), set()
    work.before_timing()
    for _ in range(SAMPLES):
        work.before_sample()
        for _ in range(work.loops or 2):
            done.write_text("")
            work.step()
            found.add(done.read_text())
        work.seconds(1)
    work.outputs()
    facts = {name: getattr(work, name) for name in ("loops", "returned", "cached_share", "warnings")}
    return types.SimpleNamespace(done=found, **facts)


@pytest.fixture(autouse=True)
def _file_of_what_is_done(tmp_path, monkeypatch):
    monkeypatch.setenv("DONE", str(tmp_path / "done"))
    (tmp_path / "work").mkdir()
    monkeypatch.setenv("PINBENCH_WORK", str(tmp_path / "work"))
    monkeypatch.chdir(tmp_path / "work")


def in_a_child(reader, spec):
    """A workload leaves threads, modules and hooks behind."""
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(observe, (reader, spec)).get(20)


def timed(file, name):
    return in_a_child(own_callable.prepare, {"file": file, "function": name, "arguments": {}})


@pytest.mark.parametrize("name", benchmarks_in("faulty.py"))
def test_every_timed_call_does_the_work_and_finishes_it(name):
    assert timed("faulty.py", name).done == {"w"}


@pytest.mark.parametrize("name", benchmarks_in("sound.py"))
def test_a_sound_benchmark_is_timed_bare_and_never_starts_up_again(name):
    work = timed("sound.py", name)
    assert work.done == {"" if "tiny" in name else "w"}
    assert work.loops is None


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("bench_endless", "had not ended.*islice"),
        ("bench_iterator_of_the_module", "uses up `NUMBERS`.*Create it in the set-up"),
        ("bench_generator_runs_out", "`batches` ran out.*endless"),
        ("bench_thread_not_started", "has not started"),
    ],
)
def test_what_cannot_be_measured_is_refused_with_the_cure(name, words):
    with pytest.raises(Failure, match=words):
        timed("refused.py", name)


@pytest.mark.parametrize(
    "name",
    [
        "time_async",
        "Async.time_it",
        *(f"UsedUp.time_{name}" for name in ("sort", "drain", "memo", "cache_of_the_project", "lazy")),
        "WithNoSetUp.time_drain",
        "Compiles.time_it",
    ],
)
def test_so_does_every_call_of_an_asv_benchmark(name):
    work = in_a_child(asv.prepare, {"package": "suite", "name": f"kinds.{name}"})
    assert work.done == {"w"}


def set_ups_by_sample():
    sys.path.append(str(FOLDER))
    work, done = asv.prepare(Cases([{"package": "suite", "name": "kinds.Looped.time_it"} | PLACES]), False), []
    for _ in range(7):
        Path(os.environ["DONE"]).write_text("")
        work.before_sample()
        work.seconds(1)
        done.append(len(Path(os.environ["DONE"]).read_text()))
    return done


def test_an_asv_set_up_serves_10_ms_of_a_looped_call(monkeypatch):
    clock = types.SimpleNamespace(perf_counter=itertools.count(step=0.004).__next__)
    monkeypatch.setattr("pinbench_worker.user.repeating.work.time", clock)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(set_ups_by_sample) == [1, 0, 0, 1, 0, 0, 1]


def test_a_lazy_result_is_outlined_as_the_list_that_it_stands_for():
    assert timed("faulty.py", "bench_map").returned["[0]"]["values"] == [1]


def test_a_cache_that_is_taken_as_set_up_is_reported():
    work = timed("sound.py", "bench_model_loaded_through_a_cache")
    assert work.cached_share > 0.5
    assert "taken as set-up" in work.warnings[0]
