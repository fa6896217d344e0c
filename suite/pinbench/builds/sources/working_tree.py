"""A checkout as it is now: what git tracks or would add, with its submodules."""

import functools
import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from pinbench.builds.sources.commits import CommitTree
from pinbench.builds.sources.git import git
from pinbench.builds.sources.lfs import fill_pointers
from pinbench.builds.sources.repository import Repository
from pinbench.builds.sources.tree import SubmoduleChoice
from pinbench.results.store import is_document
from pinbench.system.errors import BuildError
from pinbench.system.files import file_hash

_SECRETS = re.compile(
    r"(^|/)(\.env[^/]*|\.netrc|\.pypirc|(secrets|credentials)\.(json|ya?ml|toml|ini))$|\.(env|pem|key)$"
)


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
        fill_pointers(self.repository, self.commit, destination)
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
            parts.append(f"{path.relative_to(self._folder)} {content or WorkingTree._at(path).commit}")
        parts += [f"{path} {tree.diff_sha256}" for path, tree in self._nested_checkouts() if tree.diff_sha256]
        return hashlib.sha256(os.fsencode("\0".join(parts))).hexdigest() if any(parts) else None

    def _nested_checkouts(self) -> Iterator[tuple[str, "WorkingTree"]]:
        for path in self.paths:
            if (self._folder / path / ".git").exists() and not (self._folder / path).is_symlink():
                yield path, WorkingTree._at(self._folder / path)

    def _untracked(self) -> list[str]:
        """Without pinbench's own results, or each run would make another build. A build is no place for secrets."""
        others = self._listed("--others", "--exclude-standard", "--exclude=__pycache__")
        return [path for path in others if not (is_document(self._folder / path) or _SECRETS.search(path))]

    def _listed(self, *options: str) -> list[str]:
        return [path.rstrip("/") for path in git(self._folder, "ls-files", "-z", *options).split("\0") if path]

    @staticmethod
    def _at(folder: Path) -> "WorkingTree":
        return WorkingTree(Repository(folder, str(folder)))
