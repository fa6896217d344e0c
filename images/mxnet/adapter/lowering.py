"""Layer graphs as MXNet symbols."""

from typing import Any, Callable, Dict, List

import mxnet as mx
import numpy as np

from pinbench_worker.arrays.reference import Array
from pinbench_worker.protocol import Layer
from pinbench_worker.work import Unsupported

Tensors = Callable[[str], Array]
_PACKED = ("input_weight", "hidden_weight", "bias")


def lower(layers: List[Layer], modes: Dict[str, str], dtype: Any, stored: Any = None) -> Any:
    """The inputs and weights are cast to `dtype`, where they are `stored` in another type."""

    def variable(name: str, kept: Any, **options: Any) -> Any:
        symbol = mx.sym.Variable(name, dtype=stored or kept, **options)
        return mx.sym.cast(symbol, dtype=kept) if stored and stored != kept else symbol

    symbols: Dict[str, Any] = {}
    for layer in layers:
        if not layer["inputs"]:
            # float16 cannot hold the number of every token.
            symbols[layer["name"]] = variable(layer["name"], np.float32 if layer["attributes"]["vocabulary"] else dtype)
            continue
        if layer["op"] not in _OPERATORS:
            raise Unsupported("this target's adapter has no {} layer".format(layer["op"]))
        shapes = {"packed": None} if layer["op"] == "recurrent" else layer["weights"]
        # MXNet normalises a batch in float32, whatever its type.
        kept = np.float32 if layer["op"] == "batch_norm" else dtype
        weights = {role: variable(_name(layer, role), kept, shape=_sizes(shapes[role])) for role in shapes}
        inputs = [symbols[name] for name in layer["inputs"]]
        typed = dict(layer, dtype=dtype, modes=modes)
        try:
            symbols[layer["name"]] = _OPERATORS[layer["op"]](typed, *inputs, **weights, **layer["attributes"])
        except AttributeError as error:
            raise Unsupported("MXNet {} has no operator {}".format(mx.__version__, str(error).split()[-1])) from None
    return symbols[layers[-1]["name"]]


def in_mxnets_form(layers: List[Layer], tensors: Tensors) -> Tensors:
    """A recurrent layer's weights are one vector. Its second set of biases starts at zero."""
    recurrent = {_name(layer, "packed"): layer for layer in layers if layer["op"] == "recurrent"}

    def tensor(name: str) -> Array:
        if name not in recurrent:
            return tensors(name)
        parts = [tensors(_name(recurrent[name], role)).ravel() for role in _PACKED]
        return np.concatenate([*parts, np.zeros_like(parts[-1])])

    return tensor


def in_the_graphs_form(layers: List[Layer], tensors: Tensors) -> Tensors:
    places = {}
    for layer in (layer for layer in layers if layer["op"] == "recurrent"):
        edges = np.cumsum([0, *(np.prod(layer["weights"][role]) for role in _PACKED)])
        for role, start, end in zip(_PACKED, edges, edges[1:]):
            places[_name(layer, role)] = _name(layer, "packed"), slice(start, end), layer["weights"][role]

    def tensor(name: str) -> Array:
        if name not in places:
            return tensors(name)
        packed, part, shape = places[name]
        return tensors(packed)[part].reshape(shape)

    return tensor


def _name(layer: Layer, role: str) -> str:
    return "{}_{}".format(layer["name"], role)


def _sizes(sizes: Any) -> Any:
    return sizes and tuple(sizes)


def _window(sizes: Dict[str, List[int]]) -> Dict[str, Any]:
    return {name: tuple(size) for name, size in sizes.items()}


def _kernels(layer: Layer) -> Dict[str, Any]:
    return {"cudnn_off": True} if layer["modes"].get("cudnn") == "off" else {}


def _activation(layer: Layer, x: Any) -> Any:
    return getattr(mx.sym, layer["op"])(x) if _kernels(layer) else mx.sym.Activation(x, act_type=layer["op"])


def _conv(layer: Layer, x: Any, weight: Any, groups: int, bias: Any = None, **window: List[int]) -> Any:
    options = dict(_window(window), **({"no_bias": True} if bias is None else {"bias": bias}))
    options.update(_kernels(layer), **({"cudnn_tune": "off"} if layer["modes"].get("autotune") == "off" else {}))
    return mx.sym.Convolution(data=x, weight=weight, num_filter=layer["shape"][0], num_group=groups, **options)


def _dense(layer: Layer, x: Any, weight: Any, bias: Any) -> Any:
    return mx.sym.FullyConnected(data=x, weight=weight, bias=bias, num_hidden=layer["shape"][0])


def _project(layer: Layer, x: Any, weight: Any, bias: Any) -> Any:
    return mx.sym.FullyConnected(data=x, weight=weight, bias=bias, num_hidden=layer["shape"][-1], flatten=False)


