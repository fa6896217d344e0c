"""A commit, or a working tree on top of one, as a source tree with its submodules."""

import datetime
import fnmatch
import functools
import hashlib
import os
import posixpath
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from pinbench.build.sources import SubmoduleChoice, Tree
from pinbench.build.sources.lfs import fill_lfs_pointers
from pinbench.build.sources.repository import Repository, git, git_bytes, is_url, open_repository, try_git
from pinbench.results.environment import CommitInfo
from pinbench.results.store import is_document
from pinbench.system.cache import scratch_folder
from pinbench.system.errors import NO_NETWORK, NO_ROOM, BuildError, PinbenchError, TransientBuildError, UsageError
from pinbench.system.files import file_hash
from pinbench.system.privacy import scrub, without_credentials

_GITLINK_MODE, _LINK_MODE = "160000", "120000"
_MOST_LINKS = 8
# Any other kind of URL starts a program, which a repository's own .gitmodules must not choose.
_HELPER_URL = re.compile(r"[\w+.-]*::|(?!(file|git|https?|ssh|git\+ssh)://)[\w+.-]+://")
# Whatever the user's settings, every file is written as it is stored, and no hook runs.
_PLAIN_CHECKOUT = (
    *("core.autocrlf=false", "core.sparseCheckout=false", "core.splitIndex=false"),
    *("core.fsmonitor=false", "core.hooksPath=/dev/null"),
)
# git-lfs itself would download into the user's repository, or fail in a mirror.
_WITHOUT_LFS = ("filter.lfs.process=", "filter.lfs.smudge=", "filter.lfs.required=false")
_CHECKOUT_OPTIONS = [word for setting in (*_PLAIN_CHECKOUT, *_WITHOUT_LFS) for word in ("-c", setting)]
_SECRETS = re.compile(
    r"(^|/)(\.env[^/]*|\.netrc|\.pypirc|(secrets|credentials)\.(json|ya?ml|toml|ini))$|\.(env|pem|key)$"
)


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

    def with_submodules(self, typed: Mapping[str, str]) -> "CommitTree":
        """With these submodules at other commits."""
        tree = CommitTree(self.repository, self.commit)
        tree.moved = {posixpath.normpath(path): commit.lower() for path, commit in typed.items()}
        for path, commit in tree.moved.items():
            if not re.fullmatch("[0-9a-f]{40}", commit):
                raise UsageError(f"--submodule {path} takes a commit's full hash, not {commit!r}.")
            if not any(
                mode == _GITLINK_MODE and f"{path}/".startswith(f"{x}/") for x, (mode, _) in tree._entries.items()
            ):
                raise UsageError(f"The commit {self.commit[:10]} has no submodule {path}. Its .gitmodules lists them.")
        return tree

    def submodule_trees(self, choice: SubmoduleChoice, prefix: str = "") -> Iterator[tuple[str, "CommitTree"]]:
        """Each that a build takes, by its path, and after it those inside it."""
        for submodule in self.submodules(choice, prefix):
            yield (path := prefix + submodule.path), (tree := self._of_submodule(submodule, choice, path))
            yield from tree.submodule_trees(choice, f"{path}/")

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
                arguments = (*_CHECKOUT_OPTIONS, f"--work-tree={destination}", *command)
                git(self.repository.folder, *arguments, GIT_INDEX_FILE=str(scratch / "index"))
            fill_lfs_pointers(self.repository, self.commit, destination, GIT_INDEX_FILE=str(scratch / "index"))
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
            url = settings.get(f"{section}.url", "")
            by_default = bool(section) and settings.get(f"{section}.update") != "none"
            if mode == _GITLINK_MODE and (by_default if choice.paths is None else prefix + path in choice.paths):
                yield Submodule(section.removeprefix("submodule."), path, url, self.moved.get(prefix + path, commit))

    def export_submodule(
        self, submodule: Submodule, destination: Path, choice: SubmoduleChoice, prefix: str
    ) -> dict[str, str]:
        path = prefix + submodule.path
        tree = self._of_submodule(submodule, choice, path)
        return {path: submodule.commit} | tree.export(destination / submodule.path, choice, f"{path}/")

    def _of_submodule(self, submodule: Submodule, choice: SubmoduleChoice, path: str) -> "CommitTree":
        tree = CommitTree(self._holder(submodule, choice, path), submodule.commit)
        tree.moved = self.moved
        return tree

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
        is_transient = re.search(f"{NO_NETWORK}|{NO_ROOM}|no answer|timed out", str(tried))
        raise (TransientBuildError if is_transient else BuildError)(
            f"The submodule {path} is missing: no repository has its commit {submodule.commit}.\n"
            + "".join(f"  {line}\n" for line in tried)
            + "Check it out in a clone, from wherever it can still be had, and give that clone as --repo."
        )

    def _locations(self, submodule: Submodule, choice: SubmoduleChoice) -> Iterator[str]:
        """The user's own copies come first, because they need no network."""
        folder = self.repository.folder
        if (folder / submodule.path / ".git").exists():
            yield str(folder / submodule.path)
        stored = self.repository.git_folder / "modules" / submodule.name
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


