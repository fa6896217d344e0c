"""A build with nothing left open. A run embeds its recipe, so that the file alone can rebuild it."""

from typing import Annotated, Literal

from pydantic import StringConstraints

from pinbench.results import Record
from pinbench.system.files import value_hash

Sha256 = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
FileName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.+!-]*$")]
InnerPath = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_][\w.+-]*(/[A-Za-z0-9_][\w.+-]*)*$")]


class Pin(Record):
    """One file of a package. It has no URL: the host finds it on the user's own mirror."""

    name: FileName
    version: str
    file: FileName
    sha256: Sha256


class CondaPin(Pin):
    subdir: Literal["linux-64", "linux-aarch64", "noarch"]


class Lock(Record):
    conda: list[CondaPin]
    wheels: list[Pin]
    links: dict[InnerPath, InnerPath] = {}
    """Symbolic links, for a file that a framework looks for under another name."""

    @property
    def python(self) -> str:
        """Python's feature release, such as 3.6."""
        version = next(pin.version for pin in self.conda if pin.name == "python")
        return ".".join(version.split(".")[:2])

    @property
    def digest(self) -> str:
        return value_hash(self.model_dump(exclude_defaults=True))


class Patch(Record):
    name: str
    text: str
    applied: bool
    """False where it does not fit this source, which is then compiled without it."""


class Compilation(Record):
    """How a wheel was made from source."""

    commit: str | None
    diff_sha256: Sha256 | None
    """Of a working tree's differences from that commit, untracked files included."""
    sdist: Pin | None
    submodules: dict[str, str]
    """The commit of each submodule that was taken."""
    moved_submodules: dict[str, str] = {}
    """Those that --submodule took at another commit than the recorded one."""
    patches: list[Patch]
    era: str | None
    variant: str | None
    flags: dict[str, str]
    script: str | None
    """The target's compile.py."""
    command: str | None
    """The user's --build-command."""
    toolchain: Lock
    tools: list[Pin]
    """The Python packages that the build needed."""
    downloads: list[Pin]
    """What the source's own scripts would have fetched."""
    system: str
    """The id of the base image that it was compiled on, or the machine's C library."""

    @property
    def digest(self) -> str:
        return value_hash(self.model_dump(exclude=set() if self.moved_submodules else {"moved_submodules"}))


class BuiltDependency(Record):
    """A package of the project's lock that had no wheel."""

    wheel: Pin
    sdist: Pin | None
    path: str | None
    """Where it is in the project's own source, if it has no source distribution."""
    toolchain: Lock
    tools: list[Pin]


class Recipe(Record):
    target: str
    variant: str | None
    version: str | None
    commit: str | None
    platform: Literal["x86_64", "aarch64"] = "x86_64"
    dockerfile: str
    lock: Lock
    """Everything that the framework runs on."""
    wheel: Pin | None
    """The framework itself, unless it is a conda package of the lock."""
    compilation: Compilation | None = None
    """None for a published wheel."""
    built_dependencies: list[BuiltDependency] = []
    adapter: str | None = None
    """The framework whose adapter ran built-in work on a project or an environment."""

    @property
    def digest(self) -> str:
        return value_hash(self.model_dump(exclude_defaults=True))
