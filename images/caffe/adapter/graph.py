"""Passes through a Net, and steps of a solver."""

from typing import Any, Callable, Dict

import caffe
import numpy as np

from pinbench_worker.arrays.passes import Network, Passes
from pinbench_worker.arrays.program import weights_of
from pinbench_worker.arrays.reference import Array, Reference
from pinbench_worker.arrays.training import Steps, Trainer
from pinbench_worker.protocol import GraphSpec
from pinbench_worker.work import Unsupported, Work

from .lowering import define, dimensions, has_tokens, saved, seed, swapped_gates
from .profile import watch


def prepare(spec: GraphSpec) -> Work:
    if spec["phase"] == "step":
        return Steps(SolverTrainer, spec)
    reference = Reference(spec)
    return Passes(NetNetwork(spec, reference), reference, spec["phase"])


class NetNetwork(Network):
    def __init__(self, spec: GraphSpec, reference: Reference) -> None:
        layers, is_training = spec["layers"], spec["phase"] != "inference"
        definition = define(spec, layers).to_proto()
        if is_training:
            # Caffe goes backward only from a loss.
            definition.force_backward = spec["input_gradient"]
            definition.layer[-1].loss_weight.append(1)
        with saved(definition) as path:
            self._net = caffe.Net(path, caffe.TRAIN if is_training else caffe.TEST)
        watch(self._net)
        weights = seed(self._net, layers, reference)
        self._blobs = dict(self._net.blobs, **weights)
        self._output, self._last = self._blobs[definition.layer[-1].top[0]], len(self._net.layers) - 1
        spoilt = [*reference.input_names * spec["input_gradient"], *(name for name in weights if "weight" in name)]
        self._spoilt = [self._blobs[name] for name in spoilt[:1] if is_training]
        if is_training:
            self._output.diff[...] = reference.target(reference.samples)

    def feed(self, inputs: Dict[str, Array]) -> None:
        for name, values in inputs.items():
            self._blobs[name].data[...] = values

    def forward(self) -> None:
        self._net._forward(0, self._last)

    def backward(self) -> None:
        self._net.clear_param_diffs()
        self._net._backward(self._last, 0)

    def wait(self) -> int:
        return int(self._output.shape[0])

    def spoil(self) -> None:
        self._output.data[...] = np.nan
        for blob in self._spoilt:
            blob.diff[...] = np.nan

    def output(self) -> Array:
        return self._output.data.copy()

    def gradient(self, name: str) -> Array:
        return self._blobs[name].diff


class SolverTrainer(Trainer):
    def __init__(self, spec: GraphSpec, reference: Reference, learning_rate: float) -> None:
        layers = spec["layers"][:-1]
        net = define(spec, layers)
        net.labels = caffe.layers.Input(shape={"dim": dimensions(spec, layers[-1]["shape"][:-1])})
        net.loss = caffe.layers.SoftmaxWithLoss(net[layers[-1]["name"]], net.labels, softmax_param={"axis": -1})
        with saved(net.to_proto()) as path:
            options = {"base_lr": learning_rate, "lr_policy": "fixed", "solver_mode": "CPU"}
            with saved(caffe.proto.caffe_pb2.SolverParameter(train_net=path, **options)) as solver:
                self._solver = caffe.SGDSolver(solver)
        watch(self._solver.net)
        self._blobs = dict(self._solver.net.blobs, **seed(self._solver.net, layers, reference))
        self._logits = self._blobs[layers[-1]["name"]]
        self._has_tokens = int(has_tokens(spec))
        self._layers = {weight.name: weight.layer for weight in weights_of(layers)}
        self._bias_name, self._loaded = layers[-1]["name"] + "_bias", None

    def batch(self, inputs: Dict[str, Array], labels: Array) -> Any:
        if not self._has_tokens:
            return dict(inputs, labels=labels)
        continues = np.ones_like(labels)
        continues[:, 0] = 0
        return {name: values.T for name, values in dict(inputs, labels=labels, continues=continues).items()}

    def step(self, batch: Any) -> int:
        if self._has_tokens and batch["labels"].shape != tuple(self._blobs["labels"].shape):
            raise Unsupported("Caffe's LSTM takes no short last batch. Choose another epoch_size")
        for name, values in () if batch is self._loaded else batch.items():
            self._blobs[name].reshape(*values.shape)
            self._blobs[name].data[...] = values
        self._loaded = batch
        self._solver.step(1)
        return int(self._logits.shape[self._has_tokens])

    def output(self) -> Array:
        exponentials = np.exp(np.moveaxis(self._logits.data, self._has_tokens, 0))
        return exponentials / exponentials.sum(-1, keepdims=True)

    def weights(self) -> Callable[[str], Array]:
        return lambda name: swapped_gates(self._layers[name], self._blobs[name].data)

    def last_bias(self) -> Array:
        return self.weights()(self._bias_name).copy()
