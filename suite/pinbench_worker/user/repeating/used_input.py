"""A call that sorts, drains or overwrites its input leaves the next one other work. Each must get it as it was."""

import collections
import itertools
import math
from typing import List, Optional, Sequence

from pinbench_worker.user.outline import Part, outline
from pinbench_worker.user.repeating.places import ENDLESS, OVERWRITTEN, REORDERED, SHRUNK, Items, Place, Slot, Source
from pinbench_worker.user.repeating.rehearsal import (
    LOOPED_SECONDS,
    Plan,
    Rehearsal,
    is_counter,
    is_initialisation,
    restoring,
)
from pinbench_worker.user.repeating.watch import Watch
from pinbench_worker.work import Failure

# No process measures a case for so long, and with so many calls.
_ENOUGH_SECONDS, _ENOUGH_CALLS = 60, 30
_FEWEST_CALLS = 8
_DEARER, _DEARER_AFTER_SET_UP, _FAR_DEARER = 1.25, 1.5, 10
_NOISE_SECONDS = 2e-6


def calls_left(place: Place) -> int:
    return place.size_after // (place.size_before - place.size_after) if place.size_after != ENDLESS else ENDLESS


def for_used(rehearsal: Rehearsal, used: Sequence[Place]) -> Optional[Plan]:
    """For input that is plainly gone, or in another order. None if that was a part of initialising."""
    if not used:
        return None
    # What goes with it is put back too, such as the set of the nodes that a search has visited.
    restored = [each for each in rehearsal.changed if each in used or not (is_initialisation(each) or is_counter(each))]
    if all(place.can_be_restored for place in restored):
        return Plan(restoring(restored), 1) if rehearsal.redoes(restored, used) else None
    if any(map(is_initialisation, rehearsal.changed)) and _goes_on_working(rehearsal):
        return None
    return setting_up(rehearsal, used)


def for_overwritten(rehearsal: Rehearsal) -> Optional[Plan]:
    """It may be an output buffer. Putting that back does no harm, unless the call is short or the set-up is needed."""
    written = [place for place in rehearsal.settled if place.effect == OVERWRITTEN]
    if not written:
        return None
    if not all(place.can_be_restored for place in written):
        # A blank one is fresh memory, which is dearer to write to for that alone.
        factor = _FAR_DEARER if all(place.was_blank() for place in written) else _DEARER_AFTER_SET_UP
        warm = rehearsal.warm_seconds()
        if rehearsal.has_initialised() or rehearsal.first_seconds < factor * warm:
            return None
        is_dearer = rehearsal.seconds(rehearsal.step.set_up_again) > factor * warm + LOOPED_SECONDS / 10
        return setting_up(rehearsal, written) if is_dearer else None
    restore = restoring(written)
    if any(map(is_initialisation, rehearsal.changed)) and not rehearsal.redoes(written, written):
        return None
    if rehearsal.warm_seconds() < LOOPED_SECONDS or all(place.was_blank() for place in written):
        if rehearsal.first_seconds < _DEARER * rehearsal.warm_seconds():
            return None
        states = [place.read() for place in written]

        def use_up() -> None:
            for place, state in zip(written, states):
                place.write(state)

        used = rehearsal.seconds(use_up)
        if rehearsal.seconds(restore) < _DEARER * min(used, 2 * rehearsal.warm_seconds()) + _NOISE_SECONDS:
            return None
    return Plan(restore, 1)


