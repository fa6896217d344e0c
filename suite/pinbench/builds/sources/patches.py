"""Patches that mend old source."""

from pathlib import Path

from pinbench.builds.sources.git import try_git
from pinbench.results.recipe import Patch
from pinbench.system.cache import scratch_folder
from pinbench.system.errors import UsageError

LARGEST_PATCH_BYTES = 1 << 20


def read_patch(name: str) -> Patch:
    path = Path(name).expanduser()
    try:
        if not path.is_file() or path.stat().st_size > LARGEST_PATCH_BYTES:
            raise UsageError(f"--patch {name} is not a file of at most 1 MB. Make one with `git diff`.")
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"--patch {name} is not UTF-8 text. Make it with `git diff --output=FILE`.") from None
    # From a patch that was saved on Windows. One whose source has such line ends still has a plain header.
    if "\n" not in text.replace("\r\n", ""):
        text = text.replace("\r\n", "\n")
    patch = Patch(name=path.name, text=text.removesuffix("\n") + "\n", applied=False)
    with scratch_folder() as empty:
        if complaint := _apply(patch, empty, "--numstat"):
            raise UsageError(f"--patch {name} is not a patch: {complaint}. Make one with `git diff`.")
    return patch


def apply_patch(patch: Patch, source: Path) -> Patch:
    """All of it or none of it."""
    return patch.model_copy(update={"applied": not _apply(patch, source)})


def _apply(patch: Patch, folder: Path, *options: str) -> str:
    """Why it failed, or nothing."""
    with scratch_folder() as scratch:
        (scratch / "patch").write_bytes(patch.text.encode())
        arguments = ("apply", "--ignore-whitespace", "--whitespace=nowarn", *options, str(scratch / "patch"))
        # Inside a repository, git would take the patch's paths from that repository's top.
        status, _, complaint = try_git(folder, *arguments, GIT_CEILING_DIRECTORIES=str(folder.parent))
    return complaint if status else ""
