"""In a range or a bisection, --patch mends a stretch of the history, and need not fit the rest."""

import dataclasses
from collections.abc import Iterable, Iterator

from pinbench.builds.resolve import patch_misfits, resolve
from pinbench.builds.setup import Setup
from pinbench.builds.sources.git import git
from pinbench.builds.sources.patches import read_patch, touched_paths
from pinbench.builds.sources.repository import Repository
from pinbench.system.errors import BuildError, PassingBuildError, UsageError


def where_patches_fit(setup: Setup) -> Setup:
    """With --patch-if-fits for each --patch, so that its text gives the same build in any command."""
    options = setup.options
    own = (f"--patch-if-fits{word[7:]}" if word.partition("=")[0] == "--patch" else word for word in setup.own_options)
    options = dataclasses.replace(options, patch=(), patch_if_fits=(*options.patch, *options.patch_if_fits))
    return dataclasses.replace(setup, options=options, own_options=tuple(own))


def check_patches_fit_somewhere(typed: Setup, setups: Iterable[Setup], stretch: str) -> None:
    """`setups` are made by `where_patches_fit`, and are read only as far as need be."""
    unfit = dict.fromkeys(range(len(typed.options.patch)), "none of them can be built")
    for setup in setups if unfit else ():
        try:
            misfits = patch_misfits(resolve(setup))
        except PassingBuildError:
            raise
        except (BuildError, UsageError):
            continue
        unfit = {index: reason for index in unfit if (reason := misfits[index][1]) is not None}
        if not unfit:
            return
    for index, reason in unfit.items():
        raise BuildError(
            f"The patch {typed.options.patch[index]} applies nowhere {stretch} ({reason}). "
            "Make it again from a source that it should mend, or leave it out."
        )


def commits_that_patches_feel(setup: Setup, repository: Repository, old: str, new: str) -> Iterator[str]:
    """Any other commit between the two has the patched files just as one of these has them."""
    paths = {path for name in setup.options.patch for path in touched_paths(read_patch(name))}
    submodules = {
        line.partition("\t")[2]
        for commit in (old, new)
        for line in git(repository.folder, "ls-tree", "-rdz", commit).split("\0")
        if line.startswith("160000")
    }
    wanted = [path for path in paths if path in submodules or not any(each.startswith(f"{path}/") for each in paths)]
    yield from (old, new)
    yield from git(repository.folder, "merge-base", old, new).split()
    listing = ("--literal-pathspecs", "rev-list", "--full-history", f"{old}...{new}", "--", *wanted)
    yield from git(repository.folder, *listing).split()
