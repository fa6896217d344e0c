"""Layer graphs as ONNX models. Attention is the fused operator that ONNX Runtime's own optimiser would put in."""

import tempfile
from typing import Any, Callable, Dict, List, Sequence, Tuple

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from pinbench_worker.arrays.program import Program, weights_of
from pinbench_worker.arrays.reference import Array, Reference, check_plain
from pinbench_worker.protocol import GraphSpec, Layer
from pinbench_worker.work import Unsupported

from .onnx_model import open_session

RELEASE = tuple(map(int, onnxruntime.__version__.split(".")[:2]))
# Every release runs operator set 7, and set 17 came with 1.13.
_IS_OLD = RELEASE < (1, 13)
_TYPES = {"f4": onnx.TensorProto.FLOAT, "i4": onnx.TensorProto.INT32, "i8": onnx.TensorProto.INT64}
_MOST_BYTES = 2 * 10**9
# ONNX's gates are i, o, f, g for an LSTM, and z, r, n for a GRU.
_CELLS: Dict[str, Tuple[str, List[int], Dict[str, Any]]] = {
    "relu": ("RNN", [0], {"activations": ["Relu"]}),
    "lstm": ("LSTM", [0, 3, 1, 2], {}),
    "gru": ("GRU", [1, 0, 2], {"linear_before_reset": 1}),
}


class Model:
    """A value is its name in the graph. An array in its place becomes a constant."""

    def __init__(self, spec: GraphSpec) -> None:
        check_plain(spec, "ONNX Runtime")
        sets = [("", 7)] if _IS_OLD else [("", 17), ("com.microsoft", 1)]
        self._spec, self._proto = spec, onnx.ModelProto(ir_version=3 if _IS_OLD else 8)
        self._proto.opset_import.extend(helper.make_opsetid(*each) for each in sets)
        self._graph, self.batch = self._proto.graph, spec["batch"]
        self._graph.name = "pinbench"

    def input(self, name: str, dtype: str, shape: Sequence[Any]) -> str:
        self._graph.input.extend([helper.make_tensor_value_info(name, _TYPES[dtype], shape)])
        return name

    def node(self, op: str, *inputs: Any, **attributes: Any) -> str:
        return self.nodes(1, op, *inputs, **attributes)[0]

    def nodes(self, count: int, op: str, *inputs: Any, **attributes: Any) -> List[str]:
        outputs = ["value{}_{}".format(len(self._graph.node), number) for number in range(count)]
        named = [each if isinstance(each, str) else self.constant(each) for each in inputs if each is not None]
        self._graph.node.extend([helper.make_node(op, named, outputs, **attributes)])
        return outputs

    def constant(self, values: Any) -> str:
        tensor = numpy_helper.from_array(np.array(values), "constant{}".format(len(self._graph.initializer)))
        self._graph.initializer.extend([tensor])
        if _IS_OLD:
            self._graph.input.extend([helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)])
        return str(tensor.name)

    def lowered(self, inputs: Sequence[str], **more_operators: Any) -> str:
        layers, reference = self._spec["layers"], Reference(self._spec)
        weights = {weight.name: reference.tensor(weight.name) for weight in weights_of(layers)}
        if sum(each.nbytes for each in weights.values()) > _MOST_BYTES:
            raise Unsupported("one ONNX file holds at most 2 GB of weights")
        operators = _IN_EVERY_SET if _IS_OLD else dict(_IN_EVERY_SET, **_IN_SET_17, **more_operators)
        return str(Program(layers, operators, model=self)({name: name for name in inputs}, weights))

    def session(self, outputs: Dict[str, int]) -> Any:
        """`outputs` has each one's number of axes. The model is dropped, so that only the session's copy is held."""
        self._graph.output.extend(helper.make_tensor_value_info(x, _TYPES["f4"], [None] * outputs[x]) for x in outputs)
        with tempfile.NamedTemporaryFile(suffix=".onnx", dir=".") as file:
            file.write(self._proto.SerializeToString())
            file.flush()
            del self._proto, self._graph
            return open_session(file.name, self._spec)


def _plain(op: str, **fixed: Any) -> Callable[..., str]:
    return lambda layer, *inputs, **_: layer["model"].node(op, *inputs, **fixed)


def _window(kernel: Any, stride: Any, pad: Any) -> Dict[str, Any]:
    return {"kernel_shape": kernel, "strides": stride, "pads": [*pad, *pad]}


def _conv(layer: Layer, x: str, weight: Array, groups: int, bias: Array = None, **window: Any) -> Any:
    return layer["model"].node("Conv", x, weight, bias, group=groups, **_window(**window))


def _pool(layer: Layer, x: str, mode: str, **window: Any) -> Any:
    if mode == "max":
        return layer["model"].node("MaxPool", x, **_window(**window))
    return layer["model"].node("AveragePool", x, count_include_pad=1, **_window(**window))


def _dense(layer: Layer, x: str, weight: Array, bias: Array) -> Any:
    node = layer["model"].node
    return node("Gemm", node("Flatten", x) if len(layer["input_shape"]) > 1 else x, weight, bias, transB=1)


