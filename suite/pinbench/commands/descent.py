"""Following blame down: from an environment or a commit to a package, its release, its commit, and a submodule's."""

import dataclasses
import math
from collections.abc import Iterator, Sequence

from pinbench.build.mixtures import OWN_CODE, differing, packages_of
from pinbench.build.sources.commits import CommitTree
from pinbench.build.sources.repository import UnreachableError
from pinbench.commands.environments import MixtureLevel, PackageHistory
from pinbench.commands.level import Revision, SubmoduleCommits
from pinbench.commands.line_search import Finding, LineSearch, allowance, total
from pinbench.report.cells import some_of
from pinbench.stats.evidence import Evidence
from pinbench.stats.groups import Blame, Carried, GroupSearch
from pinbench.stats.search import Proof, Step, why_undecided
from pinbench.system import progress
from pinbench.system.errors import BuildError, TransientBuildError, UsageError

# A package that does nothing alone need not be cleared to the last percent.
_MOST_PAIRS_ALONE = 40
# Of a commit's change, which its parts need not account for.
_SMALL_SHARE = 0.1
_CLEARED = "Its dependencies change too, but the search among them blames its own code."


class Descent:
    def __init__(self, lines: LineSearch) -> None:
        self._lines, self._pool = lines, lines.pool

    def below(self, finding: Finding) -> tuple[list[Finding], Finding]:
        """What is to blame one level down, if anything. And the finding again, with why the search ends at it."""
        if finding.is_whole_upgrade:
            return self._among_releases(finding)
        if not finding.before.is_commit:
            return self._in_source(finding)
        found, finding = self._in_dependencies(finding)
        inside, finding = self._in_submodules(finding)
        found += inside
        gap, left = finding.step.log_ratio, finding.step.log_ratio - total(found)
        noise = max(math.log1p(self._lines.threshold), _SMALL_SHARE * abs(gap)) + allowance(
            found, finding.step.interval
        )
        if found and abs(left) > noise:
            note = f"What it moves is {self._lines.in_words(total(found))}, and is listed apart. The rest is its own."
            found.append(dataclasses.replace(finding.noting(note), weight=finding.weight * left / gap))
        return found, finding

    def among_packages(self, old: Revision, new: Revision, ends: Evidence | None) -> Iterator[Finding | None]:
        """Each between the package's two versions. None stands for the project's own code."""
        level = MixtureLevel((old, new), [self._pool.side(each).built for each in (old, new)])
        names = sorted(level.mixtures.keys)
        progress.say(f"  {len(names)} differ: {some_of(_shown(names))}")
        search = GroupSearch(_Mixer(self._lines, level))
        for blame in search.blames(names, ends):
            groups = [blame.group, *blame.partners]
            for each in search.with_partners(blame):
                others = [group for group in (*groups, *blame.given) if group != each.group]
                yield None if OWN_CODE in each.group else self._of_package(level, each, others)

    def _of_package(self, level: MixtureLevel, blame: Blame, others: Sequence[Carried]) -> Finding:
        history = PackageHistory(level, blame.before, blame.after, self._pool.session.request, self._pool.wheel_of)
        step, ends = blame.step, blame.ends
        if ends and ends.interval:
            step = dataclasses.replace(step, log_ratio=ends.estimate, interval=ends.interval, pairs=len(ends.pairs))
        packages = level.mixtures.packages(blame.after)
        partners = _shown([level.mixtures.lead(each, packages) for each in others])
        found = Finding(
            history.old,
            [history.new],
            step,
            weight=blame.share,
            together_with=tuple(partners),
            is_whole_upgrade=True,
            ends=ends,
        )
        return self._lines.with_output_note(found)

    def _among_releases(self, finding: Finding) -> tuple[list[Finding], Finding]:
        history, ends = finding.before.level, finding.ends
        assert isinstance(history, PackageHistory)
        releases, whole = history.releases(), dataclasses.replace(finding, is_whole_upgrade=False)
        found = (
            self._lines.along(releases, ends) if len(releases) > 2 else [dataclasses.replace(whole, weight=1, above=())]
        )
        for at, each in enumerate(found):
            if left_out := history.withdrawn(each.before, each.candidates[-1]):
                were = "were" if len(left_out) > 1 else "was"
                note = f"{' and '.join(left_out)} {were} withdrawn and left out, and may have the change already."
                found[at] = each.noting(note)
        return found, whole.noting("No single release between these two was found to have the change.")

    def _in_source(self, finding: Finding) -> tuple[list[Finding], Finding]:
        level, releases = finding.before.level, (finding.before, finding.candidates[-1])
        try:
            old, new = (level.source_of(release, self._pool.commit_of(release)) for release in releases)
            level.merge_base(old, new)
            self._pool.share_pins_of([old, new])
        except (BuildError, UsageError) as error:
            # A machine may never reach the repository, and the releases are an answer without it.
            if isinstance(error, TransientBuildError) and not isinstance(error, UnreachableError):
                raise
            advice = f" Give a clone with --repo{'-of' * bool(level.package)}." * isinstance(
                error, UnreachableError | UsageError
            )
            return [], finding.noting(
                f"The search ends at these releases. {str(error).splitlines()[0].rstrip('.')}.{advice}"
            )
        ends = self._lines.compare(old, new)
        if not ends:
            reason = "Their source cannot be built or measured. --patch may mend that."
        elif ends.verdict == "undecided":
            reason = f"Their source builds could not be told apart, because {why_undecided(ends)}."
        elif ends.verdict == "same" or ends.estimate * finding.step.log_ratio < 0:
            reason = "Built from source in one way, they do not show this change, so look at how the wheels were built."
        elif found := self._lines.among_commits(old, new, ends):
            return found, finding
        else:
            reason = "Their source builds differ too, but no single commit was found."
        return [], finding.noting(f"The search ends at these releases. {reason}")

    def _in_dependencies(self, finding: Finding) -> tuple[list[Finding], Finding]:
        ends = finding.before, finding.candidates[-1]
        built = [self._pool.side(each).built for each in ends]
        recipes = [each.recipe for each in built if each.recipe and each.resolved.project]
        if ends[0].level.within or len(recipes) < 2 or set(differing(*map(packages_of, recipes))) <= {OWN_CODE}:
            return [], finding
        blamed = list(self.among_packages(*ends, None))
        packages = list(filter(None, blamed))
        if not packages:
            return [], dataclasses.replace(
                finding.noting(_CLEARED), has_searched_dependencies=True
            ) if blamed else finding
        return packages, dataclasses.replace(finding, has_searched_dependencies=True)

    def _in_submodules(self, finding: Finding) -> tuple[list[Finding], Finding]:
        """On top of the commit before, so that whatever else the culprit changes stays out of it."""
        before, after = (dict(_submodule_trees(each)) for each in (finding.before, finding.candidates[-1]))
        moved = [path for path in before if path in after and before[path].commit != after[path].commit]
        inside = finding.before.level.submodule
        moved = [path for path in moved if not inside or path.startswith(f"{inside}/")]
        found: list[Finding] = []
        for path in (path for path in moved if not any(path.startswith(f"{other}/") for other in moved)):
            level = SubmoduleCommits(finding.before, path, before[path].commit, after[path].repository)
            old, new = level.commit(before[path].commit), level.commit(after[path].commit)
            if not level.are_related(old, new):
                reason = "but no one repository has the history between its two commits"
            elif not (ends := self._lines.compare(old, new)):
                reason = "which cannot be built or measured without its other changes"
            elif ends.verdict not in ("slower", "faster"):
                reason = "which alone " + ("changes nothing" if ends.verdict == "same" else "shows no clear change")
            elif own := self._lines.among_commits(old, new, ends):
                found += own
                continue
            else:
                reason = f"which alone is {self._lines.in_words(ends.estimate)}, but no single commit of it was found"
            finding = finding.noting(f"It moves the submodule {path}, {reason}.")
        return found, finding


def _submodule_trees(point: Revision) -> Iterator[tuple[str, CommitTree]]:
    resolved = point.level.source(point)
    if isinstance(resolved.tree, CommitTree) and ".gitmodules" in resolved.tree.paths:
        yield from resolved.tree.submodule_trees(resolved.submodules)


def _shown(keys: Sequence[str]) -> list[str]:
    return [key.removeprefix("conda:").strip("()") for key in keys]


class _Mixer:
    def __init__(self, lines: LineSearch, level: MixtureLevel) -> None:
        self._lines, self._level, self.closure = lines, level, level.mixtures.closure

    def compare(self, a: Carried, b: Carried) -> Evidence | None:
        return self._lines.compare(self._level.point(a), self._level.point(b), _MOST_PAIRS_ALONE)

    def steps(self, line: Sequence[Carried], ends: Evidence | None, proof: Proof) -> Sequence[Step]:
        def left(a: int, b: int) -> str:
            names = _shown(sorted(line[b] - line[a]))
            return f"{len(names)} package{'s' * (len(names) > 1)} left: {some_of(names)}"

        return self._lines.steps(list(map(self._level.point, line)), ends, proof, left)
