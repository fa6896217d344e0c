"""Layer graphs as pure functions of their weights. Images have their channels last, as in Flax."""

from typing import Any, Callable, Dict, List, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from pinbench_worker.arrays.program import Program, Tensors, Weight, has_images, weights_of
from pinbench_worker.arrays.reference import Array, Reference, is_on_gpu
from pinbench_worker.protocol import GraphSpec, Layer
from pinbench_worker.work import Unsupported

_MOMENTUM = 0.9


class Lowered:
    def __init__(self, spec: GraphSpec, layers: List[Layer], **more_operators: Any) -> None:
        if is_on_gpu(spec) or len(spec["devices"]) > 1:
            raise Unsupported("JAX runs built-in work only on one CPU device")
        reference, self._dtype = Reference(spec), getattr(jnp, spec["dtype"])
        self._is_channels_last, self._has_tokens = has_images(layers), bool(layers[0]["attributes"]["vocabulary"])
        self._described = {weight.name: weight for weight in weights_of(layers)}
        self.trained: Tensors = {}
        self.fixed: Tensors = {}
        for name, weight in self._described.items():
            values = np.ascontiguousarray(reference.tensor(name).transpose(_axes(weight)))
            (self.trained if weight.is_trained else self.fixed)[name] = jnp.array(values, self._dtype)
        self.updates: Tensors = {}
        """The running statistics after the last call."""
        facts = {"training": spec["phase"] != "inference", "updates": self.updates, "last": self._is_channels_last}
        self._program = Program(layers, dict(_OPERATORS, **more_operators), **facts)

    def __call__(self, trained: Tensors, fixed: Tensors, inputs: Tensors) -> Any:
        self.updates.clear()
        return self._program(inputs, dict(trained, **fixed))

    def placed(self, values: Array, is_input: bool = True) -> Any:
        moved = np.moveaxis(values, 1, -1) if self._is_channels_last and values.ndim > 3 else values
        return jnp.array(np.ascontiguousarray(moved), jnp.int32 if self._has_tokens and is_input else self._dtype)

    def in_the_graphs_form(self, tensor: Any, name: str = "") -> Array:
        """Of a weight with that name or of its gradient, or else of an activation."""
        values = np.array(tensor, "f4")
        if name in self._described:
            return values.transpose(np.argsort(_axes(self._described[name])))
        return np.moveaxis(values, -1, 1) if self._is_channels_last and values.ndim > 3 else values


def _axes(weight: Weight) -> Sequence[int]:
    """JAX's order of its axes: the window, the inputs, the outputs."""
    count = len(weight.layer["weights"][weight.role])
    is_turned = weight.role.endswith("weight") and weight.layer["op"] != "matmul"
    return [*range(2, count), 1, 0] if is_turned else range(count)


def _biased(y: Any, bias: Any) -> Any:
    return y if bias is None else y + bias


def _conv(_: Layer, x: Any, weight: Any, kernel: Any, stride: Any, pad: Any, groups: int, bias: Any = None) -> Any:
    window = "DHW"[-len(kernel) :]
    layouts = "N{}C".format(window), window + "IO", "N{}C".format(window)
    padding = [(size, size) for size in pad]
    y = lax.conv_general_dilated(x, weight, stride, padding, dimension_numbers=layouts, feature_group_count=groups)
    return _biased(y, bias)


def _pool(_: Layer, x: Any, mode: str, kernel: Any, stride: Any, pad: Any) -> Any:
    window = (1, *kernel, 1), (1, *stride, 1), [(size, size) for size in (0, *pad, 0)]
    if mode == "max":
        return lax.reduce_window(x, -np.inf, lax.max, *window)
    return lax.reduce_window(x, 0.0, lax.add, *window) / int(np.prod(kernel))


def _dense(layer: Layer, x: Any, weight: Any, bias: Any) -> Any:
    return (jnp.moveaxis(x, -1, 1) if layer["last"] and x.ndim > 3 else x).reshape(len(x), -1) @ weight + bias


def _batch_norm(
    layer: Layer, x: Any, scale: Any, shift: Any, mean: Any, variance: Any, epsilon: float, fixed_scale: bool
) -> Any:
    if layer["training"]:
        running, (mean, variance) = {"mean": mean, "variance": variance}, (x.mean((0, 1, 2)), x.var((0, 1, 2)))
        for (role, kept), seen in zip(running.items(), (mean, variance)):
            layer["updates"]["{}_{}".format(layer["name"], role)] = _MOMENTUM * kept + (1 - _MOMENTUM) * seen
    return (x - mean) * (lax.rsqrt(variance + epsilon) * scale) + shift


def _layer_norm(_: Layer, x: Any, scale: Any, shift: Any, epsilon: float) -> Any:
    return (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + epsilon) * scale + shift


