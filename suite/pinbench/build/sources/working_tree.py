"""The repository that the user stands in: its top, its files and its default branch."""

from pathlib import Path

from pinbench.build.sources.repository import git, try_git
from pinbench.system.errors import UsageError

_USUAL_BRANCHES = ("main", "master", "trunk", "develop")


def top_of(folder: Path) -> Path:
    status, top, complaint = try_git(folder, "rev-parse", "--show-toplevel")
    if not status:
        return Path(top)
    if "not a git repository" in complaint:
        raise UsageError("This folder is in no git repository. Go to your project's clone, or run `git init` here.")
    raise UsageError(f"git finds no working tree here. Go to your project's clone. It says: {complaint}")


def unignored_files(top: Path) -> list[Path]:
    listed = git(top, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    return [Path(name) for name in listed.split("\0") if name]


def tracked_files(top: Path) -> list[Path]:
    return [Path(name) for name in git(top, "ls-files", "-z").split("\0") if name]


def default_branch(top: Path) -> str:
    """A remote's, as the clone recorded it; or else one with a usual name; or else the current one."""
    remotes = sorted(git(top, "remote").split(), key=lambda name: name != "origin")
    homes = [f"refs/remotes/{remote}/" for remote in remotes]
    for home in homes:
        if head := try_git(top, "symbolic-ref", "--quiet", f"{home}HEAD")[1]:
            return head.removeprefix(home)
    refs = git(top, "for-each-ref", "--format=%(refname)", "refs/heads", "refs/remotes").split()
    usual = (name for home in (*homes, "refs/heads/") for name in _USUAL_BRANCHES if home + name in refs)
    return next(usual, None) or git(top, "branch", "--show-current") or _USUAL_BRANCHES[0]
