"""A decoder on GroupQueryAttention, whose past and present share one buffer, as in ONNX Runtime's own generator."""

from typing import Any, Dict

import numpy as np
import onnxruntime

from pinbench_worker.arrays.decoding import Decoder, GraphGeneration, cache_shape, rotations
from pinbench_worker.arrays.reference import Array
from pinbench_worker.protocol import DecoderSpec, Layer
from pinbench_worker.work import Unsupported, Work

from .lowering import RELEASE, Model


def prepare(spec: DecoderSpec) -> Work:
    if RELEASE < (1, 19):
        raise Unsupported("ONNX Runtime has attention with a shared cache on CPUs from 1.19 on")
    return GraphGeneration(SharedCache(spec), spec)


class SharedCache(Decoder):
    def __init__(self, spec: DecoderSpec) -> None:
        graph, self._shape = spec["graph"], cache_shape(spec)
        self._model = model = Model(graph)
        self._input_name = model.input(graph["layers"][0]["name"], "i8", [graph["batch"], "steps"])
        self._lengths = model.input("last_places", "i4", [graph["batch"]]), model.input("length", "i4", [1])
        self._rotations = list(map(model.constant, rotations(spec)))
        self._pasts: Dict[str, str] = {}
        own = {
            "causal_attention": self._attention,
            "last_steps": lambda _, x, count: model.node("Gather", x, -1, axis=1),
        }
        self._output_name = model.lowered([self._input_name], **own)
        self._session = model.session({self._output_name: 2, **dict.fromkeys(self._pasts, 4)})
        self._logits = np.zeros((graph["batch"], graph["layers"][-1]["shape"][-1]), "f4")
        self._buffers = {name: _shared(np.zeros(self._shape, "f4")) for name in self._pasts}
        self._buffers[self._output_name] = _shared(self._logits)

    def placed(self, tokens: Array, position: int) -> Any:
        binding, length = self._session.io_binding(), position + tokens.shape[1]
        arrays = np.ascontiguousarray(tokens), np.full(len(tokens), length - 1, "i4"), np.array([length], "i4")
        for name, array in zip((self._input_name, *self._lengths), arrays):
            binding.bind_cpu_input(name, array)
        for name, buffer in self._buffers.items():
            binding.bind_ortvalue_output(name, buffer)
        for present, past in self._pasts.items():
            binding.bind_ortvalue_input(past, self._buffers[present])
        return binding, arrays  # the binding does not keep them alive

    def read(self, placed: Any) -> int:
        self._session.run_with_iobinding(placed[0])
        return len(self._logits)

    def logits(self) -> Array:
        return self._logits.copy()

    def _attention(self, layer: Layer, *inputs: str, heads: int, shared_heads: int, **_: Any) -> str:
        pasts = [self._model.input(layer["name"] + part, "f4", self._shape) for part in ("_keys", "_values")]
        options = {"num_heads": heads, "kv_num_heads": shared_heads, "do_rotary": 1, "domain": "com.microsoft"}
        attended, *presents = self._model.nodes(
            3, "GroupQueryAttention", *inputs, *pasts, *self._lengths, *self._rotations, **options
        )
        self._pasts.update(zip(presents, pasts))
        return attended


def _shared(array: Array) -> Any:
    return onnxruntime.OrtValue.ortvalue_from_numpy(array)
