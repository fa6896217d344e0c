"""A hundred of NumPy's own asv cases between two releases, by pinbench and by asv."""

import collections
import json
import math
import random
import re
import shutil
import subprocess
import sys

from pinbench.build.sources import SdistTree, SubmoduleChoice
from pinbench.build.wheels import find_pypi_release
from pinbench.system.cache import cache_folder, discard
from tests.benchmarks.shootout.contestants import LEAN_INSTALL, asv, timed, timed_pinbench
from tests.support.history import History

OLD, NEW = "1.25.2", "1.26.4"
CASES = 100
# One benchmark has 1,800 combinations of params, and would be the whole sample.
_MOST_CASES_OF_ONE = 10
_PYTHON = "{}.{}".format(*sys.version_info)


def prepared(folder):
    """The folder with the benchmarks, the wheels, and a history whose two commits each build one of them."""
    work = folder / "numpy"
    if (work / "chosen.json").exists():
        return work
    shutil.rmtree(work, ignore_errors=True)
    release = find_pypi_release("numpy", OLD)
    SdistTree(release.sdist, release.date).export(work / "source", SubmoduleChoice())
    (work / "source/benchmarks/benchmarks").rename(work / "benchmarks")
    shutil.rmtree(work / "source")
    history = History(work / "history")
    for version in (OLD, NEW):
        download = ["download", "--quiet", "--no-deps", "--dest", work / "wheels", f"numpy=={version}"]
        subprocess.run([sys.executable, "-m", "pip", *download], check=True)
        history.commit(version, {"wanted.txt": f"numpy=={version}\n"})
    build = "python -m pip wheel --no-index -f {conf_dir}/wheels -w {build_cache_dir} -r wanted.txt"
    settings = {"project": "numpy", "repo": "history", "build_command": [build], "install_command": LEAN_INSTALL}
    settings |= {"version": 1, "branches": ["main"], "environment_type": "virtualenv"}
    (work / "asv.conf.json").write_text(json.dumps(settings))
    asv(work, "machine", "--yes")
    asv(work, "run", "--bench", "just-discover", "main^!")
    (work / "chosen.json").write_text(json.dumps(_sample(json.loads((work / "results/benchmarks.json").read_bytes()))))
    return work


def _sample(listed):
    timings = sorted(name for name, each in listed.items() if name != "version" and ".time_" in name and each)
    chosen, cases = [], 0
    for name in random.Random(0).sample(timings, len(timings)):
        count = math.prod(map(len, listed[name]["params"]))
        if count <= min(_MOST_CASES_OF_ONE, CASES - cases):
            chosen.append(name)
            cases += count
    return chosen


def arguments(work, new=NEW):
    chosen = [
        word for name in json.loads((work / "chosen.json").read_bytes()) for word in ("-w", f"benchmarks::{name}")
    ]
    options = ["--python", _PYTHON, "--with", "packaging", "--threads", "1", "--threshold", "5%"]
    return ["compare", f"pypi:numpy@{OLD}", f"pypi:numpy@{new}", *options, *chosen]


def with_pinbench(folder, new=NEW):
    work = prepared(folder)
    for installed in cache_folder("frameworks").glob("*/lib/*/site-packages/numpy"):
        discard(installed.parents[3])  # asv installs the wheels every time, too
    seconds, _, document = timed_pinbench(work, *arguments(work, new))
    return {"seconds": seconds, **collections.Counter(case["verdict"] for case in document["cases"])}


def with_asv(folder):
    work = prepared(folder)
    chosen = [f"--bench=^{re.escape(name)}($|\\()" for name in json.loads((work / "chosen.json").read_bytes())]
    seconds, output = timed(lambda: asv(work, "continuous", "--factor", "1.05", *chosen, "main~1", "main"))
    marks = collections.Counter(re.findall(r"^\| ([+-]) ", output, re.MULTILINE))
    return {"seconds": seconds, "slower": marks["+"], "faster": marks["-"]}