class WorkingTree(CommitTree):
    def __init__(self, repository: Repository) -> None:
        super().__init__(repository, repository.resolve("HEAD"))
        self._folder = repository.folder
        self.diff_sha256 = self._hash_differences()

    @functools.cached_property
    def paths(self) -> list[str]:
        paths = dict.fromkeys([*self._listed("--cached"), *self._untracked()])
        return [path for path in paths if os.path.lexists(self._folder / path)]

    def read_bytes(self, path: str) -> bytes:
        file = self._folder / path
        return file.read_bytes() if file.is_file() else b""

    def export(self, destination: Path, submodules: SubmoduleChoice, prefix: str = "") -> dict[str, str]:
        taken: dict[str, str] = {}
        checkouts = dict(self._nested_checkouts())
        for path in self.paths:
            (destination / path).parent.mkdir(parents=True, exist_ok=True)
            if path in checkouts and (submodules.paths is None or prefix + path in submodules.paths):
                taken[prefix + path] = checkouts[path].commit
                taken |= checkouts[path].export(destination / path, submodules, f"{prefix}{path}/")
            elif (self._folder / path).is_symlink() or (self._folder / path).is_file():
                shutil.copy(self._folder / path, destination / path, follow_symlinks=False)
            else:
                (destination / path).mkdir(exist_ok=True)
        fill_lfs_pointers(self.repository, self.commit, destination)
        for submodule in self.submodules(submodules, prefix):
            if submodule.path not in checkouts:
                taken |= self.export_submodule(submodule, destination, submodules, prefix)
        if self._hash_differences() != self.diff_sha256:
            raise BuildError(f"{self.location} was edited after this command started. Run it again.")
        return taken

    def _hash_differences(self) -> str | None:
        # Not `git diff`, which rewrites the index.
        options = ("--patch", "--binary", "--full-index", "--ignore-submodules=dirty")
        parts = [git(self._folder, "diff-index", *options, self.commit)]
        for path in (self._folder / name for name in self._untracked()):
            content = os.readlink(path) if path.is_symlink() else path.is_file() and file_hash(path)
            parts.append(f"{path.relative_to(self._folder)} {content or WorkingTree(Repository(path)).commit}")
        parts += [f"{path} {tree.diff_sha256}" for path, tree in self._nested_checkouts() if tree.diff_sha256]
        return hashlib.sha256(os.fsencode("\0".join(parts))).hexdigest() if any(parts) else None

    def _nested_checkouts(self) -> Iterator[tuple[str, "WorkingTree"]]:
        for path in self.paths:
            if (self._folder / path / ".git").exists() and not (self._folder / path).is_symlink():
                yield path, WorkingTree(Repository(self._folder / path))

    def _untracked(self) -> list[str]:
        """Without pinbench's own results, or each run would make another build. A build is no place for secrets."""
        others = self._listed("--others", "--exclude-standard", "--exclude=__pycache__")
        return [path for path in others if not (is_document(self._folder / path) or _SECRETS.search(path))]

    def _listed(self, *options: str) -> list[str]:
        return [path.rstrip("/") for path in git(self._folder, "ls-files", "-z", *options).split("\0") if path]
