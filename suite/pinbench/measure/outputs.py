"""Whether two sides returned the same thing. A side that does less of the work is not faster at it."""

import math
import statistics
from collections.abc import Callable, Sequence
from typing import TypeVar

from pinbench.results.run import OutputPart, Replicate

# How far rounding may move a figure: as a share of the largest one, and outright, for figures that should be zero.
_ROUNDING = {"exact": (1e-3, 0.0), "full": (0.02, 1e-5), "half": (0.1, 1e-2)}
# Threads that add in another order move a figure by less than this. Clocks and unseeded numbers move it by more.
_REPEATABLE = 1e-5
# Rounding may tip a few of an array's values over an edge, as in an argmax.
_STRAY_SHARE = 1 / 8
# Sizes that chance or rounding decides differ only if the smaller is below this share of the larger.
_FAR_SMALLER = 0.75
_MOST_OF_THE_WORK, _LITTLE_OF_THE_WORK = 0.5, 0.1
_FAR_DEARER = 1.5
_CURE = "Fix the side that is wrong, or have the timed callable return only what both must agree on."

Item = TypeVar("Item")
Parts = Sequence[OutputPart]
Figures = Sequence[float | None]


def output_difference(a: Sequence[Replicate], b: Sequence[Replicate]) -> str | None:
    """A sentence that names the difference and the cure. What differs among one side's processes is chance."""
    if not (a and b):
        return None
    outlined = all(each.returned for each in (*a, *b))
    found = _in_outlines(a, b) if outlined else _in_figures(a, b)
    return f"The outputs differ: {found}. {_CURE}" if found else _in_caching(a, b)


def _in_caching(a: Sequence[Replicate], b: Sequence[Replicate]) -> str | None:
    for name, one, other in (("A", a, b), ("B", b, a)):
        saved, saved_by_other = (statistics.median(each.cached_share or 0 for each in side) for side in (one, other))
        if saved > _MOST_OF_THE_WORK and saved_by_other < _LITTLE_OF_THE_WORK and all(each.returned for each in other):
            return (
                f"{name} finds {saved:.0%} of its work done in a cache that its first call filled, and the other side "
                "does not. Clear that cache in the timed callable, or fill it in the set-up."
            )
    quick, slow = sorted(([_seconds_saved(each) for each in side] for side in (a, b)), key=statistics.median)
    is_apart = min(len(a), len(b)) > 2 and min(slow) > max(quick) > 0
    if is_apart and (ratio := statistics.median(slow) / (statistics.median(quick) or max(quick))) > _FAR_DEARER:
        return (
            f"Both sides find work done in a cache that their first call filled, and that work takes one of them "
            f"{ratio:.1f} times as long. Clear that cache in the timed callable, or call the function in the set-up."
        )
    return None


def _seconds_saved(replicate: Replicate) -> float:
    share = replicate.cached_share or 0
    return replicate.seconds * share / (1 - share)


def _in_outlines(a: Sequence[Replicate], b: Sequence[Replicate]) -> str | None:
    for path in a[0].returned:
        if all(path in each.returned for each in (*a, *b)):
            one, other = ([each.returned[path] for each in side] for side in (a, b))
            if found := _in_kind(one, other) or _in_size(one, other) or _in_content(one, other):
                return f"in the part {path}, {found}" if path else found
    return None


def _in_kind(a: Parts, b: Parts) -> str | None:
    if _always_against_never(a, b, lambda part: part.kind == "nothing" or part.size == 0):
        return _both(a, b)
    if _always_against_never(a, b, lambda part: bool(part.missing)):
        return f"{'A' if a[0].missing else 'B'} returns NaN or infinity, and the other side does not"
    kinds = {a[0].kind, b[0].kind}
    # An object may wrap anything, and an array may stand for a list of rows.
    alike = "object" in kinds or kinds == {"rows", "numbers"} or {a[0].size, b[0].size} <= {None, 0}
    return _both(a, b) if len(kinds) > 1 and not alike and _repeats(a, b, lambda part: part.kind) else None


