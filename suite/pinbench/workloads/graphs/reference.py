"""A plain NumPy interpreter of layer graphs: the answer that every framework must give."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from pinbench.workloads.graphs import Layer

Array = NDArray[Any]
Weights = dict[str, Array]


def evaluate(
    layers: Sequence[Layer],
    inputs: Mapping[str, Array],
    weights_of: Callable[[Layer, Array], Weights],
    shares: Array | None = None,
) -> Array:
    """Run the graph. `weights_of` sees each layer's input, so that it can scale new weights to it.

    With `shares` it is in training mode, and each sample stands for that share of the batch.
    """
    last_reader = {name: layer.name for layer in layers for name in layer.inputs}
    values = dict(inputs)
    for layer in (layer for layer in layers if layer.inputs):
        read = [values[name] for name in layer.inputs]
        values[layer.name] = apply(layer, read, weights_of(layer, read[0]) if layer.weights else {}, shares)
        for name in layer.inputs:
            if last_reader[name] == layer.name:
                values.pop(name, None)
    return values[layers[-1].name]


def apply(layer: Layer, inputs: Sequence[Array], weights: Weights, shares: Array | None = None) -> Array:
    if layer.op == "batch_norm":
        return _batch_norm(inputs[0], weights, layer.attributes["epsilon"], shares)
    return _OPERATORS[layer.op](*inputs, **weights, **layer.attributes)


def _windows(x: Array, fill: float, kernel: Sequence[int], stride: Sequence[int], pad: Sequence[int]) -> Array:
    """A view with the axes batch, channel, those of the output, and those of the kernel."""
    padded = np.pad(x, [(0, 0), (0, 0), *((size, size) for size in pad)], constant_values=fill)
    view = np.lib.stride_tricks.sliding_window_view(padded, tuple(kernel), axis=tuple(range(2, x.ndim)))
    return view[:, :, *(slice(None, None, step) for step in stride)]


def _conv(x: Array, weight: Array, groups: int, bias: Array | float = 0, **window: Sequence[int]) -> Array:
    axes = (1, *range(x.ndim, 2 * x.ndim - 2)), range(1, x.ndim)
    parts = zip(np.split(_windows(x, 0, **window), groups, axis=1), np.split(weight, groups), strict=True)
    y = np.concatenate([np.tensordot(windows, kernels, axes) for windows, kernels in parts], axis=-1)
    return np.asarray(np.moveaxis(y + bias, -1, 1))


def _pool(x: Array, mode: str, **window: Sequence[int]) -> Array:
    windows = _windows(x, -np.inf if mode == "max" else 0, **window)
    taps = [windows[..., row, column] for row, column in np.ndindex(*windows.shape[4:])]
    return np.asarray(np.max(taps, axis=0) if mode == "max" else np.mean(taps, axis=0))


def _batch_norm(x: Array, weights: Weights, epsilon: float, shares: Array | None) -> Array:
    scale, shift, mean, variance = (weights[role][:, None, None] for role in ("scale", "shift", "mean", "variance"))
    if shares is not None:
        mean = (shares @ x.mean(axis=(2, 3)))[:, None, None]
        variance = (shares @ np.square(x - mean).mean(axis=(2, 3)))[:, None, None]
    return np.asarray((x - mean) / np.sqrt(variance + epsilon) * scale + shift)


def _layer_norm(x: Array, scale: Array, shift: Array, epsilon: float) -> Array:
    deviation = np.sqrt(x.var(axis=-1, keepdims=True) + epsilon)
    return np.asarray((x - x.mean(axis=-1, keepdims=True)) / deviation * scale + shift)


def _lrn(x: Array, size: int, alpha: float, beta: float, k: float) -> Array:
    squares = np.pad(x * x, ((0, 0), (size // 2, size // 2), (0, 0), (0, 0)))
    local_mean = np.lib.stride_tricks.sliding_window_view(squares, size, axis=1).mean(axis=-1)
    return np.asarray(x / (k + alpha * local_mean) ** beta)


def _softmax(x: Array) -> Array:
    exponentials = np.exp(x - x.max(axis=-1, keepdims=True))
    return np.asarray(exponentials / exponentials.sum(axis=-1, keepdims=True))


def _sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def _recurrent(x: Array, input_weight: Array, hidden_weight: Array, bias: Array, cell: str) -> Array:
    state = memory = np.zeros((len(x), hidden_weight.shape[1]), x.dtype)
    states = []
    for given in np.tensordot(x.swapaxes(0, 1), input_weight, (2, 1)) + bias:
        kept = (hidden_weight @ state.T).T
        if cell == "relu":
            state = np.maximum(given + kept, 0)
        elif cell == "lstm":
            write, keep, candidate, read = np.split(given + kept, 4, axis=1)
            memory = _sigmoid(keep) * memory + _sigmoid(write) * np.tanh(candidate)
            state = _sigmoid(read) * np.tanh(memory)
        else:
            reset, keep, _ = np.split(_sigmoid(given + kept), 3, axis=1)
            candidate = np.tanh(np.split(given, 3, axis=1)[2] + reset * np.split(kept, 3, axis=1)[2])
            state = (1 - keep) * candidate + keep * state
        states.append(state)
    return np.stack(states, axis=1)


def _attention(*inputs: Array, heads: int) -> Array:
    queries, keys, values = (each.reshape(*each.shape[:2], heads, -1).swapaxes(1, 2) for each in inputs)
    attended = _softmax(queries @ keys.swapaxes(2, 3) / queries.shape[3] ** 0.5) @ values
    return np.asarray(attended.swapaxes(1, 2).reshape(inputs[0].shape))


def _causal_attention(queries: Array, keys: Array, values: Array, heads: int, shared_heads: int, theta: float) -> Array:
    batch, steps, features = queries.shape
    size = features // heads
    angles = np.outer(np.arange(steps), theta ** (-np.arange(0, size, 2) / size))

    def by_head(x: Array) -> Array:
        split = x.reshape(batch, steps, -1, size).swapaxes(1, 2)
        return split.repeat(heads // split.shape[1], axis=1)

    def rotated(x: Array) -> Array:
        turned = (x[..., : size // 2] + 1j * x[..., size // 2 :]) * np.exp(1j * angles)
        return np.concatenate([turned.real, turned.imag], axis=-1).astype(x.dtype)

    scores = rotated(by_head(queries)) @ rotated(by_head(keys)).swapaxes(2, 3) / size**0.5
    attended = _softmax(np.where(np.tri(steps, dtype=bool), scores, -np.inf)) @ by_head(values)
    return np.asarray(attended.swapaxes(1, 2).reshape(queries.shape))


def _patch_sequence(x: Array, table: Array) -> Array:
    return np.concatenate([np.tile(table, (len(x), 1, 1)), x.reshape(*x.shape[:2], -1).swapaxes(1, 2)], axis=1)


_OPERATORS: dict[str, Callable[..., Array]] = {
    "conv": _conv,
    "dense": lambda x, weight, bias: x.reshape(len(x), -1) @ weight.T + bias,
    "project": lambda x, weight, bias=0: x @ weight.T + bias,
    "matmul": lambda x, weight, transposed: x @ (weight.T if transposed else weight),
    "embedding": lambda tokens, table: table[tokens.astype(int)],
    "recurrent": _recurrent,
    "attention": _attention,
    "causal_attention": _causal_attention,
    "positions": lambda x, table: x + table,
    "patch_sequence": _patch_sequence,
    "first_step": lambda x: x[:, 0],
    "last_steps": lambda x, count: x[:, -count:],
    "rms_norm": lambda x, scale, epsilon: x / np.sqrt(np.square(x).mean(axis=-1, keepdims=True) + epsilon) * scale,
    "gelu": lambda x: x * ndtr(x),
    "silu": lambda x: x * _sigmoid(x),
    "pool": _pool,
    "global_average": lambda x: x.mean(axis=(2, 3), keepdims=True),
    "layer_norm": _layer_norm,
    "lrn": _lrn,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": _sigmoid,
    "tanh": np.tanh,
    "exp": np.exp,
    "clip": lambda x, low, high: np.clip(x, low, high),
    "dropout": lambda x, rate: x,
    "softmax": _softmax,
    "add": np.add,
    "multiply": lambda x, y, broadcast: x * y,
    "sum": lambda x: x.sum(axis=-1),
    "channels_last": lambda x: np.moveaxis(x, 1, -1),
    "slice": lambda x, begin, end: x[..., begin:end],
    "upsample": lambda x: x.repeat(2, axis=2).repeat(2, axis=3),
    "zero_channels": lambda x: np.concatenate([x, np.zeros_like(x)], axis=1),
    "concat": lambda *branches: np.concatenate(branches, axis=1),
}
