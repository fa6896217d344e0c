"""Devices, number types and modes."""

import contextlib
import re
from typing import Any, Dict, Iterator

import torch

from pinbench_worker.arrays.reference import Array, is_on_gpu
from pinbench_worker.protocol import GraphSpec, Placement
from pinbench_worker.work import Unsupported

_LACK = re.compile(r"not implemented for|(not|n't) (yet )?support|could not create a primitive descriptor", re.I)


def device_of(spec: Placement, number: int = 0) -> Any:
    if not is_on_gpu(spec):
        return torch.device("cpu")
    torch.backends.cudnn.benchmark = spec["modes"].get("autotune") == "on"
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = spec["modes"].get("tf32") == "on"
    torch.cuda.set_device(number)
    return torch.device("cuda", number)


def wait_for(device: Any) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def to_numpy(tensor: Any) -> Array:
    return tensor.detach().float().cpu().contiguous().numpy()


def compiled(module: Any, spec: GraphSpec) -> Any:
    """By torch.compile, and before that by TorchScript. For inference both fold the weights in."""
    is_inference = spec["phase"] == "inference"
    if hasattr(torch, "compile"):
        torch._dynamo.reset()  # the shapes of an earlier case would make these dynamic
        return torch.compile(module, dynamic=False, options={"freezing": is_inference})
    traced: Dict[Any, Any] = {}

    def call(*inputs: Any) -> Any:
        if inputs[0].shape not in traced:
            script = torch.jit.trace(module, inputs, check_trace=False)
            traced[inputs[0].shape] = torch.jit.optimize_for_inference(script) if is_inference else script
        return traced[inputs[0].shape](*inputs)

    return call


def without_gradients(call: Any, spec: GraphSpec) -> Any:
    is_eager = spec["modes"]["execution"] == "eager"
    return (torch.inference_mode if is_eager and hasattr(torch, "inference_mode") else torch.no_grad)()(call)


def compiling_iterations(spec: GraphSpec) -> int:
    """TorchScript profiles its first calls. cuDNN tunes its kernels in the first."""
    if spec["modes"]["execution"] == "compiled":
        return 1 if hasattr(torch, "compile") else 3
    return int(spec["modes"].get("autotune") == "on")


@contextlib.contextmanager
def naming_what_it_lacks() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not (isinstance(error, NotImplementedError) or _LACK.search(str(error))):
            raise
        raise Unsupported("PyTorch {}: {}".format(torch.__version__, str(error).splitlines()[0][:200])) from None
