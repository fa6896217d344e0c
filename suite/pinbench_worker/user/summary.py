"""A few numbers from whatever a workload returns, so that two setups' outputs can be told apart."""

import math
import numbers
import sys
from typing import Any, Iterator, List, Optional

_VALUES_PER_ARRAY = 16
_MOST_PARTS = 4


def summarise(result: Any) -> Optional[List[Optional[float]]]:
    try:
        values = [value if math.isfinite(value) else None for value in _numbers(result, depth=2)]
    except Exception:  # any object may come back, and one that cannot be read is no fault of the workload
        return None
    return values or None


def _numbers(value: Any, depth: int) -> Iterator[float]:
    if isinstance(value, numbers.Real):
        yield float(value)
    elif isinstance(value, (list, tuple, dict)):
        yield len(value)
        for part in list(value.values() if isinstance(value, dict) else value)[: _MOST_PARTS if depth else 0]:
            yield from _numbers(part, depth - 1)
    elif hasattr(value, "shape") and "numpy" in sys.modules:
        array = as_array(value)
        yield array.size
        if array.size and array.dtype.kind in "biuf":
            yield from (float(array.flat[position]) for position in spaced(array.size, _VALUES_PER_ARRAY))


def spaced(size: int, count: int) -> List[int]:
    """Up to `count` positions, from the first to the last."""
    return list(range(size)) if size <= count else [step * (size - 1) // (count - 1) for step in range(count)]


def as_array(value: Any) -> Any:
    if hasattr(value, "asnumpy"):
        return value.asnumpy()
    if hasattr(value, "detach"):
        return value.detach().cpu().double().numpy()
    return sys.modules["numpy"].asarray(value.data if hasattr(value, "creator") else value)
