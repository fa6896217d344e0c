"""A decoder whose cache is allocated once, so that one compiled step serves every position."""

from typing import Any

import torch

from pinbench_worker.arrays.decoding import Decoder, GraphGeneration, attention_layers, cache_shape, rotations
from pinbench_worker.arrays.reference import Array
from pinbench_worker.protocol import DecoderSpec, Layer
from pinbench_worker.work import Unsupported, Work

from .lowering import Lowered, attend, by_head
from .support import compiled, device_of, naming_what_it_lacks, to_numpy, wait_for, without_gradients


def prepare(spec: DecoderSpec) -> Work:
    with naming_what_it_lacks():
        work = GraphGeneration(StaticCache(spec), spec)
        if spec["graph"]["dtype"] != "float32":
            work.iterate()  # a kernel is found missing only when it is called
        return work


class StaticCache(Decoder):
    def __init__(self, spec: DecoderSpec) -> None:
        graph, self._device = spec["graph"], device_of(spec)
        kind = {"device": self._device, "dtype": getattr(torch, graph["dtype"])}
        own = {"causal_attention": self._attention, "last_steps": lambda _, x, count: x[:, -1]}
        self._module = Lowered(graph, graph["layers"], self._device, kind["dtype"], **own)
        shape, layers = cache_shape(spec), attention_layers(spec)
        self._caches = {layer["name"]: [torch.zeros(shape, **kind) for _ in range(2)] for layer in layers}
        self._rotations = [torch.tensor(table, **kind) for table in rotations(spec)]
        self._steps = torch.arange(shape[2], device=self._device)
        self._group = layers[0]["attributes"]["heads"] // shape[1]
        self.compiling_iterations = int(graph["modes"]["execution"] == "compiled")
        if self.compiling_iterations and not hasattr(torch, "compile"):
            raise Unsupported("TorchScript cannot trace a cache. Use execution=eager")
        self._call = without_gradients(compiled(self._read, graph) if self.compiling_iterations else self._read, graph)

    def placed(self, tokens: Array, position: int) -> Any:
        return self._module.placed(tokens.copy()), self._steps[position : position + tokens.shape[1]].clone()

    def read(self, placed: Any) -> int:
        self._logits = self._call(*placed)
        wait_for(self._device)
        return len(self._logits)

    def logits(self) -> Array:
        return to_numpy(self._logits)

    def _read(self, tokens: Any, positions: Any) -> Any:
        cosines, sines = (table[positions] for table in self._rotations)
        self._now = positions, cosines, sines, self._steps <= positions.repeat(self._group)[:, None]
        return self._module(tokens)

    def _attention(
        self, layer: Layer, queries: Any, keys: Any, values: Any, heads: int, shared_heads: int, **_: Any
    ) -> Any:
        (positions, cosines, sines, visible), (all_keys, all_values) = self._now, self._caches[layer["name"]]

        def rotated(x: Any) -> Any:
            first, second = x.chunk(2, -1)
            return torch.cat([first * cosines - second * sines, second * cosines + first * sines], -1)

        all_keys.index_copy_(2, positions, rotated(by_head(keys, shared_heads)))
        all_values.index_copy_(2, positions, by_head(values, shared_heads))
        turned = rotated(by_head(queries, heads))
        # The heads that share keys are stacked as more steps, so the cache is never copied for each.
        stacked = turned.reshape(len(turned), shared_heads, -1, turned.shape[3])
        return attend(stacked, all_keys, all_values, visible).reshape(turned.shape).transpose(1, 2).flatten(2)
