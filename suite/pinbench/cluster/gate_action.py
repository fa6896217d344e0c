"""How a workflow names pinbench's action. It has no fixed address, so that comes from the user or the installation."""

import json
import re
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pinbench.build.sources.repository import try_git
from pinbench.system import PACKAGE
from pinbench.system.errors import UsageError

# No commit has this hash, so the workflow cannot run a stranger's action.
PLACEHOLDER = f"REPLACE--ME/pinbench@{'0' * 40}"
_ACTION = re.compile(r"\w[\w-]*(/[\w.-]+)+@\w[\w./+-]*", re.ASCII)
_ON_GITHUB = re.compile(
    r"(?:[\w+]+://)?(?:[^/@]*@)?github\.com(?::\d+(?=/))?[:/](\w[\w-]*/[\w.-]+?)(?:\.git)?/?", re.ASCII | re.IGNORECASE
)
_COMMIT = re.compile(r"[0-9a-f]{40}")


def checked_action(typed: str) -> str:
    if not _ACTION.fullmatch(typed):
        # What was typed is not repeated, since a URL may hold a token.
        raise UsageError("--action takes OWNER/REPO@REF: a copy of pinbench on GitHub, and best a full commit hash.")
    return typed


def is_pinned(action: str) -> bool:
    return bool(_COMMIT.fullmatch(action.partition("@")[2]))


def installed_action() -> str | None:
    """That of the clone which is running, or else of what pip installed."""
    if found := action_of_clone(PACKAGE.parents[1]):
        return found
    try:
        return action_of_direct_url(metadata.distribution("pinbench").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        return None


def action_of_direct_url(text: str) -> str | None:
    try:
        origin = json.loads(text)
        url = urlsplit(origin["url"])
        if "dir_info" in origin:
            return action_of_clone(Path(unquote(url.path)))
        return None if "subdirectory" in origin else _action(origin["url"], origin["vcs_info"]["commit_id"])
    except (ValueError, KeyError, TypeError):
        return None


def action_of_clone(folder: Path) -> str | None:
    """At the newest of its commits that the remote has, since a runner can fetch no other."""
    if not ((folder / "action.yml").is_file() and (folder / ".git").exists()):
        return None
    for remote in sorted(try_git(folder, "remote")[1].split(), key=lambda name: name != "origin"):
        url = try_git(folder, "config", "--get", f"remote.{remote}.url")[1]
        tips = try_git(folder, "for-each-ref", "--format=%(objectname)", f"refs/remotes/{remote}/")[1].split()
        if tips and (found := _action(url, try_git(folder, "merge-base", "HEAD", *tips)[1])):
            return found
    return None


def _action(url: str, commit: str) -> str | None:
    """Only the owner and the name are taken, so no credentials are."""
    repository = _ON_GITHUB.fullmatch(url)
    return f"{repository[1]}@{commit}" if repository and _COMMIT.fullmatch(commit) else None
