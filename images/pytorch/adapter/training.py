"""Training on one device. In 16 bits the weights stay in float32, under autocast."""

from typing import Any, Callable, Dict

import torch
import torch.nn.functional as F

from pinbench_worker.arrays.reference import Array, Reference
from pinbench_worker.arrays.training import LOSS_SCALE, Trainer
from pinbench_worker.protocol import GraphSpec

from .lowering import Lowered
from .support import compiled, compiling_iterations, device_of, to_numpy, wait_for


class ModuleTrainer(Trainer):
    def __init__(self, spec: GraphSpec, reference: Reference, learning_rate: float, rank: int = 0) -> None:
        self._device, self._dtype = device_of(spec, rank), getattr(torch, spec["dtype"])
        self.module = Lowered(spec, spec["layers"][:-1], self._device, torch.float32)
        self._call = self.module
        if len(spec["devices"]) > 1:
            self._call = torch.nn.parallel.DistributedDataParallel(self.module, gradient_as_bucket_view=True)
        if spec["modes"]["execution"] == "compiled":
            self._call = compiled(self._call, spec)
        self.compiling_iterations = compiling_iterations(spec)
        self._scale = LOSS_SCALE if spec["dtype"] == "float16" else 1
        self._clip = spec["clip"] and spec["clip"] * self._scale
        self._trained = [weight for weight in self.module.parameters() if weight.requires_grad]
        self._optimizer = torch.optim.SGD(self._trained, learning_rate / self._scale)
        self._bias_name = spec["layers"][-2]["name"] + "_bias"

    def batch(self, inputs: Dict[str, Array], labels: Array) -> Any:
        placed = [self.module.placed(values) for values in inputs.values()]
        return placed, torch.as_tensor(labels).to(self._device, torch.int64, non_blocking=True)

    def step(self, batch: Any, weight: float = 1) -> int:
        inputs, labels = batch
        self._optimizer.zero_grad(set_to_none=True)
        is_mixed = self._dtype != torch.float32
        with torch.autocast(self._device.type, self._dtype if is_mixed else None, enabled=is_mixed):
            logits = self._call(*inputs)
        loss = F.cross_entropy(logits.float().flatten(0, -2), labels.flatten())
        (loss * (self._scale * weight)).backward()
        if self._clip:
            torch.nn.utils.clip_grad_value_(self._trained, self._clip)
        self._optimizer.step()
        self._logits = logits.detach()
        wait_for(self._device)
        return len(logits)

    def output(self) -> Array:
        return to_numpy(self._logits.float().softmax(-1))

    def weights(self) -> Callable[[str], Array]:
        return lambda name: to_numpy(self.module.tensors[name])

    def last_bias(self) -> Array:
        return self.weights()(self._bias_name).copy()
