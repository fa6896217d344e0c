"""A command with 1.5 GB and 20 s of CPU refuses input past each limit in docs/reference/limits.md, and huge junk."""

import resource
import subprocess
from pathlib import Path

import pytest

from tests.support.cli import COMMAND
from tests.support.plans import SIX

HUGE, WITHIN = 8 << 30, 99 << 20
RESULT = '{"kind": "run", "schema_version": 1, "cases": ['
RUN = ("run", "--dry-run")


def sparse_file(name, start=""):
    with Path(name).open("w") as file:
        file.write(start)
        file.truncate(HUGE)
    return name


def text_file(name, text):
    Path(name).write_text(text)
    return name


def huge_workload():
    Path("bench").mkdir()
    sparse_file("bench/data.py")
    return text_file("bench/bench.py", "import data\ndef bench_a(): return int\n")


def sweep(count):
    return ",".join(map(str, range(1, count + 1)))


PAST_A_LIMIT = {
    "setup": (lambda: (*RUN, "A=1 " * 3000 + "mxnet"), "10,000 characters"),
    "assignment": (lambda: (*RUN, "--set", "batch=" + "1," * 6000), "10,000 characters"),
    "nesting": (lambda: (*RUN, "--set", "shape=" + "[" * 4000), "16 deep"),
    "cases": (lambda: (*RUN, "-w", "inference", "--set", f"batch={sweep(2000)}"), "10,000 cases"),
    "patch": (lambda: (*RUN, SIX, "--from", "source", "--patch", sparse_file("a.patch")), "1 MB"),
    "workload": (lambda: (*RUN, SIX, "-w", huge_workload()), "200 MB"),
    "plan": (lambda: ("matrix", sparse_file("pinbench.toml")), "1 MB"),
    "plan nesting": (lambda: ("matrix", text_file("pinbench.toml", "setups = " + "[" * 500_000)), "nest"),
    "import": (lambda: ("import", sparse_file("a.log")), "MB, the limit"),
    "imported rows": (lambda: ("import", text_file("a.log", "Batch,A\n" + "1,2\n" * 30_000)), "20,000 rows"),
    "imported values": (lambda: ("import", text_file("a.json", '{"a":[' + "[]," * 5_000_000)), "2,000,000 values"),
    "imported line": (lambda: ("import", text_file("a.log", "1" * 5_000_000)), "10,000 characters"),
    "result": (lambda: ("validate", sparse_file("a.json")), "not JSON"),
    "result that goes on as junk": (lambda: ("validate", sparse_file("a.json", RESULT + '"' + "x" * 2**21)), "binary"),
    "result of empty cases": (lambda: ("validate", text_file("a.json", RESULT + "{}," * 5_000_000)), "invalid"),
    "result nesting": (lambda: ("validate", text_file("a.json", "[" * 5_000_000)), "nested too deeply"),
}


def _cap():
    resource.setrlimit(resource.RLIMIT_DATA, (1500 << 20, 1500 << 20))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


@pytest.mark.parametrize(("arguments", "message"), PAST_A_LIMIT.values(), ids=PAST_A_LIMIT)
def test_input_past_a_limit_is_refused_cheaply(arguments, message):
    done = subprocess.run([*COMMAND, *arguments()], capture_output=True, text=True, preexec_fn=_cap)
    assert done.returncode in (1, 2), done.stderr
    assert message in done.stdout + done.stderr
    assert "Traceback" not in done.stderr


def test_a_paste_of_empty_lines_is_refused_cheaply():
    done = subprocess.run([*COMMAND, "import", "-"], input=b"\n" * WITHIN, capture_output=True, preexec_fn=_cap)
    assert (done.returncode, b"1,000,000 lines" in done.stderr) == (2, True)
