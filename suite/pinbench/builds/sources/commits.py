"""A commit as a source tree, with its submodules at the commits that it records."""

import datetime
import fnmatch
import functools
import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pinbench.builds.sources.git import git, git_bytes, try_git
from pinbench.builds.sources.lfs import WITHOUT_LFS, fill_pointers
from pinbench.builds.sources.repository import Repository, is_url, open_repository
from pinbench.builds.sources.tree import SubmoduleChoice, Tree
from pinbench.results.build import CommitInfo
from pinbench.system.cache import scratch_folder
from pinbench.system.errors import NO_NETWORK, NO_ROOM, BuildError, PassingBuildError, PinbenchError
from pinbench.system.privacy import scrub, without_credentials

_GITLINK_MODE, _LINK_MODE = "160000", "120000"
_MOST_LINKS = 8
# Any other kind of URL starts a program, which a repository's own .gitmodules must not choose.
_HELPER_URL = re.compile(r"[\w+.-]*::|(?!(file|git|https?|ssh|git\+ssh)://)[\w+.-]+://")
# Whatever the user's settings, every file is written as it is stored, and no hook runs.
_PLAIN_CHECKOUT = [
    word
    for setting in (
        "autocrlf=false",
        "sparseCheckout=false",
        "splitIndex=false",
        "fsmonitor=false",
        "hooksPath=/dev/null",
    )
    for word in ("-c", f"core.{setting}")
]


@dataclass(frozen=True)
class Submodule:
    name: str
    path: str
    url: str
    commit: str


class CommitTree(Tree):
    commit: str

    def __init__(self, repository: Repository, commit: str) -> None:
        self.repository = repository
        self.commit = commit
        self.location = repository.location

    @functools.cached_property
    def info(self) -> CommitInfo:
        listed = git(self.repository.folder, "rev-list", "-1", "--format=%ct %s", self.commit).partition("\n")[2]
        seconds, _, subject = listed.partition(" ")
        return CommitInfo(
            subject=scrub(subject.encode(errors="replace").decode()),
            committed=datetime.datetime.fromtimestamp(int(seconds), datetime.UTC),
            height=int(git(self.repository.folder, "rev-list", "--count", "--first-parent", self.commit)),
        )

    @property
    def date(self) -> datetime.date:
        return self.info.committed.date()

    @property
    def version(self) -> str:
        tag = try_git(self.repository.folder, "describe", "--tags", "--abbrev=0", self.commit)[1]
        number = re.search(r"\d+(\.\d+)*", tag)
        return f"{number[0] if number else 0}+g{self.commit[:7]}"

    @functools.cached_property
    def paths(self) -> list[str]:
        return list(self._entries)

    def read_bytes(self, path: str) -> bytes:
        for _ in range(_MOST_LINKS):
            mode, blob = self._entries.get(path, (_GITLINK_MODE, ""))
            content = b"" if mode == _GITLINK_MODE else git_bytes(self.repository.folder, "cat-file", "blob", blob)
            if mode != _LINK_MODE:
                return content
            path = posixpath.normpath(posixpath.join(posixpath.dirname(path), os.fsdecode(content)))
        return b""

    def export(self, destination: Path, submodules: SubmoduleChoice, prefix: str = "") -> dict[str, str]:
        destination.mkdir(parents=True, exist_ok=True)
        with scratch_folder() as scratch:  # an index of its own leaves the repository's alone
            for command in (("read-tree", "--no-recurse-submodules", self.commit), ("checkout-index", "--all")):
                arguments = (*_PLAIN_CHECKOUT, *WITHOUT_LFS, f"--work-tree={destination}", *command)
                git(self.repository.folder, *arguments, GIT_INDEX_FILE=str(scratch / "index"))
            fill_pointers(self.repository, self.commit, destination, GIT_INDEX_FILE=str(scratch / "index"))
        taken: dict[str, str] = {}
        for submodule in self.submodules(submodules, prefix):
            taken |= self.export_submodule(submodule, destination, submodules, prefix)
        return taken

    def submodules(self, choice: SubmoduleChoice, prefix: str) -> Iterator[Submodule]:
        listed = try_git(self.repository.folder, "config", "-z", "--list", f"--blob={self.commit}:.gitmodules")[1]
        settings = dict(entry.partition("\n")[::2] for entry in listed.split("\0"))
        sections = {path: key.removesuffix(".path") for key, path in settings.items() if key.endswith(".path")}
        for path, (mode, commit) in self._entries.items():
            section = sections.get(path, "")
            by_default = bool(section) and settings.get(f"{section}.update") != "none"
            if mode == _GITLINK_MODE and (by_default if choice.paths is None else prefix + path in choice.paths):
                yield Submodule(section.removeprefix("submodule."), path, settings.get(f"{section}.url", ""), commit)

    def export_submodule(
        self, submodule: Submodule, destination: Path, choice: SubmoduleChoice, prefix: str
    ) -> dict[str, str]:
        path = prefix + submodule.path
        tree = CommitTree(self._holder(submodule, choice, path), submodule.commit)
        return {path: submodule.commit} | tree.export(destination / submodule.path, choice, f"{path}/")

    @functools.cached_property
    def _entries(self) -> dict[str, tuple[str, str]]:
        """Each path's mode and object."""
        lines = git(self.repository.folder, "ls-tree", "-rz", "--full-tree", self.commit).split("\0")
        fields = (line.partition("\t") for line in lines if line)
        return {path: (facts.split()[0], facts.split()[2]) for facts, _, path in fields}

    def _holder(self, submodule: Submodule, choice: SubmoduleChoice, path: str) -> Repository:
        tried = []
        for location in dict.fromkeys(self._locations(submodule, choice)):
            if _HELPER_URL.match(location):
                tried.append(f"{without_credentials(location)} names a program to run, and was not used")
                continue
            try:
                if (repository := open_repository(location)).obtain(submodule.commit):
                    return repository
                tried.append(f"{without_credentials(location)} does not have that commit")
            except PinbenchError as error:
                tried.append(str(error).partition(" Give --repo")[0])
        # A repository that is gone for good breaks the commit. A network that is down says nothing about it.
        raise (
            PassingBuildError if re.search(f"{NO_NETWORK}|{NO_ROOM}|no answer|timed out", str(tried)) else BuildError
        )(
            f"The submodule {path} is missing: no repository has its commit {submodule.commit}.\n"
            + "".join(f"  {line}\n" for line in tried)
            + "Check it out in a clone, from wherever it can still be had, and give that clone as --repo."
        )

    def _locations(self, submodule: Submodule, choice: SubmoduleChoice) -> Iterator[str]:
        """The user's own copies come first, because they need no network."""
        folder = self.repository.folder
        if (folder / submodule.path / ".git").exists():
            yield str(folder / submodule.path)
        stored = folder / git(folder, "rev-parse", "--git-common-dir") / "modules" / submodule.name
        if (stored / "HEAD").exists():
            yield str(stored)
        if submodule.url.startswith(("./", "../")):
            bases = (self.repository.origin, self.repository.has_working_tree and str(folder))
            yield from (_beside(base, submodule.url) for base in bases if base)
        elif submodule.url:
            yield submodule.url
        for pattern, urls in choice.moved.items():
            if fnmatch.fnmatch(submodule.url, pattern):
                yield from urls


def _beside(base: str, relative: str) -> str:
    host = re.match(r"[\w+.-]+://[^/]*|[^/:]+:", base) if is_url(base) else None
    start = host[0] if host else ""
    return start + posixpath.normpath(posixpath.join(base.removeprefix(start), relative))
