"""Seeded inputs and weights, scaled so that every layer's activations stay near 1.

Far from 1, denormal numbers would change the speed, and a saturated softmax would hide mistakes.
"""

import zlib

import numpy as np

from pinbench.workloads.graphs.graph import Layer, Shape
from pinbench.workloads.graphs.reference import Array, Weights, apply


def two_samples(layer: Layer) -> Array:
    """For an image: noise, and noisy waves. Two images of noise alone would pool to nearly the same logits."""
    rng, shape = generator(layer.name), tuple(layer.shape)
    if vocabulary := layer.attributes["vocabulary"]:
        return rng.integers(vocabulary, size=(2, *shape)).astype("f4")
    if len(shape) != 3 or shape[0] > 3:
        return _uniform(rng, (2, *shape), -1, 1)
    channel, row, column = np.indices(shape)
    waves = np.sin(row / (5 + 3 * channel) + channel) * np.cos(column / (17 - 4 * channel))
    return np.stack([_uniform(rng, shape, -1, 1), 0.8 * waves + _uniform(rng, shape, -0.2, 0.2)]).astype("f4")


def seeded_weights(layer: Layer, x: Array) -> Weights:
    rng = generator(layer.name)
    if layer.op == "embedding":
        return {"table": _uniform(rng, layer.weights["table"], -1, 1)}
    if layer.op == "layer_norm":
        return {"scale": _uniform(rng, x.shape[-1:], 0.8, 1.2), "shift": _uniform(rng, x.shape[-1:], -0.2, 0.2)}
    if layer.op == "recurrent":
        # The state fades, so that rounding does not grow over the steps.
        gains = {"input_weight": 1 / _size(x), "hidden_weight": 0.5}
        bounds = {role: gain * (3 / layer.weights[role][1]) ** 0.5 for role, gain in gains.items()} | {"bias": 0.2}
        return {role: _uniform(rng, layer.weights[role], -bound, bound) for role, bound in bounds.items()}
    if layer.op == "batch_norm":
        channels, size = layer.weights["scale"], _size(x)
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
    weights["weight"] /= _size(apply(layer, [x], weights))
    return weights


def generator(name: str) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(name.encode()))


def _uniform(rng: np.random.Generator, shape: Shape, low: float, high: float) -> Array:
    values = rng.random(shape, dtype=np.float32)
    values *= high - low
    values += low
    return values


def _size(x: Array) -> float:
    return float(np.sqrt(np.mean(np.square(x, dtype=np.float64))))
