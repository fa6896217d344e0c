"""Training as ParallelUpdater does it: a copy on each device, whose gradients are added to the first's."""

from typing import Any, Callable, Dict

import chainer
import chainer.functions as F
import numpy as np

from pinbench_worker.arrays.reference import Array, Reference
from pinbench_worker.arrays.training import LOSS_SCALE, Trainer
from pinbench_worker.protocol import GraphSpec

from .lowering import Lowered, device_of, to_numpy, wait_for


class LinkTrainer(Trainer):
    def __init__(self, spec: GraphSpec, reference: Reference, learning_rate: float) -> None:
        numbers = range(len(spec["devices"]))
        self._links = [Lowered(spec, spec["layers"][:-1], device_of(spec, number)) for number in numbers]
        self._scale = LOSS_SCALE if spec["dtype"] == "float16" else 1
        self._optimizer = chainer.optimizers.SGD(learning_rate / self._scale).setup(self._links[0])
        if spec["clip"]:
            limit = spec["clip"] * self._scale
            self._optimizer.add_hook(chainer.optimizer_hooks.GradientHardClipping(-limit, limit))
        self._input_name, self._bias_name = reference.input_names[0], spec["layers"][-2]["name"] + "_bias"
        self.compiling_iterations = int(chainer.config.autotune)

    def batch(self, inputs: Dict[str, Array], labels: Array) -> Any:
        (values,) = inputs.values()
        parts = zip(self._links, *(np.array_split(each, len(self._links)) for each in (values, labels.astype("i4"))))
        return [(link.placed(part), link.device.send(own.ravel()), len(own) / len(labels)) for link, part, own in parts]

    def step(self, batch: Any) -> int:
        first, *others = self._links
        self._logits = []
        for link, (values, labels, share) in zip(self._links, batch):
            with chainer.using_device(link.device):
                link.cleargrads()
                logits = F.cast(link({self._input_name: chainer.Variable(values, requires_grad=False)}), "f4")
                loss = F.softmax_cross_entropy(F.reshape(logits, (-1, logits.shape[-1])), labels)
                (loss * (share * self._scale)).backward()
                self._logits.append(logits.array)
        for link in others:
            first.addgrads(link)
        self._optimizer.update()
        for link in others:
            link.copyparams(first, copy_persistent=False)
        for link in self._links:
            wait_for(link.device)
        return sum(len(logits) for logits in self._logits)

    def output(self) -> Array:
        logits = np.concatenate(list(map(to_numpy, self._logits)))
        return to_numpy(F.softmax(logits, logits.ndim - 1).array)

    def weights(self) -> Callable[[str], Array]:
        return lambda name: to_numpy(self._links[0].tensors[name].array)

    def last_bias(self) -> Array:
        return self.weights()(self._bias_name)
