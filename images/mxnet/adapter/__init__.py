"""MXNet 0.12 to 1.9. Each module beside this one prepares one kind of work."""

import os
from typing import Any, Dict, Optional

import mxnet as mx
import numpy as np

from pinbench_worker.protocol import Identity


def identify(package: Optional[str], on_gpu: bool) -> Identity:
    _convolve(mx.gpu() if on_gpu else mx.cpu())
    return {"version": mx.__version__, "commit": _commit(), "flags": _flags()}


def _convolve(context: Any) -> None:
    """A library that is linked statically shows itself only when it is used."""
    window = {"kernel": (1, 1), "stride": (1, 1), "pad": (0, 0)}
    data, weight = mx.sym.Variable("data"), mx.sym.Variable("weight")
    symbol = mx.sym.Convolution(data=data, weight=weight, num_filter=8, no_bias=True, **window)
    executor = symbol.simple_bind(context, grad_req="null", data=(1, 8, 4, 4))
    executor.arg_dict["data"][:] = np.ones((1, 8, 4, 4))
    executor.arg_dict["weight"][:] = np.ones((8, 8, 1, 1))
    executor.forward(is_train=False)
    executor.outputs[0].asnumpy()


def _commit() -> Optional[str]:
    """Wheels record it up to 1.7, where it is repeated on ten lines."""
    try:
        with open(os.path.join(os.path.dirname(mx.__file__), "COMMIT_HASH")) as file:
            commits = set(file.read().split())
    except FileNotFoundError:
        return None
    return commits.pop() if len(commits) == 1 else None


def _flags() -> Dict[str, str]:
    """The features that are on. 1.5 reports OpenMP and its BLAS as off, so "off" is not to be trusted."""
    try:
        from mxnet.runtime import feature_list
    except ImportError:  # before 1.5
        return {}
    return {feature.name: "1" for feature in feature_list() if feature.enabled}
