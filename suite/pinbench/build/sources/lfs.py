"""Files that Git LFS keeps. A build gets their content, and nothing is written to the user's repository."""

import json
import posixpath
import re
import shutil
from pathlib import Path

from pinbench.build.sources import Tree
from pinbench.build.sources.repository import GitError, Repository, git, git_over_network, is_url
from pinbench.system import progress
from pinbench.system.cache import cache_root, scratch_folder
from pinbench.system.errors import NO_NETWORK, NO_ROOM, BuildError, TransientBuildError
from pinbench.system.files import file_hash, value_hash

_POINTER = re.compile(rb"version https://git-lfs\S+\r?\n(?:.*\n)*?oid sha256:([0-9a-f]{64})")
_LARGEST_POINTER_BYTES = 1024


def uses_lfs(tree: Tree) -> bool:
    return any("filter=lfs" in tree.read(path) for path in tree.paths if posixpath.basename(path) == ".gitattributes")


def has_git_lfs() -> bool:
    return bool(shutil.which("git-lfs"))


def fill_lfs_pointers(repository: Repository, commit: str, destination: Path, **variables: str) -> None:
    """In a checkout of the repository. `variables` name its index."""
    listed = git(repository.folder, f"--work-tree={destination}", "ls-files", "-z", ":(attr:filter=lfs)", **variables)
    stores, may_fetch = [repository.git_folder / "lfs"], bool(repository.origin)
    stores.append(cache_root() / "lfs" / value_hash(repository.location))
    for path in filter(None, listed.split("\0")):
        file = destination / path
        is_small = file.is_file() and not file.is_symlink() and file.stat().st_size <= _LARGEST_POINTER_BYTES
        if not (is_small and (pointer := _POINTER.match(file.read_bytes()))):
            continue
        stored = _find(digest := pointer[1].decode(), stores)
        if may_fetch and not stored:
            _fetch(repository, commit, stores[-1])
            stored, may_fetch = _find(digest, stores), False
        if not stored:
            raise BuildError(
                f"{path} is kept in Git LFS, and {repository.location} has only its pointer. "
                f"Run `git lfs fetch origin {commit}` in a clone, and give that clone as --repo."
            )
        shutil.copyfile(stored, file)


def _find(digest: str, stores: list[Path]) -> Path | None:
    files = (store / "objects" / digest[:2] / digest[2:4] / digest for store in stores)
    return next((file for file in files if file.is_file() and file_hash(file) == digest), None)


def _fetch(repository: Repository, commit: str, store: Path) -> None:
    """Through a scratch repository that borrows its objects, since git-lfs writes to the one that it runs in."""
    if not has_git_lfs():
        raise TransientBuildError(f"{repository.location} keeps files in Git LFS. Install git-lfs, and try again.")
    origin = str(repository.origin)
    url = origin if is_url(origin) else (repository.folder / origin).resolve().as_uri()
    progress.status(f"Fetching the LFS files of {commit[:10]}")
    with scratch_folder() as scratch:
        git(scratch, "init", "--bare", "--quiet")
        (scratch / "objects/info/alternates").write_text(f"{repository.git_folder.resolve() / 'objects'}\n")
        (scratch / "HEAD").write_text(f"{commit}\n")  # for its .lfsconfig
        store.mkdir(parents=True, exist_ok=True)
        (scratch / "lfs").symlink_to(store)
        # The clone's settings may hold its credentials, as its URL may. Neither belongs on a command line.
        own, quoted = (
            json.dumps(str(each), ensure_ascii=False) for each in (repository.git_folder.resolve() / "config", url)
        )
        (scratch / "config").write_text(
            f'[include]\npath = {own}\n[core]\nbare = true\n[lfs]\nstorage = lfs\n[remote "wanted"]\nurl = {quoted}\n'
        )
        try:
            git_over_network(scratch, "lfs", "fetch", "--include=", "--exclude=", "wanted", commit)
        except GitError as error:
            is_gone = re.search(r"does not exist|[Nn]ot found|missing object|\[404]", str(error))
            kind = (
                BuildError if is_gone and not re.search(f"{NO_NETWORK}|{NO_ROOM}", str(error)) else TransientBuildError
            )
            raise kind(
                f"Could not fetch the LFS files of {commit}:\n{error}\nGive a clone that has them as --repo."
            ) from None
