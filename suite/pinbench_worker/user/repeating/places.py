"""The places where a callable keeps something from call to call. Each can tell what a call did to it."""

import collections
import itertools
import operator
import os
import sys
import types
from typing import Any, Dict, List, Optional, Sequence

ABSENT: Any = type("Absent", (), {})()
ATOMS = frozenset([int, float, complex, bool, str, bytes, type(None), range, type(ABSENT)])
COLLECTIONS = (list, tuple, collections.deque, set, frozenset, dict)
ENDLESS = sys.maxsize
_GLANCE = 500

# What a call did to a place.
SHRUNK, REORDERED, OVERWRITTEN, GROWN, STORED = "shrunk", "reordered", "overwritten", "grown", "stored"


class Variable:
    """One variable of the callable, with all that hangs from it."""

    def __init__(self) -> None:
        self.parts = 0
        self.is_whole = True


class Trail:
    """How a place was reached."""

    def __init__(self, label: str, variable: Optional[Variable] = None, stands_for: float = 1.0) -> None:
        self.label, self.variable = label, variable or Variable()
        self.stands_for = stands_for
        """How many places like it there are, where only a few were looked at."""
        self.is_queue = False

    def on(self, name: str, stands_for: float = 1.0) -> "Trail":
        return Trail(self.label + name, self.variable, self.stands_for * stands_for)


class Place:
    saved: Any = None
    """Its state before the first call, if that can be written back."""
    bytes_saved = 0

    def __init__(self, target: Any, trail: Trail) -> None:
        self.target, self.trail = target, trail
        self.before = self.after = self.glance()
        self.size_before = self.size_after = self.size()
        self.effect = ""

    @property
    def can_be_restored(self) -> bool:
        return self.saved is not None and self.trail.stands_for == 1 and self.trail.variable.is_whole

    def glance(self) -> Any:
        """Enough of its state to see a change, at little cost whatever its size."""
        raise NotImplementedError

    def size(self) -> int:
        return len(self.target)

    def read(self) -> Any:
        return None

    def write(self, state: Any) -> None:
        raise NotImplementedError

    def restore(self) -> None:
        self.write(self.saved)

    def is_like(self, glance: Any) -> bool:
        return alike(self.glance(), glance, depth=3)

    def changed_parts(self) -> List["Place"]:
        return [] if self.is_like(self.before) else [self]

    def note_change(self) -> None:
        self.after, self.size_after = self.glance(), self.size()
        self.effect = self._effect()

    def new_values(self) -> Sequence[Any]:
        """Some of what the first call put there."""
        return ()

    def was_blank(self) -> bool:
        """As an output buffer is."""
        return False

    def _effect(self) -> str:
        if self.size_after != self.size_before:
            return SHRUNK if self.size_after < self.size_before else GROWN
        return REORDERED if self._is_reordered() else OVERWRITTEN

    def _is_reordered(self) -> bool:
        return False


class Items(Place):
    """A list, a deque or a set. Its base class is used, since a subclass may count or convert what it is given."""

    def glance(self) -> Any:
        return glance_at(self.target)

    def read(self) -> Any:
        return tuple(self.target)

    def write(self, state: Any) -> None:
        base: Any = next(kind for kind in (list, collections.deque, set) if isinstance(self.target, kind))
        base.clear(self.target)
        (base.update if base is set else base.extend)(self.target, state)

    def new_values(self) -> Sequence[Any]:
        if isinstance(self.target, set):
            return list(itertools.islice(self.target.difference(self.saved or ()), _GLANCE))
        return list(itertools.islice(reversed(self.target), min(_GLANCE, max(1, self.size_after - self.size_before))))

    def was_blank(self) -> bool:
        return all(alike(each, self.before[-1]) for each in self.before[1:])

    def _effect(self) -> str:
        # A list of one is a box, for a variable that a closure sets.
        return STORED if self.size_before == self.size_after == 1 else super()._effect()

    def _is_reordered(self) -> bool:
        return self.saved is not None and sum(map(id, self.saved)) == sum(map(id, self.target))


class Entries(Place):
    """A dict."""

    def glance(self) -> Any:
        return glance_at(self.target)

    def read(self) -> Any:
        return tuple(self.target), tuple(self.target.values())

    def write(self, state: Any) -> None:
        base: Any = collections.OrderedDict if isinstance(self.target, collections.OrderedDict) else dict
        base.clear(self.target)
        for key, value in zip(*state):
            base.__setitem__(self.target, key, value)

    def new_values(self) -> Sequence[Any]:
        first = max(self.size_before, len(self.target) - _GLANCE)
        return list(itertools.islice(self.target.values(), first, None))


class Buffer(Place):
    """A bytearray, or an array.array."""

    def glance(self) -> Any:
        return len(self.target), bytes(self.target[:: _stride(len(self.target))])

    def read(self) -> Any:
        return self.target[:]

    def write(self, state: Any) -> None:
        self.target[:] = state

    def was_blank(self) -> bool:
        return not any(self.before[1])


class Array(Place):
    """NumPy's."""

    def glance(self) -> Any:
        return glance_at(self.target)

    def size(self) -> int:
        return int(self.target.size)

    def read(self) -> Any:
        return self.target.copy("K")

    def write(self, state: Any) -> None:
        self.target[...] = state

    def new_values(self) -> Sequence[Any]:
        return [self.target]

    def was_blank(self) -> bool:
        return len(set(self.before[1])) <= int(self.target.itemsize)

    def _is_reordered(self) -> bool:
        if self.target.dtype.kind not in "iufSUmM" or self.was_blank():
            return False
        if self.saved is None:
            some = self.target.flat[:: _stride(self.target.size)]
            return bool((some[1:] >= some[:-1]).all())
        return bool(len({int(each.ravel().view("u1").sum(dtype="u8")) for each in (self.saved, self.target)}) == 1)


