"""A user's ONNX file. It imports nothing of this adapter, so that any package can borrow it."""

from typing import Any

import onnxruntime

from pinbench_worker.arrays.models import ModelCalls, seeded_inputs
from pinbench_worker.arrays.reference import is_on_gpu
from pinbench_worker.protocol import ModelSpec, Placement
from pinbench_worker.work import Failure, Unsupported, Work

_TOO_NEW = ("IR version", "opset", "NOT_IMPLEMENTED", "No Op registered", "not a registered function")


def prepare(spec: ModelSpec) -> Work:
    session, inputs = open_session(spec["path"], spec), seeded_inputs(spec)

    def call() -> Any:
        try:
            return session.run(None, inputs)
        except Exception as error:  # its errors share no base class
            shapes = ", ".join("{} {}".format(name, list(each.shape)) for name, each in list(inputs.items())[:6])
            raise Failure(
                "The model fails on the inputs {}. --set gives other sizes. {}".format(shapes, error)
            ) from None

    return ModelCalls(spec, call, list)


def open_session(path: str, placement: Placement) -> Any:
    if is_on_gpu(placement) or len(placement["devices"]) > 1:
        raise Unsupported("ONNX Runtime runs this work only on one CPU device")
    providers = (
        {"providers": ["CPUExecutionProvider"]} if hasattr(onnxruntime.InferenceSession, "disable_fallback") else {}
    )
    try:
        return onnxruntime.InferenceSession(path, **providers)
    except Exception as error:
        if not any(words in str(error) for words in _TOO_NEW):
            raise
        raise Unsupported("ONNX Runtime {}: {}".format(onnxruntime.__version__, str(error)[-300:])) from None
