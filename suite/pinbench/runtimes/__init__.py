"""Where a recipe runs, in a container or in a local folder, and what the rest of pinbench asks of each."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pinbench.results.environment import RuntimeInfo

WORK_FOLDER = "/work"
"""A launch's folder, as a container sees it."""
# A container's user has no entry in /etc/passwd, and older PyTorch asks for its name.
USER = "pinbench"
ANY_PYTHON = ("sh", "-c", 'exec "$(command -v python3 || command -v python || echo python3)" "$@"', "python")


@dataclass(frozen=True)
class Launch:
    """A command, started in a folder that it may write to."""

    command: Sequence[str]
    folder: Path
    mounts: dict[str, Path]
    """Files that it reads, by the names under which they appear in `folder`."""
    variables: dict[str, str]
    cpus: Sequence[int]
    """Any, if it is empty."""
    writable: Collection[str] = ()
    """The mounts that it may also write to."""
    gpus: Sequence[str] = ()
    """The UUIDs of the cards that it gets, which it sees as 0, 1 and so on."""
    is_build: bool = False
    """Then the local runtime too cuts off the network, and sees that the layers stay as they were."""

    @property
    def all_variables(self) -> dict[str, str]:
        """An empty list of cards hides them all, where no list would show them all."""
        return self.variables | {"CUDA_VISIBLE_DEVICES": ",".join(self.gpus)}

    def make_mount_points(self) -> None:
        """Otherwise an engine makes them, and they belong to root."""
        for name, path in self.mounts.items():
            (self.folder / name).mkdir() if path.is_dir() else (self.folder / name).touch()


@dataclass(frozen=True)
class Background:
    is_alive: Callable[[], bool]


class Environment(Protocol):
    """Installed software that commands can run in."""

    @property
    def name(self) -> str:
        """An image's tag, or a folder."""

    @property
    def python(self) -> Sequence[str]:
        """The command that starts its Python."""

    @property
    def info(self) -> RuntimeInfo: ...

    def background(self, launch: Launch, log_name: str) -> AbstractContextManager[Background]:
        """Run a command, with its output in a file of its folder, until the block ends."""

    def attach(self, launch: Launch) -> int:
        """Run a command on the user's terminal, and give its exit status."""
