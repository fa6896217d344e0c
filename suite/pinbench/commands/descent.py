"""Following blame down: from an environment or a commit to a package, its release, its commit, and a submodule's."""

import dataclasses
import math
from collections.abc import Iterator

from pinbench.build.mixtures import OWN_CODE, differing, packages_of
from pinbench.build.sources.commits import CommitTree
from pinbench.build.sources.repository import UnreachableError
from pinbench.commands.level import Revision, SubmoduleCommits
from pinbench.commands.line_search import Finding, LineSearch, allowance, total
from pinbench.commands.package_search import PackageSearch
from pinbench.stats.groups import Carried
from pinbench.stats.search import why_undecided
from pinbench.system.errors import BuildError, TransientBuildError, UsageError

# Of a commit's change, which its parts need not account for.
_SMALL_SHARE = 0.1
_CLEARED = "Its dependencies change too, but the search among them blames its own code."
_SHARED = "What it moves is listed apart, and is not all of its change."


class Descent:
    def __init__(self, lines: LineSearch) -> None:
        self._lines, self._pool, self.packages = lines, lines.pool, PackageSearch(lines)

    def below(self, finding: Finding) -> tuple[list[Finding], Finding]:
        """What is to blame one level down, if anything. And the finding again, with why the search ends at it."""
        if finding.is_whole_upgrade:
            return self.packages.among_releases(finding)
        if finding.before.is_commit:
            return self._in_commit(finding)
        found = self.packages.among_companions(finding)
        return (found, finding) if found else self._in_source(finding)

    def _in_commit(self, finding: Finding) -> tuple[list[Finding], Finding]:
        """The commit itself is among them, if it shares the blame with what it moves."""
        found, own = self._in_dependencies(finding)
        if found and not own:
            return found, finding
        if own and all(each == {OWN_CODE} for each in own):
            finding = dataclasses.replace(
                finding if found else finding.noting(_CLEARED), has_searched_dependencies=True
            )
        inside, finding = self._in_submodules(finding)
        found += inside
        gap, left = finding.step.log_ratio, finding.step.log_ratio - total(found)
        least = max(math.log1p(self._lines.threshold), _SMALL_SHARE * abs(gap))
        if found and (not inside or abs(left) > least + allowance(found, finding.step.interval)):
            found.append(dataclasses.replace(finding.noting(_SHARED), weight=finding.weight * left / gap))
        return found, finding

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

    def _in_dependencies(self, finding: Finding) -> tuple[list[Finding], list[Carried]]:
        ends = finding.before, finding.candidates[-1]
        built = [self._pool.side(each).built for each in ends]
        recipes = [each.recipe for each in built if each.recipe and each.resolved.project]
        if ends[0].level.within or len(recipes) < 2 or set(differing(*map(packages_of, recipes))) <= {OWN_CODE}:
            return [], []
        return self.packages.between(*ends, None)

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
