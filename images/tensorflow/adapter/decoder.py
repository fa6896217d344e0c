"""A decoder whose cache has a fixed shape, so that one traced step serves every position."""

from typing import Any, Dict

import numpy as np

from pinbench_worker.arrays.decoding import Decoder, GraphGeneration, attention_layers, cache_shape, rotations
from pinbench_worker.arrays.reference import Array
from pinbench_worker.protocol import DecoderSpec, Layer
from pinbench_worker.work import Work

from .lowering import Lowered
from .support import compiling_iterations, devices_of, function, naming_what_it_lacks, tf, to_numpy, waiter


def prepare(spec: DecoderSpec) -> Work:
    with naming_what_it_lacks(spec["graph"]["dtype"]):
        work = GraphGeneration(StaticCache(spec), spec)
        if work.compile_seconds is None:
            work.iterate()  # a kernel is found missing only when it is called
        return work


class StaticCache(Decoder):
    def __init__(self, spec: DecoderSpec) -> None:
        graph, (self._device,), self._shape = spec["graph"], devices_of(spec), cache_shape(spec)
        own = {"causal_attention": self._attention, "last_steps": lambda _, x, count: x[:, -1]}
        with tf.device(self._device):
            self._lowered = Lowered(graph, graph["layers"], **own)
            self._caches = {x["name"]: [tf.zeros(self._shape, graph["dtype"])] * 2 for x in attention_layers(spec)}
            self._rotations = [tf.cast(table, graph["dtype"]) for table in rotations(spec)]
        self._input_name, self._call = graph["layers"][0]["name"], function(self._read, graph)
        self._wait, self.compiling_iterations = waiter([self._device]), compiling_iterations(graph)

    def placed(self, tokens: Array, position: int) -> Any:
        with tf.device(self._device):
            return self._lowered.placed(tokens), tf.range(position, position + tokens.shape[1])

    def read(self, placed: Any) -> int:
        with tf.device(self._device):
            self._logits, self._caches = self._call(*placed, self._caches)
        self._wait()
        return int(self._logits.shape[0])

    def logits(self) -> Array:
        return to_numpy(self._logits)

    def _read(self, tokens: Any, positions: Any, caches: Dict[str, Any]) -> Any:
        self._positions, self._updated = positions, dict(caches)
        self._turns = [tf.gather(table, positions) for table in self._rotations]
        return self._lowered({self._input_name: tokens}), self._updated

    def _attention(self, layer: Layer, queries: Any, keys: Any, values: Any, heads: int, **_: Any) -> Any:
        (batch, shared_heads, length, size), (cosines, sines) = self._shape, self._turns
        steps, places = int(queries.shape[1]), tf.range(length)

        def by_head(x: Any) -> Any:
            return tf.transpose(tf.reshape(x, (batch, steps, -1, size)), (0, 2, 1, 3))

        def rotated(x: Any) -> Any:
            first, second = tf.split(x, 2, -1)
            return tf.concat([first * cosines - second * sines, second * cosines + first * sines], -1)

        def added(cache: Any, new: Any) -> Any:
            if steps > 1:
                return tf.pad(new, [(0, 0), (0, 0), (0, length - steps), (0, 0)])
            return tf.where(tf.equal(places, self._positions)[:, None], new, cache)

        fresh = rotated(by_head(keys)), by_head(values)
        all_keys, all_values = self._updated[layer["name"]] = list(map(added, self._updated[layer["name"]], fresh))
        # The heads that share keys are stacked as more steps, so the cache is never copied for each.
        stacked = tf.reshape(rotated(by_head(queries)) * size**-0.5, (batch, shared_heads, -1, size))
        visible = places <= tf.tile(self._positions, [heads // shared_heads])[:, None]
        scores = tf.where(visible, tf.matmul(stacked, all_keys, transpose_b=True), tf.cast(-np.inf, stacked.dtype))
        attended = tf.reshape(tf.matmul(tf.nn.softmax(scores), all_values), (batch, heads, steps, size))
        return tf.reshape(tf.transpose(attended, (0, 2, 1, 3)), (batch, steps, heads * size))
