"""One event loop for a workload's set-up and all of its calls. Loaded on demand, since asyncio is slow to import."""

import asyncio
import functools
import warnings
from typing import Any, List, Set

_all_tasks = getattr(asyncio, "all_tasks", None) or vars(asyncio)["Task"].all_tasks


@functools.lru_cache(maxsize=None)
def _loop() -> Any:
    """The thread's own, if the workload has made or used one."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            loop = asyncio.get_event_loop()
        except RuntimeError:  # as after asyncio.run
            loop = None
    if loop is None or loop.is_closed() or loop.is_running():
        loop = asyncio.new_event_loop()
        asyncio.set_event_loop(loop)
    return loop


def run(awaitable: Any) -> Any:
    loop = awaitable._loop if asyncio.isfuture(awaitable) else _loop()
    if loop.is_running():
        return asyncio.run_coroutine_threadsafe(_waited(awaitable), loop).result()
    return loop.run_until_complete(awaitable)


def run_together(coroutines: List[Any]) -> Any:
    return run(_gathered(coroutines))


def next_item(iterator: Any) -> Any:
    return run(_waited(iterator.__anext__()))


def drain(iterator: Any) -> None:
    run(_drained(iterator))


def unfinished_tasks() -> Set[Any]:
    return {task for task in _all_tasks(_loop()) if not task.done()}


async def _waited(awaitable: Any) -> Any:
    return await awaitable


async def _gathered(coroutines: List[Any]) -> Any:
    return await asyncio.gather(*coroutines)


async def _drained(iterator: Any) -> None:
    async for _ in iterator:
        pass
