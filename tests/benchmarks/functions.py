"""Whether `explain` puts a planted function first, and NumPy's `clip` in `_methods.py`. `nox -s functions`."""

import argparse
import random
import tempfile
import time
from pathlib import Path

from tests.support.cli import document
from tests.support.planted_functions import BENCH, FUNCTIONS, SETUP, planted_source

CLIP = """import numpy as np


def bench_clip():
    values = np.arange(10.0)
    return lambda: np.clip(values, 2, 7)
"""


def functions_of(source, a, b, *options):
    with tempfile.TemporaryDirectory() as folder:
        (bench := Path(folder, "bench.py")).write_text(source)
        words = ("-w", bench, "--threads", 1, "--runtime", "local", "-o", f"{folder}/e.json")
        return document("explain", a, b, *words, *options)["functions"]


def listed(rows):
    return ", ".join(
        f"{row['name']} ({row['file']}) {1e6 * (row['b_seconds'] - row['a_seconds']):+.1f} µs" for row in rows
    )


def planted_trials(how, trials):
    first = other_rows = 0
    for seed in range(trials):
        started, name = time.monotonic(), random.Random(seed).choice(FUNCTIONS)
        rows = functions_of(planted_source(how, seed=seed) + BENCH, SETUP, f"PLANTED={name} {SETUP}", "--budget", "2s")
        first += (is_first := bool(rows) and rows[0]["name"] == name)
        other_rows += sum(row["name"] != name for row in rows)
        said = "first" if is_first else "NOT FIRST"
        print(f"{how}, {name}: {said} in {time.monotonic() - started:.0f} s: {listed(rows)}", flush=True)
    print(f"{how}: first in {first} of {trials}, with {other_rows} rows of functions that did not change")
    return first >= 0.95 * trials


def clip_is_in_methods():
    rows = functions_of(CLIP, "pypi:numpy@1.16.6", "pypi:numpy@1.17.0", "--python", "3.7")
    is_right = len(rows) > 1 and all(row["file"] == "numpy/core/_methods.py" for row in rows[:2])
    print(f"clip: the first two rows are {'' if is_right else 'NOT '}in _methods.py: {listed(rows)}")
    return is_right


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20)
    trials = parser.parse_args().trials
    return int(not all([planted_trials("direct", trials), planted_trials("library", trials), clip_is_in_methods()]))


if __name__ == "__main__":
    raise SystemExit(main())
