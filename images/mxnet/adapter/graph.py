"""Passes through a bound symbol, as benchmark_score.py makes them."""

from typing import Dict

import mxnet as mx
import numpy as np

from pinbench_worker.arrays.passes import Network, Passes
from pinbench_worker.arrays.reference import Array, Reference
from pinbench_worker.protocol import GraphSpec
from pinbench_worker.work import Work

from .lowering import in_mxnets_form, in_the_graphs_form, lower
from .support import contexts, dismiss_copying_threads, naming_what_it_lacks, number_type, to_mxnet, to_numpy
from .training import steps


def prepare(spec: GraphSpec) -> Work:
    is_recurrent = any(layer["op"] == "recurrent" for layer in spec["layers"])
    with naming_what_it_lacks("these recurrent layers" if is_recurrent else "this graph", spec["dtype"]):
        if spec["phase"] == "step":
            stepping = steps(spec)
            dismiss_copying_threads()
            return stepping
        reference = Reference(spec)
        network = Bound(spec, reference)
        work = Passes(network, reference, spec["phase"])
        if is_recurrent or spec["dtype"] != "float32":
            # Their kernels refuse only when they run, and some builds say so only when it is read.
            work.iterate()
            network.output()
        return work


class Bound(Network):
    def __init__(self, spec: GraphSpec, reference: Reference) -> None:
        layers, (context,) = spec["layers"], contexts(spec)
        symbol = lower(layers, spec["modes"], number_type(spec["dtype"]))
        self._is_training = spec["phase"] != "inference"
        shapes = {layer["name"]: (spec["batch"], *layer["shape"]) for layer in layers if not layer["inputs"]}
        wanted = [name for name in symbol.list_arguments() if spec["input_gradient"] or name not in shapes]
        requests = dict.fromkeys(wanted, "write") if self._is_training else "null"
        self._executor = symbol.simple_bind(context, requests, **shapes)
        weights = in_mxnets_form(layers, reference.tensor)
        for name, array in {**self._executor.arg_dict, **self._executor.aux_dict}.items():
            if name not in shapes:
                array[:] = weights(name) if array.dtype == np.float32 else to_mxnet(weights(name), array.dtype)
        self._output = self._executor.outputs[0]
        self._rows: int = self._output.shape[0]
        self._spoilt = [self._output]
        self._has_backward = spec["phase"] in ("backward", "total")
        if self._has_backward:
            self._incoming = [to_mxnet(reference.target(reference.samples), self._output.dtype).as_in_context(context)]
            self._spoilt.append(self._executor.grad_dict[wanted[0]])
        self._gradient = in_the_graphs_form(layers, lambda name: to_numpy(self._executor.grad_dict[name]))

    def feed(self, inputs: Dict[str, Array]) -> None:
        for name, values in inputs.items():
            array = self._executor.arg_dict[name]
            to_mxnet(values, array.dtype).copyto(array)
        mx.nd.waitall()

    def forward(self) -> None:
        self._executor.forward(is_train=self._is_training)

    def backward(self) -> None:
        self._executor.backward(self._incoming)

    def wait(self) -> int:
        self._output.wait_to_read()
        if self._has_backward:
            mx.nd.waitall()
        return self._rows

    def spoil(self) -> None:
        for array in self._spoilt:
            # A plain copy refuses some of MKL-DNN's layouts.
            spoilt = to_mxnet(np.full(array.shape, np.nan, "f4"), array.dtype)
            mx.nd.negative(spoilt.as_in_context(array.context), out=array)
        mx.nd.waitall()
        dismiss_copying_threads()

    def output(self) -> Array:
        # Some builds raise an error of the engine only here.
        return to_numpy(self._output)

    def gradient(self, name: str) -> Array:
        return self._gradient(name)
