"""From a rehearsal to what is done before each sample."""

from typing import Optional

from pinbench_worker.user.repeating import caches, used_input
from pinbench_worker.user.repeating.places import REORDERED, SHRUNK
from pinbench_worker.user.repeating.rehearsal import Plan, Rehearsal


def plan_for(rehearsal: Rehearsal) -> Plan:
    # With these, a second call might fail, or wait for ever.
    emptied = [place for place in rehearsal.changed if place.effect == SHRUNK and not used_input.calls_left(place)]
    plan = used_input.for_used(rehearsal, emptied)
    if plan:
        return plan
    rehearsal.call_again()
    used = [place for place in rehearsal.settled if place.effect in (SHRUNK, REORDERED) and place not in emptied]
    plan = (
        used_input.for_used(rehearsal, used)
        or used_input.for_draining(rehearsal)
        or _both(used_input.for_overwritten(rehearsal), caches.for_cached(rehearsal))
        or used_input.for_emptied_result(rehearsal)
        or Plan()
    )
    if not plan.sets_up:
        used_input.guard_generators(rehearsal, plan)
    return plan


def _both(one: Optional[Plan], other: Optional[Plan]) -> Optional[Plan]:
    if not (one and other):
        return one or other
    return Plan(lambda: (one.renew(), other.renew()), 1, one.sets_up or other.sets_up)
