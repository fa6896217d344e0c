"""A call that finds its answer in a cache does none of the work, so the cache is cleared before each sample.

What a first call compiles, loads or builds for the later ones to work with is left alone.
"""

import contextlib
import gc
import itertools
import timeit
from typing import Any, List, Optional, Sequence

from pinbench_worker.user.repeating.places import ATOMS, COLLECTIONS, GROWN, STORED, Entries, Place, alike, is_array
from pinbench_worker.user.repeating.rehearsal import Plan, Rehearsal, is_counter, is_tool, restoring
from pinbench_worker.user.repeating.used_input import setting_up

# A call that takes no longer does little but look its answers up.
_IDLE_SECONDS, _LOOKUP_SECONDS = 15e-6, 1.5e-6
# Those hold where an empty call takes this long, and grow on a slower machine or Python.
_EMPTY_CALL_SECONDS = 60e-9
# A longer call that returns a stored list or array may well be filling it.
_UNFILLED_SECONDS = 0.0003
_ALONE_SECONDS = 0.0001
_MANY_ANSWERS, _SOME = 16, 500
_DEARER = 2


class Memo:
    """A cache of functools's, or a place that the first call filled."""

    def __init__(self, values: Sequence[Any], answers: float, place: Optional[Place] = None, cache: Any = None) -> None:
        self.values, self.answers, self.place, self.cache = values, answers, place, cache
        self.is_keyed = False
        self.is_data = not all(map(is_tool, values))
        self.label = place.trail.label if place else getattr(cache, "__qualname__", "a function")


def for_cached(rehearsal: Rehearsal) -> Optional[Plan]:
    result, memos = rehearsal.second.result, _memos(rehearsal)
    returned = [memo for memo in memos if _is_among(result, memo.values)]
    data = [memo for memo in memos if memo.is_data]
    if not (data or returned):
        return _for_filling(rehearsal)
    warm = rehearsal.warm_seconds()
    slowness = max(1.0, min(timeit.repeat(lambda: None, repeat=5, number=100)) / 100 / _EMPTY_CALL_SECONDS)
    is_idle = warm < slowness * (_IDLE_SECONDS + _LOOKUP_SECONDS * sum(memo.answers for memo in data))
    may_save = rehearsal.first_seconds > _DEARER * warm or is_idle
    for memo in memos:
        if may_save or memo in returned or memo.answers >= _MANY_ANSWERS:
            memo.is_keyed = _is_keyed(rehearsal, memo)
    keyed = [memo for memo in data if memo.is_keyed]
    # These do not depend on a clock, so that every process of both sides chooses alike.
    sure = [memo for memo in returned if memo.is_keyed or memo.cache]
    sure += [memo for memo in keyed if memo.answers >= _MANY_ANSWERS and not any(map(is_tool, memo.values))]
    if sure:
        return _clearing(rehearsal, sure)
    is_filled = warm > _UNFILLED_SECONDS and (isinstance(result, (list, dict, set, bytearray)) or is_array(result))
    likely = [memo for memo in returned if not (is_filled and any(result is value for value in memo.values))]
    likely += [memo for memo in data if is_idle and (memo.is_keyed or _may_give(memo, result))]
    # A long call that gives one entry of a table has worked with the table.
    likely = [memo for memo in likely if warm < _UNFILLED_SECONDS or memo.is_keyed or memo.answers < _MANY_ANSWERS]
    plan = _if_dearer(rehearsal, likely) if likely and may_save else None
    if not plan and keyed and may_save:
        _note_saving(rehearsal, keyed)
    return plan or _for_filling(rehearsal)


def _memos(rehearsal: Rehearsal) -> List[Memo]:
    memos = [
        Memo(_stored_in(cache), hits, cache=cache)
        for cache, (hits, misses) in rehearsal.second_counts.items()
        if hits and not misses
    ]
    warmed = [slot for slot in rehearsal.watch.properties if slot.name in rehearsal.watch.names_used]
    for place in [each for each in rehearsal.settled if each.effect in (GROWN, STORED)] + warmed:
        if not is_counter(place):
            added = place.size_after - place.size_before if place.effect == GROWN else 1
            memos.append(Memo(place.new_values(), added * place.trail.stands_for, place))
    return memos


def _stored_in(cache: Any) -> List[Any]:
    """It has no way to list its results but the one that the garbage collector uses."""
    held = [each for each in gc.get_referents(cache) if each is not cache.__dict__ and each is not cache.__wrapped__]
    table = [each for each in held if type(each) is dict and len(each) == cache.cache_info().currsize][-1:]
    if cache.cache_info().maxsize is None:
        return list(itertools.islice(table[0].values(), max(0, len(table[0]) - _SOME), None)) if table else []
    others = {id(each) for each in (*table, *(table[0] if table else ()))}
    return [each for each in held[-3 * _SOME :] if id(each) not in others and type(each) not in (type, object)]


def _is_among(result: Any, values: Sequence[Any], depth: int = 1) -> bool:
    """Whether the result is one of the values, a copy of one, or made up of them."""
    if result is None or type(result) is bool or (type(result) is int and abs(result) <= 256):
        return False  # these turn up anywhere
    if any(result is value for value in values) or any(alike(result, value) for value in values[-_MANY_ANSWERS:]):
        return True
    if not (depth and isinstance(result, (list, tuple, dict)) and result):
        return False
    parts = list(result.values() if isinstance(result, dict) else result)[-4:]
    return all(_is_among(part, values, depth - 1) for part in parts)


