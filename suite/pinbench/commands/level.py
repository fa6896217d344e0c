"""A level of a bisection: the candidates that one search walks, and the way to build each."""

import abc
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType

from pinbench.build.resolve import Resolved, resolve
from pinbench.build.sources.commits import CommitTree
from pinbench.build.sources.repository import Repository, git, try_git
from pinbench.request.setup import Setup
from pinbench.system.errors import BuildError, UsageError

AS_RECORDED: Mapping[str, str] = MappingProxyType({})


@dataclass(frozen=True)
class Revision:
    ref: str
    """A version, a full hash, or the name of an environment."""
    is_commit: bool
    level: "Level" = field(repr=False)

    @property
    def key(self) -> str:
        """Its build's name in the document."""
        return self.level.key(self)

    @property
    def setup(self) -> Setup:
        return self.level.setup(self)

    def __str__(self) -> str:
        name = self.level.submodule or self.level.package
        return f"{name} " * bool(name) + (self.ref[:10] if self.is_commit else self.ref)


class Level(abc.ABC):
    within: Revision | None = None
    """The candidate of the level above that its builds are variations of."""
    package: str | None = None
    submodule: str | None = None
    title: str | None = None
    """What its candidates are, below the first level."""
    is_among_packages = False

    @abc.abstractmethod
    def setup(self, point: Revision) -> Setup:
        """As a user would type it."""

    def resolved(self, point: Revision, submodules: Mapping[str, str] = AS_RECORDED) -> Resolved:
        """Raises BuildError or UsageError."""
        return resolve(point.setup.with_own(submodule=dict(submodules)) if submodules else point.setup)

    def source(self, point: Revision, submodules: Mapping[str, str] = AS_RECORDED) -> Resolved:
        """What is compiled for a commit, which may be only one package of its build."""
        return self.resolved(point, submodules)

    def key(self, point: Revision) -> str:
        return point.ref

    def can_be_typed(self, point: Revision) -> bool:
        return True

    def standalone(self, point: Revision) -> Setup:
        """A setup that names no list of packages on this machine."""
        return point.setup

    def skipped(self, commits: bool) -> set[Revision]:
        return set()

    def source_of(self, release: Revision, stated: str | None = None) -> Revision:
        """`stated` is the commit that its wheel names. Raises BuildError or UsageError if it cannot be had."""
        raise BuildError("It has no source to search.")

    @property
    def repository(self) -> Repository:
        raise BuildError("It has no repository.")

    def commit(self, ref: str) -> Revision:
        return Revision(ref, True, self)

    def merge_base(self, a: Revision, b: Revision) -> Revision:
        status, commit, _ = try_git(self.repository.folder, "merge-base", a.ref, b.ref)
        if status:
            raise UsageError(f"{a} and {b} have no history in common. {self.repository.shallow_advice}".strip())
        return self.commit(commit)

    def are_related(self, a: Revision, b: Revision) -> bool:
        return not try_git(self.repository.folder, "merge-base", a.ref, b.ref)[0]

    def line(self, ancestor: Revision, last: Revision) -> list[Revision]:
        """Along first parents, as far back as they descend from the ancestor."""
        descendants = set(self._list("--ancestry-path", f"{ancestor.ref}..{last.ref}"))
        commits = self._list("--first-parent", "--reverse", f"{ancestor.ref}..{last.ref}")
        return [ancestor, *(self.commit(commit) for commit in commits if commit in descendants)]

    def merged_lines(self, merge: Revision, known: Sequence[Revision]) -> Iterator[list[Revision]]:
        """For each parent that brings commits beyond those known, the line from where it forked."""
        for parent in self._list("--no-walk=unsorted", f"{merge.ref}^@"):
            commits = self._list("--first-parent", "--reverse", parent, *(f"^{point.ref}" for point in known))
            fork = self._list("--no-walk=unsorted", f"{commits[0]}^@")[:1] if commits else []
            if fork:
                yield [self.commit(commit) for commit in (*fork, *commits)]

    def is_merge(self, point: Revision) -> bool:
        return len(self._list("--no-walk", f"{point.ref}^@")) > 1

    def copies(self, main: Revision, merge: Revision) -> set[Revision]:
        """The commits that a merge brings whose patch the main line has already."""
        marked = self._list("--cherry-mark", "--right-only", f"{main.ref}...{merge.ref}^2")
        return {self.commit(commit[1:]) for commit in marked if commit.startswith("=")}

    def reverts(self, point: Revision, last: Revision) -> list[Revision]:
        """The commits up to `last` whose message says that they revert it."""
        commits = self._list(f"--grep=This reverts commit {point.ref}", f"{point.ref}..{last.ref}")
        return [self.commit(commit) for commit in commits]

    def subject(self, point: Revision) -> str:
        return CommitTree(self.repository, point.ref).info.subject

    def _list(self, *arguments: str) -> list[str]:
        return git(self.repository.folder, "rev-list", *arguments, "--").split()


class SubmoduleCommits(Level):
    """One commit of the level above, with a submodule at each of that submodule's commits."""

    within: Revision

    def __init__(self, within: Revision, path: str, recorded: str, repository: Repository) -> None:
        self.within, self._path, self._recorded, self._repository = within, path, recorded, repository
        self.package, self.submodule, self.title = within.level.package, path, f"the commits of the submodule {path}"
        self.is_among_packages = within.level.is_among_packages

    @property
    def repository(self) -> Repository:
        return self._repository

    def setup(self, point: Revision) -> Setup:
        return self.within.setup.with_own(submodule={self._path: point.ref})

    def resolved(self, point: Revision, submodules: Mapping[str, str] = AS_RECORDED) -> Resolved:
        return self.within.level.resolved(self.within, {self._path: point.ref, **submodules})

    def source(self, point: Revision, submodules: Mapping[str, str] = AS_RECORDED) -> Resolved:
        return self.within.level.source(self.within, {self._path: point.ref, **submodules})

    def key(self, point: Revision) -> str:
        return self.within.key + f" with {self._path} at {point.ref}" * (point.ref != self._recorded)

    def can_be_typed(self, point: Revision) -> bool:
        return self.within.level.can_be_typed(self.within)

    def standalone(self, point: Revision) -> Setup:
        return self.within.level.standalone(self.within).with_own(submodule={self._path: point.ref})
