"""A station is one setup, ready to measure: a supervisor in its environment, which starts workers."""

import contextlib
import os
import random
import socket
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pinbench.measure.connection import Connection, Message
from pinbench.measure.gpus import chosen_gpus
from pinbench.measure.worker import Worker
from pinbench.results.run import Settings
from pinbench.runtimes.interface import Background, Environment, Launch
from pinbench.system.cache import remove_workload_copies
from pinbench.system.errors import PinbenchError
from pinbench.system.files import copy_code
from pinbench.system.leftovers import temporary_folder
from pinbench.system.paths import WORKER
from pinbench.system.privacy import hide, remember_secrets
from pinbench.system.processes import log_tail
from pinbench.workloads.own.project import Export
from pinbench.workloads.workload import Task

_SUPERVISOR_SECONDS = 60
_LOG_NAME = "supervisor.log"


@dataclass(frozen=True)
class Station:
    settings: Settings
    timeout_seconds: float
    folder: Path
    listener: socket.socket
    supervisor: Connection
    gpus: Sequence[str]
    secrets: Collection[str] = ()

    @contextlib.contextmanager
    def worker(self, seed: int, variables: Mapping[str, str] | None = None) -> Iterator[Worker]:
        """A fresh process. The seed varies what biases a process, so that the bias averages out."""
        layout = {
            "PINBENCH_SEED": f"{seed:010}",
            "PINBENCH_PADDING": "x" * random.Random(seed).randrange(4096),
            "PYTHONHASHSEED": f"{seed % 2**32:010}",
        }
        remember_secrets(self.settings.variables)
        pid = self._ask("start", variables={**layout, **self.settings.variables, **(variables or {})})["pid"]
        connection = _Discreet(self.listener.accept()[0], self.secrets)
        worker = Worker(connection, lambda order: self._ask(order, pid=pid), seed, self.timeout_seconds)
        with contextlib.closing(connection):
            try:
                yield worker
            except Exception:
                worker.end()
                raise
            # Not after Ctrl-C, which may have cut an order short. The station's end kills the worker.
            worker.end()

    def _ask(self, order: str, **arguments: object) -> Message:
        try:
            return _without(self.secrets, self.supervisor.ask(order, _SUPERVISOR_SECONDS, **arguments))
        except OSError:
            raise PinbenchError(
                "Lost the process that supervises the workers; if it ran in Docker, check the engine, "
                f"then run the same command again.\n{log_tail(self.folder / _LOG_NAME)}"
            ) from None


class _Discreet(Connection):
    def __init__(self, accepted: socket.socket, secrets: Collection[str]) -> None:
        super().__init__(accepted)
        self._secrets = secrets

    def ask(self, order: str, timeout_seconds: float, **arguments: object) -> Message:
        return _without(self._secrets, super().ask(order, timeout_seconds, **arguments))


def _without(secrets: Collection[str], reply: Message) -> Message:
    """What a worker prints or raises ends up in the result."""
    return reply | {name: hide(reply[name], secrets) for name in ("log", "error", "unsupported") if name in reply}


@contextlib.contextmanager
def open_station(
    environment: Environment,
    adapter: Path,
    settings: Settings,
    tasks: Sequence[Task],
    timeout_seconds: float,
    export: Export | None = None,
) -> Iterator[Station]:
    families = {task.workload.family: task.workload for task in tasks}.values()
    mounts = {name: path for task in tasks for name, path in task.mounts().items()}
    secrets = {secret for workload in families for secret in workload.secrets}
    gpus = chosen_gpus(settings)
    remove_workload_copies()
    with _shared_folder() as folder, _listen(folder) as listener:
        for package in {WORKER, *(library for workload in families for library in workload.libraries())}:
            copy_code(package, folder / package.name)
        copy_code(adapter, folder / "adapter")
        for workload in {task.workload for task in tasks if not task.refusal}:
            workload.write_files(folder, export)
        command = [*environment.python, "-m", "pinbench_worker.supervisor"]
        launch = Launch(command, folder, mounts, {"PYTHONDONTWRITEBYTECODE": "1"}, settings.cpus, gpus=gpus)
        with environment.background(launch, _LOG_NAME) as process:
            supervisor = _await_supervisor(listener, process, folder, environment.name)
            with contextlib.closing(supervisor):
                yield Station(settings, timeout_seconds, folder, listener, supervisor, gpus, secrets)


@contextlib.contextmanager
def _shared_folder() -> Iterator[Path]:
    """Open to a container's user, inside a folder that keeps the machine's other users out."""
    with temporary_folder() as private:
        folder = private / "work"
        folder.mkdir()
        folder.chmod(0o777)
        yield folder


def _listen(folder: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    descriptor = os.open(folder, os.O_PATH)
    try:
        # A socket's path is limited to 107 bytes, which a long TMPDIR would pass.
        listener.bind(f"/proc/self/fd/{descriptor}/host.sock")
    finally:
        os.close(descriptor)
    (folder / "host.sock").chmod(0o666)
    listener.listen()
    listener.settimeout(0.2)
    return listener


def _await_supervisor(listener: socket.socket, process: Background, folder: Path, name: str) -> Connection:
    deadline = time.monotonic() + _SUPERVISOR_SECONDS
    while time.monotonic() < deadline:
        try:
            return Connection(listener.accept()[0])
        except TimeoutError:
            if not process.is_alive():
                break
    log = folder / _LOG_NAME
    raise PinbenchError(
        f"Could not start Python in {name}. It needs Python 3.6 or later, and a Docker engine must be on "
        f"this machine.\n{log_tail(log) if log.exists() else ''}".strip()
    )
