"""One case's search among packages: the guilty ones, their releases, and those that had to move along with them."""

import dataclasses
import statistics
from collections.abc import Sequence

from pinbench.build.mixtures import OWN_CODE
from pinbench.commands.environments import MixtureLevel, PackageHistory
from pinbench.commands.level import Revision
from pinbench.commands.line_search import Finding, LineSearch
from pinbench.report.cells import some_of
from pinbench.stats.evidence import Evidence
from pinbench.stats.groups import Blame, Carried, GroupSearch
from pinbench.stats.search import BrokenError, OutOfTimeError, Proof, Step
from pinbench.system import progress

# A package that does nothing alone need not be cleared to the last percent.
_MOST_PAIRS_ALONE = 40
_PAIRS_TO_GLANCE, _SHARE_WORTH_A_SEARCH = 3, 0.25
_OVERLAPS = "It shows once the other culprits are put back, so putting back only those would not mend the change."
_NOT_ALONE = "It was confirmed with other packages at NEW's version too, and not alone."


class PackageSearch:
    def __init__(self, lines: LineSearch) -> None:
        self._lines, self._pool = lines, lines.pool
        self._searched: set[tuple[str, str]] = set()

    def between(self, old: Revision, new: Revision, ends: Evidence | None) -> tuple[list[Finding], list[Carried]]:
        """The packages, each over its whole upgrade. And the guilty groups that hold the project's own code."""
        return self._among(self._level(old, new), ends)

    def among_releases(self, finding: Finding) -> tuple[list[Finding], Finding]:
        history = finding.before.level
        assert isinstance(history, PackageHistory)
        if len(finding.candidates) == 1:
            found = [Finding(finding.before, finding.candidates, finding.step, notes=finding.notes)]
        else:
            found = self._lines.along(history.releases(), finding.ends)
        unfinished = finding.noting("The search has not narrowed these releases down.")
        return [_noting_withdrawn(history, each) for each in found], unfinished

    def among_companions(self, finding: Finding) -> list[Finding]:
        """A release that takes other packages along may be innocent, if their releases let them move without it."""
        history, ends = finding.before.level, (finding.before, finding.candidates[-1])
        if not isinstance(history, PackageHistory) or (keys := (ends[0].key, ends[1].key)) in self._searched:
            return []
        self._searched.add(keys)
        if not (companions := history.changing_companions(*ends)):
            return []
        level = self._level(*ends, outer=history.outer)
        everything = level.mixtures.keys
        if any(level.mixtures.closure(Carried([key])) != everything for key in everything):
            found = self._among(level, None)[0]
            # They may be tied though they do not say so, and then nothing was learned.
            if any((each.before.key, each.candidates[-1].key) != keys for each in found):
                return found
        for key in companions:
            other = self._history(level, Carried(), everything, key)
            found = self._lines.along(releases) if len(releases := other.releases()) > 2 else []
            if found and all(len(each.candidates) < len(releases) - 1 for each in found):
                return [_noting_withdrawn(other, each) for each in found]
        return []

    def _among(self, level: MixtureLevel, ends: Evidence | None) -> tuple[list[Finding], list[Carried]]:
        names, mixer = sorted(level.mixtures.keys), _Mixer(self._lines, level)
        progress.say(f"  {len(names)} differ: {some_of(_shown(names))}")
        search = GroupSearch(mixer)
        blames = list(search.shared_out(names, ends))
        gap, count, more = sum(each.log_ratio * each.weight for each in blames), len(blames), blames
        # Two packages may each be enough for the same slowdown, and the line shows only the first.
        while more and (rest := search.without(names, Carried().union(*(each.group for each in blames)))):
            is_worth_it = self._pool.session.request.thorough or mixer.glance(rest) / gap > _SHARE_WORTH_A_SEARCH
            more = (
                [dataclasses.replace(x, weight=0) for x in search.shared_out(sorted(rest), None)] if is_worth_it else []
            )
            blames = [*blames, *more]
        found = [
            self._finding(level, each, [_OVERLAPS] * (at >= count))
            for at, each in enumerate(blames)
            if OWN_CODE not in each.group
        ]
        return found, [each.group for each in blames if OWN_CODE in each.group]

    def _finding(self, level: MixtureLevel, blame: Blame, notes: Sequence[str]) -> Finding:
        packages, step, ends = level.mixtures.packages(blame.after), blame.step, blame.ends
        history = self._history(level, blame.before, blame.after, level.mixtures.lead(blame.group, packages))
        if ends and ends.interval:
            step = dataclasses.replace(step, log_ratio=ends.estimate, interval=ends.interval, pairs=len(ends.pairs))
        found = Finding(
            history.old,
            history.releases()[1:],
            step,
            weight=blame.weight,
            together_with=tuple(_shown([level.mixtures.lead(x, packages) for x in (*blame.partners, *blame.given)])),
            caveats=(*notes, *[_NOT_ALONE] * bool(blame.before and not ends)),
            is_whole_upgrade=True,
            ends=ends,
        )
        return self._lines.with_output_note(found)

    def _level(self, old: Revision, new: Revision, outer: MixtureLevel | None = None) -> MixtureLevel:
        return MixtureLevel((old, new), [self._pool.side(each).built for each in (old, new)], outer)

    def _history(self, level: MixtureLevel, before: Carried, after: Carried, key: str) -> PackageHistory:
        return PackageHistory(level, (before, after), key, self._pool.session.request, self._pool.wheel_of)


def _noting_withdrawn(history: PackageHistory, finding: Finding) -> Finding:
    if not (left_out := history.withdrawn(finding.before, finding.candidates[-1])):
        return finding
    were = "were" if len(left_out) > 1 else "was"
    return finding.noting(f"{' and '.join(left_out)} {were} withdrawn and left out, and may have the change already.")


def _shown(keys: Sequence[str]) -> list[str]:
    return [key.removeprefix("conda:").strip("()") for key in keys]


class _Mixer:
    def __init__(self, lines: LineSearch, level: MixtureLevel) -> None:
        self._lines, self._level = lines, level

    def closure(self, carried: Carried) -> Carried:
        return self._level.mixtures.closure(carried)

    def compare(self, a: Carried, b: Carried) -> Evidence | None:
        return self._lines.compare(self._level.point(a), self._level.point(b), _MOST_PAIRS_ALONE)

    def glance(self, carried: Carried) -> float:
        """Its log ratio over OLD, from too few pairs to prove it. Zero if it cannot be had."""
        ends = [self._level.point(each) for each in (Carried(), carried)]
        if self._lines.pool.session.is_out_of_time or self._lines.pool.visit(ends[1]).error:
            return 0
        line = self._lines.line(ends)
        try:
            return statistics.median(line.pair(0, 1, None).typical for _ in range(_PAIRS_TO_GLANCE))
        except (BrokenError, OutOfTimeError):
            return 0

    def steps(self, line: Sequence[Carried], ends: Evidence | None, proof: Proof) -> Sequence[Step]:
        def left(a: int, b: int) -> str:
            names = _shown(sorted(line[b] - line[a]))
            return f"{len(names)} package{'s' * (len(names) > 1)} left: {some_of(names)}"

        return self._lines.steps(list(map(self._level.point, line)), ends, proof, left)
