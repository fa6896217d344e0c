"""The host's handles on a supervisor, which runs in a build's environment, and on the workers that it starts."""

import contextlib
import functools
import json
import os
import random
import shutil
import signal
import socket
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, cast

from pinbench.build.targets import ANY_PACKAGE, Target, all_targets, find_target
from pinbench.measure.gpus import chosen_gpus
from pinbench.measure.settings import spare_cpus
from pinbench.results.run import Settings
from pinbench.runtimes import Background, Environment, Launch
from pinbench.system import WORKER
from pinbench.system.cache import remove_workload_copies
from pinbench.system.concurrency import temporary_folder
from pinbench.system.errors import PinbenchError
from pinbench.system.files import copy_code
from pinbench.system.privacy import hide, remember_secrets, scrub
from pinbench.system.processes import log_tail
from pinbench.workloads import Task, Workload
from pinbench.workloads.models import ModelWorkload
from pinbench.workloads.user import Export
from pinbench_worker.protocol import Ending, SupervisorOrders, WorkerOrders

_LONGEST_CAUSE = 600

_SUPERVISOR_SECONDS = 60
_LOG_NAME = "supervisor.log"
_HOOKS = {"waiting.py": "user/frameworks", "adjusting.py": "startup/adjusting"}


class CaseError(Exception):
    """One case cannot be measured. The run goes on."""

    def __init__(self, cause: str, log: str = "", status: Literal["failed", "unsupported"] = "failed") -> None:
        super().__init__(cause)
        self.log = log
        self.status = status


class NoForkError(Exception):
    """The process that imported for many cases has died, which is the fault of none of them."""


class _Orders:
    """Stands for the other end of a socket: calling a method sends that order."""

    def __init__(self, ask: Callable[..., object]) -> None:
        self._ask = ask

    def __getattr__(self, order: str) -> Callable[..., object]:
        return functools.partial(self._ask, order)


class _Connection:
    def __init__(self, accepted: socket.socket) -> None:
        self._socket = accepted
        self._replies = accepted.makefile("rb")

    def send(self, order: str, arguments: Mapping[str, object]) -> None:
        with contextlib.suppress(ConnectionError):  # which `hear` then reports
            self._socket.sendall(json.dumps({"order": order, **arguments}).encode() + b"\n")

    def hear(self, timeout_seconds: float) -> tuple[str, Any]:
        """Raises TimeoutError if the other end is silent, and ConnectionError if it has gone."""
        self._socket.settimeout(timeout_seconds)
        line = self._replies.readline()
        if not line.endswith(b"\n"):
            raise ConnectionError
        ((outcome, value),) = json.loads(line).items()
        return outcome, value

    def close(self) -> None:
        self._replies.close()
        self._socket.close()


class Worker:
    def __init__(self, supervisor: "Supervisor", connection: _Connection, pid: int, seed: int) -> None:
        self.seed = seed
        self.orders = cast(WorkerOrders, _Orders(self._ask))
        """Each raises CaseError if it fails."""
        self._supervisor, self._connection, self.pid = supervisor, connection, pid
        self._ending: Ending | None = None
        self.started_on: list[int] | None = None
        """The spare cores, if it started there."""

    def order_ahead(self, order: str, **arguments: object) -> None:
        """`answer` then waits for it."""
        self._connection.send(order, arguments)

    def come_home(self) -> None:
        if self.started_on:
            self.orders.move(source=self.started_on, cpus=self._supervisor.settings.cpus)

    def suspend(self) -> None:
        """Stop its whole process group, because idle OpenMP threads spin."""
        self._supervisor.orders.suspend(pid=self.pid)

    def resume(self) -> None:
        self._supervisor.orders.resume(pid=self.pid)

    def watch_memory(self, with_worker: bool) -> None:
        self._supervisor.orders.watch_memory(pid=self.pid, with_worker=with_worker)

    def watched_peak_bytes(self) -> int:
        return self._supervisor.orders.watched_peak_bytes(pid=self.pid)

    def end(self) -> str:
        """Kill it if it still lives, and give what it printed, which ends up in the result."""
        return hide(self._ended()["log"], self._supervisor.secrets)

    def _ask(self, order: str, **arguments: object) -> object:
        self.order_ahead(order, **arguments)
        return self.answer()

    def answer(self) -> object:
        patience = self._supervisor.timeout_seconds
        try:
            outcome, value = self._connection.hear(patience)
        except TimeoutError:
            cause = f"The worker was silent for {patience:g} s. If the case is that slow, raise --timeout."
            raise CaseError(cause, self.end()) from None
        except ConnectionError:
            raise CaseError(self._cause_of_death(), self.end()) from None
        if outcome == "answer":
            return value
        # It is scrubbed before it is shortened, since half a secret would not be recognised.
        cause = scrub(hide(value, self._supervisor.secrets).strip())
        if outcome == "unsupported":
            raise CaseError(cause, status="unsupported")
        raise CaseError(cause if len(cause) < _LONGEST_CAUSE else f"{cause[:200]} … {cause[-400:]}", self.end())

    def _ended(self) -> Ending:
        self._ending = self._ending or self._supervisor.orders.end(pid=self.pid)
        return self._ending

    def _cause_of_death(self) -> str:
        status = self._ended()["status"]
        if status == -signal.SIGKILL:
            return "The worker was killed, most likely for lack of memory. Try a smaller batch."
        if status < 0:
            return f"The worker crashed: {signal.strsignal(-status)} (signal {-status})."
        return f"The worker exited with status {status} before it had finished."


