"""Trying an engine with one small container, since it does not say beforehand what it cannot do."""

import contextlib
import secrets
from collections.abc import Sequence
from pathlib import Path

from pinbench.runtimes import Launch
from pinbench.runtimes.containers import DockerEnvironment
from pinbench.system.concurrency import temporary_folder
from pinbench.system.errors import EngineError, UsageError
from pinbench.system.platforms import PLATFORM

_KERNEL = Path("/proc/sys/kernel/osrelease")
_NOT_SHARED = (
    "it cannot see the work folder {}, as with Docker's snap, Docker Desktop or an engine outside this container"
)


def why_unusable(base: DockerEnvironment) -> str | None:
    """Workers need their folder, and a socket in it, which no other kernel can reach."""
    token = secrets.token_hex(8)
    with temporary_folder() as private:
        (folder := private / "work").mkdir()
        folder.chmod(0o777)
        (folder / "token").write_text(f"{token}\n")
        (folder / "token").chmod(0o644)
        try:
            base.run_quietly(Launch(["sh", "-c", f"(cat token {_KERNEL}; uname -m) >seen"], folder, {}, {}, []))
        except EngineError as error:
            if str(private) not in str(error):
                return f"it cannot start a container ({' '.join(str(error).split())})"
        seen = []
        with contextlib.suppress(OSError):
            seen = (folder / "seen").read_text().split()
    if seen[:1] != [token]:
        return _NOT_SHARED.format(f"under {private.parent}")
    if seen[1:2] != _KERNEL.read_text().split():
        return "its containers run in a virtual machine, as Docker Desktop's do, and cannot reach pinbench's socket"
    return None if seen[2:] == [PLATFORM.machine] else f"the image {base.name} is not for {PLATFORM.machine}"


def check_passthrough(environment: DockerEnvironment, gpus: Sequence[str]) -> None:
    """Podman accepts a request that it then ignores, so the device is looked for. Under WSL it has another name."""
    command = ["sh", "-c", "test -e /dev/nvidiactl -o -e /dev/dxg"]
    with temporary_folder() as private:
        (private / "work").mkdir(0o755)
        try:
            if not environment.run_quietly(Launch(command, private / "work", {}, {}, [], gpus=gpus)):
                return
            cause = "the container has no NVIDIA device"
        except EngineError as error:
            cause = str(error)
    engine = environment.engine
    step = "Podman 5.4 or later and `nvidia-ctk cdi generate`" if engine.is_podman else "a restart of the engine"
    raise UsageError(
        f"{engine.name} cannot pass a GPU through: {cause}. It needs the NVIDIA Container Toolkit, and then {step}. "
        "Or use --runtime local."
    )
