"""The software and the machine that a result was measured on. What could not be observed is None."""

from typing import Literal

from pydantic import AwareDatetime

from pinbench.results import Record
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
    kind: Literal["docker", "apptainer", "local"] | None
    engine: str | None = None
    """For docker: Docker or Podman, with "rootless" before it where that holds."""
    engine_version: str | None = None
    image: str | None = None
    image_id: str | None = None
    base_image: str | None = None
    base_image_id: str | None = None


class Cache(Record):
    level: int
    kind: str
    size_bytes: int
    shared_by: int | None
    """How many logical CPUs share one such cache."""


class Cpu(Record):
    model: str | None
    signature: str | None
    """Vendor, family, model number and stepping: a virtual machine's model name often hides these."""
    architecture: str | None
    sockets: int | None
    cores: int | None
    logical_cpus: int | None
    max_mhz: float | None
    features: list[str]
    """The instruction sets that numerical kernels choose between."""
    caches: list[Cache]
    governor: str | None
    boost: bool | None


class NumaNode(Record):
    node: int
    cpus: list[int]


class Gpu(Record):
    model: str
    memory_bytes: int | None
    driver: str | None
    compute_capability: str | None = None
    cores: int | None = None
    max_mhz: int | None = None
    max_memory_mhz: int | None = None
    power_limit_watts: float | None = None
    other_processes: int | None = None
    """How many programs were using it just before measuring."""


class GpuState(Record):
    """As a process's last timed sample ended."""

    mhz: int | None
    memory_mhz: int | None
    celsius: int | None
    throttling: list[str] | None
    """Why the clock was held down: power, heat or hardware."""


class Limits(Record):
    """The limits of the measuring process's cgroup. None is no limit, or none that is visible."""

    cpus: float | None
    memory_bytes: int | None


class Load(Record):
    average: float
    """The one-minute load average before measuring."""
    busy_cpus: float
    """How many CPUs' worth of other work ran just before measuring."""


class Hardware(Record):
    cpu: Cpu
    numa: list[NumaNode]
    memory_bytes: int | None
    gpus: list[Gpu]
    """Those that were measured on, in the order of --device. After a run on the CPU, all of the machine's."""
    virtualization: str | None
    """The hypervisor's name, "unknown" if it gives none, or "none" on bare metal."""
    kernel: str | None
    limits: Limits | None
    load: Load | None
