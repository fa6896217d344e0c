"""Waiting for the work that frameworks do in the background, whichever target loaded them."""

import contextlib
import importlib
import os
import sys
from typing import Any, Callable, Iterator, List, Tuple

# The host puts every adapter's waiting.py here, under its framework's name, since any project may import one.
_FOLDER = os.path.join(os.path.dirname(__file__), "frameworks")
_HOOKS = {
    file[:-3]: importlib.import_module("pinbench_worker.user.frameworks." + file[:-3])
    for file in sorted(os.listdir(_FOLDER))
    if file.endswith(".py") and file != "__init__.py"
}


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
    yield from filter(None, (waiter(framework) for waiter, framework in _hooks("waiter")))
    if "jax" in modules:
        with contextlib.suppress(AttributeError):  # a result that is dropped could not be waited for
            modules["jax"].config.update("jax_cpu_enable_async_dispatch", False)
        yield modules["jax"].block_until_ready
    # Last, when those above have launched all that they had.
    if "torch" in modules and modules["torch"].cuda.is_initialized():
        yield _torch_wait(modules["torch"])
    elif os.environ.get("CUDA_VISIBLE_DEVICES"):
        from pinbench_worker.user.cuda_driver import card_waits  # a run on the CPU need not load ctypes

        yield from card_waits()


def _torch_wait(torch: Any) -> Callable[[Any], None]:
    """For every card in use. Waiting for another would create a context there, which takes its memory."""
    cards, is_in_use = range(torch.cuda.device_count()), torch._C._cuda_hasPrimaryContext

    def wait(_: Any) -> None:
        for card in filter(is_in_use, cards):
            torch.cuda.synchronize(card)

    return wait


def may_swallow_errors() -> bool:
    return bool(_hooks("raising_swallowed_errors"))


@contextlib.contextmanager
def raising_swallowed_errors() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for hook, framework in _hooks("raising_swallowed_errors"):
            stack.enter_context(hook(framework))
        yield


def short_message(text: str) -> str:
    for hook, _ in _hooks("short_message"):
        text = hook(text)
    return text


def _hooks(name: str) -> List[Tuple[Any, Any]]:
    """The functions of that name, each with its framework, of those that are imported by now."""
    loaded = ((hooks, sys.modules[module]) for module, hooks in _HOOKS.items() if module in sys.modules)
    return [(getattr(hooks, name), framework) for hooks, framework in loaded if hasattr(hooks, name)]
