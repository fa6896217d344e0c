"""Sharing the gap between A and B out among their differences.

Those that matter are found by testing groups. All the others are then carried together, and cleared at once.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pinbench.stats.evidence import Evidence
from pinbench.stats.groups import Carried, GroupSearch
from pinbench.stats.sequence import Verdict


@dataclass(frozen=True)
class Effect:
    factors: tuple[str, ...]
    given: tuple[str, ...] = ()
    verdict: Verdict | None = None
    """None if it could not be tested."""
    log_ratio: float | None = None
    interval: tuple[float, float] | None = None

    @property
    def matters(self) -> bool:
        return self.verdict in ("slower", "faster")


def most_effects(factors: int) -> int:
    """Which is how many share the error rate."""
    return factors + 2


def attribute(factors: Sequence[str], search: GroupSearch, ends: Evidence | None) -> Iterator[Effect]:
    """`ends` compares A with B, where that has been done."""
    nothing, everything = Carried(), Carried(factors)

    def effect(before: Carried, after: Carried) -> Effect:
        named = [tuple(each for each in factors if each in chosen) for chosen in (after - before, before)]
        if not (
            evidence := ends if ends and (before, after) == (nothing, everything) else search.compare(before, after)
        ):
            return Effect(named[0], named[1])
        return Effect(named[0], named[1], evidence.verdict, evidence.estimate, evidence.interval)

    def among(rest: Carried, start: Carried, evidence: Evidence | None) -> Iterator[Effect]:
        for blame in search.blames([each for each in factors if each in rest], evidence, start):
            yield effect(blame.before.difference(*blame.partners), blame.after)

    found: list[Effect] = []
    guilty, others = nothing, effect(nothing, everything)
    # Carried from A, so that one which repeats another's effect is found too.
    while others.matters:
        count, rest = len(found), everything - guilty
        for each in among(rest, nothing, ends if ends and not guilty else search.compare(nothing, rest)):
            found.append(each)
            yield each
        guilty = Carried(name for each in found for name in each.factors)
        if len(found) == count or guilty == everything:
            break
        others = effect(nothing, everything - guilty)
    if len(found) > 1:
        excess = list(_beyond_their_own(effect(nothing, guilty), found))
        found += excess
        yield from excess
    if guilty == everything:
        return
    whole = effect(nothing, everything)
    is_left = abs((whole.log_ratio or 0) - total(found)) > margin([whole, *found]) if guilty else False
    # The others may matter only on top of those that were found.
    if is_left and (on_top := effect(guilty, everything)).matters:
        yield from list(among(everything - guilty, guilty, search.compare(guilty, everything))) or [on_top]
    else:
        yield others


def _beyond_their_own(together: Effect, parts: Sequence[Effect]) -> Iterator[Effect]:
    """If A alone costs 20%, B alone 20%, and both together 20%, they overlap."""
    if together.log_ratio is None or not together.interval:
        return
    excess = together.log_ratio - total(parts)
    reach = margin([together, *parts])
    if abs(excess) > reach:
        verdict: Verdict = "slower" if excess > 0 else "faster"
        yield Effect(together.factors, together.factors, verdict, excess, (excess - reach, excess + reach))


def total(effects: Sequence[Effect]) -> float:
    return sum(effect.log_ratio or 0 for effect in effects)


def margin(effects: Sequence[Effect]) -> float:
    """How far their total can be off, if every interval holds."""
    return math.fsum(
        max(effect.log_ratio - effect.interval[0], effect.interval[1] - effect.log_ratio)
        for effect in effects
        if effect.interval and effect.log_ratio is not None
    )