@dataclass(frozen=True)
class Supervisor:
    settings: Settings
    timeout_seconds: float
    folder: Path
    listener: socket.socket
    connection: _Connection
    gpus: Sequence[str]
    secrets: Collection[str] = ()
    spare_cpus: Sequence[int] = ()
    environment_name: str = ""

    @property
    def build(self) -> object:
        """The same for the supervisors of one side on every lane."""
        return self.environment_name, *self.settings.variables.items(), *self.settings.modes.items()

    @property
    def orders(self) -> SupervisorOrders:
        return cast(SupervisorOrders, _Orders(self._ask))

    @contextlib.contextmanager
    def worker(
        self, seed: int, variables: Mapping[str, str] | None = None, is_elsewhere: bool = False, is_parent: bool = False
    ) -> Iterator[Worker]:
        """A fresh process. The seed varies what biases a process, so that the bias averages out."""
        layout = {
            "PINBENCH_SEED": f"{seed:010}",
            "PINBENCH_PADDING": "x" * random.Random(seed).randrange(4096),
            "PYTHONHASHSEED": f"{seed % 2**32:010}",
        }
        remember_secrets(self.settings.variables)
        spare = list(self.spare_cpus) * is_elsewhere
        given = {**layout, **self.settings.variables, **(variables or {})}
        pid = self.orders.start(variables=given, cpus=spare or self.settings.cpus, is_parent=is_parent)
        with self._accepted(pid, seed) as worker:
            worker.started_on = spare
            yield worker

    @contextlib.contextmanager
    def fork(self, parent: Worker) -> Iterator[Worker]:
        """Raises NoForkError."""
        if not (pid := self.orders.fork(pid=parent.pid)):
            self.listener.accept()[0].close()
            raise NoForkError
        with self._accepted(pid, parent.seed) as worker:
            worker.answer()
            yield worker

    @contextlib.contextmanager
    def _accepted(self, pid: int, seed: int) -> Iterator[Worker]:
        connection = _Connection(self.listener.accept()[0])
        worker = Worker(self, connection, pid, seed)
        with contextlib.closing(connection):
            try:
                yield worker
            except Exception:
                worker.end()
                raise
            # Not after Ctrl-C, which may have cut an order short. The supervisor's end kills the worker.
            worker.end()

    def _ask(self, order: str, **arguments: object) -> object:
        try:
            self.connection.send(order, arguments)
            return self.connection.hear(_SUPERVISOR_SECONDS)[1]
        except OSError:
            raise PinbenchError(
                "Lost the process that supervises the workers; if it ran in Docker, check the engine, "
                f"then run the same command again.\n{log_tail(self.folder / _LOG_NAME)}"
            ) from None


@contextlib.contextmanager
def open_supervisor(
    environment: Environment,
    target_in_use: Target,
    settings: Settings,
    tasks: Sequence[Task],
    timeout_seconds: float,
    export: Export | None = None,
    has_spare: bool = True,
) -> Iterator[Supervisor]:
    families = {task.workload.family: task.workload for task in tasks}.values()
    mounts = {name: path for task in tasks for name, path in task.mounts().items()}
    secrets = {secret for workload in families for secret in workload.secrets}
    gpus = chosen_gpus(settings)
    remove_workload_copies()
    with _shared_folder() as folder, _listen(folder) as listener:
        for package in {WORKER, *(library for workload in families for library in workload.libraries())}:
            copy_code(package, folder / package.name)
        _copy_adapter(target_in_use, families, folder)
        for workload in {task.workload for task in tasks if not task.refusal}:
            workload.write_files(folder, export)
        command = [*environment.python, "-m", "pinbench_worker.supervisor"]
        # An engine confines a container to the cores of its work.
        spare = spare_cpus(settings)[:1] if has_spare and environment.info.kind != "docker" else []
        own = ",".join(map(str, settings.cpus))
        variables = {"PYTHONDONTWRITEBYTECODE": "1", "PINBENCH_CPUS": own}
        launch = Launch(command, folder, mounts, variables, [*settings.cpus, *spare], gpus=gpus)
        with environment.background(launch, _LOG_NAME) as process:
            connection = _await_supervisor(listener, process, folder, environment.name)
            with contextlib.closing(connection):
                name = environment.name
                yield Supervisor(settings, timeout_seconds, folder, listener, connection, gpus, secrets, spare, name)


def _copy_adapter(target_in_use: Target, workloads: Iterable[Workload], folder: Path) -> None:
    """With every adapter's hooks, since any project may import a framework."""
    copy_code(target_in_use.adapter, folder / "adapter")
    copies = {
        folder / WORKER.name / place / f"{target.module}.py": target.adapter / name
        for target in (*all_targets().values(), target_in_use)
        for name, place in _HOOKS.items()
        if (target.adapter / name).exists()
    }
    for model in (each for each in workloads if isinstance(each, ModelWorkload) and target_in_use == ANY_PACKAGE):
        copies[folder / "adapter" / f"{model.kind}.py"] = find_target(model.engine.target).adapter / f"{model.kind}.py"
    for copy, original in copies.items():
        copy.parent.mkdir(exist_ok=True)
        copy.parent.chmod(0o755)
        shutil.copyfile(original, copy)
        copy.chmod(0o644)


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


def _await_supervisor(listener: socket.socket, process: Background, folder: Path, name: str) -> _Connection:
    deadline = time.monotonic() + _SUPERVISOR_SECONDS
    while time.monotonic() < deadline:
        try:
            return _Connection(listener.accept()[0])
        except TimeoutError:
            if not process.is_alive():
                break
    log = folder / _LOG_NAME
    raise PinbenchError(
        f"Could not start Python in {name}. It needs Python 3.6 or later, and a Docker engine must be on "
        f"this machine.\n{log_tail(log) if log.exists() else ''}".strip()
    )
