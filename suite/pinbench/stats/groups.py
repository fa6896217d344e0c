"""Which of many differences cause a gap, found by testing them in groups.

They are put in a line, on which each mixture has one more than the last, and the search for steps runs along it. The
difference at a step is then tried alone. If it does little alone, the line is searched again with it in every mixture,
and the steps that are found then are its partners.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from pinbench.stats.evidence import Evidence
from pinbench.stats.search import Proof, Step

Carried = frozenset[str]
"""A mixture, as the differences that it has from B."""


class Mixer(Protocol):
    def closure(self, carried: Carried) -> Carried:
        """With those that must move along."""

    def compare(self, a: Carried, b: Carried) -> Evidence | None:
        """None if one of them cannot be built or measured."""

    def steps(self, line: Sequence[Carried], ends: Evidence | None, proof: Proof) -> Sequence[Step]:
        """`ends` compares its first and last, where that has been done."""


@dataclass(frozen=True)
class Blame:
    before: Carried
    after: Carried
    """The smallest two mixtures that show it."""
    step: Step
    ends: Evidence | None = None
    """Of those two, unless they are the step's own."""
    partners: tuple[Carried, ...] = ()
    """It matters only with these, which matter only with it."""
    given: tuple[Carried, ...] = ()
    """It matters only with these, which matter by themselves."""
    weight: float = 1
    """Its ratio is against another mixture than its step's. The weighted ones of a step add up to that step."""

    @property
    def group(self) -> Carried:
        return self.after - self.before

    @property
    def log_ratio(self) -> float:
        return self.ends.estimate if self.ends else self.step.log_ratio


class GroupSearch:
    def __init__(self, mixer: Mixer) -> None:
        self._mixer = mixer
        self._closure = functools.cache(mixer.closure)
        self.compare = functools.cache(mixer.compare)

    def blames(self, items: Sequence[str], ends: Evidence | None, start: Carried = frozenset()) -> Iterator[Blame]:
        """Among the items, on top of those at the start."""
        return (blame for _, own in self._by_step(items, ends, start) for blame in own)

    def shared_out(self, items: Sequence[str], ends: Evidence | None) -> Iterator[Blame]:
        """The same, with a blame for each partner too."""
        for step, own in self._by_step(items, ends, Carried()):
            found = [each for blame in own for each in (blame, *self._of_partners(blame))]
            weight = step.log_ratio / sum(each.log_ratio for each in found)
            yield from (dataclasses.replace(each, weight=weight) for each in found)

    def without(self, items: Sequence[str], guilty: Carried) -> Carried:
        """B, with the guilty put back, and all that needs them. Empty if there is no such mixture."""
        rest = self._closure(Carried(each for each in items if self._closure(Carried([each])).isdisjoint(guilty)))
        return rest if rest.isdisjoint(guilty) else Carried()

    def _by_step(
        self, items: Sequence[str], ends: Evidence | None, start: Carried
    ) -> Iterator[tuple[Step, list[Blame]]]:
        # Whatever must move first has the smaller closure.
        groups = sorted((Carried([item]) for item in items), key=lambda group: len(self._closure(start | group)))
        found = self._along(self._line(start, groups), ends)
        for blame, line in found:
            yield blame.step, self._narrowed(blame, line, [each.group for each, _ in found])

    def _of_partners(self, blame: Blame) -> Iterator[Blame]:
        """Each whose going back, alone, is shown to undo the change."""
        for group in blame.partners:
            if _shows(ends := self.compare(blame.after - group, blame.after), blame.step.log_ratio, share=0):
                others = tuple(each for each in (blame.group, *blame.partners) if each != group)
                yield dataclasses.replace(blame, before=blame.after - group, ends=ends, partners=others)

    def _line(self, start: Carried, groups: Iterable[Carried]) -> list[Carried]:
        line = [start]
        for group in groups:
            line += [] if group <= line[-1] else [self._closure(line[-1] | group)]
        return line

    def _along(
        self, line: Sequence[Carried], ends: Evidence | None, longest: float = math.inf
    ) -> list[tuple[Blame, Sequence[Carried]]]:
        """Each with the line that leads up to it. A broken stretch under `longest` is tried in another order."""

        def proof(a: int, b: int, log_ratio: float) -> Evidence | None:
            alone = self.compare(*self._alone(line[0], line[b] - line[a]))
            return alone if _shows(alone, log_ratio) else None

        found: list[tuple[Blame, Sequence[Carried]]] = []
        for step in self._mixer.steps(line, ends, proof) if len(line) > 1 else ():
            stretch, leading = line[step.before : step.after + 1], line[: step.before + 1]
            is_worth_it = 2 < len(stretch) < longest and (other := self._reordered(stretch)) != list(stretch)
            inside = self._along(other, None, len(stretch)) if is_worth_it else []
            found += [(blame, [*leading, *own[1:]]) for blame, own in inside]
            found += [] if inside else [(Blame(stretch[0], stretch[-1], step), leading)]
        return found

    def _reordered(self, stretch: Sequence[Carried]) -> list[Carried]:
        """All mixtures inside it are broken. So its first difference needs its last, though neither says so."""
        groups = [after - before for before, after in itertools.pairwise(stretch)]
        tie = groups[0] | groups[-1]
        free = [group for group in groups[1:-1] if self._closure(stretch[0] | group).isdisjoint(tie)]
        return self._line(stretch[0], [*free, groups[-1], groups[0], *groups])

    def _alone(self, start: Carried, group: Carried) -> tuple[Carried, Carried]:
        after = self._closure(start | group)
        return after - group, after

    def _narrowed(self, blame: Blame, line: Sequence[Carried], known: Sequence[Carried]) -> list[Blame]:
        """With those that add to it, and do nothing without it."""
        group, size, partners, given = blame.group, blame.step.log_ratio, list[Carried](), list(blame.given)
        while True:
            before, after = self._alone(line[0].union(*partners, *given), group)
            alone = self.compare(before, after)
            narrow = Blame(before, after, blame.step, alone, tuple(partners), tuple(given))
            if _shows(alone, size):
                return [narrow]
            with_it = self._line(after, line) if alone and after != blame.after else []
            others = [(each, own) for each, own in self._along(with_it, None) if each.step.log_ratio * size > 0]
            new = [(each, own) for each, own in others if each.group not in known]
            if _shows(alone, size, share=0):
                adding = ((dataclasses.replace(each, given=(*given, group)), own) for each, own in new)
                return [narrow, *(found for each, own in adding for found in self._narrowed(each, own, known))]
            if not others:
                return [dataclasses.replace(blame, partners=tuple(partners), given=tuple(given))]
            (partners if new else given).extend(each.group for each, _ in new or others)


def _shows(evidence: Evidence | None, log_ratio: float, share: float = 0.5) -> bool:
    return evidence is not None and evidence.verdict in ("slower", "faster") and evidence.estimate / log_ratio > share
