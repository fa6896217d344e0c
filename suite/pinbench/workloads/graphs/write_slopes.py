"""Write what a graph's gradients must be: the slopes of its loss along a few directions, by finite differences.

A weight's direction is the outer product of two vectors of random signs, so it takes no room.
"""

import json
import math
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pinbench.workloads.graphs.graph import RUNNING_STATISTICS, Layer
from pinbench.workloads.graphs.reference import Array, Weights, evaluate
from pinbench.workloads.graphs.seeding import generator

# In float64, and so small that hardly any ReLU changes sides.
_STEP = 1e-7


def write(
    folder: Path, tensors: str, layers: list[dict[str, Any]], share: float, classifies: bool, with_inputs: bool
) -> None:
    """`share` is the first sample's share of the batch."""
    graph = [Layer(**fields) for fields in layers]
    shares = np.array([share, 1 - share])
    inputs = [layer.name for layer in graph if not layer.inputs]
    trained = [f"{layer.name}_{role}" for layer in graph for role in layer.weights if _is_trained(layer, role)]
    # The early layers have a direction of their own, because their gradients are often much the smaller.
    groups = [inputs * with_inputs, trained[: len(trained) // 2], trained[len(trained) // 2 :]]

    def run(moved: Collection[str]) -> Array:
        def load(name: str) -> Array:
            values: Array = np.load(Path(tensors) / f"{name}.npy").astype("f8")
            if name in moved:
                values += _direction(folder, name, values, is_input=name in inputs)
            return values

        def weights_of(layer: Layer, _: Array) -> Weights:
            return {role: load(f"{layer.name}_{role}") for role in layer.weights}

        return evaluate(graph, {name: load(name) for name in inputs}, weights_of, shares)

    output = run(())
    target = _target(output.shape, classifies)
    base = _losses(output, target, classifies)
    slopes = [
        {"tensors": group, "slope": shares @ (_losses(run(group), target, classifies) - base) / _STEP}
        for group in groups
        if group
    ]
    np.save(folder / "output.npy", np.ascontiguousarray(output, "f4"))
    np.save(folder / "target.npy", target)
    (folder / "slopes.json").write_text(json.dumps(slopes))


def _is_trained(layer: Layer, role: str) -> bool:
    return role not in RUNNING_STATISTICS and not (role == "scale" and layer.attributes.get("fixed_scale"))


def _direction(folder: Path, name: str, values: Array, is_input: bool) -> Array:
    """Saves it, and gives one step along it."""
    rng = generator(f"direction of {name}")
    if is_input:
        signs = _signs(rng, values.shape)
        np.save(folder / f"{name}.npy", signs)
        return np.asarray(_STEP * signs.astype("f8"))
    rows = _signs(rng, values.shape[:1]) * np.float32(np.linalg.norm(values) / math.sqrt(values.size))
    columns = _signs(rng, [values.size // len(values)])
    np.savez(folder / f"{name}.npz", rows=rows, columns=columns)
    return np.outer(_STEP * rows.astype("f8"), columns).reshape(values.shape)


def _signs(rng: np.random.Generator, shape: Sequence[int]) -> Array:
    return rng.choice(np.array([-1, 1], "f4"), shape)


def _target(shape: Sequence[int], classifies: bool) -> Array:
    """Labels, or the gradient that comes in. The output itself would give a normalisation no gradient at all."""
    rng = generator("target")
    return rng.integers(shape[-1], size=shape[:-1]).astype("f4") if classifies else _signs(rng, shape)


def _losses(output: Array, target: Array, classifies: bool) -> Array:
    if not classifies:
        return np.asarray((output * target).reshape(2, -1).sum(axis=1))
    chosen = np.take_along_axis(output, target.astype(int)[..., None], axis=-1)
    return np.asarray(-np.log(chosen).reshape(2, -1).mean(axis=1))