def _in_size(a: Parts, b: Parts) -> str | None:
    if len({part.kind for part in (*a, *b)}) > 1 or any(part.size is None for part in (*a, *b)):
        return None
    small, large = sorted(sorted(part.size or 0 for part in side) for side in (a, b))
    is_rounded_text = a[0].kind == "text" and any(part.precision != "exact" for part in (*a, *b))
    if _repeats(a, b, lambda part: part.size) and not is_rounded_text:
        return _both(a, b) if small[0] != large[0] else None
    spread = max(small[-1] - small[0], large[-1] - large[0])
    is_plain = small[-1] < _FAR_SMALLER * large[0] and large[0] - small[-1] > 3 * spread
    return _both(a, b) if is_plain and min(len(a), len(b)) > 2 else None


def _in_content(a: Parts, b: Parts) -> str | None:
    one, other = a[0], b[0]
    if len({part.kind for part in (*a, *b)}) > 1:
        return None
    if one.digest and other.digest and one.digest != other.digest and _repeats(a, b, lambda part: part.digest):
        return f"A returns {_described(one)}, and B as much with other content"
    share, floor = max(_ROUNDING[part.precision] for part in (one, other))
    values = [[part.values for part in side] for side in (a, b)]
    magnitudes = [[[part.magnitude] for part in side] for side in (a, b)]
    if _figures_differ(values[0], values[1], share, floor) or _figures_differ(
        magnitudes[0], magnitudes[1], share, floor
    ):
        return _both(a, b) if one.size == 1 else f"A returns {_described(one)}, and B as many with other values"
    is_zero = _always_against_never(a, b, lambda part: part.magnitude == 0)
    if is_zero and min(len(a), len(b)) > 2 and sum((part.magnitude or 0) > floor for part in (*a, *b)) > 2:
        return f"{'A' if one.magnitude == 0 else 'B'} returns only zeros, and the other side does not"
    return None


def _in_figures(a: Sequence[Replicate], b: Sequence[Replicate]) -> str | None:
    """A stored result may have `output` alone: a number, or a size and then some values."""
    one, other = ([each.output or [] for each in side] for side in (a, b))
    if _always_against_never(one, other, bool):
        return f"{'B' if one[0] else 'A'} returns nothing that holds a number, and the other side does"
    if _figures_differ([each[:1] for each in one], [each[:1] for each in other], *_ROUNDING["full"]):
        return f"A returns a value or a size of {_figure(one[0][0])}, and B of {_figure(other[0][0])}"
    if _figures_differ([each[1:] for each in one], [each[1:] for each in other], *_ROUNDING["half"]):
        return "A and B return other values"
    return None


def _figures_differ(a: Sequence[Figures], b: Sequence[Figures], share: float, floor: float) -> bool:
    if len({len(each) for each in (*a, *b)}) > 1:
        return False
    is_repeatable = all(
        len(side) > 1 and not any(_apart(side[0], each, _REPEATABLE, 0) for each in side) for side in (a, b)
    )
    return is_repeatable and _apart(a[0], b[0], share, floor) > int(_STRAY_SHARE * len(a[0]))


def _apart(a: Figures, b: Figures, share: float, floor: float) -> int:
    """How many of the figures are."""
    allowed = max(floor, share * max((abs(value) for value in (*a, *b) if value is not None), default=0))
    return sum(
        one != other if one is None or other is None else not math.isclose(one, other, abs_tol=allowed)
        for one, other in zip(a, b, strict=True)
    )


def _repeats(a: Parts, b: Parts, fact: Callable[[OutputPart], object]) -> bool:
    return all(len(side) > 1 and len(set(map(fact, side))) == 1 for side in (a, b))


def _always_against_never(a: Sequence[Item], b: Sequence[Item], holds: Callable[[Item], bool]) -> bool:
    return {frozenset(map(holds, side)) for side in (a, b)} == {frozenset([True]), frozenset([False])}


def _both(a: Parts, b: Parts) -> str:
    return f"A returns {_described(a[0])}, and B {_described(b[0])}"


def _described(part: OutputPart) -> str:
    if part.size is None:
        return "None" if part.kind == "nothing" else "an object"
    if part.kind == "numbers" and len(part.values) == part.size == 1:
        return _figure(part.values[0])
    nouns = {"numbers": "an array or list", "text": "a text", "rows": "a sequence", "object": "an object"}
    return f"{nouns.get(part.kind, f'a {part.kind}')} of size {part.size:,}"


def _figure(value: float | None) -> str:
    return "NaN" if value is None else f"{value:,.12g}"
