"""Whether `explain --test` names the one variable of five that matters. `nox -s attribution`."""

import argparse
import random
import statistics
import tempfile
import time

from tests.support.cli import FIXTURES, document

VARIABLES = "ABCDE"
SETUP = "pypi:six@1.16.0"


def trial(slowing, folder):
    b = " ".join([*(f"{name}=1" for name in VARIABLES), SETUP])
    options = ("-w", FIXTURES / "workloads" / "tuned.py", "--set", f"slowing={slowing}", "--threads", 1)
    causes = document("explain", SETUP, b, "--test", *options, "--runtime", "local", "-o", f"{folder}/r.json")["causes"]
    expected = {name: "slower" if name == slowing else "same" for name in VARIABLES}
    return {cause["factor"]: cause["verdict"] for cause in causes} == expected, causes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20)
    trials, rng, right, seconds = parser.parse_args().trials, random.Random(0), 0, []
    for _ in range(trials):
        started, slowing = time.monotonic(), rng.choice(VARIABLES)
        with tempfile.TemporaryDirectory() as folder:
            is_right, causes = trial(slowing, folder)
        right += is_right
        seconds.append(time.monotonic() - started)
        said = ", ".join(f"{cause['factor']} {cause['verdict']} {cause['ratio']:.3f}" for cause in causes)
        print(f"{slowing} matters: {'right' if is_right else 'WRONG'} in {seconds[-1]:.0f} s: {said}", flush=True)
    print(f"{right} of {trials} right, in a median of {statistics.median(seconds):.0f} s")
    return int(right < 0.95 * trials)


if __name__ == "__main__":
    raise SystemExit(main())
