"""A user's model, on seeded inputs. It has no reference, so the host sets two sides' outputs against each other."""

import math
import sys
import zlib
from typing import Any, Callable, Dict, List

import numpy as np

from pinbench_worker.arrays.decoding import Decoder, Generation
from pinbench_worker.arrays.reference import Array
from pinbench_worker.protocol import ModelInput, ModelSpec
from pinbench_worker.user.outline import outline
from pinbench_worker.work import Failure, Unsupported, Work

_NO_NUMBERS = "The model gives NaN for seeded inputs, so its time is not reported. Feed it from a bench_* function."


def seeded_inputs(spec: ModelSpec) -> Dict[str, Array]:
    return {each["name"]: _seeded(each) for each in spec["inputs"]}


def _seeded(given: ModelInput) -> Array:
    """RandomState gives the same numbers in every NumPy."""
    rng, shape = np.random.RandomState(zlib.crc32(given["name"].encode())), given["shape"]
    if given["counts"]:
        values: Array = np.broadcast_to(given["low"] + np.arange(shape[-1]), shape)
    else:
        values = (rng.uniform if "float" in given["dtype"] else rng.randint)(given["low"], given["high"], shape)
    return np.array(values, given["dtype"], order="C")


class ModelCalls(Work):
    """`call` returns when the device has finished. `arrays` gives the outputs in its result."""

    def __init__(self, spec: ModelSpec, call: Callable[[], Any], arrays: Callable[[Any], List[Array]]) -> None:
        self._spec, self._call, self._arrays, self._batch = spec, call, arrays, spec["batch"]
        _check_imported(spec)
        self.items = None if self._batch is None else 0
        self.step = self._step

    def _step(self) -> None:
        self._result = None  # or two calls' outputs would be held at once
        self._result = self._call()
        if self._batch and self.items is not None:
            self.items += self._batch

    def outputs(self) -> Dict[str, float]:
        arrays = self._arrays(self._result)
        if any(np.isnan(each).any() for each in arrays if isinstance(each, np.ndarray) and each.dtype.kind == "f"):
            raise Failure(_NO_NUMBERS)
        self.returned = outline([_at_its_precision(each, self._spec) for each in arrays])
        return {}


class ModelGeneration(Generation):
    """`uncached` gives the last logits of the prompt and what follows it, read at once."""

    def __init__(self, spec: ModelSpec, decoder: Decoder, uncached: Callable[[Array], Array]) -> None:
        (self._tokens,), self._uncached = seeded_inputs(spec).values(), uncached
        super().__init__(decoder, self._tokens, spec["prompt"], str(spec["phase"]))
        self._spec = spec
        _check_imported(spec)

    def outputs(self) -> Dict[str, float]:
        checked = self.checked_logits()
        found, expected = checked[max(checked)].astype("f8"), self._uncached(self._tokens).astype("f8")
        if not np.isfinite(expected).all():
            raise Failure(_NO_NUMBERS)
        # Logits count only up to a constant, which in some models is many times their spread.
        found, expected = (each - each.mean(-1, keepdims=True) for each in (found, expected))
        self.returned = outline(_at_its_precision(found.astype("f4"), self._spec))
        # The root mean square, since quantised weights make single logits stray far.
        error = float(np.sqrt(np.square(found - expected).mean()) / (expected.std() or 1))
        return {"cache": error if math.isfinite(error) else math.inf}


def _at_its_precision(values: Any, spec: ModelSpec) -> Any:
    """An outline allows more rounding for 16 bits."""
    is_rough = spec["dtype"] != "float32" and getattr(values, "dtype", None) == np.float32
    return np.clip(values, -6e4, 6e4).astype("f2") if is_rough else values


def _check_imported(spec: ModelSpec) -> None:
    if spec["modules"] and not any(name in sys.modules for name in spec["modules"]):
        raise Unsupported(
            "running this model never imports {}, so its time says nothing about that".format(spec["modules"][0])
        )