def _lrn(_: Layer, x: Any, size: int, alpha: float, beta: float, k: float) -> Any:
    sums = lax.reduce_window(x * x, 0.0, lax.add, (1, 1, 1, size), (1, 1, 1, 1), "SAME")
    return x * (k + alpha / size * sums) ** -beta


def _recurrent(layer: Layer, x: Any, input_weight: Any, hidden_weight: Any, bias: Any, cell: str) -> Any:
    def step(carried: Any, given: Any) -> Any:
        (state, memory), kept = carried, carried[0] @ hidden_weight
        if cell == "relu":
            state = jax.nn.relu(given + kept)
        elif cell == "lstm":
            write, keep, candidate, read = jnp.split(given + kept, 4, 1)
            memory = jax.nn.sigmoid(keep) * memory + jax.nn.sigmoid(write) * jnp.tanh(candidate)
            state = jax.nn.sigmoid(read) * jnp.tanh(memory)
        else:
            reset, keep, _ = jnp.split(jax.nn.sigmoid(given + kept), 3, 1)
            candidate = jnp.tanh(jnp.split(given, 3, 1)[2] + reset * jnp.split(kept, 3, 1)[2])
            state = (1 - keep) * candidate + keep * state
        return (state, memory), state

    zeros = jnp.zeros((len(x), layer["shape"][1]), x.dtype)
    return lax.scan(step, (zeros, zeros), x.swapaxes(0, 1) @ input_weight + bias)[1].swapaxes(0, 1)


def by_head(x: Any, heads: int) -> Any:
    return x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)


def attend(queries: Any, keys: Any, values: Any, visible: Any = None) -> Any:
    scores = queries * queries.shape[3] ** -0.5 @ keys.swapaxes(2, 3)
    return jax.nn.softmax(scores if visible is None else jnp.where(visible, scores, -jnp.inf)) @ values


def _attention(_: Layer, *inputs: Any, heads: int) -> Any:
    return attend(*(by_head(x, heads) for x in inputs)).swapaxes(1, 2).reshape(inputs[0].shape)


def _patch_sequence(_: Layer, x: Any, table: Any) -> Any:
    return jnp.concatenate([jnp.tile(table, (len(x), 1, 1)), x.reshape(len(x), -1, x.shape[-1])], 1)


def _dropout(layer: Layer, x: Any, rate: float) -> Any:
    if not layer["training"]:
        return x
    return jnp.where(jax.random.bernoulli(jax.random.PRNGKey(0), 1 - rate, x.shape), x / (1 - rate), 0)


def _channels(layer: Layer) -> int:
    return -1 if layer["last"] else 1


_OPERATORS: Dict[str, Callable[..., Any]] = {
    "conv": _conv,
    "dense": _dense,
    "project": lambda _, x, weight, bias=None: _biased(x @ weight, bias),
    "matmul": lambda _, x, weight, transposed: x @ (weight.T if transposed else weight),
    "embedding": lambda _, tokens, table: table[tokens],
    "recurrent": _recurrent,
    "attention": _attention,
    "positions": lambda _, x, table: x + table,
    "patch_sequence": _patch_sequence,
    "first_step": lambda _, x: x[:, 0],
    "pool": _pool,
    "global_average": lambda _, x: x.mean((1, 2), keepdims=True),
    "batch_norm": _batch_norm,
    "layer_norm": _layer_norm,
    "rms_norm": lambda _, x, scale, epsilon: x * lax.rsqrt((x * x).mean(-1, keepdims=True) + epsilon) * scale,
    "lrn": _lrn,
    "relu": lambda _, x: jax.nn.relu(x),
    "gelu": lambda _, x: jax.nn.gelu(x, approximate=False),
    "silu": lambda _, x: jax.nn.silu(x),
    "sigmoid": lambda _, x: jax.nn.sigmoid(x),
    "tanh": lambda _, x: jnp.tanh(x),
    "exp": lambda _, x: jnp.exp(x),
    "clip": lambda _, x, low, high: jnp.clip(x, low, high),
    "dropout": _dropout,
    "softmax": lambda _, x: jax.nn.softmax(x),
    "add": lambda _, x, y: x + y,
    "multiply": lambda _, x, y, broadcast: x * y,
    "sum": lambda layer, x: x.sum(2).swapaxes(1, 2) if layer["last"] else x.sum(-1),
    # The same permutation in either order of storage.
    "channels_last": lambda _, x: x.transpose(0, 2, 3, 1),
    "slice": lambda layer, x, begin, end: x[..., begin:end, :] if layer["last"] else x[..., begin:end],
    "upsample": lambda _, x: x.repeat(2, 1).repeat(2, 2),
    "zero_channels": lambda layer, x: jnp.concatenate([x, jnp.zeros_like(x)], _channels(layer)),
    "concat": lambda layer, *branches: jnp.concatenate(branches, _channels(layer)),
}
