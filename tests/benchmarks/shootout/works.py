"""The works that are no planted trial. Each gives one result a turn for each of its tools."""

import collections
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.benchmarks.shootout import numpy_suite
from tests.benchmarks.shootout.contestants import timed, timed_pinbench, unbuilt_arguments
from tests.benchmarks.shootout.trials import Trial
from tests.support.cli import COMMAND, ROOT
from tests.support.planted import FRAMING

_SIX = "pypi:six@1.17.0"
_RESNET = ("-w", "inference/resnet-50", "--set", "batch=1")
_SUMS = "def bench_sum(start=0):\n    return lambda: sum(range(start, start + 2000))\n"
_PEAK = "import atexit, sys; atexit.register(lambda: print(open('/proc/self/status').read(), file=sys.stderr)); "
_SEARCH = re.compile(r"^\| `(\S+\.py)` \| `(\S+)` \| `(\S+)` \|", re.MULTILINE)


def verdicts(document):
    return collections.Counter(case["verdict"] for case in document["cases"])


def split(folder, kind):
    command = [sys.executable, Path(__file__).with_name("split.py")]
    seconds, done, _ = timed_pinbench(folder, *unbuilt_arguments(Trial(kind, 0), folder), command=command)
    return {"seconds": seconds, **json.loads(done.stderr.splitlines()[-1])}


def framing(folder):
    (folder / "framing.py").write_text(FRAMING)
    words = ("compare", _SIX, f"PLANTED=1 {_SIX}", "-w", "framing.py", "--threads", 1, "--threshold", "5%")
    seconds, _, document = timed_pinbench(folder, *words)
    slower = {case["workload"] for case in document["cases"] if case["verdict"] == "slower"}
    return {"seconds": seconds, "guilty": int("framing/guilty" in slower), "innocent": len(slower - {"framing/guilty"})}


def many(folder, cases):
    (folder / "sums.py").write_text(_SUMS)
    command = [sys.executable, "-c", _PEAK + "from pinbench.cli import main; main()"]
    words = ("-w", "sums.py", "--set", f"start={','.join(map(str, range(1000, 1000 + cases)))}", "--threshold", "10%")
    seconds, done, document = timed_pinbench(folder, "compare", _SIX, _SIX, *words, "--threads", 1, command=command)
    return {
        "seconds": seconds,
        "host MB": int(re.search(r"VmHWM:\s*(\d+)", done.stderr)[1]) / 1e3,
        **verdicts(document),
    }


def resnet(folder, command):
    timed_pinbench(folder, "run", "pytorch", *_RESNET, "--budget", "1ms", command=command)
    words = ("compare", "pytorch", "pytorch", *_RESNET, "--threshold", "5%")
    seconds, _, document = timed_pinbench(folder, *words, command=command)
    return {"seconds": seconds, **verdicts(document)}


def search(folder, command, file, old, new):
    """The first turn also builds, so take at least two."""
    seconds, _, document = timed_pinbench(folder, "bisect", old, new, "-w", file, "--threads", 1, command=command)
    largest = [f"{' or '.join(each['candidates'])} ({each['ratio']:.3g})" for each in document["culprits"][:1]]
    return {"seconds": seconds, "largest": largest[0] if largest else document["outcome"]}


def help_text():
    return {"seconds": timed(lambda: subprocess.run([*COMMAND, "--help"], stdout=subprocess.DEVNULL, check=True))[0]}


def command_of(commit, folder):
    """pinbench as it was at a commit of this repository, on today's dependencies."""
    if not (checkout := folder / f"pinbench-{commit}").exists():
        subprocess.run(["git", "clone", "--quiet", ROOT, checkout], check=True)
        subprocess.run(["git", "checkout", "--quiet", commit], cwd=checkout, check=True)
    return ["env", f"PYTHONPATH={checkout / 'suite'}", *COMMAND]


def all_works(folder, earlier=None, searches=None):
    """By name: each tool's turn. `earlier` is a commit, and `searches` a Markdown table of files, OLDs and NEWs."""
    commands = {"pinbench": COMMAND} | ({earlier: command_of(earlier, folder)} if earlier else {})
    works = {
        "help": {"pinbench": help_text},
        "split": {"compare": lambda: split(folder, "slower"), "bisect": lambda: split(folder, "step")},
        "framing": {"pinbench": lambda: framing(folder)},
        "numpy": {"pinbench": lambda: numpy_suite.with_pinbench(folder), "asv": lambda: numpy_suite.with_asv(folder)},
        "numpy-identical": {"pinbench": lambda: numpy_suite.with_pinbench(folder, numpy_suite.OLD)},
        "scale": {f"{count} cases": lambda count=count: many(folder, count) for count in (100, 1000)},
        "resnet": {tool: lambda command=command: resnet(folder, command) for tool, command in commands.items()},
    }
    for file, *ends in _SEARCH.findall(searches.read_text()) if searches else ():
        words = os.fspath(searches.parent / file), *ends
        works[file] = {tool: lambda x=command, y=words: search(folder, x, *y) for tool, command in commands.items()}
    return works
