"""Training, under a MirroredStrategy where there are several devices. In 16 bits the weights stay in float32."""

from typing import Any, Callable, Dict

import numpy as np

from pinbench_worker.arrays.reference import Array, Reference
from pinbench_worker.arrays.training import LOSS_SCALE, Trainer
from pinbench_worker.protocol import GraphSpec
from pinbench_worker.work import Unsupported

from .lowering import Lowered
from .support import compiling_iterations, devices_of, function, tf, to_numpy, waiter


class StrategyTrainer(Trainer):
    def __init__(self, spec: GraphSpec, reference: Reference, learning_rate: float) -> None:
        self._devices = devices_of(spec)
        if len(self._devices) == 1:
            self._strategy = tf.distribute.OneDeviceStrategy(self._devices[0])
        elif spec["modes"]["execution"] == "xla":
            raise Unsupported("XLA compiles no step that spans devices")
        else:
            self._strategy = tf.distribute.MirroredStrategy(self._devices)
        with self._strategy.scope():
            self._lowered = Lowered(spec, spec["layers"][:-1])
        self._scale = LOSS_SCALE if spec["dtype"] == "float16" else 1
        self._clip = spec["clip"] and spec["clip"] * self._scale
        self._optimizer = tf.compat.v1.train.GradientDescentOptimizer(learning_rate / self._scale)
        self._input_name, self._bias_name = reference.input_names[0], spec["layers"][-2]["name"] + "_bias"
        self._call, self._wait = function(self._step, spec), waiter(self._devices)
        self.compiling_iterations = compiling_iterations(spec)

    def batch(self, inputs: Dict[str, Array], labels: Array) -> Any:
        parts = []
        for device, rows in zip(self._devices, np.array_split(np.arange(len(labels)), len(self._devices))):
            with tf.device(device):
                images = self._lowered.placed(inputs[self._input_name][rows])
                parts.append((images, tf.identity(labels[rows].astype("i4"))))
        return parts

    def step(self, batch: Any) -> int:
        self._logits = self._call(batch)
        self._wait()
        return sum(int(logits.shape[0]) for logits in self._logits)

    def output(self) -> Array:
        return np.concatenate([to_numpy(tf.nn.softmax(logits)) for logits in self._logits])

    def weights(self) -> Callable[[str], Array]:
        return lambda name: self._lowered.in_the_graphs_form(name, self._lowered.tensors[name])

    def last_bias(self) -> Array:
        return self.weights()(self._bias_name).copy()

    def _step(self, parts: Any) -> Any:
        count = sum(int(np.prod(labels.shape.as_list())) for _, labels in parts)
        run = getattr(self._strategy, "run", None) or self._strategy.experimental_run_v2
        return self._strategy.experimental_local_results(run(lambda: self._replica_step(parts, count)))

    def _replica_step(self, parts: Any, count: int) -> Any:
        inputs, labels = parts[tf.get_static_value(tf.distribute.get_replica_context().replica_id_in_sync_group)]
        with tf.GradientTape() as tape:
            logits = tf.cast(self._lowered({self._input_name: inputs}), tf.float32)
            loss = tf.reduce_sum(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)) * (self._scale / count)
        weights = [self._lowered.tensors[name] for name in self._lowered.trained]
        gradients = tape.gradient(loss, weights)
        if self._clip:
            gradients = [tf.clip_by_value(gradient, -self._clip, self._clip) for gradient in gradients]
        self._optimizer.apply_gradients(zip(gradients, weights))
        return logits
