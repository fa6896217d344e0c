"""Devices and number types, and telling what a build lacks from what it does wrong."""

import contextlib
import ctypes
import os
import re
from typing import Any, Iterator, List

import mxnet as mx
import numpy as np

from pinbench_worker.arrays.reference import Array, is_on_gpu
from pinbench_worker.protocol import Placement
from pinbench_worker.work import Unsupported

_LACK = re.compile(r"only.{0,30}(available|support|imple?mented)|not (\w+ )?(implemented|support)|unsupported", re.I)
_SOFT_PAUSE = 1
_PLACE = re.compile(r"\[[\d:]+\] \S+:\d+: |MXNetError: |Check failed: \S+ (?=only)")


def contexts(spec: Placement) -> List[Any]:
    if not is_on_gpu(spec):
        return [mx.cpu(number) for number in range(len(spec["devices"]))]
    return [mx.gpu(number) for number in range(len(spec["devices"]))]


def dismiss_copying_threads() -> None:
    """A large copy from NumPy starts OpenMP threads for the calling thread, beside those of the engine.

    With more threads than CPUs, libgomp then sleeps between operators, which slows ResNet-50 by a fifth.
    """
    if os.environ.get("MXNET_ENGINE_TYPE") != "NaiveEngine":  # that one computes on the calling thread
        with contextlib.suppress(OSError, AttributeError):
            ctypes.CDLL("libgomp.so.1", os.RTLD_NOLOAD).omp_pause_resource_all(_SOFT_PAUSE)


def number_type(name: str) -> Any:
    if name != "bfloat16":
        return np.dtype(name)
    if 12 not in mx.nd.ndarray._DTYPE_MX_TO_NP:
        raise Unsupported("MXNet {} has no bfloat16, which came with 1.7".format(mx.__version__))
    return mx.nd.ndarray._DTYPE_MX_TO_NP[12]


def to_mxnet(values: Array, dtype: Any) -> Any:
    """NumPy has no bfloat16, so MXNet converts to that."""
    if np.dtype(dtype).names:
        return mx.nd.amp_cast(mx.nd.array(values), dtype=dtype)
    return mx.nd.array(values, dtype=dtype)


def to_numpy(array: Any) -> Array:
    converted = mx.nd.amp_cast(array, dtype="float32") if np.dtype(array.dtype).names else array
    return converted.asnumpy().astype("f4", copy=False)


@contextlib.contextmanager
def naming_what_it_lacks(what: str, dtype: str = "float32") -> Iterator[None]:
    """In another number type any refusal counts, since MXNet words them in many ways."""
    try:
        yield
    except (mx.MXNetError, RuntimeError) as error:  # binding raises the second
        lines = [_PLACE.sub("", line).strip() for line in str(error).partition("Stack trace")[0].splitlines()]
        said = [line for line in lines if _LACK.search(line)]
        if not said and dtype == "float32":
            raise
        reason = (said or list(filter(None, lines)))[-1][:200]
        raise Unsupported("MXNet {} cannot run {} in {}: {}".format(mx.__version__, what, dtype, reason)) from None
