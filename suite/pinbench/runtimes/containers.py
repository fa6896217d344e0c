"""Running commands in an image: no network, no root, pinned cores, and nothing left behind."""

import contextlib
import os
import shutil
import socket
import sys
import termios
import threading
import tty
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import docker
import docker.errors
import psutil
from docker.models.containers import Container
from docker.types import DeviceRequest, LogConfig, Mount
from docker.utils.socket import STDERR, frames_iter

from pinbench.results.environment import RuntimeInfo
from pinbench.runtimes import Background, Launch
from pinbench.runtimes.engine import ENGINE_FAULTS, engine_errors
from pinbench.runtimes.images import BASE_ID_LABEL, BASE_NAME_LABEL, FRAMEWORK, find_image
from pinbench.system.concurrency import is_left_over, new_name
from pinbench.system.errors import UsageError

WORK_FOLDER = "/work"
_NOBODY = "65534:65534"
_ANY_PYTHON = ("sh", "-c", 'exec "$(command -v python3 || command -v python || echo python3)" "$@"', "python")


def check_passthrough(client: docker.DockerClient, image: str, gpus: Sequence[str]) -> None:
    """By starting a container with them, since the engine does not say beforehand."""
    with engine_errors(f"create a container of {image}"):
        container = client.containers.create(
            image, name=new_name(), entrypoint=["true"], device_requests=_device_requests(gpus), network_mode="none"
        )
    try:
        container.start()
    except docker.errors.APIError as error:
        raise UsageError(
            f"Docker cannot pass a GPU through: {error.explanation}. It needs the NVIDIA Container Toolkit. "
            "Install that and restart the engine, or use --runtime local."
        ) from None
    finally:
        container.remove(force=True)


def remove_leftovers(client: docker.DockerClient) -> None:
    """The containers of commands that were killed, or that lost their engine."""
    with contextlib.suppress(*ENGINE_FAULTS):
        for listed in client.api.containers(all=True, filters={"name": "pinbench-"}):
            if any(map(is_left_over, listed["Names"])):
                _remove(client, listed["Id"])


def _remove(client: docker.DockerClient, name: str) -> None:
    with contextlib.suppress(*ENGINE_FAULTS):
        try:
            client.api.remove_container(name, v=True, force=True)
        except docker.errors.APIError as error:
            if error.status_code == 409:  # the engine is already removing it
                client.api.wait(name, condition="removed", timeout=30)


def _device_requests(gpus: Sequence[str]) -> list[DeviceRequest]:
    return [DeviceRequest(device_ids=list(gpus), capabilities=[["gpu"]])] if gpus else []


def _is_running(container: Container) -> bool:
    try:
        container.reload()
    except ENGINE_FAULTS:
        return False
    return container.status == "running"


class DockerEnvironment:
    def __init__(self, client: docker.DockerClient, tag: str, layer: Path | None = None) -> None:
        """`layer` is mounted in place of the image's framework."""
        image = find_image(client, tag)
        if not image:
            raise UsageError(f"The engine has no image {tag!r}. Pull or build it first.")
        self._client = client
        self.name = f"{tag} with {layer.name}" if layer else tag
        self._layer = [Mount(str(FRAMEWORK), str(layer), type="bind", read_only=True)] if layer else []
        self.python: Sequence[str] = _ANY_PYTHON
        self.info = RuntimeInfo(
            kind="docker",
            engine_version=client.version()["Version"],
            image=tag,
            image_id=image.id,
            base_image=image.labels.get(BASE_NAME_LABEL),
            base_image_id=image.labels.get(BASE_ID_LABEL),
        )

    @contextlib.contextmanager
    def background(self, launch: Launch, log_name: str) -> Iterator[Background]:
        for name, path in launch.mounts.items():
            # Otherwise the engine makes the mount point, and it belongs to root.
            (launch.folder / name).mkdir() if path.is_dir() else (launch.folder / name).touch()
        command = ["sh", "-c", 'exec "$@" >"$0" 2>&1', log_name, *launch.command]
        # Removed by the engine when it ends, so that none is left even if the host is killed.
        with self._container(launch, command, auto_remove=True) as container:
            with engine_errors(f"start {self.name}"):
                container.start()
            yield Background(lambda: _is_running(container))

    def attach(self, launch: Launch) -> int:
        terminal = sys.stdin.isatty() and sys.stdout.isatty()
        variables = {"HOME": "/tmp", "TERM": os.environ.get("TERM", "dumb")}
        with (
            self._container(launch, launch.command, variables, stdin_open=True, tty=terminal) as container,
            engine_errors(f"run {launch.command[0]}"),
        ):
            _relay(container, terminal)
            return int(container.wait()["StatusCode"])

    @contextlib.contextmanager
    def _container(
        self, launch: Launch, command: Sequence[str], variables: dict[str, str] | None = None, **options: Any
    ) -> Iterator[Container]:
        # Named beforehand, so that Ctrl-C during its creation still finds it.
        name = new_name()
        mounts = [
            Mount(f"{WORK_FOLDER}/{inside}", str(path), type="bind", read_only=inside not in launch.writable)
            for inside, path in launch.mounts.items()
        ]
        try:
            with engine_errors(f"create a container of {self.name}"):
                container = self._client.containers.create(
                    str(self.info.image_id),
                    entrypoint=list(command),
                    name=name,
                    user=f"{os.getuid()}:{os.getgid()}" if os.getuid() else _NOBODY,
                    working_dir=WORK_FOLDER,
                    environment={"HOME": WORK_FOLDER} | (variables or {}) | launch.all_variables,
                    mounts=[Mount(WORK_FOLDER, str(launch.folder), type="bind"), *mounts, *self._layer],
                    cpuset_cpus=",".join(map(str, launch.cpus)),
                    device_requests=_device_requests(launch.gpus),
                    # Loaders and NCCL pass tensors through it. Only what is used takes memory.
                    shm_size=psutil.virtual_memory().total // 2,
                    network_mode="none",
                    cap_drop=["ALL"],
                    security_opt=["no-new-privileges"],
                    init=True,
                    healthcheck={"test": ["NONE"]},
                    log_config=LogConfig(type="none"),
                    use_config_proxy=False,
                    **options,
                )
            yield container
        finally:
            _remove(self._client, name)


def _relay(container: Container, terminal: bool) -> None:
    """Start the container, and pass input and output along until it ends."""
    stream: Any = container.attach_socket(params={"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
    container.start()
    threading.Thread(target=_send_input, args=(getattr(stream, "_sock", stream),), daemon=True).start()
    with contextlib.closing(stream), _raw_mode(container) if terminal else contextlib.nullcontext():
        for channel, data in frames_iter(stream, terminal):  # type: ignore[no-untyped-call]
            output = sys.stderr if channel == STDERR else sys.stdout
            output.buffer.write(data)
            output.flush()


def _send_input(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := os.read(0, 65536):
            connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)


@contextlib.contextmanager
def _raw_mode(container: Container) -> Iterator[None]:
    size = shutil.get_terminal_size()
    with contextlib.suppress(*ENGINE_FAULTS):  # a short command may have ended already
        container.resize(height=size.lines, width=size.columns)
    before = termios.tcgetattr(0)
    tty.setraw(0)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, before)
