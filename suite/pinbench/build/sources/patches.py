"""Patches that mend old source."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pinbench.build.sources import SubmoduleChoice, Tree
from pinbench.build.sources.repository import try_git
from pinbench.results.recipe import Patch
from pinbench.system.cache import scratch_folder
from pinbench.system.errors import BuildError, UsageError

LARGEST_PATCH_BYTES = 1 << 20


@dataclass(frozen=True)
class PatchTrial:
    """What patches would do to a tree."""

    misfits: list[str | None]
    """For each patch, why it does not apply."""
    files: dict[str, bytes | None]
    """Those that they touch, as they would leave them. None is a file that is not there."""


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
        status, _, complaint = _apply(patch, empty, "--numstat")
        if status:
            raise UsageError(f"--patch {name} is not a patch: {complaint}. Make one with `git diff`.")
    return patch


def apply_patch(patch: Patch, source: Path) -> Patch:
    """All of it or none of it."""
    return patch.model_copy(update={"applied": not _apply(patch, source)[0]})


def touched_paths(patch: Patch) -> set[str]:
    """With both names of a file that it moves, and with the folders above, since one may be a submodule."""
    with scratch_folder() as empty:
        listed = "".join(_apply(patch, empty, "--numstat", "-z", *way)[1] for way in ((), ("--reverse",)))
    files = [PurePosixPath(line.split("\t", 2)[2]) for line in listed.split("\0") if line]
    inside = [file for file in files if not file.is_absolute() and ".." not in file.parts]
    return {str(path) for file in inside for path in (file, *file.parents[:-1])}


def try_patches(patches: Sequence[Patch], tree: Tree, moved: Mapping[str, Sequence[str]]) -> PatchTrial:
    """In order, on a copy of the files that they touch. `moved` says where else submodules are."""
    if not patches:
        return PatchTrial([], {})
    touched = {path for patch in patches for path in touched_paths(patch)}
    folders = {os.path.dirname(path) for path in touched}
    present = touched.intersection(tree.paths)
    with scratch_folder() as copy:
        if present & folders:
            tree.export(copy, SubmoduleChoice(folders, moved))
        for path in () if present & folders else present:
            (copy / path).parent.mkdir(parents=True, exist_ok=True)
            (copy / path).write_bytes(tree.read_bytes(path))
        misfits = [_misfit(patch, copy) for patch in patches]
        files = {path: copy / path for path in touched - folders}
        return PatchTrial(
            misfits, {path: file.read_bytes() if file.is_file() else None for path, file in files.items()}
        )


def misfit_error(patch: Patch, build_name: str, reason: str) -> BuildError:
    return BuildError(
        f"The patch {patch.name} does not apply to {build_name}: {reason}. "
        "Make it again from that source, or put --patch inside the setup that it is for."
    )


def _misfit(patch: Patch, folder: Path) -> str | None:
    status, _, complaint = _apply(patch, folder)
    if status and not _apply(patch, folder, "--reverse", "--check")[0]:
        return "the source has that change already"
    errors = [line.removeprefix("error: ") for line in complaint.splitlines() if line.startswith("error: ")]
    return next(iter(errors), complaint) if status else None


def _apply(patch: Patch, folder: Path, *options: str) -> tuple[int, str, str]:
    with scratch_folder() as scratch:
        (scratch / "patch").write_bytes(patch.text.encode())
        arguments = ("apply", "--ignore-whitespace", "--whitespace=nowarn", *options, str(scratch / "patch"))
        # Inside a repository, git would take the patch's paths from that repository's top.
        return try_git(folder, *arguments, GIT_CEILING_DIRECTORIES=str(folder.parent))
