"""What a callable can reach: its closure, its defaults, its object, and the globals of the code that it runs."""

import collections
import contextlib
import functools
import gc
import io
import itertools
import os
import sys
import types
from typing import Any, Deque, Dict, Iterator, List, Optional, Sequence, Set, Tuple

from pinbench_worker.user.repeating import places
from pinbench_worker.user.repeating.places import ABSENT, ATOMS, Place, Trail

# What these keep is compiled code, kernels and plans, which a steady call is meant to find ready.
COMPILERS = {"chainer", "cntk", "cupy", "jax", "jaxlib", "keras", "llvmlite", "mxnet", "numba", "numexpr"}
COMPILERS |= {"onnxruntime", "pytensor", "taichi", "tensorflow", "theano", "tinygrad", "torch", "triton", "tvm"}
_CLOSED = COMPILERS | {"numpy", "pandas", "pinbench_worker", "asv_runner", "adapter"}
_OPEN = ("queue", "types", "collections", "argparse")
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_CACHE_TYPE: Any = type(functools.lru_cache()(len))

_MOST_PARTS, _MOST_PARTS_OF_ONE = 1500, 150
_ALL_ITEMS, _SOME_ITEMS = 32, 8
_MOST_COPIED_BYTES = 16 << 20
_MOST_CALLS_FOLLOWED, _MOST_FUNCTIONS_FOLLOWED = 3000, 60