def _embedding(layer: Layer, tokens: Any, table: Any) -> Any:
    vocabulary, size = layer["weights"]["table"]
    return mx.sym.Embedding(data=tokens, weight=table, input_dim=vocabulary, output_dim=size, dtype=layer["dtype"])


def _recurrent(layer: Layer, x: Any, packed: Any, cell: str) -> Any:
    """The fused operator, which takes the steps first. It infers the 0 in the state's shape."""
    if _kernels(layer):
        raise Unsupported("MXNet's fused recurrent operator needs cuDNN on a GPU")
    hidden = layer["shape"][1]
    names = ("state", "state_cell") if cell == "lstm" else ("state",)
    states = {name: mx.sym.zeros((1, 0, hidden), dtype=layer["dtype"]) for name in names}
    mode = "rnn_relu" if cell == "relu" else cell
    steps = mx.sym.transpose(x, axes=(1, 0, 2))
    options = dict(states, state_size=hidden, num_layers=1, mode=mode)
    # 1.2 runs only if the last states are asked for too.
    outputs = mx.sym.RNN(data=steps, parameters=packed, state_outputs=mx.__version__.startswith("1.2."), **options)
    return mx.sym.transpose(outputs[0], axes=(1, 0, 2))


def _attention(layer: Layer, *inputs: Any, heads: int) -> Any:
    steps, size = layer["shape"][0], layer["shape"][1] // heads

    def swapped(x: Any, inner: Any, outer: Any) -> Any:
        return mx.sym.reshape(mx.sym.transpose(mx.sym.reshape(x, shape=inner), axes=(0, 2, 1, 3)), shape=outer)

    queries, keys, values = (swapped(x, (-1, steps, heads, size), (-1, steps, size)) for x in inputs)
    shares = mx.sym.softmax(mx.sym.batch_dot(queries * size**-0.5, keys, transpose_b=True))
    return swapped(mx.sym.batch_dot(shares, values), (-1, heads, steps, size), (-1, steps, heads * size))


def _pool(layer: Layer, x: Any, mode: str, **window: List[int]) -> Any:
    return mx.sym.Pooling(x, pool_type={"max": "max", "average": "avg"}[mode], **_window(window), **_kernels(layer))


def _batch_norm(
    layer: Layer, x: Any, scale: Any, shift: Any, mean: Any, variance: Any, epsilon: float, fixed_scale: bool
) -> Any:
    statistics = dict(_kernels(layer), moving_mean=mean, moving_var=variance)
    return mx.sym.BatchNorm(data=x, gamma=scale, beta=shift, eps=epsilon, fix_gamma=fixed_scale, **statistics)


def _slice(layer: Layer, x: Any, begin: int, end: int) -> Any:
    whole = (None,) * len(layer["shape"])
    return mx.sym.slice(x, begin=(*whole, begin), end=(*whole, end))


_OPERATORS: Dict[str, Any] = {
    "conv": _conv,
    "dense": _dense,
    "project": _project,
    "matmul": lambda _, x, weight, transposed: mx.sym.dot(x, weight, transpose_b=transposed),
    "embedding": _embedding,
    "recurrent": _recurrent,
    "attention": _attention,
    "pool": _pool,
    # Old releases want a kernel even for a global pool.
    "global_average": lambda layer, x: mx.sym.Pooling(
        x, pool_type="avg", global_pool=True, kernel=(1, 1), **_kernels(layer)
    ),
    "batch_norm": _batch_norm,
    "layer_norm": lambda _, x, scale, shift, epsilon: mx.sym.LayerNorm(data=x, gamma=scale, beta=shift, eps=epsilon),
    "lrn": lambda _, x, size, alpha, beta, k: mx.sym.LRN(x, nsize=size, alpha=alpha, beta=beta, knorm=k),
    "relu": _activation,
    "sigmoid": _activation,
    "tanh": _activation,
    "exp": lambda _, x: mx.sym.exp(x),
    "clip": lambda _, x, low, high: mx.sym.clip(x, a_min=low, a_max=high),
    "dropout": lambda _, x, rate: mx.sym.Dropout(x, p=rate),
    "softmax": lambda _, x: mx.sym.softmax(x),
    "add": lambda _, x, y: x + y,
    "multiply": lambda _, x, y, broadcast: mx.sym.broadcast_mul(x, y) if broadcast else x * y,
    "sum": lambda layer, x: mx.sym.sum(x, axis=len(layer["shape"]) + 1),
    "channels_last": lambda _, x: mx.sym.transpose(x, axes=(0, 2, 3, 1)),
    "slice": _slice,
    "upsample": lambda _, x: mx.sym.UpSampling(x, scale=2, sample_type="nearest"),
    "zero_channels": lambda _, x: mx.sym.Concat(x, mx.sym.BlockGrad(mx.sym.zeros_like(x)), dim=1),
    "concat": lambda _, *branches: mx.sym.Concat(*branches, dim=1),
}
