"""Whether pinbench and asv agree on which of NumPy's benchmarks exist, are skipped and fail. `nox -s asv`."""

import argparse
import itertools
import json
import math
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pinbench
from pinbench.build.sources import SdistTree, SubmoduleChoice
from pinbench.build.wheels import find_pypi_release
from pinbench.commands import run as run_command
from pinbench.runtimes.builder import Builder
from pinbench.runtimes.runtime import Runtime
from tests.support.supervisors import resolved_from


def with_asv(folder, environment):
    """Each case's status, by its name and the position of its params."""
    python = folder / "python"
    exports = " ".join(f"{name}={value}" for name, value in environment.variables.items())
    python.write_text(f'#!/bin/sh\nexec env {exports} {environment.python[0]} "$@"\n')
    python.chmod(0o755)
    configuration = {"version": 1, "project": "numpy", "repo": ".", "benchmark_dir": "source/benchmarks/benchmarks"}
    (folder / "asv.conf.json").write_text(
        json.dumps(configuration | {"branches": ["HEAD"], "environment_type": "existing"})
    )
    for git in (
        ["init", "-q"],
        ["-c", "user.name=Test", "-c", "user.email=test@example.org", "commit", "-qm", "x", "--allow-empty"],
    ):
        subprocess.run(["git", *git], cwd=folder, check=True)
    asv = ["env", f"HOME={folder}", sys.executable, "-m", "asv"]
    subprocess.run([*asv, "machine", "--yes"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=folder, text=True).strip()
    run = [*asv, "run", "--quick", f"--environment=existing:{python}", f"--set-commit-hash={commit}"]
    subprocess.run(run, cwd=folder, check=False, stdout=subprocess.DEVNULL)
    results = json.loads(next(folder.glob(f"results/*/{commit[:8]}*.json")).read_text())["results"]
    return {
        (name, position): "failed" if value is None else "unsupported" if math.isnan(value) else "ok"
        for name, row in results.items()
        for position, value in enumerate(row[0] or [None] * math.prod(map(len, row[1])))
    }


def with_pinbench(folder, setup):
    run_command.REPLICATES = 1  # a status needs no interval
    run = pinbench.run(setup, workload=folder / "source" / "benchmarks", runtime="local")
    by_name = itertools.groupby(run.cases, key=lambda case: case.workload)
    return {(name, position): case.status for name, cases in by_name for position, case in enumerate(cases)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--version", default="1.17.5")
    version = parser.parse_args().version
    # asv's runner needs Python 3.7, and asv expects it in the environment.
    setup = f"pypi:numpy@{version} --python 3.8 --with six --threads 1"
    resolved = resolved_from(f"{setup} --with asv-runner")
    environment = Builder(Runtime("local"), [resolved]).build(resolved).environment
    with tempfile.TemporaryDirectory() as name:
        folder, release = Path(name), find_pypi_release("numpy", version)
        SdistTree(release.sdist, release.date).export(folder / "source", SubmoduleChoice())
        theirs = with_asv(folder, environment)
        print(f"asv: {dict(Counter(theirs.values()))}", flush=True)
        ours = with_pinbench(folder, setup)
    print(f"pinbench: {dict(Counter(ours.values()))}")
    differing = sorted(case for case in theirs.keys() | ours.keys() if theirs.get(case) != ours.get(case))
    for case in differing:
        print(f"{case}: asv {theirs.get(case)}, pinbench {ours.get(case)}")
    return 1 if differing else 0


if __name__ == "__main__":
    raise SystemExit(main())
