"""Training on several devices with DistributedDataParallel: this process has the first, and a child each other."""

import multiprocessing
import os
import tempfile
from typing import Any, Callable, Dict, List, Sequence

import numpy as np
import torch

from pinbench_worker.arrays.reference import Array, Reference, is_on_gpu
from pinbench_worker.arrays.training import Trainer
from pinbench_worker.protocol import GraphSpec
from pinbench_worker.work import Unsupported

from .training import ModuleTrainer


class Rank:
    """One device's part. Its methods are the orders that a child takes."""

    def __init__(self, spec: GraphSpec, learning_rate: float, rank: int, meeting: str) -> None:
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
        os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
        backend = "nccl" if is_on_gpu(spec) else "gloo"
        torch.distributed.init_process_group(backend, "file://" + meeting, world_size=len(spec["devices"]), rank=rank)
        self.trainer = ModuleTrainer(spec, Reference(spec), learning_rate, rank)
        self._batches: List[Any] = []

    def keep(self, inputs: Dict[str, Array], labels: Array, weight: float) -> int:
        self._batches.append((self.trainer.batch(inputs, labels), weight))
        return len(self._batches) - 1

    def step(self, number: int) -> int:
        return self.trainer.step(*self._batches[number])

    def output(self) -> Array:
        return self.trainer.output()

    def close(self) -> None:
        torch.distributed.destroy_process_group()


def _serve(pipe: Any, *arguments: Any) -> None:
    rank, order = Rank(*arguments), None
    while order != "close":
        order, *given = pipe.recv()
        pipe.send(getattr(rank, order)(*given))


class DistributedTrainer(Trainer):
    def __init__(self, spec: GraphSpec, reference: Reference, learning_rate: float) -> None:
        if spec["modes"]["execution"] == "compiled" and not hasattr(torch, "compile"):
            raise Unsupported("TorchScript cannot trace DistributedDataParallel")
        context, meeting = (
            multiprocessing.get_context("spawn"),
            os.path.join(tempfile.mkdtemp(dir=os.getcwd()), "store"),
        )
        self._pipes = []
        for rank in range(1, len(spec["devices"])):
            near, far = context.Pipe()
            context.Process(target=_serve, args=(far, spec, learning_rate, rank, meeting)).start()
            far.close()
            self._pipes.append(near)
        self._first = Rank(spec, learning_rate, 0, meeting)
        self.compiling_iterations = self._first.trainer.compiling_iterations

    def batch(self, inputs: Dict[str, Array], labels: Array) -> Any:
        """The ranks' gradients are averaged, so each loss is weighed by its share of the rows."""
        parts = np.array_split(np.arange(len(labels)), len(self._pipes) + 1)
        shares = [
            ({name: inputs[name][rows] for name in inputs}, labels[rows], len(rows) * len(parts) / len(labels))
            for rows in parts
        ]
        return self._order("keep", shares)[0]

    def step(self, batch: Any) -> int:
        return int(sum(self._order_all("step", batch)))

    def output(self) -> Array:
        return np.concatenate(self._order_all("output"))

    def weights(self) -> Callable[[str], Array]:
        return self._first.trainer.weights()

    def last_bias(self) -> Array:
        return self._first.trainer.last_bias()

    def close(self) -> None:
        self._order_all("close")

    def _order_all(self, order: str, *arguments: Any) -> List[Any]:
        return self._order(order, [arguments] * (len(self._pipes) + 1))

    def _order(self, order: str, arguments: Sequence[Sequence[Any]]) -> List[Any]:
        for pipe, given in zip(self._pipes, arguments[1:]):
            pipe.send((order, *given))
        return [getattr(self._first, order)(*arguments[0]), *(pipe.recv() for pipe in self._pipes)]
