"""Training through a Module, which splits each batch among its devices and sums their gradients."""

from typing import Any, Callable, Dict

import mxnet as mx
import numpy as np

from pinbench_worker.arrays.reference import Array, Reference, is_on_gpu
from pinbench_worker.arrays.training import LOSS_SCALE, Steps, Trainer
from pinbench_worker.protocol import GraphSpec
from pinbench_worker.work import Unsupported

from .lowering import in_mxnets_form, in_the_graphs_form, lower
from .support import contexts


def steps(spec: GraphSpec) -> Steps:
    if spec["dtype"] != "float32" and not (spec["dtype"] == "float16" and is_on_gpu(spec)):
        raise Unsupported("MXNet has no kernels to train in {} on this device".format(spec["dtype"]))
    return Steps(ModuleTrainer, spec)


class ModuleTrainer(Trainer):
    def __init__(self, spec: GraphSpec, reference: Reference, learning_rate: float) -> None:
        rows, self._context = len(reference.samples), contexts(spec)[0]
        self._layers = first, *_, logits, softmax = spec["layers"]
        *self._positions, self._classes = softmax["shape"]
        self._labels_a_row = int(np.prod(self._positions))
        scores, scale = lower(self._layers[:-1], spec["modes"], np.dtype(spec["dtype"]), np.float32), 1
        if spec["dtype"] == "float16":
            scores, scale = mx.sym.cast(scores, dtype="float32"), LOSS_SCALE
        loss = mx.sym.SoftmaxOutput(
            mx.sym.reshape(scores, shape=(-1, self._classes)),
            mx.sym.reshape(mx.sym.Variable("label"), shape=(-1,)),
            grad_scale=scale / self._labels_a_row,
        )
        self._module = mx.mod.Module(loss, [first["name"]], ["label"], context=contexts(spec))
        self._module.bind([(first["name"], (rows, *first["shape"]))], [("label", (rows, *self._positions))])
        seeded = in_mxnets_form(self._layers, reference.tensor)
        names = loss.list_arguments()[1:-1], loss.list_auxiliary_states()
        self._module.set_params(*({name: mx.nd.array(seeded(name)) for name in each} for each in names))
        optimizer = mx.optimizer.SGD(
            learning_rate=learning_rate, rescale_grad=1 / rows / scale, clip_gradient=spec["clip"]
        )
        self._module.init_optimizer(kvstore="device" if is_on_gpu(spec) else "local", optimizer=optimizer)
        self._bias_name = logits["name"] + "_bias"
        mx.nd.waitall()

    def batch(self, inputs: Dict[str, Array], labels: Array) -> Any:
        data = [mx.nd.array(values, self._context) for values in inputs.values()]
        return mx.io.DataBatch(data, [mx.nd.array(labels, self._context)])

    def step(self, batch: Any) -> int:
        self._module.forward_backward(batch)
        self._module.update()
        mx.nd.waitall()
        (outputs,) = self._module.get_outputs(merge_multi_context=False)
        return int(sum(output.shape[0] for output in outputs)) // self._labels_a_row

    def output(self) -> Array:
        return self._module.get_outputs()[0].asnumpy().reshape(-1, *self._positions, self._classes)

    def weights(self) -> Callable[[str], Array]:
        arrays = self._module.get_params()[0]
        return in_the_graphs_form(self._layers, lambda name: arrays[name].asnumpy())

    def last_bias(self) -> Array:
        # get_params would copy every weight.
        return self._module._exec_group.execs[-1].arg_dict[self._bias_name].asnumpy()
