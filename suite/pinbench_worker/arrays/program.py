"""A layer graph as a function, for frameworks that compute, or build their own graph, as they are called."""

import collections
import functools
from typing import Any, Callable, Dict, Iterator, List, NamedTuple

from pinbench_worker.protocol import Layer
from pinbench_worker.work import Unsupported

Tensors = Dict[str, Any]
Weight = NamedTuple("Weight", [("name", str), ("layer", Layer), ("role", str), ("is_trained", bool)])

_IMAGE_LAYERS = ("conv", "pool", "global_average", "batch_norm", "lrn", "upsample")
# No backward pass reads the output of these.
_OVERWRITABLE = ("conv", "dense", "batch_norm", "add")


def weights_of(layers: List[Layer]) -> Iterator[Weight]:
    for layer in layers:
        for role in layer["weights"]:
            is_fixed = role in ("mean", "variance") or (role == "scale" and layer["attributes"].get("fixed_scale"))
            yield Weight("{}_{}".format(layer["name"], role), layer, role, not is_fixed)


def has_images(layers: List[Layer]) -> bool:
    """Whether a memory layout is for it. Other graphs keep their order, or a transposition would be no work."""
    return any(layer["op"] in _IMAGE_LAYERS for layer in layers)


def annotated(layers: List[Layer], **facts: Any) -> List[Layer]:
    """Each with the facts, its `input_shape`, and whether it may overwrite its first input."""
    by_name = {layer["name"]: layer for layer in layers}
    readers = collections.Counter(name for layer in layers for name in layer["inputs"])
    sources = [by_name[layer["inputs"][0]] if layer["inputs"] else layer for layer in layers]
    return [
        dict(
            layer,
            input_shape=source["shape"],
            in_place=source["op"] in _OVERWRITABLE and readers[source["name"]] == 1,
            **facts,
        )
        for layer, source in zip(layers, sources)
    ]


class Program:
    """An operator is called as `operator(layer, *inputs, **weights, **attributes)`."""

    def __init__(self, layers: List[Layer], operators: Dict[str, Callable[..., Any]], **facts: Any) -> None:
        self._last = layers[-1]["name"]
        last_reader = {name: layer["name"] for layer in layers for name in layer["inputs"]}
        self._steps = []
        for layer in (layer for layer in annotated(layers, **facts) if layer["inputs"]):
            if layer["op"] not in operators:
                raise Unsupported("this target's adapter has no {} layer".format(layer["op"]))
            operator = functools.partial(operators[layer["op"]], layer, **layer["attributes"])
            roles = [(weight.role, weight.name) for weight in weights_of([layer])]
            spent = [name for name in sorted(set(layer["inputs"])) if last_reader[name] == layer["name"]]
            self._steps.append((layer["name"], operator, layer["inputs"], roles, spent))

    def __call__(self, inputs: Tensors, weights: Tensors) -> Any:
        values = dict(inputs)
        for name, operator, read, roles, spent in self._steps:
            values[name] = operator(*[values[each] for each in read], **{role: weights[each] for role, each in roles})
            for each in spent:
                del values[each]
        return values[self._last]
