"""Devices and modes."""

import contextlib
import os
from typing import Any, Callable, Iterator, List

import tensorflow

from pinbench_worker.arrays.reference import Array, is_on_gpu
from pinbench_worker.protocol import GraphSpec, Placement
from pinbench_worker.work import Unsupported

tf = tensorflow.compat.v2
IS_1 = tensorflow.__version__.startswith("1.")
_configured: List[bool] = []


def devices_of(spec: Placement) -> List[str]:
    if not _configured:  # which it can be only before a device is used
        _configure(spec)
    return ["/{}:{}".format("GPU" if is_on_gpu(spec) else "CPU", number) for number in range(len(spec["devices"]))]


def _configure(spec: Placement) -> None:
    _configured.append(True)
    config = tf.config.experimental
    if IS_1:
        tf.enable_v2_behavior()
        tf.config.threading.set_intra_op_parallelism_threads(int(os.environ["TF_NUM_INTRAOP_THREADS"]))
    else:
        config.enable_tensor_float_32_execution(spec["modes"].get("tf32") == "on")
    if is_on_gpu(spec):
        os.environ["TF_CUDNN_USE_AUTOTUNE"] = str(int(spec["modes"].get("autotune") == "on"))
        tf.config.set_soft_device_placement(False)
        return
    config.set_visible_devices([], "GPU")
    contexts = [config.VirtualDeviceConfiguration()] * len(spec["devices"])
    config.set_virtual_device_configuration(config.list_physical_devices("CPU")[0], contexts)


def function(python: Callable[..., Any], spec: GraphSpec) -> Any:
    execution = spec["modes"]["execution"]
    if execution == "xla" and IS_1:
        raise Unsupported("TensorFlow 1 cannot compile a function with XLA")
    options = {"jit_compile": True} if execution == "xla" else {}
    return python if execution == "eager" else tf.function(python, autograph=False, **options)


def compiling_iterations(spec: GraphSpec) -> int:
    return int(spec["modes"]["execution"] != "eager" or spec["modes"].get("autotune") == "on")


def waiter(devices: List[str]) -> Callable[[], None]:
    """A GPU runs its kernels in order, so reading the result of one more waits for all. A CPU's are synchronous."""
    markers = []
    for device in (each for each in devices if "GPU" in each):
        with tf.device(device):
            markers.append(tf.identity(0.0))

    def wait() -> None:
        for marker in markers:
            with tf.device(marker.device):
                (marker + marker).numpy()

    return wait


def to_numpy(tensor: Any) -> Array:
    return tf.cast(tf.convert_to_tensor(tensor), tf.float32).numpy()


@contextlib.contextmanager
def naming_what_it_lacks(dtype: str = "float32") -> Iterator[None]:
    """In another number type any refusal counts."""
    lacks: Any = (tf.errors.UnimplementedError,)
    if dtype != "float32":
        lacks += (tf.errors.NotFoundError, tf.errors.InvalidArgumentError, TypeError)
    try:
        yield
    except lacks as error:
        lines = [line.strip() for line in str(error).splitlines() if line.strip()]
        said = [line for line in lines if "support" in line or "kernel" in line.lower()] or lines
        raise Unsupported("TensorFlow {} in {}: {}".format(tensorflow.__version__, dtype, said[0][:200])) from None
