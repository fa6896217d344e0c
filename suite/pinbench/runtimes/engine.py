"""Reaching Docker or Podman, and through it the registry that shares images and compiled wheels."""

import contextlib
import functools
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import docker
import docker.errors
import requests
from backports import tarfile

from pinbench.runtimes.podman import has_podman, start_service
from pinbench.system import progress
from pinbench.system.cache import scratch_folder
from pinbench.system.concurrency import new_name
from pinbench.system.errors import EngineError, UsageError

_ANSWER_SECONDS = 5
_LONG_CALL_SECONDS = 1800
ENGINE_FAULTS = (docker.errors.DockerException, requests.RequestException)

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9.-]*(:\d+)?(/[a-z0-9]+([._-]+[a-z0-9]+)*)*")


@dataclass(frozen=True)
class Engine:
    client: docker.DockerClient
    address: str

    @functools.cached_property
    def _facts(self) -> dict[str, Any]:
        with engine_errors("describe itself"):
            return {**self.client.info(), **self.client.version()}

    @property
    def version(self) -> str:
        return str(self._facts["Version"])

    @property
    def is_podman(self) -> bool:
        return any("Podman" in part["Name"] for part in self._facts.get("Components") or ())

    @property
    def is_rootless(self) -> bool:
        """Older releases of Podman say so in a field of their own."""
        return self.has("rootless") or bool(self._facts.get("Rootless"))

    @property
    def name(self) -> str:
        return "Podman" if self.is_podman else "Docker"

    @property
    def title(self) -> str:
        return "rootless " * self.is_rootless + self.name

    @property
    def confines_cpus(self) -> bool:
        """Systems do not delegate that controller to their users."""
        return bool(self._facts.get("CPUSet")) and not self.is_rootless

    def has(self, security_option: str) -> bool:
        return any(f"name={security_option}" in each.split(",") for each in self._facts.get("SecurityOptions") or ())


def connect(may_start_podman: bool = False, only_podman: bool = False) -> Engine:
    """That of DOCKER_HOST, if it is set. Otherwise the first that answers: Docker's context, or a user's own."""
    if only_podman:
        return _reach(start_service())
    try:
        return _reach(None)
    except EngineError:
        if not os.environ.get("DOCKER_HOST"):
            folder = Path(os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}")
            for socket in filter(os.path.exists, (folder / "docker.sock", folder / "podman/podman.sock")):
                with contextlib.suppress(EngineError):
                    return _reach(f"unix://{socket}")
            if may_start_podman and has_podman():
                return _reach(start_service())
        raise


def _reach(address: str | None) -> Engine:
    try:
        client = (
            docker.DockerClient(address, timeout=_ANSWER_SECONDS)
            if address
            else docker.from_env(timeout=_ANSWER_SECONDS)
        )
    except ENGINE_FAULTS as error:
        raise EngineError(
            f"No Docker engine answers ({error}). Start one, set DOCKER_HOST, or use --runtime local."
        ) from None
    client.api.timeout = _LONG_CALL_SECONDS
    return Engine(client, address or os.environ.get("DOCKER_HOST", ""))


@contextlib.contextmanager
def engine_errors(task: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except ENGINE_FAULTS as error:
        cause = getattr(error, "explanation", None) or error
        raise EngineError(f"Docker could not {task}: {cause}\n{advice}".strip()) from None


def check_registry_name(name: str) -> str:
    name = name.rstrip("/").lower()  # GitHub's owners may have capitals, and image names may not
    host, _, path = name.partition("/")
    # Any other name would mean Docker Hub, where nobody means to publish their source by a slip.
    if not _NAME.fullmatch(name) or not (host == "localhost" or re.search(r"[.:]", host)):
        raise UsageError(f"--registry takes HOST[:PORT][/PATH], with no scheme and no tag, not {name!r}.")
    return name if path else f"{name}/pinbench"


class Registry:
    """One that fails costs a warning and a build, never the measurement."""

    def __init__(self, client: docker.DockerClient, repository: str) -> None:
        self._client = client
        self._repository = repository
        self._holds: set[str] = set()

    def pull(self, tag: str) -> bool:
        """Whether the engine now has the image, under its usual tag."""
        progress.status(f"Looking for {tag} in {self._repository}")
        with self._warning(f"pull {tag}"), contextlib.suppress(docker.errors.NotFound):
            image = self._client.images.pull(self._repository, _remote_tag(tag))
            image.tag(*tag.split(":"))
            self._client.images.remove(f"{self._repository}:{_remote_tag(tag)}")
            self._holds.add(tag)
            progress.say(f"Pulled {tag}")
        return tag in self._holds

    def push(self, tag: str) -> None:
        if tag in self._holds:
            return
        progress.status(f"Pushing {tag} to {self._repository}")
        with self._warning(f"push {tag}"):
            self._client.api.tag(tag, self._repository, _remote_tag(tag))
            try:
                for event in self._client.api.push(self._repository, _remote_tag(tag), stream=True, decode=True):
                    if "error" in event:
                        raise docker.errors.DockerException(event["error"])
            finally:
                self._client.images.remove(f"{self._repository}:{_remote_tag(tag)}")
            self._holds.add(tag)

    def pull_files(self, key: str, folder: Path) -> bool:
        tag = _files_tag(key)
        if not self.pull(tag):
            return False
        with engine_errors(f"read {tag}"), scratch_folder() as scratch:
            container = self._client.containers.create(tag, ["never-started"], name=new_name(), network_mode="none")
            try:
                with (scratch / "files.tar").open("wb") as archive:
                    archive.writelines(container.get_archive("/files")[0])
            finally:
                container.remove()
                self._client.images.remove(tag)
            with tarfile.open(scratch / "files.tar") as members:
                members.extractall(scratch, filter="data")
            shutil.copytree(scratch / "files", folder, dirs_exist_ok=True)
        return True

    def push_files(self, key: str, files: list[Path]) -> None:
        """As an image that holds nothing else."""
        tag = _files_tag(key)
        if tag in self._holds:
            return
        with engine_errors(f"make {tag}"), scratch_folder() as scratch:
            with tarfile.open(scratch / "files.tar", "w") as archive:
                for file in files:
                    archive.add(
                        file, f"files/{file.name}", filter=lambda info: info.replace(uname="", gname="", deep=False)
                    )
            self._client.api.import_image(str(scratch / "files.tar"), repository=tag.partition(":")[0], tag=key)
            self.push(tag)
            self._client.images.remove(tag)

    @contextlib.contextmanager
    def _warning(self, task: str) -> Iterator[None]:
        try:
            with engine_errors(f"{task} ({self._repository})", "Check --registry, and `docker login`."):
                yield
        except EngineError as error:
            progress.say(f"warning: {error}")


def _files_tag(key: str) -> str:
    return f"pinbench/wheel:{key}"


def _remote_tag(tag: str) -> str:
    return tag.removeprefix("pinbench/").replace(":", "-")
