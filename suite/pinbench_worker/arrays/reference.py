"""What the host wrote for a layer graph, and how far a framework's results are from it."""

import json
import math
import os
from typing import Any, Callable, Dict, Tuple

import numpy as np

from pinbench_worker.protocol import GraphSpec, Placement
from pinbench_worker.work import Unsupported

Array = Any


def distance(found: Array, expected: Array, spread: float) -> float:
    """The largest error, as a share of the spread. Infinite if a value is no number."""
    with np.errstate(all="ignore"):
        error = float(np.abs(found - expected).max() / np.float64(spread or 1))
    return error if math.isfinite(error) else math.inf


def output_error(found: Array, expected: Array, samples: Array, are_probabilities: bool) -> float:
    """`samples` says which of the expected rows each found row must be."""
    if found.shape != (len(samples), *expected.shape[1:]):
        return math.inf
    if are_probabilities:
        # The logits up to a constant, so the graph that is timed needs no second output for the check.
        with np.errstate(all="ignore"):
            found, expected = np.log(found), np.log(expected)
    spread = expected.std(dtype="f8")
    return max(distance(found[samples == each], expected[each], spread) for each in np.unique(samples))


def is_on_gpu(spec: Placement) -> bool:
    """Its cards are then numbered from 0, in the order of its `devices`."""
    return bool(spec["devices"][0].startswith("gpu"))


def check_plain(spec: GraphSpec, framework: str) -> None:
    """For an adapter that has only float32, on one device."""
    if spec["dtype"] != "float32" or len(spec["devices"]) > 1:
        raise Unsupported("{} runs here only in float32, and on one device".format(framework))


class Reference:
    """The rows of each device's batch alternate between two samples."""

    def __init__(self, spec: GraphSpec) -> None:
        self._spec = spec
        self.input_names = [layer["name"] for layer in spec["layers"] if not layer["inputs"]]
        self.samples = np.tile(np.arange(spec["batch"]) % 2, len(spec["devices"]))

    def tensor(self, name: str) -> Array:
        return np.load(os.path.join(self._spec["tensors"], name + ".npy"), mmap_mode="r")

    def inputs(self, samples: Array) -> Dict[str, Array]:
        return {name: self.tensor(name)[samples] for name in self.input_names}

    def target(self, samples: Array) -> Array:
        """The labels of a training step, or else the gradient that comes in."""
        return self._load("target.npy")[samples]

    def output_error(self, found: Array, samples: Array) -> float:
        return output_error(found, self._load("output.npy"), samples, self._spec["layers"][-1]["op"] == "softmax")

    def gradient_error(self, gradient_of: Callable[[str], Array]) -> float:
        """`gradient_of` gives a tensor's gradient of the batch's mean loss."""
        with open(os.path.join(self._spec["reference"], "slopes.json")) as file:
            directions = json.load(file)
        errors = []
        for direction in directions:
            slopes, sizes = zip(*(self._along(name, gradient_of(name)) for name in direction["tensors"]))
            # A slope can be near zero by chance, so the measure is that of a typical random direction.
            typical = max(float(np.linalg.norm(sizes)), abs(direction["slope"]))
            errors.append(distance(sum(slopes), direction["slope"], typical))
        return max(errors)

    def _along(self, name: str, gradient: Array) -> Tuple[float, float]:
        """The slope along a tensor's direction, and the size that such slopes have."""
        if name in self.input_names:
            by_sample = np.stack([gradient[self.samples == each].sum(axis=0, dtype="f8") for each in (0, 1)])
            return float(np.vdot(by_sample, self._load(name + ".npy"))), float(np.linalg.norm(by_sample))
        direction = self._load(name + ".npz")
        rows, matrix = direction["rows"], gradient.reshape(len(gradient), -1)
        slope = rows.astype("f8") @ (matrix @ direction["columns"])
        return float(slope), float(abs(rows[0]) * np.linalg.norm(matrix))

    def _load(self, name: str) -> Array:
        return np.load(os.path.join(self._spec["reference"], name))
