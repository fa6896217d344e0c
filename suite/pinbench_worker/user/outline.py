"""The kinds, sizes and some values of what a workload returned, part by part. Text is only counted and hashed."""

import collections.abc
import itertools
import math
import numbers
import re
import sys
import types
import zlib
from typing import Any, Dict, List, Sequence, Tuple

from pinbench_worker.user.summary import as_array, spaced

_DEPTH, _FEW_PARTS, _MOST_PARTS = 3, 8, 32
_VALUES, _MOST_READ, _MOST_SORTED, _MOST_HASHED = 16, 1000, 5000, 20000
# Fractions, versions, dates and times.
_INEXACT = r"-?\d+(?:[.:/-]\d+)+(?:[eE][-+]?\d+)?"
_LONGEST_CHECKSUM = 64

Part = Dict[str, Any]
Children = List[Tuple[str, Any]]


def outline(result: Any) -> Dict[str, Part]:
    """The fields of a part are those of the host's OutputPart."""
    parts: Dict[str, Part] = {}
    waiting = collections.deque([("", result, _DEPTH)])
    while waiting and len(parts) < _MOST_PARTS:
        path, value, depth = waiting.popleft()
        try:
            parts[path], children = _part(value)
        except Exception:  # any object may come back, and one that cannot be read is no fault of the workload
            parts[path], children = {"kind": "object"}, []
        waiting.extend((path + name, child, depth - 1) for name, child in children if depth)
    return parts


def _part(value: Any) -> Tuple[Part, Children]:
    if value is None:
        return {"kind": "nothing"}, []
    if isinstance(value, (str, bytes, bytearray)):
        return _text(value), []
    if hasattr(value, "shape") and "numpy" in sys.modules:
        return _array(value)
    if isinstance(value, numbers.Number):
        return _numbers([value], 1), []
    if isinstance(value, collections.abc.Mapping):
        return _mapping(value)
    if isinstance(value, collections.abc.Set):
        items = sorted(value, key=repr) if len(value) <= _MOST_SORTED else []
        return {"kind": "set", "size": len(value), "digest": _digest_of_plain(items)}, []
    if isinstance(value, collections.abc.Sequence) or type(value).__module__ == "array":
        return _sequence(value)
    # Other objects' attributes are their own affair, and change from release to release.
    is_record = isinstance(value, types.SimpleNamespace) or type(value).__module__ == "pinbench_workload"
    names = getattr(value, "__dataclass_fields__", getattr(value, "__dict__", ()) if is_record else ())
    fields = [("." + name, getattr(value, name)) for name in sorted(names) if not name.startswith("_")]
    return {"kind": "object", "size": len(value) if hasattr(value, "__len__") else None}, fields[:_FEW_PARTS]


def _sequence(value: Any) -> Tuple[Part, Children]:
    size = len(value)
    read = [value[position] for position in spaced(size, _MOST_READ)]
    # A short one is often a record, whose figures have scales of their own.
    children = [("[{}]".format(at), value[at]) for at in spaced(size, _FEW_PARTS if size <= _FEW_PARTS else 3)]
    if _are_numbers(read):
        return (_numbers(read, size), []) if size > _FEW_PARTS else ({"kind": "numbers", "size": size}, children)
    has_rows = isinstance(read[0], (list, tuple)) or hasattr(read[0], "shape")
    return {"kind": "rows" if has_rows else "sequence", "size": size, "digest": _digest_of_plain(read)}, children


def _mapping(value: Any) -> Tuple[Part, Children]:
    """In the order of the keys, since two ways to build one mapping may fill it in different orders."""
    part = {"kind": "mapping", "size": len(value)}
    if len(value) > _MOST_SORTED:
        if _are_numbers(list(itertools.islice(value.values(), _MOST_READ))):
            part = dict(_numbers([sum(map(abs, value.values())) / len(value)], 0), precision="full", **part)
        return part, []
    keys = sorted(value, key=repr)
    part["digest"] = _digest_of_plain(keys)
    if part["digest"] is None:  # the order is that of their addresses
        return part, []
    if len(keys) > _FEW_PARTS:
        return part, [(".values()", [value[key] for key in keys])]
    return part, [(".values()[{}]".format(at), value[key]) for at, key in enumerate(keys)]


