"""What the built-in workloads share: their sizes, the rules for their params, and the verdict on their outputs."""

import abc
import math
from collections.abc import Callable, Sequence
from typing import Any

from pydantic import JsonValue

from pinbench.request.values import Grid, format_value
from pinbench.results.run import Params
from pinbench.system.errors import UsageError, nearest
from pinbench.workloads import Workload, WrongOutputError

_CHOICES = {
    "size": ("small", "full"),
    "dtype": ("float32", "float16", "bfloat16"),
    "storage": ("sparse", "dense"),
    "distribution": ("uniform", "power-law"),
}
GENERATING = ("prefill", "decode")
NEW_TOKENS = 16
"""How many a decode iteration reads after the prompt."""
_LARGEST = {
    "batch": 16384,
    "tokens": 2**20,
    "layers": 100,
    "epoch_size": 10_000_000,
    "workers": 256,
    "outputs": 100_000,
}
_LONGEST_AXIS = 2**31 - 1
# Of the spread. In float32, rounding moves logits by about 0.00001, and a dropped layer by 0.002 or more.
TOLERANCES = {
    "output": {"float32": 5e-4, "float16": 0.05, "bfloat16": 0.3},
    "gradient": {"float32": 0.02, "float16": 0.2, "bfloat16": 0.4},
    "image": {"float32": 0.05, "float16": 0.05},
}


class BuiltIn(Workload):
    kind: str
    """Of its specs, and so the name of the adapter's module for it."""
    is_defined_here = True
    optional: Sequence[str] = ()
    """Params that a case has only if the user sets them."""
    phases: Sequence[str] = ("inference", "forward", "backward", "total")

    def __init__(self, name: str, defaults: Grid, small: Grid | None) -> None:
        """`small` holds the defaults that differ in the small size, which leaves the workload out if it is None."""
        self.name = name
        self.defaults = defaults
        self.small = None if small is None else defaults | small

    @abc.abstractmethod
    def memory_bytes(self, params: Params) -> float: ...

    def why_no_adapter(self, target: str) -> str:
        return f"The target {target} runs no {self.kind} workloads. `pinbench list` shows each suite's targets."

    @property
    def param_names(self) -> list[str]:
        return [*self.defaults, *self.optional, "size"]

    def grids(self, chosen: Grid) -> list[Grid]:
        """A size only chooses defaults, so it is no param of a case."""
        own = {name: self.chosen_values(name, chosen[name]) for name in self.param_names if name in chosen}
        sized = [self.small if size == "small" else self.defaults for size in own.pop("size", ["full"])]
        return [grid | own for grid in sized if grid]

    def chosen_values(self, name: str, values: list[JsonValue]) -> list[JsonValue]:
        if choices := self.phases if name == "phase" else _CHOICES.get(name):
            return [_choice(name, value, choices) for value in values]
        rule, is_valid = self._rule(name)
        for value in values:
            if not is_valid(value):
                raise UsageError(f"{name} takes {rule}, not {value!r}.")
        if name == "shape":
            axes = len(shape_of({name: self.defaults[name][0]}))
            return [value for value in values if len(shape_of({name: value})) == axes]
        return [float(str(value)) for value in values] if name == "density" else values

    def _rule(self, name: str) -> tuple[str, Callable[[Any], bool]]:
        if name == "density":
            return "fractions above 0 and up to 1, such as 0.01", lambda x: type(x) in (int, float) and 0 < x <= 1
        if name == "shape":
            return (
                f"lists of whole numbers, such as {format_value(self.defaults[name][0])}",
                lambda x: type(x) is list and all(_is_count(n, _LONGEST_AXIS) for n in x),
            )
        return f"whole numbers from 1 to {_LARGEST[name]}", lambda x: _is_count(x, _LARGEST[name])

    def tolerance(self, what: str, params: Params) -> float:
        return TOLERANCES[what][str(params.get("dtype", "float32"))]

    def output_error(self, params: Params, outputs: Any) -> float | None:
        """The worker gives its distance from the reference, for the output and for the gradient."""
        for what, error in outputs.items():
            allowed = self.tolerance(what, params)
            if not error <= allowed:
                found = f"off by {error:.2g} of its spread, where {allowed:g} is allowed"
                raise WrongOutputError(
                    f"Wrong {what}: it is {found if math.isfinite(error) else 'missing, or holds no numbers'}. "
                    "This build does not compute the work as defined, so its time is not reported. "
                    "Try --threads 1, or another variant or release."
                )
        return max(outputs.values(), default=None)


def number(params: Params, name: str) -> int:
    value = params[name]
    assert isinstance(value, int)
    return value


def shape_of(params: Params) -> list[int]:
    shape: Any = params["shape"]
    return list(shape)


def _choice(name: str, value: JsonValue, choices: Sequence[str]) -> str:
    word = format_value(value).lower()
    if word not in choices:
        raise UsageError(f"There is no {name} {value!r}. {nearest(word, choices)}")
    return word


def _is_count(value: object, largest: int) -> bool:
    return type(value) is int and 1 <= value <= largest