def for_draining(rehearsal: Rehearsal) -> Optional[Plan]:
    """Each call takes a little. Unless the callable refills it, it is renewed before it runs out."""
    draining = [place for place in rehearsal.changed if place.effect == SHRUNK and place.size() < place.size_after]
    if not draining:
        return None
    first, seconds = min(draining, key=calls_left), rehearsal.second.seconds
    calls = calls_left(first)
    if calls > _ENOUGH_CALLS and calls * seconds > _ENOUGH_SECONDS:
        return None
    if not first.trail.is_queue and _outlasts(rehearsal, first):
        return None
    plan = for_used(rehearsal, draining)
    if plan and calls >= _FEWEST_CALLS:
        plan.loops = min(calls // 4, math.ceil(LOOPED_SECONDS / seconds))
        if plan.sets_up:
            # Seldom, and followed by the call that may compile.
            renew, step, samples = plan.renew, rehearsal.step, itertools.cycle(range(calls // 2 // plan.loops))
            next(samples)

            def renew_now_and_then() -> None:
                if not next(samples):
                    renew()
                    step.rehearse()

            plan.renew = renew_now_and_then
    return plan


def for_emptied_result(rehearsal: Rehearsal) -> Optional[Plan]:
    """Input that cannot be seen, as in a database, shows in a first answer that no later call gives."""
    if _is_empty(rehearsal.outline[""]) or rehearsal.first_seconds < 2 * rehearsal.second.seconds:
        return None
    if not (_is_empty(outline(rehearsal.second.result)[""]) and _is_empty(outline(rehearsal.call().result)[""])):
        return None
    warm = rehearsal.warm_seconds()
    if rehearsal.first_seconds < _FAR_DEARER * warm + LOOPED_SECONDS:
        return None
    fresh = rehearsal.call(rehearsal.step.set_up_again)
    is_used_up = not _is_empty(outline(fresh.result)[""]) and fresh.seconds > _FAR_DEARER * warm
    return Plan(rehearsal.step.set_up_again, 1, sets_up=True) if is_used_up else None


def setting_up(rehearsal: Rehearsal, used: Sequence[Place]) -> Plan:
    """For what cannot be put back. The set-up must be seen to make it anew."""
    step = rehearsal.step
    step.set_up_again()
    watch = Watch(step.function, copies=False)
    with watch.following():
        step.rehearse()
    lost = [place for place in used if not place.can_be_restored and id(place.target) in watch.reached]
    renewed = {place.trail.label for place in watch.changed()}
    for place in lost:
        if place.trail.label not in renewed:
            raise Failure(
                "A call {} `{}`, so later calls would not do the same work, and the set-up does not make it anew. "
                "Create it in the set-up, and not at the top of a module.".format(
                    _VERBS[place.effect], place.trail.label
                )
            )
    restore = restoring([place for place in used if place.can_be_restored and id(place.target) in watch.reached])

    def renew() -> None:
        restore()
        step.set_up_again()

    return Plan(renew, 1, sets_up=True)


def guard_generators(rehearsal: Rehearsal, plan: Plan) -> None:
    """How long one lasts cannot be known, and a callable may go on quietly with nothing left to do."""
    step, seconds = rehearsal.step, rehearsal.second.seconds
    sources: List[Place] = [
        place for place in rehearsal.watch.places if isinstance(place, Source) and place.size_before == ENDLESS
    ]

    def check() -> None:
        for source in [each for each in sources if not each.size()]:
            sources.remove(source)
            is_idle = min(step.rehearse().seconds for _ in range(3)) < seconds / 4 - _NOISE_SECONDS
            if is_idle and id(source.target) in Watch(step.function, copies=False).reached:
                raise Failure(
                    "The generator `{}` ran out, and later calls had nothing to do. Make it endless, as with "
                    "itertools.cycle, or consume all of it in each call.".format(source.trail.label)
                )

    plan.check = check


_VERBS = collections.defaultdict(lambda: "changes", {SHRUNK: "uses up", REORDERED: "reorders"})


def _goes_on_working(rehearsal: Rehearsal) -> bool:
    try:
        return rehearsal.call().seconds > LOOPED_SECONDS / 10
    except Exception:  # it has nothing left to work on
        return False


def _outlasts(rehearsal: Rehearsal, place: Place) -> bool:
    """Whether the callable refills it, which is then a part of the work."""
    holders = Watch(rehearsal.step.function, copies=False).places
    if isinstance(place, Items):
        place.write(())
    elif isinstance(place, Slot):
        place.write((place.glance()[:0],) if hasattr(place.glance(), "__getitem__") else (type(place.glance())(),))
    elif hasattr(place.target, "seek"):
        place.target.seek(0, 2)
    elif isinstance(place, Source):
        collections.deque(place.target, maxlen=0)
    elif isinstance(place.target, (dict, bytearray)):
        place.target.clear()
    else:
        return False
    try:
        rehearsal.call()
    except Exception:  # as an empty heap does
        return False
    rebound = (part for each in holders for part in each.changed_parts() if isinstance(part, Slot))
    return place.size() > 0 or any(slot.before is place.target for slot in rebound)


def _is_empty(part: Part) -> bool:
    return bool(part["kind"] == "nothing" or part.get("size") == 0 or part.get("values") == [0])