def _array(value: Any) -> Tuple[Part, Children]:
    numpy, array = sys.modules["numpy"], as_array(value)
    if array.dtype.kind == "O" and not array.ndim:  # NumPy could not read it
        size = int(numpy.prod(value.shape))
        if hasattr(value, "nnz"):
            return dict(_numbers([abs(value).sum()], size), values=[], precision="full"), []
        return {"kind": "object", "size": size}, []
    read = array.flat[spaced(array.size, _MOST_READ)].tolist()
    if not _are_numbers(read):
        return {"kind": "sequence", "size": array.size, "digest": _digest_of_plain(read)}, []
    part = _numbers(read, array.size)
    if array.dtype.kind in "fc":
        part["missing"] = not numpy.isfinite(array).all()
    if re.search("float(16|8)", str(getattr(value, "dtype", ""))):
        part["precision"] = "half"
    elif array.ndim:  # whole numbers too, such as pixels, are often rounded floats
        part["precision"] = "full"
    return part, []


def _are_numbers(values: Sequence[Any]) -> bool:
    return all(issubclass(kind, numbers.Number) for kind in set(map(type, values)))


def _numbers(read: Sequence[Any], size: int) -> Part:
    kinds = set(map(type, read))
    figures = [_as_float(each) for each in read] if kinds - {float, bool} else list(map(float, read))
    finite = list(filter(math.isfinite, figures))
    values = [figures[position] for position in spaced(len(figures), _VALUES)]
    return {
        "kind": "numbers",
        "size": size,
        "values": [value if math.isfinite(value) else None for value in values],
        "magnitude": min(sum(map(abs, finite)) / len(finite), sys.float_info.max) if finite else None,
        "missing": len(finite) < len(figures),
        "precision": "exact" if all(issubclass(kind, numbers.Integral) for kind in kinds) else "full",
    }


def _as_float(number: Any) -> float:
    try:
        return float(abs(number) if isinstance(number, complex) else number)
    except OverflowError:  # such as a factorial
        return float(int(number) % sys.maxsize)


def _text(value: Any) -> Part:
    part = {"kind": "text", "size": len(value)}
    half = _MOST_HASHED // 2
    text = value if len(value) <= _MOST_HASHED else value[:half] + value[-half:]
    if not isinstance(text, str):
        if len(text) > _LONGEST_CHECKSUM and re.search(b"[\0-\b]", text):  # may be packed floats, or compressed
            return dict(part, precision="full")
        text = text.decode("latin-1")
    steady, inexact = re.subn(_INEXACT, "#", text)
    if inexact and len(value) > _MOST_HASHED:  # where it was cut depends on their lengths
        steady = steady[:_LONGEST_CHECKSUM]
    return dict(part, digest=_digest(steady), precision="full" if inexact else "exact")


def _digest_of_plain(items: Sequence[Any]) -> Any:
    """Of texts, whole numbers and tuples of them, whose repr is the same everywhere."""
    read = [items[position] for position in spaced(len(items), _MOST_READ // 4)]
    flat = [each for item in read for each in (item[:_FEW_PARTS] if type(item) in (tuple, list) else [item])]
    if not set(map(type, flat)) <= {str, bytes, int, bool, type(None)}:
        return None
    shortened = [each[:_LONGEST_CHECKSUM] if type(each) in (str, bytes) else each for each in flat]
    return _digest(re.sub(_INEXACT, "#", ascii(shortened)))


def _digest(text: str) -> str:
    """Too short to say what a text was."""
    return "{:04x}".format(zlib.crc32(text.encode("utf-8", "replace")) & 0xFFFF)
