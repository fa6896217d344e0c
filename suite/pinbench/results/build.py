"""The software that a result was measured on, as the measuring process saw it."""

from typing import Literal

from pydantic import AwareDatetime

from pinbench.results.base import Record
from pinbench.results.recipe import Recipe

Role = Literal["framework", "blas", "dnn", "gpu", "openmp", "allocator", "runtime"]


class Library(Record):
    name: str
    """The family, such as openblas, mklml, mkldnn or libgomp. oneDNN is listed as mkldnn."""
    role: Role
    file: str | None
    """The mapped file's name. None for a library that is linked into another."""
    version: str | None
    commit: str | None
    sha256: str | None
    package: str | None
    """The Python package that carries the file."""
    system: bool
    """Whether it came from the machine or the base image, and not from the Python environment."""
    kernels: list[str]
    """The implementations that it chose on this CPU."""


class CommitInfo(Record):
    subject: str
    committed: AwareDatetime
    height: int
    """How many commits lead to it along first parents, which orders those of one second."""


class Build(Record):
    target: str | None
    variant: str | None
    """Under the target pypi, the package's name."""
    version: str | None
    commit: str | None
    commit_info: CommitInfo | None = None
    """Where it was built from a repository."""
    dirty: bool = False
    """Whether it is a working tree that differs from the commit. The recipe has the hash of the difference."""
    repository: str | None = None
    """Where the source came from."""
    pinned: bool
    """False for --interpreter and --image, which have no recipe."""
    flags: dict[str, str]
    python: str | None
    libraries: list[Library]
    packages: dict[str, str]
    """Installed Python packages, and under "conda:NAME" the conda packages."""
    recipe: Recipe | None

    def is_used(self, library: Library) -> bool:
        """NumPy carries libraries of its own, which a framework with a compiled core does not call."""
        return library.package != "numpy" or all(other.role != "framework" for other in self.libraries)


class RuntimeInfo(Record):
    kind: Literal["docker", "local"] | None
    engine_version: str | None = None
    image: str | None = None
    image_id: str | None = None
    base_image: str | None = None
    base_image_id: str | None = None
