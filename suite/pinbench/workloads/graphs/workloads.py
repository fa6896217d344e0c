"""Passes through a layer graph, and training steps on one, as workloads."""

import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path

from pydantic import JsonValue

from pinbench.request.values import Grid, format_value
from pinbench.results.run import Definition, DescribedDefinition, GraphDefinition, Params
from pinbench.system.errors import UsageError
from pinbench.system.files import value_hash
from pinbench.workloads.built_in import BuiltIn, number, shape_of
from pinbench.workloads.generated_data import written
from pinbench.workloads.graphs import GATES, Graph, Layer
from pinbench_worker.protocol import GraphSpec, Placement, Spec

ALL_PHASES: list[JsonValue] = ["forward", "backward", "total"]
FLOAT32: Grid = {"dtype": ["float32"]}
# Rounding flips a few ReLUs in each layer, which moves the gradient of ResNet-50 by about 0.03.
_MANY_RELUS, _DEEP_GRADIENT_TOLERANCE = 20, 0.15


class GraphWorkload(BuiltIn):
    """With no `phase` among its params, it is a network's inference."""

    kind = "graph"
    _clip: float | None = None

    def __init__(
        self,
        name: str,
        make_graph: Callable[..., Graph],
        defaults: Grid,
        small: Grid | None,
        *,
        input_gradient: bool = False,
    ) -> None:
        """Whole networks skip the gradient of their input."""
        super().__init__(name, defaults | FLOAT32, small)
        self._make_graph = functools.cache(make_graph)
        self._input_gradient = input_gradient

    @property
    def graph(self) -> Graph:
        """At the first default of each param."""
        return self._graph({name: values[0] for name, values in self.defaults.items()})

    @functools.cached_property
    def identity(self) -> str:
        return value_hash([self._phase({}), self._input_gradient, self.graph.to_json()])

    @property
    def definition(self) -> Definition:
        return GraphDefinition(
            kind="graph",
            identity=self.identity,
            input_shape=list(self.graph.input.shape),
            parameters=self.graph.parameters,
            macs=self.graph.macs,
            layers=self.graph.layer_counts,
        )

    def mounts(self, params: Params) -> dict[str, Path]:
        return {folder.name: folder for folder in self._folders(params)}

    def spec(self, params: Params, placement: Placement) -> Spec:
        return self.graph_spec(params, placement)

    def graph_spec(self, params: Params, placement: Placement) -> GraphSpec:
        tensors, reference = self._folders(params)
        return {
            "kind": "graph",
            "layers": self._graph(params).to_json(),
            "phase": self._phase(params),
            "batch": self._batch(params),
            "dtype": str(params["dtype"]),
            "input_gradient": self._input_gradient,
            "tensors": tensors.name,
            "reference": reference.name,
            "epoch_size": number(params, "epoch_size") if "epoch_size" in params else None,
            "clip": self._clip,
            "checked_batch": self._checked_batch(params),
            **placement,
        }

    def tolerance(self, what: str, params: Params) -> float:
        if what == "output" and "batch_norm" in self.graph.layer_counts and self._phase(params) != "inference":
            # The rounding of batch statistics grows with the batch.
            return super().tolerance(what, params) * max(1, self._checked_batch(params) / 32)
        is_rough = what == "gradient" and self.graph.layer_counts.get("relu", 0) > _MANY_RELUS
        return max(super().tolerance(what, params), _DEEP_GRADIENT_TOLERANCE * is_rough)

    def expected_items(self, params: Params) -> int:
        return self._batch(params)

    def flops(self, params: Params, items: int) -> float | None:
        return self._flops(params, items, lambda layer: layer.macs)

    def fewest_flops(self, params: Params, items: int) -> float | None:
        """Winograd and FFT convolutions approach one multiplication per output, whatever the kernel's size."""
        return self._flops(params, items, lambda layer: layer.macs / math.prod(layer.attributes.get("kernel", ())))

    def memory_bytes(self, params: Params) -> float:
        graph, is_inference = self._graph(params), self._phase(params) == "inference"
        sizes = list(map(_values_held, graph.layers))
        # The largest layers are held more than once: in another layout, as gradients, and for the check.
        per_sample = 3 * max(sizes) + (0 if is_inference else sum(sizes) + 2 * sizes[-1])
        framework = 4.0 * (graph.parameters * (2 if is_inference else 3) + self._batch(params) * per_sample)
        # The reference is for two samples, unfolds each window, and finds slopes in float64.
        unfolded = max(_values_unfolded(layer) + 3 * math.prod(layer.shape) for layer in graph.layers)
        return max(framework, (4 if is_inference else 8) * 2 * unfolded)

    def _graph(self, params: Params) -> Graph:
        return self._make_graph()

    def _batch(self, params: Params) -> int:
        return number(params, "batch")

    def _checked_batch(self, params: Params) -> int:
        return self._batch(params)

    def _phase(self, params: Params) -> str:
        return str(params.get("phase", "inference"))

    def _folders(self, params: Params) -> tuple[Path, Path]:
        layers, batch, phase = self._graph(params).to_json(), self._checked_batch(params), self._phase(params)
        tensors = written(
            "graphs.tensors:write_tensors", f"the weights and the reference output of {self.name}", layers=layers
        )
        if phase == "inference":
            return tensors, tensors
        # The rows of a batch alternate between two samples.
        loss = {
            "share": math.ceil(batch / 2) / batch,
            "classifies": phase == "step",
            "with_inputs": self._input_gradient,
        }
        what = f"the reference gradients of {self.name}"
        return tensors, written(
            "graphs.tensors:write_slopes", what, [tensors.name, loss], tensors=str(tensors), layers=layers, **loss
        )

    def _flops(self, params: Params, items: int, macs_of: Callable[[Layer], float]) -> float | None:
        graph = self._graph(params)
        forward = sum(map(macs_of, graph.layers))
        first = sum(macs_of(layer) for layer in graph.layers if graph.input.name in layer.inputs)
        backward = 2 * forward - (0 if self._input_gradient else first)
        macs = {"inference": forward, "forward": forward, "backward": backward}
        return 2 * items * macs.get(self._phase(params), forward + backward) or None


