"""Which of the differences between A and B cause their gap.

Each is carried to A alone. Those that matter are then carried together, and the result is compared with B. If a gap is
left, the others are dropped one at a time for as long as B is still reached, and the rest matter only together.
"""

import functools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass

from pinbench.stats.evidence import Evidence
from pinbench.stats.sequence import Verdict

Carried = frozenset[Hashable]
Compare = Callable[[Carried, Carried], Evidence]


class UntestableError(Exception):
    """A mixture of the two sides cannot be built or measured."""


@dataclass(frozen=True)
class Effect:
    factors: tuple[Hashable, ...]
    given: tuple[Hashable, ...] = ()
    verdict: Verdict | None = None
    """None if it could not be tested."""
    log_ratio: float | None = None
    interval: tuple[float, float] | None = None
    reason: str | None = None

    @property
    def matters(self) -> bool:
        return self.verdict in ("slower", "faster")


def comparisons_needed(factors: int) -> int:
    """At most, which is how many share the error rate."""
    return 2 * factors + 3


def attribute(factors: Sequence[Hashable], compare: Compare) -> Iterator[Effect]:
    """`compare` measures two mixtures, each given as the factors that it has from B."""
    measure = functools.partial(_effect, factors, functools.cache(compare))
    nothing, everything = Carried(), Carried(factors)
    alone = []
    for factor in factors:
        alone.append(measure(nothing, Carried([factor])))
        yield alone[-1]
    found = Carried(effect.factors[0] for effect in alone if effect.matters)
    if len(found) > 1:
        yield from _beyond_their_own(measure(nothing, found), [effect for effect in alone if effect.matters])
    if found == everything or len(factors) == 1:
        return
    rest = measure(found, everything)
    if not rest.matters:
        yield from [rest] if rest.verdict != "same" else []
        return
    needed = everything
    for factor in (each for each in factors if each not in found):
        if needed - {factor} != found and measure(needed - {factor}, everything).verdict == "same":
            needed -= {factor}
    yield measure(found, needed)


def _effect(order: Sequence[Hashable], compare: Compare, before: Carried, after: Carried) -> Effect:
    named = [tuple(each for each in order if each in chosen) for chosen in (after - before, before)]
    try:
        evidence = compare(before, after)
    except UntestableError as error:
        return Effect(named[0], named[1], reason=str(error))
    return Effect(named[0], named[1], evidence.verdict, evidence.estimate, evidence.interval)


def _beyond_their_own(together: Effect, parts: Sequence[Effect]) -> Iterator[Effect]:
    """Two that each cause the same slowdown do not cause it twice."""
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
