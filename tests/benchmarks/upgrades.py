"""How often `bisect` names the guilty packages among 30 that differ, and their releases. `nox -s upgrades`."""

import argparse
import json
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support.cli import COMMAND
from tests.support.upgrades import module_name, package_name, publish, write_list, write_workload

PACKAGES, RELEASES, ROUNDS, SLOWDOWN = 30, 16, 2000, 0.2
MOST_BUILDS = 14
# How many packages are guilty, the trials, and how many of them must be right.
KINDS = {"one": (1, 20, 19), "two": (2, 10, 9), "together": (2, 10, 9), "none": (0, 5, 5)}


def plant(folder, kind, rng):
    """Gives each guilty package's first slow release."""
    guilty = {number: rng.randrange(1, RELEASES) for number in rng.sample(range(PACKAGES), KINDS[kind][0])}
    more = round(PACKAGES * ROUNDS * SLOWDOWN)
    for number in range(PACKAGES):
        for release in range(RELEASES):
            is_slow, others = release >= guilty.get(number, RELEASES), [each for each in guilty if each != number]
            if kind == "together" and is_slow:
                # Either does half of the extra work, and only beside the other's slow releases.
                extra = f"{more // 2} * ({module_name(others[0])}.VERSION >= {guilty[others[0]]})"
                publish(folder / "index", number, release, ROUNDS, extra, imports=others)
            else:
                publish(folder / "index", number, release, ROUNDS, str(more * is_slow))
    return {package_name(number): [f"1.{release}"] for number, release in guilty.items()}


def trial(folder, kind, rng):
    expected = plant(folder, kind, rng)
    ends = [
        write_list(folder / name, dict.fromkeys(range(PACKAGES), at))
        for name, at in (("old", 0), ("new", RELEASES - 1))
    ]
    options = ["--index", folder / "index", "-w", write_workload(folder / "bench.py", range(PACKAGES))]
    started = time.monotonic()
    done = subprocess.run(
        [
            *COMMAND,
            "bisect",
            *ends,
            *options,
            "--threads",
            "1",
            "--runtime",
            "local",
            "--json",
            "-o",
            folder / "r.json",
        ],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode in (0, 1), done.stderr
    found = json.loads(done.stdout)
    named = sorted((each["package"], each["candidates"]) for each in found["culprits"])
    is_right = named == sorted(expected.items()) and found["outcome"] == ("found" if expected else "no-change")
    is_right &= kind != "one" or found["builds"] <= MOST_BUILDS
    seconds = time.monotonic() - started
    said = "right" if is_right else f"WRONG: {found['outcome']} {named}, and not {expected}"
    print(f"{kind}: {said}; {found['builds']} builds, {seconds:.0f} s", flush=True)
    return is_right, found["builds"], seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, help="of each kind")
    parser.add_argument("kinds", nargs="*", help=f"of {', '.join(KINDS)}")
    options, met = parser.parse_args(), []
    for kind in options.kinds or KINDS:
        (_, usual, needed), results = KINDS[kind], []
        for seed in range(trials := options.trials or usual):
            with tempfile.TemporaryDirectory() as folder:
                results.append(trial(Path(folder), kind, random.Random(f"{kind}{seed}")))
        right, builds, seconds = zip(*results, strict=True)
        median = statistics.median(seconds)
        print(f"{kind}: {sum(right)} of {trials}, at most {max(builds)} builds, a median of {median:.0f} s")
        met.append(sum(right) / trials >= needed / usual)
    return int(not all(met))


if __name__ == "__main__":
    raise SystemExit(main())
