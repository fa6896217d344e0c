"""A user's repository, read in place, or the cached mirror of a remote one.

git runs so that it never prompts, never hangs, and never writes to a user's repository.
"""

import functools
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from pinbench.system import processes, progress
from pinbench.system.cache import cache_entry, cache_folder, cache_root, discard, mark_used, scratch_folder
from pinbench.system.concurrency import file_lock
from pinbench.system.errors import FULL_DISK, NO_ROOM, BuildError, TransientBuildError, UsageError, nearest
from pinbench.system.files import value_hash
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

_URL = re.compile(r"[a-z][a-z0-9+.-]*://|([\w.-]+@)?[\w][\w.-]+:")
_PULL_REQUEST = re.compile(r"(?:(?:refs/)?pull/|pr/|#)(\d+)(?:/head)?(?=$|[~^])", re.IGNORECASE)
_HASH = re.compile(r"[0-9a-fA-F]{7,40}")
_REMOTE_HEAD = "refs/remote-head"


class GitError(BuildError):
    pass


class UnreachableError(TransientBuildError):
    pass


def git(folder: Path, *arguments: str | Path, **variables: str) -> str:
    return os.fsdecode(git_bytes(folder, *arguments, **variables)).removesuffix("\n")


def git_bytes(folder: Path, *arguments: str | Path, **variables: str) -> bytes:
    status, output, complaint = _execute(folder, arguments, variables)
    if not status:
        return output
    message = f"git failed in {folder}: {complaint}"
    if re.search(NO_ROOM, complaint):
        raise TransientBuildError(f"{message}\n{FULL_DISK}")
    if folder.parent == cache_root() / "mirrors" and re.search(_DAMAGE, complaint):
        discard(folder)
        raise TransientBuildError(f"{message}\nThe cache's copy was damaged. Run the same command, to fetch it again.")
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


class Repository:
    def __init__(self, folder: Path, location: str | None = None) -> None:
        self.folder = folder
        self.location = location or str(folder)
        """A path or URL that is fit to show."""

    @property
    def has_working_tree(self) -> bool:
        return (self.folder / ".git").exists()

    @functools.cached_property
    def git_folder(self) -> Path:
        """The one that all its working trees share."""
        return self.folder / git(self.folder, "rev-parse", "--git-common-dir")

    @property
    def origin(self) -> str | None:
        """The URL that it is a copy of."""
        return try_git(self.folder, "config", "remote.origin.url")[1] or None

    def resolve(self, ref: str) -> str:
        """The full hash of the one commit that a ref names."""
        ref = _PULL_REQUEST.sub(r"refs/pull/\1/head", ref, count=1) if _PULL_REQUEST.match(ref) else ref
        self._bring(ref)
        for spelling in (ref, f"origin/{ref}", f"v{ref}"):
            if commit := self._commit(spelling):
                return commit
        raise UsageError(f"{self.location} has no commit {ref!r}. {self._advice(ref)}")

    def has(self, commit: str) -> bool:
        return not try_git(self.folder, "cat-file", "-e", f"{commit}^{{commit}}")[0]

    def obtain(self, commit: str) -> bool:
        """Whether it has a commit, after any fetching that could bring it."""
        return self.has(commit)

    def is_ancestor(self, old: str, new: str) -> bool:
        return not try_git(self.folder, "merge-base", "--is-ancestor", old, new)[0]

    @property
    def shallow_advice(self) -> str:
        is_shallow = git(self.folder, "rev-parse", "--is-shallow-repository") == "true"
        return "It is a shallow clone: `git fetch --unshallow` there brings its history." if is_shallow else ""

    def _bring(self, ref: str) -> None:
        """A user's own repository is never fetched into."""

    def _commit(self, ref: str) -> str | None:
        if ref.startswith("^"):  # git would read it as an exclusion
            return None
        command = ("-c", "core.warnAmbiguousRefs=true", "rev-parse", "--verify", "--end-of-options")
        status, commit, complaint = try_git(self.folder, *command, f"{ref}^{{commit}}")
        if "is ambiguous" not in complaint:
            return None if status else commit
        if status:
            candidates = re.findall(r"^hint: +(\w+ commit .*)", complaint, re.MULTILINE)
            raise UsageError(f"{ref!r} is ambiguous: {'; '.join(candidates)}. Give more of the hash.")
        raise UsageError(f"{ref!r} is ambiguous in {self.location}. Say which: tags/{ref} or heads/{ref}.")

    def _advice(self, ref: str) -> str:
        if ref.startswith("refs/pull/"):
            return "For a pull request, give the URL of the repository that it was made to, with --repo."
        names = git(self.folder, "for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/tags").split()
        if _HASH.fullmatch(ref) or not names:
            return self.shallow_advice or "If it is in a fork, name that with --repo."
        return self.shallow_advice or nearest(ref, names)