class Watch:
    def __init__(self, function: Any, copies: bool = True) -> None:
        self.places: List[Place] = []
        self.caches: Dict[Any, Any] = {}
        """Each of functools's, with its counts when it was found."""
        self.properties: List[places.Slot] = []
        """The values of cached properties that were there already."""
        self.names_used: Set[str] = set()
        self.reached: Dict[int, Any] = {}
        self._room = _MOST_COPIED_BYTES if copies else -1
        self._waiting: Deque[Tuple[Any, Trail]] = collections.deque([(function, Trail("the callable"))])
        self._globals_seen: Set[Tuple[int, str]] = set()
        self._walk()

    def changed(self) -> List[Place]:
        found = []
        for place in self.places:
            with contextlib.suppress(Exception):  # such as a file that was detached
                for part in place.changed_parts():
                    part.note_change()
                    found.append(part)
        return found

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        """Also watches the globals of each function that a call enters, for the start of the call."""
        followed: Set[Any] = set()
        calls, previous = itertools.count(), sys.gettrace()

        def enter(frame: Any, event: str, argument: Any) -> None:
            code = frame.f_code
            if next(calls) > _MOST_CALLS_FOLLOWED or len(followed) > _MOST_FUNCTIONS_FOLLOWED:
                sys.settrace(previous)
            elif code not in followed and code.co_name != "<module>" and _is_open(frame.f_globals.get("__name__")):
                followed.add(code)
                self._add_globals(code, frame.f_globals)
                self._walk()

        # PyTorch's compiler would try to compile the tracer.
        if "torch._dynamo" not in sys.modules:
            sys.settrace(enter)
        try:
            yield
        finally:
            sys.settrace(previous)

    def add_stack(self, frame: Any) -> None:
        while frame:
            if _is_open(frame.f_globals.get("__name__")):
                self._add_globals(frame.f_code, frame.f_globals)
                for name, value in list(frame.f_locals.items()):
                    self._add(value, Trail(name))
            frame = frame.f_back
        self._walk()

    def _walk(self) -> None:
        while self._waiting:
            value, trail = self._waiting.popleft()
            if type(value) in ATOMS or id(value) in self.reached:
                continue
            trail.variable.parts += 1
            if trail.variable.parts > _MOST_PARTS_OF_ONE or len(self.reached) > _MOST_PARTS:
                trail.variable.is_whole = False
                continue
            self.reached[id(value)] = value
            with contextlib.suppress(Exception):  # any object may turn up, and one that cannot be read is left alone
                self._open(value, trail)

    def _open(self, value: Any, trail: Trail) -> None:
        kind = type(value)
        if kind is types.FunctionType:
            self._open_function(value)
        elif kind is _CACHE_TYPE:
            if _is_open(value.__module__):
                self.caches[value] = value.cache_info()
                self._add(value.__wrapped__, trail)
        elif kind in (types.MethodType, types.BuiltinMethodType, type(().__hash__)):
            self._add(getattr(value, "__func__", None), trail)
            self._add(value.__self__, Trail("self"))
        elif issubclass(kind, functools.partial):
            self._add(value.func, trail)
            for name, argument in (*enumerate(value.args, 1), *value.keywords.items()):
                self._add(argument, Trail("argument {}".format(name)))
        elif issubclass(kind, type):
            self._open_class(value)
        elif not issubclass(kind, types.ModuleType):
            self._open_data(value, trail)
            if _is_open(kind.__module__) or kind.__module__ in _OPEN:
                self._open_object(value, trail)

    def _open_function(self, function: Any) -> None:
        code, module = function.__code__, function.__globals__.get("__name__")
        if not _is_open(module):
            self._add(function.__dict__.get("__wrapped__"), Trail(function.__name__))
            return
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            if id(cell) not in self.reached:
                self.reached[id(cell)] = cell
                self.places.append(places.Slot(cell, "cell_contents", Trail(name)))
                self._add(self.places[-1].before, Trail(name))
        for default in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
            self._add(default, Trail("a default of " + function.__name__))
        self._add_names(function.__dict__, Trail(function.__name__))
        # An installed package is followed only as far as it runs.
        if "site-packages" not in code.co_filename:
            self._add_globals(code, function.__globals__)

    def _open_class(self, kind: type) -> None:
        """For its data and its decorated methods, where caches hide."""
        for base in (each for each in kind.__mro__ if _is_open(each.__module__)):
            for name, member in list(vars(base).items()):
                if isinstance(member, (staticmethod, classmethod, property)):
                    member = member.fget if isinstance(member, property) else member.__func__
                is_plain = type(member) is types.FunctionType and not (member.__closure__ or member.__defaults__)
                if not is_plain and (name == "__call__" or not name.startswith("__")):
                    self._add(member, Trail("{}.{}".format(base.__name__, name)))

    def _open_data(self, value: Any, trail: Trail) -> None:
        kind = type(value)
        if issubclass(kind, dict):
            is_record = 0 < len(value) <= _ALL_ITEMS and all(type(key) is str and key.isidentifier() for key in value)
            # Keys that are all alike make a table, which may be drained or filled.
            if is_record and kind is dict and len(set(map(type, value.values()))) > 1:
                self._add_names(value, trail)
            else:
                self._add_place(places.Entries(value, trail), 16 * len(value))
                self._add_items(value.values(), trail)
        elif issubclass(kind, (list, set, collections.deque)):
            self._add_place(places.Items(value, trail), 8 * len(value))
            self._add_items(value, trail)
        elif issubclass(kind, tuple):
            self._add_items(value, trail)
        elif places.is_array(value):
            if value.flags.writeable and kind.__name__ != "memmap":
                self._add_place(places.Array(value, trail), value.nbytes)
        elif places.is_table(value):
            self.places.append(places.Table(value, trail))
        elif kind is bytearray or kind.__module__ == "array":
            self._add_place(places.Buffer(value, trail), len(value) * getattr(value, "itemsize", 1))
        elif issubclass(kind, io.IOBase):
            if value.readable() and value.seekable():
                self._add_place(places.Source(value, trail), 0)
        elif kind.__name__ == "SimpleQueue" and kind.__module__ == "_queue":
            trail.is_queue = True
            self.places.append(places.Source(value, trail))
        elif hasattr(kind, "__next__") and not _is_open(kind.__module__):
            self._open_iterator(value, trail)

    def _open_iterator(self, iterator: Any, trail: Trail) -> None:
        if isinstance(iterator, types.GeneratorType) or hasattr(iterator, "__length_hint__"):
            self.places.append(places.Source(iterator, trail))
        elif not isinstance(iterator, itertools.cycle):  # map, zip, csv's readers: what do they read from?
            inner = gc.get_referents(iterator, *getattr(iterator, "__dict__", {}).values())
            inner += [part for each in inner if type(each) is tuple for part in each[:_SOME_ITEMS]]
            for each in inner:
                if hasattr(type(each), "__next__"):
                    self._add(each, trail.on(""))

    def _open_object(self, value: Any, trail: Trail) -> None:
        kind = type(value)
        self._add(kind, trail)
        for base in kind.__mro__ if hasattr(kind, "__slots__") else ():
            for name, member in vars(base).items():
                if type(member) is types.MemberDescriptorType:
                    self.places.append(places.Slot(value, name, trail.on("." + name)))
                    self._add(self.places[-1].before, trail.on("." + name))
        attributes = object.__getattribute__(value, "__dict__")
        names = self._add_names(attributes, trail, is_queue=hasattr(kind, "task_done"))
        for name in attributes:
            if any(type(vars(base).get(name)).__name__ == "cached_property" for base in kind.__mro__):
                self.properties.append(names.slot(name).was(ABSENT))

    def _add_globals(self, code: Any, namespace: Dict[str, Any]) -> None:
        names = _names_in(code)
        self.names_used.update(names)
        namespaces = [namespace]
        for each in namespaces:  # it grows, for `package.module.name`
            new = [name for name in names if (id(each), name) not in self._globals_seen]
            self._globals_seen.update((id(each), name) for name in new)
            self.places.append(places.Names(each, Trail(""), new))
            for name in (name for name in names if name in each):
                if not issubclass(type(each[name]), types.ModuleType):
                    self._add(each[name], Trail(name))
                elif _is_open(each[name].__name__) and all(vars(each[name]) is not other for other in namespaces):
                    namespaces.append(vars(each[name]))

    def _add_names(self, attributes: Dict[str, Any], trail: Trail, is_queue: bool = False) -> places.Names:
        names = places.Names(attributes, trail)
        self.places.append(names)
        self.reached[id(attributes)] = attributes
        for name, value in names.before.items():
            if type(value) not in ATOMS:
                label = ".{}".format(name)
                onward = Trail("self" + label) if trail.label == "self" else trail.on(label)
                onward.is_queue = is_queue
                self._add(value, onward)
        return names

    def _add_items(self, items: Any, trail: Trail) -> None:
        size = len(items)
        if size <= _ALL_ITEMS:
            some = list(items)
        elif isinstance(items, (list, tuple)):
            some = list(items[:: size // _SOME_ITEMS])
        else:
            some = list(itertools.islice(items, _SOME_ITEMS))
        for position, item in enumerate(some):
            if type(item) not in ATOMS:
                self._add(item, trail.on("[{}]".format(position), size / len(some)))

    def _add_place(self, place: Place, size: int) -> None:
        if size <= self._room:
            place.saved, place.bytes_saved = place.read(), size
            self._room -= size
        self.places.append(place)

    def _add(self, value: Any, trail: Trail) -> None:
        self._waiting.append((value, trail))


def _names_in(code: Any) -> Sequence[str]:
    inner = [name for each in code.co_consts if isinstance(each, types.CodeType) for name in _names_in(each)]
    return list(dict.fromkeys([*code.co_names, *inner]))


@functools.lru_cache(maxsize=None)
def _is_open(module: Optional[str]) -> bool:
    """Whether its code is the user's, or that of a package whose insides may hold an answer."""
    if not isinstance(module, str) or module.partition(".")[0] in _CLOSED or module == "__main__":
        return False
    file = getattr(sys.modules.get(module), "__file__", None)
    return bool(file) and ("site-packages" in str(file) or not str(file).startswith(_STANDARD_LIBRARY))
