"""A decoder whose cache has a fixed shape and is donated to each step, so that it is updated in place."""

from typing import Any, Dict

import jax
import jax.numpy as jnp
import numpy as np

from pinbench_worker.arrays.decoding import Decoder, GraphGeneration, attention_layers, cache_shape, rotations
from pinbench_worker.arrays.reference import Array
from pinbench_worker.protocol import DecoderSpec, Layer
from pinbench_worker.work import Work

from .lowering import Lowered, attend, by_head


def prepare(spec: DecoderSpec) -> Work:
    return GraphGeneration(StaticCache(spec), spec)


class StaticCache(Decoder):
    compiling_iterations = 1

    def __init__(self, spec: DecoderSpec) -> None:
        graph, shape = spec["graph"], cache_shape(spec)
        dtype, own = getattr(jnp, graph["dtype"]), {"last_steps": lambda _, x, count: x[:, -1]}
        self._lowered = Lowered(graph, graph["layers"], causal_attention=self._attention, **own)
        self._caches = {x["name"]: [jnp.zeros(shape, dtype) for _ in range(2)] for x in attention_layers(spec)}
        self._rotations = [jnp.array(table, dtype) for table in rotations(spec)]
        self._input_name, self._call = graph["layers"][0]["name"], jax.jit(self._read, donate_argnums=1)

    def placed(self, tokens: Array, position: int) -> Any:
        return self._lowered.placed(tokens), jnp.arange(position, position + tokens.shape[1])

    def read(self, placed: Any) -> int:
        self._logits, self._caches = self._call(self._lowered.trained, self._caches, *placed)
        return len(self._logits.block_until_ready())

    def logits(self) -> Array:
        return np.array(self._logits, "f4")

    def _read(self, weights: Any, caches: Dict[str, Any], tokens: Any, positions: Any) -> Any:
        self._positions, self._updated = positions, dict(caches)
        return self._lowered(weights, {}, {self._input_name: tokens}), self._updated

    def _attention(
        self, layer: Layer, queries: Any, keys: Any, values: Any, heads: int, shared_heads: int, **_: Any
    ) -> Any:
        positions = self._positions
        cosines, sines = (table[positions] for table in self._rotations)

        def rotated(x: Any) -> Any:
            first, second = jnp.split(x, 2, -1)
            return jnp.concatenate([first * cosines - second * sines, second * cosines + first * sines], -1)

        fresh = rotated(by_head(keys, shared_heads)), by_head(values, shared_heads)
        all_keys, all_values = self._updated[layer["name"]] = [
            jax.lax.dynamic_update_slice_in_dim(cache, new, positions[0], 2)
            for cache, new in zip(self._updated[layer["name"]], fresh)
        ]
        turned = rotated(by_head(queries, heads))
        # The heads that share keys are stacked as more steps, so the cache is never copied for each.
        stacked = turned.reshape(len(turned), shared_heads, -1, turned.shape[3])
        visible = jnp.arange(all_keys.shape[2]) <= jnp.tile(positions, heads // shared_heads)[:, None]
        attended = attend(stacked, all_keys, all_values, visible)
        return attended.reshape(turned.shape).swapaxes(1, 2).reshape(queries.shape)