class Mirror(Repository):
    """Its URL, which may hold a token, is given to each fetch and never stored."""

    def __init__(self, url: str) -> None:
        location = without_credentials(url)
        super().__init__(cache_folder("mirrors") / value_hash(location), location)
        self._url = url
        self._fetched: set[str] = set()
        if self.folder.exists() and try_git(self.folder, "--git-dir=.", "for-each-ref", "--format=%(objecttype)")[0]:
            progress.say(f"note: The cache's copy of {location} is damaged, and is fetched again.")
            discard(self.folder)
        if not self.folder.exists():
            with cache_entry(self.folder) as staged:
                git(staged, "init", "--bare", "--quiet")
                git(staged, "symbolic-ref", "HEAD", _REMOTE_HEAD)
        mark_used(self.folder)

    @property
    def origin(self) -> str:
        return self._url

    def obtain(self, commit: str) -> bool:
        self._bring(commit)
        if not self.has(commit):
            self._fetch_if_there(commit)  # some servers give out commits that no branch holds any more
        return self.has(commit)

    def _bring(self, ref: str) -> None:
        """Hashes and tags do not move, so one that is here needs no network."""
        start = re.split(r"[~^]", ref)[0]
        if self.has(start if _HASH.fullmatch(start) else f"refs/tags/{start}"):
            return
        self._fetch_branches()
        if pull := re.match(r"refs/pull/\d+/head", ref):
            self._fetch_if_there(f"+{pull[0]}:{pull[0]}")
        elif len(start) == 40 and _HASH.fullmatch(start) and not self.has(start):
            self._fetch_if_there(start)

    def _fetch_branches(self) -> None:
        if self._fetched:
            return
        progress.status(f"Fetching {self.location}")
        try:
            git_over_network(self.folder, "ls-remote", "--", self._url, "HEAD", timeout_seconds=ANSWER_SECONDS)
            self._fetch("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
        except GitError as error:
            raise UnreachableError(f"Cannot reach {self.location}: {error}") from None
        self._fetch_if_there(f"+HEAD:{_REMOTE_HEAD}")

    def _fetch_if_there(self, refspec: str) -> None:
        try:
            self._fetch(refspec)
        except GitError as error:
            if not re.search(r"find remote ref|not our ref|unadvertised object", str(error)):
                raise UnreachableError(f"Cannot fetch from {self.location}: {error}") from None

    def _fetch(self, *refspecs: str) -> None:
        if not self._fetched.issuperset(refspecs):
            options = ("--prune", "--no-tags", "--no-write-fetch-head", "--update-head-ok", "--update-shallow")
            with file_lock(self.folder / "pinbench.lock", "Another command is fetching this repository."):
                # What a killed fetch left would stop every later one.
                for pattern in ("refs/**/*.lock", "packed-refs.lock", "shallow.lock"):
                    for stale in self.folder.glob(pattern):
                        stale.unlink(missing_ok=True)
                git_over_network(self.folder, "fetch", *options, "--", self._url, *refspecs)
            self._fetched.update(refspecs)


def is_url(location: str) -> bool:
    return bool(_URL.match(location)) and not Path(location).exists()


@functools.cache
def _mirror(url: str, _cache: Path) -> Mirror:
    return Mirror(url)


def open_repository(location: str) -> Repository:
    if is_url(location):
        return _mirror(location, cache_folder("mirrors"))
    path = Path(location).expanduser().absolute()
    if not path.is_dir():
        raise UsageError(f"There is no folder {location}. Give --repo the path or URL of a git repository.")
    status, bare, complaint = try_git(path, "rev-parse", "--is-bare-repository")
    if status:
        cause = "" if "not a git repository" in complaint else f" ({complaint})"
        raise UsageError(f"{path} is not a git repository{cause}. Give --repo the path or URL of one.")
    inside = bare == "true" or ".git" in path.parts
    return Repository(Path(git(path, "rev-parse", "--absolute-git-dir" if inside else "--show-toplevel")))


def forget_fetches() -> None:
    """Branches move, so each command fetches anew, also within one Python session."""
    _mirror.cache_clear()
