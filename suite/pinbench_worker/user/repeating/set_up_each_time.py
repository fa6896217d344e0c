"""A benchmark with a `setup`, which runs before each sample and renews most of what a call changes."""

from typing import List, Optional

from pinbench_worker.user.repeating.places import REORDERED, SHRUNK, Place
from pinbench_worker.user.repeating.planning import plan_for
from pinbench_worker.user.repeating.rehearsal import (
    LOOPED_SECONDS,
    Plan,
    Rehearsal,
    has_compiler,
    is_initialisation,
    is_tool,
)
from pinbench_worker.user.repeating.used_input import calls_left
from pinbench_worker.user.repeating.watch import Watch

_COMPILING_SECONDS = 0.01
# asv loops a call for so long after each set-up. Samples here are shorter, and a set-up may take a second.
_ASV_SAMPLE_SECONDS = 0.01
# A set-up leaves the processor's caches cold, which alone slows a call by some microseconds.
_COLD_SECONDS, _COLD_SECONDS_IF_UNSEEN = 10e-6, 50e-6


def plan_with_set_up(rehearsal: Rehearsal, number: Optional[int]) -> Plan:
    """`number` is how many calls the benchmark asks for in a sample."""
    set_up, changed = rehearsal.step.set_up_again, rehearsal.changed
    is_used_up = any(
        place.effect == REORDERED or (place.effect == SHRUNK and not (number and calls_left(place) + 1 >= number))
        for place in changed
    )
    warm = None if number == 1 or is_used_up else _seconds_without_set_up(rehearsal)
    rehearsal.changed = _left_by_set_up(rehearsal)
    renewed = [place for place in changed if place not in rehearsal.changed]
    loops = 1 if warm is None else number
    if warm is not None and (
        warm < _ASV_SAMPLE_SECONDS or number or rehearsal.first_seconds > warm + _COMPILING_SECONDS
    ):
        fresh = min(rehearsal.step.rehearse().seconds, rehearsal.first_seconds)
        if not number and fresh > 2 * warm + _COMPILING_SECONDS and _compiles(renewed, warm):
            return Plan()  # with no more set-ups, since each would have it compile again
        least = 2 * warm + _COLD_SECONDS if renewed else 3 * warm + _COLD_SECONDS_IF_UNSEEN
        if fresh > least and rehearsal.seconds(set_up) > least:
            loops = 1
    rehearsal.before_call = set_up
    has_used_a_cache = any(cache.cache_info() != found for cache, found in rehearsal.watch.caches.items())
    if not (rehearsal.changed or has_used_a_cache or warm is None):
        needs_each = loops or (renewed and warm >= LOOPED_SECONDS)
        return Plan(set_up, loops, lasts_seconds=0 if needs_each else _ASV_SAMPLE_SECONDS)
    plan = plan_for(rehearsal)
    return Plan(lambda: (set_up(), plan.renew()), 1 if loops == 1 else plan.loops or loops)


def _seconds_without_set_up(rehearsal: Rehearsal) -> Optional[float]:
    try:
        return rehearsal.seconds()
    except Exception:  # it needs one before every call
        return None


def _left_by_set_up(rehearsal: Rehearsal) -> List[Place]:
    """Such as the globals of a module, and the caches of the project."""
    glances = [place.glance() for place in rehearsal.changed]
    rehearsal.step.set_up_again()
    rehearsal.watch.properties = [slot for slot in rehearsal.watch.properties if slot.is_like(slot.after)]
    if not rehearsal.changed:
        return []
    reached = Watch(rehearsal.step.function, copies=False).reached
    return [
        place
        for place, glance in zip(rehearsal.changed, glances)
        if place.is_like(glance) and (id(place.target) in reached or id(place.target) not in rehearsal.step.held)
    ]


def _compiles(renewed: List[Place], warm_seconds: float) -> bool:
    """And goes on to do work, where a call that has stored its answer does none."""
    made = [value for place in renewed if is_initialisation(place) for value in place.new_values()]
    if warm_seconds > _COLD_SECONDS_IF_UNSEEN:
        return bool(made) or has_compiler()
    return all(map(is_tool, made)) and (any(map(callable, made)) or has_compiler())
