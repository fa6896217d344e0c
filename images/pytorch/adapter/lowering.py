"""Layer graphs as modules."""

from typing import Any, Dict, List

import torch
import torch.nn.functional as F

from pinbench_worker.arrays.program import Program, has_images, weights_of
from pinbench_worker.arrays.reference import Array, Reference
from pinbench_worker.protocol import GraphSpec, Layer

_CELLS = {"relu": torch.nn.RNN, "lstm": torch.nn.LSTM, "gru": torch.nn.GRU}
_RECURRENT_ROLES = {"input_weight": "weight_ih_l0", "hidden_weight": "weight_hh_l0", "bias": "bias_ih_l0"}
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


class Lowered(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, spec: GraphSpec, layers: List[Layer], device: Any, dtype: Any, **more_operators: Any) -> None:
        super().__init__()
        reference = Reference(spec)
        self._device, self._dtype, self._input_names = device, dtype, reference.input_names
        self._is_channels_last = spec["modes"]["layout"] == "channels-last" and has_images(layers)
        self._has_tokens = bool(layers[0]["attributes"]["vocabulary"])
        self.train(spec["phase"] != "inference")
        self.cells = torch.nn.ModuleDict({each["name"]: _cell(each) for each in layers if each["op"] == "recurrent"})
        self.cells.to(device, dtype).train(self.training)
        self.tensors = {}
        for name, layer, role, is_trained in weights_of(layers):
            tensor = self.placed(torch.tensor(reference.tensor(name)), is_weight=True)
            if layer["op"] == "recurrent":
                self.tensors[name] = getattr(self.cells[layer["name"]], _RECURRENT_ROLES[role])
                self.tensors[name].data.copy_(tensor)
            else:
                self.tensors[name] = torch.nn.Parameter(tensor, is_trained)
                self.register_parameter(name, self.tensors[name])
        self._program = Program(
            layers, dict(_OPERATORS, **more_operators), training=self.training, cells=dict(self.cells)
        )

    def placed(self, values: Array, is_weight: bool = False) -> Any:
        tensor = torch.as_tensor(values)
        dtype = torch.int64 if self._has_tokens and not is_weight else self._dtype
        layout = _CHANNELS_LAST.get(tensor.dim()) if self._is_channels_last else None
        return tensor.to(self._device, dtype, non_blocking=True, memory_format=layout or torch.contiguous_format)

    def forward(self, *inputs: Any) -> Any:
        return self._program(dict(zip(self._input_names, inputs)), self.tensors)


def _cell(layer: Layer) -> Any:
    """Its second set of biases starts at zero."""
    options = {"nonlinearity": "relu"} if layer["attributes"]["cell"] == "relu" else {}
    sizes = layer["weights"]["input_weight"][1], layer["shape"][1]
    cell = _CELLS[layer["attributes"]["cell"]](*sizes, batch_first=True, **options)
    torch.nn.init.zeros_(cell.bias_hh_l0)
    return cell


def _conv(_: Layer, x: Any, weight: Any, kernel: Any, stride: Any, pad: Any, groups: int, bias: Any = None) -> Any:
    return (F.conv2d if len(kernel) == 2 else F.conv3d)(x, weight, bias, stride, pad, groups=groups)


def _batch_norm(
    layer: Layer, x: Any, scale: Any, shift: Any, mean: Any, variance: Any, epsilon: float, fixed_scale: bool
) -> Any:
    return F.batch_norm(x, mean, variance, scale, shift, layer["training"], eps=epsilon)


def _attention(layer: Layer, *inputs: Any, heads: int) -> Any:
    return attend(*(by_head(x, heads) for x in inputs)).transpose(1, 2).flatten(2)


def by_head(x: Any, heads: int) -> Any:
    return x.view(x.shape[0], x.shape[1], heads, -1).transpose(1, 2)


def attend(queries: Any, keys: Any, values: Any, visible: Any = None) -> Any:
    if hasattr(F, "scaled_dot_product_attention"):
        return F.scaled_dot_product_attention(queries, keys, values, visible)
    scores = queries * queries.shape[3] ** -0.5 @ keys.transpose(2, 3)
    return (scores if visible is None else scores.masked_fill(~visible, -float("inf"))).softmax(-1) @ values


def _rms_norm(layer: Layer, x: Any, scale: Any, epsilon: float) -> Any:
    if hasattr(F, "rms_norm"):
        return F.rms_norm(x, layer["shape"][-1:], scale, epsilon)
    return x * (x.pow(2).mean(-1, keepdim=True) + epsilon).rsqrt() * scale


def _patch_sequence(_: Layer, x: Any, table: Any) -> Any:
    return torch.cat([table.expand(x.shape[0], -1, -1), x.flatten(2).transpose(1, 2)], 1)


_OPERATORS: Dict[str, Any] = {
    "conv": _conv,
    "dense": lambda _, x, weight, bias: F.linear(x.flatten(1), weight, bias),
    "project": lambda _, x, weight, bias=None: F.linear(x, weight, bias),
    "matmul": lambda _, x, weight, transposed: x @ (weight.t() if transposed else weight),
    "embedding": lambda _, tokens, table: F.embedding(tokens, table),
    "recurrent": lambda layer, x, **_: layer["cells"][layer["name"]](x)[0],
    "attention": _attention,
    "positions": lambda _, x, table: x + table,
    "patch_sequence": _patch_sequence,
    "first_step": lambda _, x: x[:, 0],
    "rms_norm": _rms_norm,
    "gelu": lambda _, x: F.gelu(x),
    "silu": lambda _, x: F.silu(x) if hasattr(F, "silu") else x * x.sigmoid(),
    "pool": lambda _, x, mode, kernel, stride, pad: (F.max_pool2d if mode == "max" else F.avg_pool2d)(
        x, kernel, stride, pad
    ),
    "global_average": lambda _, x: F.adaptive_avg_pool2d(x, 1),
    "batch_norm": _batch_norm,
    "layer_norm": lambda layer, x, scale, shift, epsilon: F.layer_norm(x, layer["shape"][-1:], scale, shift, epsilon),
    "lrn": lambda _, x, size, alpha, beta, k: F.local_response_norm(x, size, alpha, beta, k),
    "relu": lambda layer, x: F.relu(x, layer["in_place"]),
    "sigmoid": lambda _, x: x.sigmoid(),
    "tanh": lambda _, x: x.tanh(),
    "exp": lambda _, x: x.exp(),
    "clip": lambda _, x, low, high: x.clamp(low, high),
    "dropout": lambda layer, x, rate: F.dropout(x, rate, layer["training"]),
    "softmax": lambda _, x: x.softmax(-1),
    "add": lambda layer, x, y: x.add_(y) if layer["in_place"] else x + y,
    "multiply": lambda _, x, y, broadcast: x * y,
    "sum": lambda _, x: x.sum(-1),
    # A view alone would move no data.
    "channels_last": lambda _, x: x.permute(0, 2, 3, 1).contiguous(),
    "slice": lambda _, x, begin, end: x[..., begin:end].clone(),
    "upsample": lambda _, x: F.interpolate(x, scale_factor=2.0),
    "zero_channels": lambda _, x: torch.cat([x, torch.zeros_like(x)], 1),
    "concat": lambda _, *branches: torch.cat(branches, 1),
}