def _is_keyed(rehearsal: Rehearsal, memo: Memo) -> bool:
    """Whether it holds an answer for each input, and so puts back one that is taken out. A table does not."""
    if memo.place is None:
        code = getattr(memo.cache.__wrapped__, "__code__", None)
        return code is None or bool(code.co_argcount + code.co_kwonlyargcount or code.co_flags & 0x0C)
    table = memo.place.target
    if memo.place.effect != GROWN or not (isinstance(memo.place, Entries) or isinstance(table, set)):
        return False
    is_set = isinstance(table, set)
    key = memo.values[0] if is_set else list(table)[-1]
    if (
        type(key) is str
        and memo.answers == 1
        and key.isidentifier()
        and not _is_among(rehearsal.second.result, memo.values)
    ):
        return False  # an attribute in all but name
    value = table.discard(key) if is_set else table.pop(key)
    with contextlib.suppress(Exception):  # a table misses it
        rehearsal.call()
    if key in table:
        return True
    table.add(key) if is_set else table.__setitem__(key, value)
    return False


def _may_give(memo: Memo, result: Any) -> bool:
    """Whether so short a call may only be reading it out, and not using it as an index or as weights."""
    value = memo.values[-1]
    is_counted = isinstance(value, COLLECTIONS) and type(result) is int and result == len(value)
    return result is None or type(value) in ATOMS or is_counted


def _if_dearer(rehearsal: Rehearsal, memos: Sequence[Memo]) -> Optional[Plan]:
    places = list({id(memo.place): memo.place for memo in memos if memo.place}.values())
    least = _DEARER * rehearsal.warm_seconds() + _IDLE_SECONDS
    if not all(place.can_be_restored for place in places):
        is_dearer = rehearsal.first_seconds > least and rehearsal.seconds(rehearsal.step.set_up_again) > least
        return setting_up(rehearsal, places) if is_dearer else None
    if places and not rehearsal.redoes(places, places):
        # A flag says that the answer is there.
        places = [place for place in rehearsal.settled if place.can_be_restored]
        if rehearsal.warm_seconds() > _UNFILLED_SECONDS or not rehearsal.redoes(places, places):
            return None
    plan = _clearing(rehearsal, memos, places)
    return plan if rehearsal.seconds(plan.renew) > least else None


def _clearing(rehearsal: Rehearsal, memos: Sequence[Memo], flags: Sequence[Place] = ()) -> Plan:
    """With the caches behind them, which a call reaches only when they are empty."""
    places = [*flags, *(memo.place for memo in memos if memo.place)]
    caches = [memo.cache for memo in memos if memo.cache]
    if not all(place.can_be_restored for place in places):
        return setting_up(rehearsal, places)
    for place in rehearsal.settled:
        is_behind = place.effect == GROWN and place not in places and not all(map(is_tool, place.new_values()))
        if is_behind and place.can_be_restored:
            restoring((), caches)()
            places += [place] if rehearsal.redoes([*places, place], [place]) else []
    for _layer in range(3):
        before = {cache: cache.cache_info().hits for cache in rehearsal.watch.caches}
        with rehearsal.watch.following():
            rehearsal.call(restoring(places, caches))
        behind = [
            cache
            for cache, found in rehearsal.watch.caches.items()
            if cache not in caches and cache.cache_info().hits > before.get(cache, found.hits)
            if _is_keyed(rehearsal, Memo((), 1, cache=cache)) and not all(map(is_tool, _stored_in(cache)))
        ]
        if not behind:
            break
        caches += behind
    return Plan(restoring(places, caches), 1)


def _for_filling(rehearsal: Rehearsal) -> Optional[Plan]:
    """Each call has another input, and once those come round again every answer is there."""
    result = rehearsal.second.result
    missed = [cache for cache, (_, misses) in rehearsal.second_counts.items() if misses]
    caches = [cache for cache in missed if not all(map(is_tool, _stored_in(cache)))]
    tables = [place for place in rehearsal.changed if isinstance(place, Entries) and place not in rehearsal.settled]
    places = [
        each
        for each in tables
        if each.effect == GROWN and each.can_be_restored and _is_among(result, each.new_values())
    ]
    if not (places or caches):
        return None
    return Plan(restoring(places, caches), 1 if rehearsal.second.seconds > _ALONE_SECONDS else None)


def _note_saving(rehearsal: Rehearsal, memos: Sequence[Memo]) -> None:
    """The call has other work to do. Whether the other side saves as much is for the host to see."""
    places = [memo.place for memo in memos if memo.place and memo.place.can_be_restored]
    cold = rehearsal.seconds(restoring(places, [memo.cache for memo in memos if memo.cache]))
    rehearsal.cached_share = max(0.0, 1 - rehearsal.warm_seconds() / cold)
    if cold > _DEARER * rehearsal.warm_seconds():
        rehearsal.warnings.append(
            "What the first call left in `{}` is taken as set-up, and is not timed. To time it, clear it in the "
            "callable.".format(memos[0].label)
        )