def _project(layer: Layer, x: str, weight: Array, bias: Array = None) -> Any:
    y = layer["model"].node("MatMul", x, weight.T)
    return y if bias is None else layer["model"].node("Add", y, bias)


def _batch_norm(layer: Layer, x: str, epsilon: float, fixed_scale: bool, **weights: Array) -> Any:
    ordered = (weights[role] for role in ("scale", "shift", "mean", "variance"))
    return layer["model"].node("BatchNormalization", x, *ordered, epsilon=epsilon)


def _recurrent(layer: Layer, x: str, input_weight: Array, hidden_weight: Array, bias: Array, cell: str) -> Any:
    node, (op, order, options), size = layer["model"].node, _CELLS[cell], layer["shape"][1]
    weights = [
        np.concatenate([each[at * size : (at + 1) * size] for at in order])[None]
        for each in (input_weight, hidden_weight, bias)
    ]
    weights[2] = np.concatenate([weights[2], np.zeros_like(weights[2])], 1)
    states = node(op, node("Transpose", x, perm=[1, 0, 2]), *weights, hidden_size=size, **options)
    return node("Transpose", node("Reshape", states, [0, -1, size]), perm=[1, 0, 2])


def _attention(layer: Layer, *inputs: str, heads: int) -> Any:
    node, (steps, features) = layer["model"].node, layer["shape"]
    if RELEASE >= (1, 16):
        return node("MultiHeadAttention", *inputs, num_heads=heads, domain="com.microsoft")
    queries, keys, values = (
        node("Transpose", node("Reshape", x, [0, steps, heads, -1]), perm=order)
        for x, order in zip(inputs, ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]))
    )
    scores = node("Mul", node("MatMul", queries, keys), np.float32((features // heads) ** -0.5))
    attended = node("MatMul", node("Softmax", scores, axis=3), values)
    return node("Reshape", node("Transpose", attended, perm=[0, 2, 1, 3]), [0, steps, features])


def _patch_sequence(layer: Layer, x: str, table: Array) -> Any:
    node = layer["model"].node
    steps = node("Transpose", node("Reshape", x, [0, 0, -1]), perm=[0, 2, 1])
    return node("Concat", np.tile(table, (layer["model"].batch, 1, 1)), steps, axis=1)


_IN_EVERY_SET: Dict[str, Callable[..., Any]] = {
    "conv": _conv,
    "dense": _dense,
    "project": _project,
    "matmul": lambda layer, x, weight, transposed: layer["model"].node("MatMul", x, weight.T if transposed else weight),
    "embedding": lambda layer, tokens, table: layer["model"].node("Gather", table, tokens),
    "recurrent": _recurrent,
    "attention": _attention,
    "pool": _pool,
    "global_average": _plain("GlobalAveragePool"),
    "batch_norm": _batch_norm,
    "lrn": lambda layer, x, size, alpha, beta, k: layer["model"].node(
        "LRN", x, size=size, alpha=float(alpha), beta=float(beta), bias=float(k)
    ),
    "relu": _plain("Relu"),
    "sigmoid": _plain("Sigmoid"),
    "tanh": _plain("Tanh"),
    "exp": _plain("Exp"),
    "dropout": _plain("Identity"),
    "softmax": lambda layer, x: layer["model"].node("Softmax", x, axis=len(layer["shape"])),
    "add": _plain("Add"),
    "multiply": _plain("Mul"),
    "channels_last": _plain("Transpose", perm=[0, 2, 3, 1]),
    "concat": _plain("Concat", axis=1),
}
_IN_SET_17: Dict[str, Callable[..., Any]] = {
    "positions": lambda layer, x, table: layer["model"].node("Add", x, table),
    "patch_sequence": _patch_sequence,
    "first_step": lambda layer, x: layer["model"].node("Gather", x, 0, axis=1),
    "layer_norm": lambda layer, x, scale, shift, epsilon: layer["model"].node(
        "LayerNormalization", x, scale, shift, epsilon=epsilon
    ),
    "rms_norm": lambda layer, x, scale, epsilon: layer["model"].node(
        "SimplifiedLayerNormalization", x, scale, epsilon=epsilon, axis=-1
    ),
    "gelu": _plain("Gelu", domain="com.microsoft"),
    "silu": lambda layer, x: layer["model"].node("Mul", x, layer["model"].node("Sigmoid", x)),
    "clip": lambda layer, x, low, high: layer["model"].node("Clip", x, np.float32(low), np.float32(high)),
    "sum": lambda layer, x: layer["model"].node("ReduceSum", x, [-1], keepdims=0),
    "slice": lambda layer, x, begin, end: layer["model"].node("Slice", x, [begin], [end], [-1]),
    "upsample": lambda layer, x: layer["model"].node("Resize", x, "", np.array([1, 1, 2, 2], "f4"), mode="nearest"),
    "zero_channels": lambda layer, x: layer["model"].node("Pad", x, [0, 0, 0, 0, 0, layer["input_shape"][0], 0, 0]),
}
