"""Finishing what a call returns: iterators, futures, coroutines and the like, also inside lists, tuples and dicts."""

import collections
import io
import itertools
import sys
import time
import types
from typing import Any, Callable, Container, Dict, Iterator, List, Optional

from pinbench_worker.work import Failure

LONGEST_SECONDS = 10
_MOST_ITEMS, _MOST_KEPT, _MOST_KEPT_BYTES = 5000000, 200000, 16 << 20
_DEPTH, _FEW_PARTS = 3, 16


def _joined(handle: Any) -> None:
    if handle.ident is None:
        raise Failure("The timed callable returns a thread or a process that it has not started. Start it there.")
    handle.join()


def _communicated(child: Any) -> Any:
    return child.communicate()[0] if child.returncode is None else None


def _run(awaitable: Any) -> Any:
    from pinbench_worker.user import event_loop

    return event_loop.run(awaitable)


# By the package and the name of a class, so that none has to be imported.
_WAYS: Dict[str, Callable[[Any], Any]] = {
    "concurrent.Future": lambda future: future.result(),
    "distributed.Future": lambda future: future.result(),
    "multiprocessing.ApplyResult": lambda result: result.get(),
    "multiprocessing.BaseProcess": _joined,
    "threading.Thread": _joined,
    "subprocess.Popen": _communicated,
    "polars.LazyFrame": lambda frame: frame.collect(),
    "duckdb.DuckDBPyRelation": lambda relation: relation.fetchall(),
    "_duckdb.DuckDBPyRelation": lambda relation: relation.fetchall(),
}
_ITERATE: Callable[[Any], Any] = iter
_ITERATE_ASYNC: Callable[[Any], Any] = lambda iterator: iterator  # noqa: E731
_way_of_class: Dict[type, Optional[Callable[[Any], Any]]] = {}


class Counted:
    """In place of more items than are worth keeping."""

    def __init__(self, count: int) -> None:
        self._count = count

    def __len__(self) -> int:
        return self._count


class Finisher:
    """Learns from untimed calls whether there is anything to finish, so that a plain callable is timed bare."""

    def __init__(self) -> None:
        self.is_needed = False
        self._has_lazy_items = False

    def rehearse(self, result: Any, held: Container[int] = ()) -> Any:
        """Gives the result as it would be if it were not lazy. `held` has the ids of the workload's own state."""
        self._held = held
        return self._finished(result, _DEPTH, self._listed)

    def finish(self, result: Any) -> Any:
        return self._finished(result, _DEPTH, self._drained)

    def _finished(self, value: Any, depth: int, consume: Callable[[Any, int], Any]) -> Any:
        way = way_to_finish(value)
        if way is None:
            return self._parts_finished(value, depth - 1, consume) if depth else value
        # The source that a step reads from, or the thread that serves it, may come back beside its answer.
        if depth < _DEPTH and id(value) in self._held and way in (_ITERATE, _joined, _communicated):
            return value
        self.is_needed = True
        if way in (_ITERATE, _ITERATE_ASYNC):
            return consume(value, depth)
        outcome = way(value)
        return outcome if outcome is value else self._finished(outcome, depth, consume)

    def _parts_finished(self, value: Any, depth: int, consume: Callable[[Any, int], Any]) -> Any:
        if not _holds_lazy(value, depth + 1):
            return value
        if isinstance(value, dict):
            return {key: self._finished(part, depth, consume) for key, part in value.items()}
        parts = list(_parts(value))
        if all(isinstance(part, types.CoroutineType) for part in parts):
            from pinbench_worker.user import event_loop

            self.is_needed = True
            parts = event_loop.run_together(parts)
        return [self._finished(part, depth, consume) for part in parts]

    def _listed(self, iterator: Any, depth: int) -> Any:
        kept: List[Any] = []
        count, room, deadline = 0, _MOST_KEPT, time.monotonic() + LONGEST_SECONDS
        items = iterator if hasattr(iterator, "__next__") else _awaited_items(iterator)
        for count, item in enumerate(items, 1):
            if count == 1 and _holds_lazy([item], _DEPTH):
                self._has_lazy_items, room = True, _MOST_ITEMS
            elif count == 1:
                room = min(room, _MOST_KEPT_BYTES // max(1, getattr(item, "nbytes", 0), sys.getsizeof(item)))
            if count <= room:
                kept.append(item)
            if count > _MOST_ITEMS or time.monotonic() > deadline:
                raise Failure(
                    "The timed callable returns an iterator that had not ended after {:,} items. Consume what you "
                    "mean to time inside the callable, with itertools.islice if it is endless.".format(count)
                )
        return self._parts_finished(kept, max(0, depth - 1), self._listed) if count <= room else Counted(count)

    def _drained(self, iterator: Any, depth: int) -> Any:
        is_async = not hasattr(iterator, "__next__")
        # These frameworks finish only the arrays that they are handed.
        if self._has_lazy_items or "jax" in sys.modules or "tinygrad" in sys.modules:
            items = list(_awaited_items(iterator) if is_async else iterator)
            return self._parts_finished(items, max(0, depth - 1), self._drained)
        if is_async:
            from pinbench_worker.user import event_loop

            return event_loop.drain(iterator)
        return collections.deque(iterator, maxlen=0)


def way_to_finish(value: Any) -> Optional[Callable[[Any], Any]]:
    kind = type(value)
    if kind not in _way_of_class:
        _way_of_class[kind] = _way_for(kind)
    way = _way_of_class[kind]
    return None if way is _computed and value.__dask_graph__() is None else way


def completed(result: Any) -> Any:
    """What a set-up gives, whether or not it is an `async def`."""
    return _run(result) if isinstance(result, types.CoroutineType) else result


def _way_for(kind: type) -> Optional[Callable[[Any], Any]]:
    for base in kind.__mro__:
        name = "{}.{}".format(str(base.__module__).partition(".")[0], base.__name__)
        if name in _WAYS:
            return _WAYS[name]
    if hasattr(kind, "__dask_graph__"):
        return _computed
    if hasattr(kind, "__await__"):
        return _run
    if hasattr(kind, "__anext__"):
        return _ITERATE_ASYNC
    # A file that comes back is an output, or has only been opened.
    return _ITERATE if hasattr(kind, "__next__") and not issubclass(kind, io.IOBase) else None


def _computed(collection: Any) -> Any:
    return collection.compute()


def _parts(value: Any) -> Any:
    if isinstance(value, (list, tuple, set, frozenset, collections.deque)):
        return value
    if isinstance(value, dict):
        return value.values()
    if isinstance(value, types.SimpleNamespace) or hasattr(type(value), "__dataclass_fields__"):
        return getattr(value, "__dict__", {}).values()
    return ()


def _holds_lazy(value: Any, depth: int) -> bool:
    """A long collection is judged by how it starts."""
    parts = _parts(value)
    few = itertools.islice(parts, _FEW_PARTS if len(parts) <= _FEW_PARTS else 2)
    return any(way_to_finish(part) or (depth > 1 and _holds_lazy(part, depth - 1)) for part in few)


def _awaited_items(iterator: Any) -> Iterator[Any]:
    from pinbench_worker.user import event_loop

    while True:
        try:
            yield event_loop.next_item(iterator)
        except StopAsyncIteration:
            return
