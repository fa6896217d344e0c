"""Work that a call gives to a pool, a thread, a child or a task, without waiting for it or returning a handle."""

import contextlib
import functools
import sys
import time
from _thread import get_ident
from typing import Any, Callable, Dict, Iterator, List, Set, Tuple

from pinbench_worker.user.lazy import LONGEST_SECONDS
from pinbench_worker.work import Failure

_POOLS = ("concurrent", "multiprocessing", "asyncio")
_TAKEN_SECONDS = 1.0
Hook = Tuple[str, str, str]
"""A module, a class and a method."""


def _wait_for_future(future: Any) -> None:
    if not future.cancelled():
        future.result()


def _wait_for_task(task: Any) -> None:
    from pinbench_worker.user import event_loop

    event_loop.run(task)


def _wait_until_taken(queue: Any, seconds: Any = None) -> bool:
    with queue.not_full:
        return bool(queue.not_full.wait_for(lambda: not queue._qsize(), seconds))


_PUT = ("queue", "Queue", "put")
_TASK = ("asyncio", "BaseEventLoop", "create_task")
# The method that starts some work, how to tell that the work has ended, and how to wait for that.
_STARTS: Dict[Hook, Tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    ("concurrent.futures", "Future", "__init__"): (lambda future: future.done(), _wait_for_future),
    ("multiprocessing.pool", "ApplyResult", "__init__"): (lambda result: result.ready(), lambda result: result.get()),
    ("multiprocessing.process", "BaseProcess", "start"): (
        lambda child: not child.is_alive(),
        lambda child: child.join(),
    ),
    ("threading", "Thread", "start"): (lambda thread: not thread.is_alive(), lambda thread: thread.join()),
    ("subprocess", "Popen", "__init__"): (lambda child: child.poll() is not None, lambda child: child.wait()),
    _TASK: (lambda task: task.done(), _wait_for_task),
    _PUT: (lambda queue: queue.empty(), _wait_until_taken),
}
# The methods with which a call waits for that work itself.
_COLLECTS: List[Hook] = [
    ("concurrent.futures", "Future", "result"),
    ("multiprocessing.pool", "ApplyResult", "get"),
    ("multiprocessing.process", "BaseProcess", "join"),
    ("threading", "Thread", "join"),
    ("subprocess", "Popen", "wait"),
]
_TASK_DONE = ("queue", "Queue", "task_done")


class HandedOff:
    """Watches one untimed call. If that drops any work, the methods that started it stay watched."""

    def __init__(self) -> None:
        self.is_needed = False
        self._started: List[Tuple[Hook, Any]] = []
        self._queues: Set[Any] = set()
        self._marked_queues: Set[Any] = set()
        self._thread = get_ident()

    @contextlib.contextmanager
    def rehearsing(self) -> Iterator[None]:
        """Not for a first call, which may start a pool or a server that lasts."""
        collected: Set[int] = set()

        def note_collected(_: Hook, handle: Any) -> None:
            if get_ident() == self._thread:
                collected.add(id(handle))

        with contextlib.ExitStack() as hooks:
            for hook in _STARTS:
                hooks.callback(_watch(hook, self._note))
            for hook in _COLLECTS:
                hooks.callback(_watch(hook, note_collected))
            hooks.callback(_watch(_TASK_DONE, lambda _, queue: self._marked_queues.add(queue)))
            yield
            started, self._started = self._started, []
            # A call that collects what an earlier one started is a pipeline, and waiting would undo its overlap.
            if collected - {id(handle) for _, handle in started}:
                return
            dropped = {hook for hook, handle in started if id(handle) not in collected and self._await(hook, handle)}
        for hook in dropped:
            _watch(hook, self._note)
        self.is_needed = bool(dropped)

    def wait(self) -> None:
        while self._started:
            hook, handle = self._started.pop()
            if hook is not _PUT:
                if not (hook is _TASK and handle.done()):
                    _STARTS[hook][1](handle)
            elif handle in self._marked_queues:
                handle.join()
            elif handle in self._queues:
                _wait_until_taken(handle)

    def forget(self) -> None:
        """What a set-up has started is not the work of a call."""
        del self._started[:]

    def _note(self, hook: Hook, handle: Any) -> None:
        if get_ident() == self._thread and not (hook[2] in ("start", "put") and _is_for_a_pool(sys._getframe(2))):
            self._started.append((hook, handle))

    def _await(self, hook: Hook, handle: Any) -> bool:
        """Whether it has to be waited for."""
        if hook is _PUT:
            return handle in self._queues or self._is_served(handle)
        if hook is _TASK and handle.done():
            return False
        has_ended, deadline = _STARTS[hook][0], time.monotonic() + LONGEST_SECONDS
        while not has_ended(handle):
            if time.monotonic() > deadline:
                raise Failure(
                    "Each call starts a {} that is still running {} s later. Wait for it inside the callable, or "
                    "start it in the set-up.".format(type(handle).__name__, LONGEST_SECONDS)
                )
            if hook is _TASK and not handle._loop.is_running():
                handle._loop.run_until_complete(sys.modules["asyncio"].sleep(0.001))
            else:
                time.sleep(0.001)
        return True

    def _is_served(self, queue: Any) -> bool:
        if sys.modules["threading"].active_count() > 1 and _wait_until_taken(queue, _TAKEN_SECONDS):
            self._queues.add(queue)
            with queue.all_tasks_done:  # which shows whether its server marks them
                queue.all_tasks_done.wait_for(lambda: not queue.unfinished_tasks, _TAKEN_SECONDS)
        return queue in self._queues


def _is_for_a_pool(caller: Any) -> bool:
    """Its threads and processes outlive the task for which they were started."""
    return caller.f_globals.get("__name__", "").partition(".")[0] in _POOLS


def _watch(hook: Hook, note: Callable[[Hook, Any], Any]) -> Callable[[], None]:
    """Gives the function that ends the watching. A module that is not loaded starts nothing."""
    module, name, method = hook
    if module not in sys.modules:
        return lambda: None
    owner = getattr(sys.modules[module], name)
    original = getattr(owner, method)

    @functools.wraps(original)
    def watched(handle: Any, *arguments: Any, **keywords: Any) -> Any:
        result = original(handle, *arguments, **keywords)
        note(hook, result if hook is _TASK else handle)
        return result

    setattr(owner, method, watched)
    return lambda: setattr(owner, method, original)
