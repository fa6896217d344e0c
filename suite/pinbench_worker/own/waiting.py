"""Waiting for the work that frameworks do in the background, whichever target loaded them."""

import contextlib
import os
import sys
from typing import Any, Callable, Iterator, List


def awaited(function: Callable[[], Any]) -> Callable[[], Any]:
    """A function that returns only when the frameworks that are imported by now have finished."""
    waits = list(_waits())
    if not waits:
        return function

    def step() -> Any:
        result = function()
        for wait in waits:
            wait(result)
        return result

    return step


def finish_pending_work() -> None:
    awaited(lambda: None)()


def _waits() -> Iterator[Callable[[Any], Any]]:
    modules = sys.modules
    if "mxnet" in modules:
        waitall = modules["mxnet"].nd.waitall
        yield lambda _: waitall()
    if "tinygrad" in modules:
        yield _realise
    if "tensorflow" in modules and hasattr(modules["tensorflow"].test, "experimental"):
        tensorflow = modules["tensorflow"]
        if tensorflow.config.get_visible_devices("GPU") and tensorflow.executing_eagerly():
            yield lambda _: tensorflow.test.experimental.sync_devices()
    if "jax" in modules:
        with contextlib.suppress(AttributeError):  # a result that is dropped could not be waited for
            modules["jax"].config.update("jax_cpu_enable_async_dispatch", False)
        yield modules["jax"].block_until_ready
    # Last, when those above have launched all that they had.
    if "torch" in modules and modules["torch"].cuda.is_initialized():
        yield _torch_wait(modules["torch"])
    elif os.environ.get("CUDA_VISIBLE_DEVICES"):
        from pinbench_worker.own.cuda_driver import card_waits  # a run on the CPU need not load ctypes

        yield from card_waits()


def _torch_wait(torch: Any) -> Callable[[Any], None]:
    """For every card in use. Waiting for another would create a context there, which takes its memory."""
    cards, is_in_use = range(torch.cuda.device_count()), torch._C._cuda_hasPrimaryContext

    def wait(_: Any) -> None:
        for card in filter(is_in_use, cards):
            torch.cuda.synchronize(card)

    return wait


def _realise(result: Any) -> None:
    """tinygrad computes nothing until it is asked to."""
    tinygrad = sys.modules["tinygrad"]
    devices = {tinygrad.Device.DEFAULT}
    for part in result if isinstance(result, (list, tuple)) else [result]:
        if isinstance(part, tinygrad.Tensor):
            part.realize()
            devices.update(part.device if isinstance(part.device, tuple) else [part.device])
    for device in filter(None, devices):
        tinygrad.Device[device].synchronize()


@contextlib.contextmanager
def raising_swallowed_errors() -> Iterator[None]:
    """Before 1.5, MXNet keeps an operator's error in its output, and drops both unless that is read."""
    if "mxnet" not in sys.modules:
        yield
        return
    array_type = sys.modules["mxnet"].nd.NDArray
    create = array_type.__init__
    errors: List[Exception] = []

    def create_and_wait(array: Any, *arguments: Any, **keywords: Any) -> None:
        create(array, *arguments, **keywords)
        try:
            array.wait_to_read()
        except Exception as error:
            errors.append(error)

    array_type.__init__ = create_and_wait
    try:
        yield
    finally:
        array_type.__init__ = create
    if errors:
        raise errors[0]
