"""Child processes that never outlive the call that started them."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from pinbench.system.errors import FULL_DISK, NO_ROOM, BuildError, TransientBuildError

Command = Sequence[str | Path]
_LEAST_FREE_BYTES = 1 << 20


class Process(subprocess.Popen[bytes]):
    """A command in a process group of its own, out of reach of the terminal's Ctrl-C."""

    def __init__(
        self, command: Command, log: IO[bytes], *, variables: Mapping[str, str] | None = None, cwd: Path | None = None
    ) -> None:
        super().__init__(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
            env=variables,
            cwd=cwd,
            start_new_session=True,
        )
        # Its pipe closes however pinbench ends, SIGKILL included.
        self._watcher = subprocess.Popen(
            ["/bin/sh", "-c", f"read _; kill -TERM -{self.pid}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def kill_group(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        with self._watcher:
            self._watcher.kill()
        self.wait()


def run_logged(command: Command, log: Path, task: str) -> None:
    """Run a step of a build. If it fails, the error has the end of its log."""
    with log.open("ab") as stream:
        process = Process(command, stream)
    try:
        status = process.wait()
    finally:
        process.kill_group()
    if status:
        raise failed_step(task, log, killed=status == -signal.SIGKILL)


def failed_step(task: str, log: Path, killed: bool = False) -> BuildError:
    """A transient error where the machine was at fault, so that no commit is blamed."""
    tail = log_tail(log)
    message = f"Could not {task}:\n{tail}\nThe whole log is {log}"
    # A full disk may have had no room for the message about it.
    if re.search(NO_ROOM, tail, re.IGNORECASE) or shutil.disk_usage(log).free < _LEAST_FREE_BYTES:
        return TransientBuildError(f"{message}\n{FULL_DISK}")
    if killed or "MemoryError" in tail:
        return TransientBuildError(f"{message}\nIt was killed, or ran out of memory. Free some, and try again.")
    return BuildError(message)


def capture(
    command: Command, text_in: str = "", variables: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, input=text_in, env=variables, capture_output=True, errors="replace", check=False)


def run_attached(command: Command, variables: Mapping[str, str]) -> int:
    """Run a command on the user's terminal, and give its status as a shell would."""
    # Ctrl-C belongs to the command: a shell or debugger uses it for its own ends.
    previous = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        status = subprocess.run(command, env=variables, check=False).returncode
    finally:
        signal.signal(signal.SIGINT, previous)
    return 128 - status if status < 0 else status


def host_module(name: str, *arguments: str | Path) -> Command:
    """The command that runs a module of the host's Python, with the current folder off its path."""
    return [sys.executable, "-P", "-m", name, *arguments]


def log_tail(log: Path, lines: int = 12) -> str:
    with log.open("rb") as stream:
        stream.seek(max(0, log.stat().st_size - 8192))
        return "\n".join(f"  {line}" for line in stream.read().decode(errors="replace").splitlines()[-lines:])
