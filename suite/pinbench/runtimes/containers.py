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
from pinbench.runtimes import ANY_PYTHON, USER, WORK_FOLDER, Background, Launch
from pinbench.runtimes.engine import ENGINE_FAULTS, Engine, engine_errors
from pinbench.runtimes.images import BASE_ID_LABEL, BASE_NAME_LABEL, FRAMEWORK, find_image
from pinbench.system.concurrency import is_left_over, new_name, temporary_folder
from pinbench.system.errors import UsageError

_NOBODY = "65534:65534"
# Python ignores SIGPIPE, which the command would inherit.
_PINNING = (
    "import os, signal, sys; os.sched_setaffinity(0, map(int, sys.argv[1].split(',')));"
    "signal.signal(signal.SIGPIPE, signal.SIG_DFL); os.execvp('env', ['env'] + sys.argv[2:])"
)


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


def _device_requests(engine: Engine, gpus: Sequence[str]) -> list[DeviceRequest]:
    if gpus and engine.is_podman:
        return [DeviceRequest(driver="cdi", device_ids=[f"nvidia.com/gpu={uuid}" for uuid in gpus])]
    return [DeviceRequest(device_ids=list(gpus), capabilities=[["gpu"]])] if gpus else []


def _user(engine: Engine) -> str:
    """Under a rootless engine, the container's root is the user, and any other id is a stranger to their files."""
    if engine.is_rootless:
        return "0:0"
    return f"{os.getuid()}:{os.getgid()}" if os.getuid() else _NOBODY


def _is_running(container: Container) -> bool:
    try:
        container.reload()
    except ENGINE_FAULTS:
        return False
    return container.status == "running"


class DockerEnvironment:
    def __init__(self, engine: Engine, tag: str, layer: Path | None = None) -> None:
        """`layer` is mounted in place of the image's framework."""
        image = find_image(engine.client, tag)
        if not image:
            raise UsageError(f"The engine has no image {tag!r}. Pull or build it first.")
        self.engine, self._client = engine, engine.client
        self.name = f"{tag} with {layer.name}" if layer else tag
        self._layer = [Mount(str(FRAMEWORK), str(layer), type="bind", read_only=True)] if layer else []
        self.python: Sequence[str] = ANY_PYTHON
        self.info = RuntimeInfo(
            kind="docker",
            engine=engine.title,
            engine_version=engine.version,
            image=tag,
            image_id=image.id,
            base_image=image.labels.get(BASE_NAME_LABEL),
            base_image_id=image.labels.get(BASE_ID_LABEL),
        )

    @contextlib.contextmanager
    def background(self, launch: Launch, log_name: str) -> Iterator[Background]:
        launch.make_mount_points()
        command = ["sh", "-c", 'exec "$@" >"$0" 2>&1', log_name, *self._pinned(launch)]
        # Removed by the engine when it ends, so that none is left even if the host is killed.
        with self._container(launch, command, auto_remove=True) as container:
            with engine_errors(f"start {self.name}"):
                container.start()
            yield Background(lambda: _is_running(container))

    def attach(self, launch: Launch) -> int:
        terminal = sys.stdin.isatty() and sys.stdout.isatty()
        variables = {"HOME": "/tmp", "TERM": os.environ.get("TERM", "dumb")}
        with (
            self._container(launch, self._pinned(launch), variables, stdin_open=True, tty=terminal) as container,
            engine_errors(f"run {launch.command[0]}"),
        ):
            _relay(container, terminal)
            return int(container.wait()["StatusCode"])

    def run_quietly(self, launch: Launch) -> int:
        """Gives its exit status."""
        with self._container(launch, launch.command) as container, engine_errors(f"start {self.name}"):
            container.start()
            return int(container.wait()["StatusCode"])

    def _pinned(self, launch: Launch) -> Sequence[str]:
        if self.engine.confines_cpus:
            return launch.command
        return [*self.python, "-c", _PINNING, ",".join(map(str, launch.cpus)), *launch.command]

    @contextlib.contextmanager
    def _container(
        self, launch: Launch, command: Sequence[str], variables: dict[str, str] | None = None, **options: Any
    ) -> Iterator[Container]:
        # Named beforehand, so that Ctrl-C during its creation still finds it.
        name = new_name()
        links = contextlib.ExitStack()

        def mount(inside: str, path: Path, is_writable: bool) -> Mount:
            if self.engine.is_podman and {":", ","} & set(str(path)):  # it would split the path there
                (link := links.enter_context(temporary_folder()) / "link").symlink_to(path)
                path = link
            return Mount(inside, str(path), type="bind", read_only=not is_writable)

        mounts = [mount(WORK_FOLDER, launch.folder, True)]
        mounts += [mount(f"{WORK_FOLDER}/{x}", path, x in launch.writable) for x, path in launch.mounts.items()]
        try:
            with engine_errors(f"create a container of {self.name}"):
                container = self._client.containers.create(
                    str(self.info.image_id),
                    entrypoint=list(command),
                    name=name,
                    user=_user(self.engine),
                    # Where the engine shifts all ids, the user could not write to their own folder.
                    userns_mode="host" if self.engine.has("userns") else None,
                    working_dir=WORK_FOLDER,
                    environment={"HOME": WORK_FOLDER, "USER": USER} | (variables or {}) | launch.all_variables,
                    mounts=[*mounts, *self._layer],
                    cpuset_cpus=",".join(map(str, launch.cpus)) if self.engine.confines_cpus else None,
                    device_requests=_device_requests(self.engine, launch.gpus),
                    # Loaders and NCCL pass tensors through it. Only what is used takes memory.
                    shm_size=psutil.virtual_memory().total // 2,
                    network_mode="none",
                    cap_drop=["ALL"],
                    # SELinux would keep it from the user's folder, and from the host's socket.
                    security_opt=["no-new-privileges", *["label=disable"] * self.engine.has("selinux")],
                    init=True,
                    healthcheck={"test": ["NONE"]},
                    log_config=LogConfig(type="none"),
                    use_config_proxy=False,
                    **options,
                )
            yield container
        finally:
            with links:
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
