"""Git LFS keeps a pointer in the commit, and the content beside the repository."""

import posixpath
import re
import shutil
from pathlib import Path

from pinbench.builds.sources.git import git
from pinbench.builds.sources.repository import Repository
from pinbench.builds.sources.tree import Tree
from pinbench.system.errors import BuildError
from pinbench.system.files import file_hash

# git-lfs itself would download into the user's repository, or fail in a mirror.
WITHOUT_LFS = ("-c", "filter.lfs.process=", "-c", "filter.lfs.smudge=", "-c", "filter.lfs.required=false")
_POINTER = re.compile(rb"version https://git-lfs\S+\r?\n(?:.*\n)*?oid sha256:([0-9a-f]{64})")
_LARGEST_POINTER_BYTES = 1024


def uses_lfs(tree: Tree) -> bool:
    return any("filter=lfs" in tree.read(path) for path in tree.paths if posixpath.basename(path) == ".gitattributes")


def fill_pointers(repository: Repository, commit: str, destination: Path, **variables: str) -> None:
    """In a checkout of the repository. `variables` name its index."""
    listed = git(repository.folder, f"--work-tree={destination}", "ls-files", "-z", ":(attr:filter=lfs)", **variables)
    for path in filter(None, listed.split("\0")):
        file = destination / path
        is_small = file.is_file() and not file.is_symlink() and file.stat().st_size <= _LARGEST_POINTER_BYTES
        if not (is_small and (pointer := _POINTER.match(file.read_bytes()))):
            continue
        digest, folder = pointer[1].decode(), repository.folder
        stored = (
            folder / git(folder, "rev-parse", "--git-common-dir") / "lfs/objects" / digest[:2] / digest[2:4] / digest
        )
        if not (stored.is_file() and file_hash(stored) == digest):
            raise BuildError(
                f"{path} is kept in Git LFS, and {repository.location} has only its pointer. "
                f"Run `git lfs fetch origin {commit}` in a clone, and give that clone as --repo."
            )
        shutil.copyfile(stored, file)
