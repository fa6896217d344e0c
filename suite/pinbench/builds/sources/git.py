"""Running git so that it never prompts, never hangs, and never writes to a user's repository."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from pinbench.system import processes
from pinbench.system.cache import discard, scratch_folder
from pinbench.system.errors import FULL_DISK, NO_ROOM, BuildError, PassingBuildError
from pinbench.system.paths import cache_root
from pinbench.system.privacy import without_credentials

ANSWER_SECONDS = 20
_VARIABLES = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_HTTP_LOW_SPEED_LIMIT": "1",
    "GIT_HTTP_LOW_SPEED_TIME": "120",
    "LC_ALL": "C",
}
_DAMAGE = r"corrupt|unable to read|inflate|bad tree|invalid object|failed to unpack"


class GitError(BuildError):
    pass


def git(folder: Path, *arguments: str | Path, **variables: str) -> str:
    return os.fsdecode(git_bytes(folder, *arguments, **variables)).removesuffix("\n")


def git_bytes(folder: Path, *arguments: str | Path, **variables: str) -> bytes:
    status, output, complaint = _execute(folder, arguments, variables)
    if not status:
        return output
    message = f"git failed in {folder}: {complaint}"
    if re.search(NO_ROOM, complaint):
        raise PassingBuildError(f"{message}\n{FULL_DISK}")
    if folder.parent == cache_root() / "mirrors" and re.search(_DAMAGE, complaint):
        discard(folder)
        raise PassingBuildError(f"{message}\nThe cache's copy was damaged. Run the same command, to fetch it again.")
    raise GitError(message)


def try_git(folder: Path, *arguments: str | Path, **variables: str) -> tuple[int, str, str]:
    """The exit status, the output and the complaints."""
    status, output, complaint = _execute(folder, arguments, variables)
    return status, os.fsdecode(output).removesuffix("\n"), complaint


def _execute(folder: Path, arguments: Sequence[str | Path], variables: dict[str, str]) -> tuple[int, bytes, str]:
    _require_git()
    from git import Git  # its import fails where git is missing, and a published wheel needs none

    status, output, complaint = Git(folder).execute(
        ["git", *map(str, arguments)],
        with_extended_output=True,
        with_exceptions=False,
        stdout_as_string=False,
        strip_newline_in_stdout=False,
        env=_VARIABLES | variables,
    )
    return status, output, without_credentials(complaint)


def git_over_network(folder: Path, *arguments: str, timeout_seconds: float | None = None) -> None:
    """With no terminal to prompt on, and in a process group, so that ssh ends with it."""
    _require_git()
    with scratch_folder() as scratch, (scratch / "log").open("wb") as log:
        process = processes.Process(["git", *arguments], log, variables=os.environ | _VARIABLES, cwd=folder)
        try:
            if process.wait(timeout_seconds):
                raise GitError(without_credentials(processes.log_tail(scratch / "log", 5)).strip())
        except subprocess.TimeoutExpired:
            raise GitError(f"no answer within {timeout_seconds} s") from None
        finally:
            process.kill_group()


def _require_git() -> None:
    if not shutil.which("git"):
        raise BuildError("Building from source needs git, which is not on the PATH. Install it.")
