"""Users' workloads, as the host reads them."""

from pathlib import Path

import pytest

from pinbench.system.errors import UsageError
from pinbench.workloads import expand
from pinbench.workloads.selection import select
from pinbench_worker.user.metric import read_metric
from pinbench_worker.work import Failure

BENCH = "import helper\ndef bench_a(size=3, shape=(1, 2), kind=float):\n    return helper.work\n"


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())


def tasks(*patterns, provided=(), **options):
    return expand(select(patterns, **options).workloads(provided), {})


@pytest.mark.parametrize("choice", [{"patterns": ["b.py"]}, {"patterns": [], "command": "sh run.sh"}])
def test_a_fingerprint_follows_the_work_and_nothing_else(choice):
    def fingerprint(files):
        write(files)
        return tasks(*choice["patterns"], command=choice.get("command"), data="data")[0].fingerprint

    files = {"b.py": BENCH, "helper.py": "import deep", "deep.py": "N = 1", "data/x": "1", "run.sh": "python b.py"}
    first = fingerprint(files)
    resaved = f'\ufeff"""Docs."""\n# a comment\n{BENCH}\n\n'.replace("\n", "\r\n").replace("    ", "\t")
    assert fingerprint({"b.py": resaved, "unused.py": "x = 1"}) == first
    assert len({first, fingerprint({"deep.py": "N = 2"}), fingerprint({"data/x": "2"})}) == 3


def test_defaults_are_params_and_modules_under_test_are_not_copied():
    write({"b.py": BENCH, "helper/__init__.py": "", "helper/table.csv": "1"})
    (task,) = tasks("b.py")
    assert task.label == "b/a size=3 shape=[1,2] kind=float"
    assert [list(files) for files in task.workload.sources.values()] == [
        ["b.py", "helper/__init__.py", "helper/table.csv"]
    ]
    assert [list(files) for files in tasks("b.py", provided=["helper"])[0].workload.sources.values()] == [["b.py"]]


@pytest.mark.parametrize(
    ("files", "patterns", "advice"),
    [
        ({"b.py": "def bench_a(:"}, ["b.py"], "not valid Python.*line 1"),
        ({"b.py": b"\xff\0"}, ["b.py"], "not valid Python"),
        ({"b.py": "x = " + "-" * 100_000 + "1"}, ["b.py"], r"not valid Python: \w"),
        ({"b.py": "def bench_a(size): pass"}, ["b.py"], "size with no default"),
        ({"b.py": BENCH}, ["b.py::bench_b"], "Did you mean bench_a"),
        ({"b.py": BENCH, "x/b.py": BENCH + "N = 1"}, ["b.py", "x/b.py"], "Two different workloads"),
        ({"docs/a.txt": ""}, ["./docs"], "holds no bench_"),
    ],
)
def test_a_file_that_is_no_workload_is_refused(files, patterns, advice):
    write(files)
    with pytest.raises(UsageError, match=advice):
        tasks(*patterns)


def test_a_folder_past_the_limit_is_refused():
    with Path("huge.bin").open("wb") as file:
        file.truncate(10**9)
    with pytest.raises(UsageError, match="--data"):
        tasks(command="true")
    assert tasks(command="true", data="huge.bin")


@pytest.mark.parametrize(
    ("output", "pattern", "unit", "seconds", "is_rate"),
    [
        ("took 12.5 ms", r"took (\S+)", None, 0.0125, False),
        ("Time (s): 2", r": (\S+)", None, 2, False),
        (
            "Speed: 100 samples/sec\nSpeed: 400 samples/sec\nSpeed: 200 samples/sec",
            r"Speed: (\S+)",
            None,
            0.0175 / 3,
            True,
        ),
        ("batch size 1, image/sec: 125", r"sec: ([\d.]+)", None, 0.008, True),
        ("1,250.0 img/s", r"([\d,.]+) img", None, 0.0008, True),
        ("4 ms/step", r"(\d+)", None, 0.004, False),
        ("score 4", r"(\d+)", "/s", 0.25, True),
    ],
)
def test_a_metric_is_read_with_its_direction(output, pattern, unit, seconds, is_rate):
    assert read_metric(pattern, unit, output) == (pytest.approx(seconds), is_rate)


@pytest.mark.parametrize(
    ("output", "pattern", "cause"),
    [
        ("score 4", r"(\d+)", "--metric-unit"),
        ("nothing", r"(\d+)", "matches nothing"),
        ("1.5e-05 s", r"([\d.]+) s", "catches only"),
        ("took 12,5 ms", r"took ([\d.]+)", "catches only"),
        ("took 1,250 ms", r"took (\S+)", "not plainly a number"),
        ("took 0.00 s", r"took (\S+)", "above zero"),
        ("3 ms\n4 it/s", r"(\d)", "both times and rates"),
    ],
)
def test_a_metric_that_could_be_misread_is_refused(output, pattern, cause):
    with pytest.raises(Failure, match=cause):
        read_metric(pattern, None, output)


def test_pythons_spelling_of_false_is_false():
    write({"b.py": "def bench_a(fast=True, size=1): pass"})
    workloads = select(["b.py"]).workloads(())
    assert expand(workloads, {"fast": ["False"]})[0].params == {"fast": False, "size": 1}
    with pytest.raises(UsageError, match="cannot be the word"):
        expand(workloads, {"size": ["1k"]})
