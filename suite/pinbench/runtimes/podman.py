"""Podman has no daemon. Its service speaks Docker's API, for as long as this command lives."""

import atexit
import contextlib
import functools
import shutil
import time
from pathlib import Path

from pinbench.system.concurrency import temporary_folder
from pinbench.system.errors import EngineError
from pinbench.system.processes import Process, log_tail

_START_SECONDS = 30


def has_podman() -> bool:
    return bool(shutil.which("podman"))


@functools.cache
def start_service() -> str:
    """Its address."""
    if not has_podman():
        raise EngineError("Podman is not on the PATH. Install it, or choose another --runtime.")
    held = contextlib.ExitStack()
    atexit.register(held.close)
    # Not under TMPDIR, since a socket's path must be short.
    folder = held.enter_context(temporary_folder(Path("/tmp")))
    socket, log = folder / "podman.sock", folder / "log"
    with log.open("wb") as stream:
        service = Process(["podman", "system", "service", "--time=0", f"unix://{socket}"], stream)
    held.callback(service.kill_group)
    deadline = time.monotonic() + _START_SECONDS
    while not socket.exists():
        if service.poll() is not None or time.monotonic() > deadline:
            raise EngineError(f"Podman's service did not start:\n{log_tail(log)}\n`podman info` may say more.")
        time.sleep(0.02)
    return f"unix://{socket}"
