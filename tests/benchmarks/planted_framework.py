"""Whether `bisect` finds a commit planted in tinygrad, among commits and nightlies. `nox -s planted_framework`."""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.cli import document
from tests.support.history import history_of_releases

# Twice the kernels' time, with the same output.
_SLOWDOWN = """

def TinyJit(function, make=TinyJit):
  jitted = make(function)
  def call(*args, **kwargs):
    if jitted.cnt > 1: jitted(*args, **kwargs)
    return jitted(*args, **kwargs)
  return call
"""
_WORK = (
    "-w",
    "inference/resnet-50",
    "--set",
    "batch=1",
    "--measure",
    "time",
    "--threshold",
    "20%",
    "--runtime",
    "local",
)


def plant(folder, commits, culprit):
    """After the source distribution's commit, each is one night's, with a wheel in `index`."""
    history, nights = history_of_releases(folder / "tinygrad", "tinygrad", ["0.14.0"]), {}
    project, package = history.path / "pyproject.toml", history.path / "tinygrad"
    for day in range(1, commits + 1):
        version = f"0.14.1.dev202609{day:02}"
        project.write_text(re.sub(r'(?m)^version = ".*"', f'version = "{version}"', project.read_text()))
        with (package / "__init__.py").open("a") as file:
            file.write(_SLOWDOWN * (day == culprit))
        nights[version] = history.commit(version)
        (package / "version.py").write_text(f"git_version = {nights[version]!r}\n")
        subprocess.run(
            [
                sys.executable,
                "-m",
                "uv",
                "build",
                "--quiet",
                "--system-certs",
                "--wheel",
                "-o",
                folder / "index",
                history.path,
            ],
            check=True,
        )
        history.git("clean", "-dfx")
    return history, nights


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commits", type=int, default=4)
    parser.add_argument("--only", choices=("repo", "index"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, at = Path(name), options.commits // 2
        history, nights = plant(folder, options.commits, at + 1)
        versions, commits, met = list(nights), list(nights.values()), []
        for refs, source in ((commits, ("--repo", history.path)), (versions, ("--index", (folder / "index").as_uri()))):
            if options.only and source[0] != f"--{options.only}":
                continue
            started = time.monotonic()
            found = document(
                "bisect", f"tinygrad@{refs[0]}", f"tinygrad@{refs[-1]}", *source, *_WORK, "-o", folder / "r.json"
            )
            named = [(each["candidates"], each["commits"]) for each in found["culprits"]]
            met.append(named == [([refs[at]], commits[at - 1 : at + 1] if refs is versions else None)])
            ratios = [round(each["ratio"], 2) for each in found["culprits"]]
            print(
                f"{source[0]}: {'right' if met[-1] else named}, {ratios}, {time.monotonic() - started:.0f} s",
                flush=True,
            )
    return int(not all(met))


if __name__ == "__main__":
    raise SystemExit(main())
