"""How often two installations of one NumPy are called different. `nox -s installations`."""

import argparse
import collections
import json
import os
import shutil
import subprocess
import sysconfig
import tempfile
import venv
from importlib import metadata
from pathlib import Path

from tests.support.cli import COMMAND

BENCH = """import numpy as np


def bench_array():
    one = np.array([5])
    return lambda: np.array(one, subok=True)


def bench_range():
    three = range(3)
    return lambda: np.array(three)


def bench_empty():
    many = np.arange(100)
    return lambda: np.empty_like(many)
"""


def installation(folder):
    """A setup with its own copy of the host's NumPy, which is read from disk as after a restart."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("platlib", "venv", {"platbase": folder}))
    for each in Path(metadata.distribution("numpy").locate_file("")).glob("numpy[-.]*"):
        shutil.copytree(each, packages / each.name)
    shutil.copytree(metadata.distribution("numpy").locate_file("numpy"), packages / "numpy")
    for library in packages.rglob("*.so"):
        with library.open("rb") as file:
            os.fsync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return f"pypi:numpy --interpreter {folder}/bin/python"


def trial():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "b.py").write_text(BENCH)
        setups = installation(folder / "a"), installation(folder / "b")
        options = "-w", "b.py", "--threads", "1", "--measure", "time", "--budget", "1m", "--json"
        done = subprocess.run([*COMMAND, "compare", *setups, *options], cwd=folder, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr
    return [(case["verdict"], round(case["ratio"], 3)) for case in json.loads(done.stdout)["cases"]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10)
    verdicts = collections.Counter()
    for _ in range(parser.parse_args().trials):
        print(cases := trial(), flush=True)
        verdicts.update(verdict for verdict, _ in cases)
    print(dict(verdicts))
    raise SystemExit(bool(verdicts.keys() - {"same", "undecided"}))


if __name__ == "__main__":
    main()
