"""How much the compiler cache saves: NumPy from an assembled history, then one changed C file. `nox -s rebuild`."""

import argparse
import os
import shutil
import tempfile
import time
from pathlib import Path

from pinbench.system.cache import cache_root
from tests.support.cli import document, pinbench
from tests.support.history import history_of_releases

VERSIONS = ("1.16.5", "1.16.6")
CHANGED_FILE = "numpy/core/src/multiarray/calculation.c"
WORKLOAD = "import numpy\ndef bench_sum():\n    return numpy.arange(100000.0).sum\n"
WANTED_SPEED_UP = 5


def seconds_to_build(*arguments):
    started = time.monotonic()
    pinbench("build", *arguments)
    return time.monotonic() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runtime", default="auto")
    runtime = parser.parse_args().runtime
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["PINBENCH_CACHE"] = f"{folder}/cache"
        history = history_of_releases(f"{folder}/numpy", "numpy", VERSIONS)
        changed = (history.path / CHANGED_FILE).read_text() + "\nint one_more_symbol(void) { return 1; }\n"
        history.commit("changed", {CHANGED_FILE: changed})
        options = ("--repo", history.path, "--runtime", runtime)

        # Installing the toolchain is no part of what the compiler cache saves.
        pinbench("build", "project@HEAD~2", *options)
        shutil.rmtree(cache_root() / "compiler")
        cold, warm = (seconds_to_build(setup, *options) for setup in ("project@HEAD~1", "project@HEAD"))

        Path("sum.py").write_text(WORKLOAD)
        run = document("run", "project@HEAD", "-w", "sum.py", *options)
    assert (run["build"]["version"], run["build"]["commit"]) == (VERSIONS[-1], history.commits["changed"])
    print(f"NumPy {VERSIONS[-1]}, {run['runtime']['kind']}: {cold:.1f} s with an empty compiler cache")
    print(f"the next commit: {warm:.1f} s, {cold / warm:.1f} times faster")
    return 0 if cold / warm >= WANTED_SPEED_UP else 1


if __name__ == "__main__":
    raise SystemExit(main())
