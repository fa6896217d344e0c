"""The machine that a result was measured on. What could not be observed is None."""

from pinbench.results.base import Record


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
