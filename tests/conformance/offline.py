"""The GPU checks, on this Python's frameworks and with no network. `nox -s gpu_kit` gathers what they need."""

import argparse
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
KIT = ROOT / ".gpu-kit"
_SECONDS = 540
_TEST_TOOLS = ("pytest", "pytest-xdist", "hypothesis")
# Every machine with a framework has the first three, and only builds or other work need the rest.
_LEFT_OUT = ("numpy", "scipy", "pillow", "pandas", "py-rattler", "uv", "ipython", "huggingface-hub", "ruptures", "pip")
_UNAWAITED = """import os, torch

def bench_products():
    x = torch.ones(2048, 2048, device="cuda" if os.environ["CUDA_VISIBLE_DEVICES"] else "cpu")
    return lambda: [x @ x for _ in range(int(os.environ["PRODUCTS"]))][0]
"""


def gather(python):
    shutil.rmtree(KIT, ignore_errors=True)
    stated = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    wanted = [text for text in stated if text.partition(">")[0] not in _LEFT_OUT]
    systems = [f"--platform={name}_{os.uname().machine}" for name in ("manylinux_2_28", "manylinux2014")]
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", KIT, ROOT], check=True)
    options = ["--only-binary=:all:", f"--python-version={python}", *systems, "--dest", KIT]
    subprocess.run([*pip, "download", *options, *wanted, *_TEST_TOOLS], check=True)
    print(f"{KIT.name} holds {sum(each.stat().st_size for each in KIT.iterdir()) / 1e6:.0f} MB.")


def check(output, device, scratch):
    """Each step gets a part of the time, and what it wrote is kept if that ends."""
    deadline = time.monotonic() + _SECONDS
    for wheel in KIT.glob("*.whl"):
        shutil.unpack_archive(wheel, scratch / "site", "zip")
    variables = os.environ | {"PYTHONPATH": f"{scratch / 'site'}", "PINBENCH_CACHE": str(scratch / "cache")}
    variables |= dict.fromkeys(("PIP_INDEX_URL", "CONDA_CHANNEL_ALIAS"), scratch.as_uri())
    # The frameworks are measured on the machine's own packages, and never on the kit's.
    (own := scratch / "python").write_text(f'#!/bin/sh\nunset PYTHONPATH\nexec "{sys.executable}" "$@"\n')
    own.chmod(0o755)

    def step(name, seconds, *words):
        with (output / "log.txt").open("a") as log:
            command = [sys.executable, "-u", "-m", *map(str, words)]
            with subprocess.Popen(command, cwd=ROOT, env=variables, stdout=log, stderr=log) as process:
                try:
                    process.wait(min(seconds, max(1, deadline - time.monotonic())))
                except subprocess.TimeoutExpired:
                    process.send_signal(signal.SIGINT)
        print(f"{name}: status {process.returncode}", flush=True)
        return process.returncode

    step("doctor, which finds no package index", 30, "pinbench", "doctor", "--runtime=local")
    failed = []
    if importlib.util.find_spec("torch"):
        (workload := scratch / "products.py").write_text(_UNAWAITED)
        shared = ("--interpreter", own, "--device", device, "--measure=time", "--threshold=5%")
        resnet = ("-w", "inference/resnet-50", "--set", f"batch={32 if device == 'gpu' else 1}", "--budget=70s")
        same = ("compare", "pytorch", "pytorch", *shared, *resnet, "--fail-on=slower,faster")
        failed.append(step("identical builds", 110, "pinbench", *same, "-o", output / "identical.json"))
        twice = ("compare", "PRODUCTS=1 pytorch", "PRODUCTS=2 pytorch", *shared, "-w", workload, "--budget=50s")
        failed.append(step("twice the work, which gives 1", 80, "pinbench", *twice, "-o", output / "twice.json") != 1)
    chosen = ("-m", "gpu", "-k", "not docker", f"--interpreter={own}", f"--device={device}")
    report = ("--verbose", "-p", "no:cacheprovider", f"--junitxml={output / 'tests.xml'}")
    failed.append(step("tests", _SECONDS, "pytest", "tests/conformance/test_on_gpus.py", *chosen, *report))
    return int(any(failed))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", nargs="?", type=Path, default=ROOT / "results" / "gpu", help="a folder for results")
    parser.add_argument("--gather", nargs="?", const="3.12", metavar="PYTHON", help="fill .gpu-kit for that version")
    parser.add_argument("--device", choices=("gpu", "cpu"), default="gpu", help="cpu rehearses it")
    options = parser.parse_args()
    if options.gather:
        return gather(options.gather)
    if not KIT.is_dir():
        parser.error("There is no .gpu-kit. Run `nox -s gpu_kit` on a machine with a network, and copy the clone.")
    options.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        return check(options.output.resolve(), options.device, Path(scratch))


if __name__ == "__main__":
    raise SystemExit(main())