class Table(Place):
    """A DataFrame or a Series of pandas, whose insides are its own affair."""

    def glance(self) -> Any:
        return glance_at(self.target)

    def _is_reordered(self) -> bool:
        return bool(self.before[1] != self.after[1])


class Source(Place):
    """An iterator, a file or a queue. All that shows is how much it has left."""

    def glance(self) -> Any:
        return self.size()

    def size(self) -> int:
        source = self.target
        if isinstance(source, types.GeneratorType):
            return ENDLESS if source.gi_frame else 0
        if hasattr(source, "qsize"):
            return int(source.qsize())
        if not hasattr(source, "tell"):
            return operator.length_hint(source)
        if source.closed:
            return 0
        end = len(source.getvalue()) if hasattr(source, "getvalue") else os.fstat(source.fileno()).st_size
        try:
            return max(0, end - int(source.tell()))
        except OSError:  # a text file does not tell while it is iterated over
            return ENDLESS

    def read(self) -> Any:
        return (self.target.tell(),) if hasattr(self.target, "tell") and not self.target.closed else None

    def write(self, state: Any) -> None:
        self.target.seek(*state)

    def note_change(self) -> None:
        super().note_change()
        if getattr(self.target, "closed", False):
            self.saved = None


class Slot(Place):
    """A name that can be bound to another object."""

    def __init__(self, target: Any, name: Any, trail: Trail) -> None:
        self.name = name
        super().__init__(target, trail)
        self.saved = self.read()

    def glance(self) -> Any:
        if isinstance(self.target, dict):
            return self.target.get(self.name, ABSENT)
        try:
            return object.__getattribute__(self.target, self.name)
        except (AttributeError, ValueError):
            return ABSENT

    def size(self) -> int:
        return _length(self.glance())

    def read(self) -> Any:
        return (self.glance(),)

    def write(self, state: Any) -> None:
        (value,) = state
        if value is self.glance():
            return
        if isinstance(self.target, dict):
            self.target.pop(self.name) if value is ABSENT else self.target.__setitem__(self.name, value)
        elif value is ABSENT:
            object.__delattr__(self.target, self.name)
        elif self.name == "cell_contents" and sys.version_info < (3, 7):
            import ctypes

            ctypes.pythonapi.PyCell_Set(ctypes.py_object(self.target), ctypes.py_object(value))
        else:
            object.__setattr__(self.target, self.name, value)

    def was(self, value: Any) -> "Slot":
        self.saved, self.before, self.size_before = (value,), value, _length(value)
        return self

    def new_values(self) -> Sequence[Any]:
        return [self.after]

    def _effect(self) -> str:
        return super()._effect() if self.size_before else STORED

    def _is_reordered(self) -> bool:
        lists = isinstance(self.before, (list, tuple)) and isinstance(self.after, (list, tuple))
        return lists and sum(map(id, self.before)) == sum(map(id, self.after))


class Names(Place):
    """An object's attributes, or those globals of a module that some code names."""

    def __init__(self, target: Dict[str, Any], trail: Trail, only: Optional[Sequence[str]] = None) -> None:
        self._only = only
        super().__init__(target, trail)

    def glance(self) -> Any:
        return dict(self.target) if self._only is None else {name: self.target.get(name, ABSENT) for name in self._only}

    def changed_parts(self) -> List[Place]:
        before, now = self.before, self.glance()
        names = [name for name in {**before, **now} if not alike(before.get(name, ABSENT), now.get(name, ABSENT))]
        return [self.slot(name).was(before.get(name, ABSENT)) for name in names]

    def slot(self, name: str) -> Slot:
        return Slot(self.target, name, self.trail.on(".{}".format(name)) if self.trail.label else Trail(name))


def is_array(value: Any) -> bool:
    return "numpy" in sys.modules and isinstance(value, getattr(sys.modules["numpy"], "ndarray", ()))


def is_table(value: Any) -> bool:
    return hasattr(type(value), "iloc") and type(value).__module__.startswith("pandas")


def glance_at(value: Any) -> Any:
    """Its size, and then some of its content."""
    if is_array(value):
        return value.shape, sys.modules["numpy"].asarray(value).flat[:: _stride(value.size)].tobytes()
    if is_table(value):
        rows = value.iloc[:: max(1, len(value) // 50)]
        return value.shape, repr(rows.index.tolist()), repr(rows.values.tolist())
    if isinstance(value, dict):
        return (len(value), *itertools.islice(value, _GLANCE), *itertools.islice(value.values(), _GLANCE))
    if isinstance(value, (list, tuple)):
        return (len(value), *value[:: _stride(len(value))])
    return (len(value), *itertools.islice(value, _GLANCE))


def alike(a: Any, b: Any, depth: int = 2) -> bool:
    """The same, or made anew with the same content. No __eq__ of the user's is called."""
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) in ATOMS:
        return bool(a == b or (a != a and b != b))
    if not (depth and (isinstance(a, COLLECTIONS) or is_array(a) or is_table(a))):
        return False
    one, other = (a, b) if type(a) is tuple and len(a) <= 2 * _GLANCE + 1 else (glance_at(a), glance_at(b))
    if len(one) != len(other):
        return False
    return all(map(operator.is_, one, other)) or all(map(alike, one, other, itertools.repeat(depth - 1)))


def _length(value: Any) -> int:
    if is_array(value):
        return int(value.size)
    return len(value) if isinstance(value, COLLECTIONS) or is_table(value) else 0


def _stride(size: int) -> int:
    """Odd, so that it does not keep to one column."""
    return size // (_GLANCE // 2) | 1
