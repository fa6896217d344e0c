"""Whether `explain --test` names the one variable of nine that matters, and clears the rest. `nox -s attribution`."""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time

from tests.support.cli import FIXTURES

VARIABLES = "ABCDEFGHI"
SETUP = "pypi:six@1.16.0"


def trial(python, slowing):
    b = " ".join([*(f"{name}=1" for name in VARIABLES), SETUP])
    options = ("-w", FIXTURES / "workloads" / "tuned.py", "--set", f"slowing={slowing}", "--threads", "1")
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        command = [python, "-m", "pinbench", "explain", SETUP, b, "--test", *options, "--runtime", "local", "--json"]
        causes = json.loads(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout)["causes"]
    seconds = time.monotonic() - started
    found = sorted((name, cause["verdict"]) for cause in causes for name in cause["factor"].split(" + "))
    is_right = found == [(name, "slower" if name == slowing else "same") for name in VARIABLES]
    said = ", ".join(f"{cause['factor']} {cause['verdict']}" for cause in causes)
    print(f"{slowing} matters: {'right' if is_right else 'WRONG'} in {seconds:.0f} s: {said}", flush=True)
    return is_right, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--beside", metavar="PYTHON", help="one with another pinbench, which takes turns with this one")
    options, rng = parser.parse_args(), random.Random(0)
    results = {python: [] for python in filter(None, (sys.executable, options.beside))}
    for slowing in rng.choices(VARIABLES, k=options.trials):
        for python, own in results.items():
            own.append(trial(python, slowing))
    for name, own in zip(("this", "the other"), results.values(), strict=False):
        right, seconds = zip(*own, strict=True)
        print(f"{name}: {sum(right)} of {options.trials} right, in a median of {statistics.median(seconds):.0f} s")
    return int(sum(is_right for is_right, _ in results[sys.executable]) < 0.95 * options.trials)


if __name__ == "__main__":
    raise SystemExit(main())
