"""Whether pinbench runs the benchmarks that pytest does, in a project's sdist. `nox -s pytest_suites`."""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

import pinbench
from pinbench.build.sources import SdistTree, SubmoduleChoice
from pinbench.build.wheels import find_pypi_release
from pinbench.commands import run as run_command
from tests.support.cli import COMMAND


def with_pytest(setup, tests):
    """Those that pytest-benchmark times."""
    words = [
        "python",
        "-m",
        "pytest",
        tests,
        "-q",
        "--benchmark-only",
        "--benchmark-enable",
        "--benchmark-json=all.json",
    ]
    quick = ["--benchmark-min-rounds=1", "--benchmark-max-time=0"]
    packages = ["--with", "pytest-benchmark", "--runtime", "local"]
    subprocess.run([*COMMAND, "exec", setup, *packages, "--", *words, *quick], check=True, stdout=subprocess.DEVNULL)
    return {each["fullname"] for each in json.loads(Path("all.json").read_bytes())["benchmarks"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", default="graphql-core@3.2.6")
    parser.add_argument("--tests", default="tests/benchmarks")
    options = parser.parse_args()
    setup, release = f"pypi:{options.release}", find_pypi_release(*options.release.split("@"))
    run_command.REPLICATES = 1  # a status needs no interval
    with tempfile.TemporaryDirectory() as folder:
        SdistTree(release.sdist, release.date).export(Path(folder) / "source", SubmoduleChoice())
        os.chdir(Path(folder) / "source")
        cases = pinbench.run(setup, workload=options.tests, runtime="local").cases
        ours, theirs = {case.workload for case in cases if case.status == "ok"}, with_pytest(setup, options.tests)
    print(f"pinbench measured {len(ours)} of {len(cases)} cases, and pytest {len(theirs)}.")
    for name in sorted(ours ^ theirs):
        print(f"only {'pinbench' if name in ours else 'pytest'}: {name}")
    return int(ours != theirs or not ours)


if __name__ == "__main__":
    raise SystemExit(main())
