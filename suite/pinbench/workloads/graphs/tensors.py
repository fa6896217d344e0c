"""Writing a graph's seeded inputs and weights, with the output and the gradients that they must give.

They are scaled so that every layer's activations stay near 1. Far from 1, denormal numbers would change the speed, and
a saturated softmax would hide mistakes.
"""

import json
import math
import zlib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pinbench.workloads.graphs import RUNNING_STATISTICS, Layer, Shape
from pinbench.workloads.graphs.reference import Array, Weights, apply, evaluate

# In float64, and so small that hardly any ReLU changes sides.
_STEP = 1e-7


def two_samples(layer: Layer) -> Array:
    """For an image: noise, and noisy waves. Two images of noise alone would pool to nearly the same logits."""
    rng, shape = _generator(layer.name), tuple(layer.shape)
    if vocabulary := layer.attributes["vocabulary"]:
        return rng.integers(vocabulary, size=(2, *shape)).astype("f4")
    if len(shape) != 3 or shape[0] > 3:
        return _uniform(rng, (2, *shape), -1, 1)
    channel, row, column = np.indices(shape)
    waves = np.sin(row / (5 + 3 * channel) + channel) * np.cos(column / (17 - 4 * channel))
    return np.stack([_uniform(rng, shape, -1, 1), 0.8 * waves + _uniform(rng, shape, -0.2, 0.2)]).astype("f4")


def seeded_weights(layer: Layer, x: Array) -> Weights:
    rng = _generator(layer.name)
    if "table" in layer.weights:
        return {"table": _uniform(rng, layer.weights["table"], -1, 1)}
    if layer.op == "layer_norm":
        return {"scale": _uniform(rng, x.shape[-1:], 0.8, 1.2), "shift": _uniform(rng, x.shape[-1:], -0.2, 0.2)}
    if layer.op == "rms_norm":
        return {"scale": _uniform(rng, x.shape[-1:], 0.8, 1.2)}
    if layer.op == "recurrent":
        # The state fades, so that rounding does not grow over the steps.
        gains = {"input_weight": 1 / _rms(x), "hidden_weight": 0.5}
        bounds = {role: gain * (3 / layer.weights[role][1]) ** 0.5 for role, gain in gains.items()} | {"bias": 0.2}
        return {role: _uniform(rng, layer.weights[role], -bound, bound) for role, bound in bounds.items()}
    if layer.op == "batch_norm":
        channels, size = layer.weights["scale"], _rms(x)
        spread = 0 if layer.attributes["fixed_scale"] else 0.2
        return {
            "scale": _uniform(rng, channels, 1 - spread, 1 + spread),
            "shift": _uniform(rng, channels, -0.2, 0.2),
            "mean": _uniform(rng, channels, -0.2 * size, 0.2 * size),
            "variance": _uniform(rng, channels, 0.7 * size**2, 1.3 * size**2),
        }
    weights = {"weight": _uniform(rng, layer.weights["weight"], -1, 1)}
    if "bias" in layer.weights:
        weights["bias"] = _uniform(rng, layer.weights["bias"], -0.2, 0.2)
    weights["weight"] /= _rms(apply(layer, [x], weights))
    return weights


def _generator(name: str) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(name.encode()))


def _uniform(rng: np.random.Generator, shape: Shape, low: float, high: float) -> Array:
    values = rng.random(shape, dtype=np.float32)
    values *= high - low
    values += low
    return values


def _rms(x: Array) -> float:
    return float(np.sqrt(np.mean(np.square(x, dtype=np.float64))))


def write_tensors(folder: Path, layers: list[dict[str, Any]]) -> None:
    graph = [Layer(**fields) for fields in layers]

    def saved_weights(layer: Layer, x: Array) -> Weights:
        weights = seeded_weights(layer, x)
        for role, values in weights.items():
            np.save(folder / f"{layer.name}_{role}.npy", values)
        return weights

    inputs = {layer.name: two_samples(layer) for layer in graph if not layer.inputs}
    for name, samples in inputs.items():
        np.save(folder / f"{name}.npy", samples)
    np.save(folder / "output.npy", np.ascontiguousarray(evaluate(graph, inputs, saved_weights)))


def write_slopes(
    folder: Path, tensors: str, layers: list[dict[str, Any]], share: float, classifies: bool, with_inputs: bool
) -> None:
    """What the gradients must be: the slopes of the loss along a few directions, by finite differences.

    `share` is the first sample's share of the batch.
    """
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
    """Saves it, and gives one step along it. A weight's is an outer product of random signs, so it takes no room."""
    rng = _generator(f"direction of {name}")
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
    rng = _generator("target")
    return rng.integers(shape[-1], size=shape[:-1]).astype("f4") if classifies else _signs(rng, shape)


def _losses(output: Array, target: Array, classifies: bool) -> Array:
    if not classifies:
        return np.asarray((output * target).reshape(2, -1).sum(axis=1))
    chosen = np.take_along_axis(output, target.astype(int)[..., None], axis=-1)
    return np.asarray(-np.log(chosen).reshape(2, -1).mean(axis=1))
