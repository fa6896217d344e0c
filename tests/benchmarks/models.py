"""Whether a model's figure is that of a bare loop, in pairs. `nox -s models`."""

import argparse
import random
import tempfile
from pathlib import Path

import huggingface_hub

from pinbench.measure.side import PlannedSide
from pinbench.runtimes.builder import Builder
from pinbench.runtimes.runtime import Runtime
from pinbench.system.concurrency import machine_lock
from pinbench.workloads.selection import select
from tests.benchmarks.overhead import against_bare_loop, report
from tests.support.cli import FIXTURES
from tests.support.models import gguf_file
from tests.support.supervisors import resolved_from

ALLOWED_DISTORTION = 0.05


def agreements(setup, typed, pairs, rng):
    plan = PlannedSide(resolved_from(setup), selection := select([str(typed)]))
    side = plan.side(Builder(Runtime("local"), [plan.resolved]).build(plan.resolved), timeout_seconds=600)
    (model,) = selection.models
    path = model.files[model.entry] if model.entry else model.files["config.json"].parent
    with machine_lock(), side.supervisor() as bench:
        for task in side.tasks:
            script = FIXTURES / "bare_models.py", model.engine.kind, path, task.params.get("phase", "forward")
            logs = [against_bare_loop(bench, side.built.environment, rng, task, script) for _ in range(pairs)]
            yield report(f"{setup}, {task.label}, over a bare loop", logs, ALLOWED_DISTORTION)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=9)
    parser.add_argument("--gguf", type=Path, help="in place of a generated one of 35 million parameters")
    options, rng = parser.parse_args(), random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        models = {
            "onnxruntime": huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
            "pytorch": "hf:distilbert/distilgpt2",
            "llama-cpp": options.gguf or gguf_file(Path(folder) / "llama.gguf", 512, 8, 8000),
        }
        met = [each for setup, typed in models.items() for each in agreements(setup, typed, options.pairs, rng)]
    return int(not all(met))


if __name__ == "__main__":
    raise SystemExit(main())
