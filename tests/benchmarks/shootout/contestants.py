"""One trial, by pinbench or by asv. Each builds and installs the project's wheels, and measures on one core."""

import json
import os
import re
import shutil
import subprocess
import sys
import time

from pinbench.system.cache import cache_folder, discard
from tests.benchmarks.shootout.trials import CPU
from tests.support.cli import COMMAND

# `asv find` has no option for the core.
_ASV_BENCHMARK = f"import os, kernel\n\nos.sched_setaffinity(0, [{CPU}])\n\n\ndef time_kernel():\n    kernel.run()\n"
# At its defaults, asv builds each wheel twice, each time in a new environment. These are the steps that pinbench takes.
_LEAN_BUILD = ["python -m pip wheel --no-deps --no-build-isolation -w {build_cache_dir} {build_dir}"]
LEAN_INSTALL = ["in-dir={env_dir} python -m pip install --no-deps --no-index --force-reinstall {wheel_file}"]


def timed(action):
    started = time.monotonic()
    result = action()
    return time.monotonic() - started, result


def timed_pinbench(folder, *arguments, command=COMMAND):
    """The whole command's seconds, its process, and its document."""
    words = [*command, *map(str, arguments), "--runtime", "local", "--json", "-o", "last.json"]
    seconds, done = timed(lambda: subprocess.run(words, cwd=folder, capture_output=True, text=True))
    assert done.stdout.startswith("{"), done.stderr
    return seconds, done, json.loads(done.stdout)


def unbuilt_arguments(trial, folder):
    """Of a command that finds its Python installed, as asv does, and none of the project's wheels."""
    path, commits = trial.history(folder)
    (folder / "b.py").write_text(trial.bench)
    for entry in cache_folder("compiled").glob("*.json"):
        if json.loads(entry.read_bytes())["wheel"]["name"] == "kernel":
            entry.unlink()
    for installed in cache_folder("frameworks").glob("*/lib/*/site-packages/kernel.py"):
        discard(installed.parents[3])
    setups = [f"project@{commit}" for commit in (commits if trial.kind == "ranking" else (commits[0], commits[-1]))]
    name = "bisect" if trial.is_search else "run" if trial.kind == "ranking" else "compare"
    return [name, *setups, "--repo", path, "-w", "b.py", *trial.options]


def with_pinbench(trial, folder):
    arguments, (_, commits) = unbuilt_arguments(trial, folder), trial.history(folder)
    with trial.conditions():
        seconds, done, document = timed_pinbench(folder, *arguments)
    assert done.returncode in (0, 1), done.stderr
    if trial.kind == "ranking":
        assert "against the first" in done.stderr
        times = [run["cases"][0]["seconds"] for run in document["runs"]]
        claims = re.findall(r"[\d.]+. (?:slower|faster)", done.stderr.partition("against the first")[2])
        return {"claims": claims, "spread": max(times) / min(times), "seconds": seconds}
    if trial.is_search:
        named = [[commits.index(each) for each in culprit["candidates"]] for culprit in document["culprits"]]
        return {"named": named, "outcome": document["outcome"], "seconds": seconds, "builds": document["builds"]}
    assert trial.is_of_pytorch or document["a"]["settings"]["cpus"] == [CPU]
    (case,) = document["cases"]
    pairs = [round(pair["typical"], 5) for pair in case["pairs"]]
    figures = {"workload": case["a_seconds"], "status": done.returncode, "ratio": case["ratio"]}
    figures["verdicts"] = {name: each["verdict"] for name, each in case["measures"].items()}
    return {"verdict": case["verdict"], "pairs": pairs, "warnings": case["warnings"], "seconds": seconds, **figures}


def with_asv(trial, folder, is_lean):
    path, commits = trial.history(folder)
    work = _asv_folder(folder / ("asv-lean" if is_lean else "asv"), path, is_lean)
    if trial.is_search:
        arguments = ["find", f"{commits[0]}..{commits[-1]}", "time_kernel", "--skip-save"]
    else:
        arguments = ["continuous", "--factor", "1.02", commits[0], commits[-1]]
    with trial.conditions():
        seconds, output = timed(lambda: asv(work, *arguments))
    if trial.is_search:
        assert "Running approximately" in output, output
        found = re.search(r"Greatest regression found: .*?([0-9a-f]{8})", output)
        named = [[position] for position, commit in enumerate(commits) if found and commit.startswith(found[1])]
        return {"named": named, "outcome": "found" if named else "no-change", "seconds": seconds}
    endings = {"PERFORMANCE DECREASED": "slower", "PERFORMANCE INCREASED": "faster", "NOT SIGNIFICANTLY": "same"}
    verdicts = [verdict for text, verdict in endings.items() if text in output]
    assert len(verdicts) == 1, output
    return {"verdict": verdicts[0], "seconds": seconds}


def _asv_folder(work, repository, is_lean):
    (work / "benchmarks").mkdir(parents=True, exist_ok=True)
    (work / "benchmarks" / "__init__.py").touch()
    (work / "benchmarks" / "b.py").write_text(_ASV_BENCHMARK)
    settings = {"version": 1, "project": "kernel", "repo": str(repository), "branches": ["main"]}
    settings["environment_type"] = "virtualenv"
    if is_lean:
        settings |= {"build_command": _LEAN_BUILD, "install_command": LEAN_INSTALL, "matrix": {"setuptools": []}}
    (work / "asv.conf.json").write_text(json.dumps(settings))
    for built in (work / "results", *work.glob("env/*/project"), *work.glob("env/*/asv-build-cache")):
        shutil.rmtree(built, ignore_errors=True)
    for status in work.glob("env/*/asv-install-status.json"):
        status.unlink()
    if not (work / ".asv-machine.json").exists():
        asv(work, "machine", "--yes")
        asv(work, "setup")
    return work


def asv(work, *arguments):
    """Its home is its folder, where it keeps what it knows of the machine."""
    command = [sys.executable, "-m", "asv", *arguments]
    variables = os.environ | {"HOME": str(work), "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return subprocess.run(
        command, cwd=work, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ).stdout
