"""Whether an adapter is slower than its framework's own model, in pairs. `nox -s handicap`."""

import argparse
import math
import random
import statistics

from pinbench.measure.pairs import measure_pair
from pinbench.system.concurrency import machine_lock
from pinbench.workloads.catalog import built_in
from pinbench.workloads.selection import select
from tests.conformance.probing import opened
from tests.support.cli import FIXTURES
from tests.support.medians import median_interval
from tests.support.supervisors import task

ALLOWED_RATIO = 1.03
RIVALS = (
    ("pytorch --with conda:torchvision", "vgg-16", "torchvision", {"channels_last": False}),
    ("pytorch --with conda:torchvision", "vgg-16", "torchvision", {"channels_last": True}),
    ("mxnet", "resnet-50", "gluon", {}),
    ("jax --with flax", "vgg-11", "flax", {}),
    ("onnxruntime", "vgg-11", "onnx", {}),
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=9)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("zoos", nargs="*", help="only these")
    options, rng, ratios = parser.parse_args(), random.Random(0), []
    for setup, network, zoo, params in (rival for rival in RIVALS if not options.zoos or rival[2] in options.zoos):
        (model,) = select([f"{FIXTURES}/workloads/model_zoos.py::*{zoo}"]).workloads(
            {"torch", "torchvision", "mxnet", "jax", "flax", "onnx", "onnxruntime"}
        )
        both = task(model, batch=options.batch, **params), task(*built_in(f"inference/{network}"), batch=options.batch)
        with machine_lock(), opened(setup, "local", both) as (supervisor, _, tasks):
            logs = [measure_pair([supervisor, supervisor], tasks, rng).ratios.typical for _ in range(options.pairs)]
        ratios.append(math.exp(statistics.median(logs)))
        low, high = map(math.exp, median_interval(logs))
        print(f"{network} over {tasks[0].label}: {ratios[-1]:.3f} (95% interval {low:.3f} to {high:.3f})", flush=True)
    return int(max(ratios) > ALLOWED_RATIO)


if __name__ == "__main__":
    raise SystemExit(main())
