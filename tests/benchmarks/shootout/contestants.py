"""One trial, by pinbench or by asv. Each measures on the same one core."""

import json
import os
import re
import subprocess
import sys
import time

from tests.benchmarks.shootout.trials import CPU
from tests.support.cli import COMMAND, pinbench

_ASV_BENCHMARK = "import kernel\n{attributes}\n\n\ndef time_kernel():\n    kernel.run()\n"
_SITE = "import shutil, sysconfig; shutil.copy(r'{build_dir}/kernel.py', sysconfig.get_path('purelib'))"
# One of asv's samples: its 10 ms, rounded up to whole calls.
_ASV_SAMPLE_SECONDS = 0.012


def with_pinbench(trial, folder):
    path, commits = trial.history(folder)
    (folder / "b.py").write_text(trial.bench)
    options = ["--repo", str(path), "--runtime", "local"]
    setups = [f"project@{commit}" for commit in (commits if trial.kind == "ranking" else (commits[0], commits[-1]))]
    if not trial.is_search and not (folder / f"{path.name}.built").exists():
        pinbench("build", *setups, *options)
        (folder / f"{path.name}.built").touch()
    name = "bisect" if trial.is_search else "run" if trial.kind == "ranking" else "compare"
    command = [*COMMAND, name, *setups, *options, "-w", "b.py", "--threads", "1", *trial.options]
    with trial.conditions():
        started = time.monotonic()
        done = subprocess.run([*command, "--json", "-o", "last.json"], cwd=folder, capture_output=True, text=True)
        seconds = time.monotonic() - started
    assert done.returncode in (0, 1), done.stderr
    document = json.loads(done.stdout)
    if trial.kind == "ranking":
        assert "against the first" in done.stderr
        times = [run["cases"][0]["seconds"] for run in document["runs"]]
        claims = re.findall(r"[\d.]+. (?:slower|faster)", done.stderr.partition("against the first")[2])
        return {"claims": claims, "spread": max(times) / min(times), "seconds": seconds}
    if trial.is_search:
        named = [[commits.index(each) for each in culprit["candidates"]] for culprit in document["culprits"]]
        figures = {"builds": document["builds"], "measuring": document["measuring_seconds"]}
        return {"named": named, "outcome": document["outcome"], "seconds": seconds, **figures}
    assert document["a"]["settings"]["cpus"] == [CPU]
    (case,) = document["cases"]
    pairs = [round(pair["typical"], 5) for pair in case["pairs"]]
    figures = {"measuring": sum(pair["seconds"] for pair in case["pairs"]), "workload": case["a_seconds"]}
    figures |= {"status": done.returncode, "ratio": case["ratio"]}
    figures["verdicts"] = {name: each["verdict"] for name, each in case["measures"].items()}
    return {"verdict": case["verdict"], "pairs": pairs, "warnings": case["warnings"], "seconds": seconds, **figures}


def with_asv(trial, folder, measuring_seconds=None):
    """At its defaults, or with so many samples that they take as long as pinbench's measuring did."""
    path, commits = trial.history(folder)
    work = _asv_folder(folder, path, trial, measuring_seconds)
    if trial.is_search:
        arguments = ["find", f"{commits[0]}..{commits[-1]}", "time_kernel", "--skip-save"]
    else:
        arguments = ["continuous", "--factor", "1.02", commits[0], commits[-1]]
    with trial.conditions():
        started = time.monotonic()
        output = _asv(work, *arguments)
        seconds = time.monotonic() - started
    if trial.is_search:
        found = re.search(r"Greatest regression found: .*?([0-9a-f]{8})", output)
        named = [[position] for position, commit in enumerate(commits) if found and commit.startswith(found[1])]
        return {"named": named, "outcome": "found" if named else "no-change", "seconds": seconds}
    endings = {"PERFORMANCE DECREASED": "slower", "PERFORMANCE INCREASED": "faster", "NOT SIGNIFICANTLY": "same"}
    (verdict,) = (verdict for text, verdict in endings.items() if text in output)
    return {"verdict": verdict, "seconds": seconds}


def _asv_folder(folder, repository, trial, measuring_seconds):
    work = folder / "asv"
    (work / "benchmarks").mkdir(parents=True, exist_ok=True)
    (work / "benchmarks" / "__init__.py").touch()
    # Two rounds on each of two commits, or about eight commits for a search.
    repeat = measuring_seconds and round(measuring_seconds / (16 if trial.is_search else 4) / _ASV_SAMPLE_SECONDS)
    (work / "benchmarks" / "b.py").write_text(_ASV_BENCHMARK.format(attributes=f"repeat = {repeat or 0}"))
    configuration = {
        "version": 1,
        "project": "kernel",
        "repo": str(repository),
        "branches": ["main"],
        "environment_type": "virtualenv",
        # Installing by a copy saves time, and changes nothing that is measured.
        "build_command": [],
        "install_command": [f'python -c "{_SITE}"'],
        "uninstall_command": [],
    }
    (work / "asv.conf.json").write_text(json.dumps(configuration))
    subprocess.run(
        ["rm", "-rf", "results", *work.glob("env/*/project"), *work.glob("env/*/asv-install-status.json")],
        cwd=work,
        check=True,
    )
    if not (work / ".asv-machine.json").exists():
        _asv(work, "machine", "--yes")
    return work


def _asv(work, *arguments):
    command = ["taskset", "-c", str(CPU), sys.executable, "-m", "asv", *arguments]
    variables = os.environ | {"HOME": str(work), "PYTHONDONTWRITEBYTECODE": "1"}
    return subprocess.run(
        command, cwd=work, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ).stdout