class OperatorWorkload(GraphWorkload):
    """A small graph, made for an input whose `shape` starts with the batch."""

    def __init__(
        self, name: str, add_layers: Callable[[Graph, Layer], object], shapes: Sequence[Sequence[int]]
    ) -> None:
        def make_graph(*shape: int) -> Graph:
            net = Graph(*shape)
            add_layers(net, net.input)
            return net

        listed: list[JsonValue] = [list(shape) for shape in shapes]
        defaults: Grid = {"shape": listed, "phase": ["inference"]}
        super().__init__(name, make_graph, defaults, {"shape": listed[:1]}, input_gradient=True)

    def chosen_values(self, name: str, values: list[JsonValue]) -> list[JsonValue]:
        values = super().chosen_values(name, values)
        for shape in values if name == "shape" else ():
            layers = self._graph({"shape": shape}).layers
            if min(min(layer.shape) for layer in layers) < 1 or math.prod(layers[-1].shape) < 2:
                raise UsageError(f"The shape {format_value(shape)} is too small for {self.name}. Give a larger one.")
        return values

    @property
    def definition(self) -> Definition:
        layers = ", ".join(f"{count} {op}" for op, count in self.graph.layer_counts.items())
        return DescribedDefinition(kind="operator", identity=self.identity, description=f"Layers: {layers}", data=None)

    @property
    def family(self) -> str:
        return self.name if self.graph.macs else "operators"

    def _graph(self, params: Params) -> Graph:
        return self._make_graph(*shape_of(params)[1:])

    def _batch(self, params: Params) -> int:
        return shape_of(params)[0]


class Training(GraphWorkload):
    """An iteration is one step of SGD on the cross-entropy, or with `epoch_size` as many as that takes."""

    is_data_parallel = True
    optional = ("epoch_size",)

    def __init__(
        self, name: str, make_graph: Callable[[], Graph], batch: int, small_batch: int, clip: float | None = None
    ) -> None:
        super().__init__(name, make_graph, {"batch": [batch]}, {"batch": [small_batch]})
        self._clip = clip

    def expected_items(self, params: Params) -> int:
        return number(params, "epoch_size" if "epoch_size" in params else "batch")

    def _checked_batch(self, params: Params) -> int:
        """At batch 32, the rounding of batch statistics moves ResNet-50's gradient by 0.17, as a fault would."""
        return min(2, self._batch(params)) if "batch_norm" in self.graph.layer_counts else self._batch(params)

    def _phase(self, params: Params) -> str:
        return "step"


def _values_held(layer: Layer) -> int:
    size = math.prod(layer.shape)
    if layer.op == "recurrent":
        return size * (1 + GATES[layer.attributes["cell"]])
    return size + (2 * layer.attributes["heads"] * layer.shape[0] ** 2 if layer.op.endswith("attention") else 0)


def _values_unfolded(layer: Layer) -> float:
    if layer.op == "conv":
        return layer.macs / layer.shape[0]
    return math.prod((*layer.shape, *layer.attributes.get("kernel", ())))
