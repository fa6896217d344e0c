"""Building a recipe's image: the target's Dockerfile with the dependencies, then the framework."""

import functools
import re
import tarfile
from pathlib import Path

import docker
import docker.errors
from docker.models.images import Image

from pinbench.builds import layers
from pinbench.runtimes.engine import engine_errors
from pinbench.runtimes.registry import Registry
from pinbench.system import progress
from pinbench.system.cache import scratch_folder
from pinbench.system.files import value_hash, write_atomically
from pinbench.system.machine_lock import machine_lock
from pinbench.system.paths import cache_folder
from pinbench.system.processes import failed_step

DEFAULT_BASE_IMAGE = "debian:12-slim"
DEPENDENCIES = Path("/opt/pinbench/dependencies")
FRAMEWORK = Path("/opt/pinbench/framework")
BASE_NAME_LABEL = "pinbench.base-image"
BASE_ID_LABEL = "pinbench.base-image-id"


class ImageBuilder:
    def __init__(self, client: docker.DockerClient, base_name: str) -> None:
        self._client = client
        self._base_name = base_name

    def build(self, stack: layers.Stack, registry: Registry | None) -> str:
        """The tag of a stack's image, which is built if neither the engine nor the registry has it."""
        readable = re.sub(r"[^\w.-]", "_", stack.label, flags=re.ASCII)
        tag = f"pinbench/{stack.target}:{readable[:100]}-{value_hash([stack.digest, self.base_id])}"
        parent = f"pinbench/dependencies:{value_hash([stack.lock.digest, stack.dockerfile, self.base_id])}"
        if not (find_image(self._client, tag) or (registry and registry.pull(tag))):
            with machine_lock(), scratch_folder() as context:
                self._dependencies(stack, parent)
                layers.stage_framework(stack, _layer_in(context), FRAMEWORK, DEPENDENCIES)
                self._build(context, _framework_dockerfile(), parent, tag, stack.digest, {})
        if registry:
            registry.push(tag)
        for used in (tag, parent):
            write_atomically(image_stamp(used), used)
        return tag

    def _dependencies(self, stack: layers.Stack, tag: str) -> None:
        if not find_image(self._client, tag):
            with scratch_folder() as context:
                layers.stage_dependencies(stack.lock, _layer_in(context), DEPENDENCIES)
                labels = {BASE_NAME_LABEL: self._base_name, BASE_ID_LABEL: self.base_id}
                self._build(context, stack.dockerfile, self.base_id, tag, stack.lock.digest, labels)

    @functools.cached_property
    def base_id(self) -> str:
        advice = "Name an image that this engine has with --base-image, or use --runtime local."
        with engine_errors(f"get the base image {self._base_name}", advice):
            image = find_image(self._client, self._base_name)
            if not image:
                progress.status(f"Pulling {self._base_name}")
                image = self._client.images.pull(self._base_name)
        return str(image.id)

    def _build(
        self, context: Path, dockerfile: str, parent: str, tag: str, digest: str, labels: dict[str, str]
    ) -> None:
        progress.status(f"Building {tag}")
        log = layers.build_log(digest)
        with engine_errors(f"build {tag}"), _archive(context, dockerfile).open("rb") as archive:
            events = self._client.api.build(
                fileobj=archive,
                custom_context=True,
                tag=tag,
                buildargs={"BASE_IMAGE": parent},
                labels=labels,
                network_mode="none",
                use_config_proxy=False,
                forcerm=True,
                rm=True,
                decode=True,
            )
            for event in events:
                with log.open("a") as stream:
                    stream.write(event.get("stream") or event.get("error") or "")
                if "error" in event:
                    raise failed_step(f"build {tag}", log)


def image_stamp(tag: str) -> Path:
    """A file that holds the tag and is as new as its last use, which the engine does not track."""
    return cache_folder("images") / value_hash(tag)


def find_image(client: docker.DockerClient, name: str) -> Image | None:
    with engine_errors(f"look for the image {name}"):
        try:
            return client.images.get(name)
        except docker.errors.APIError as error:
            if error.is_client_error() or "invalid reference" in str(error):
                return None
            raise


def _framework_dockerfile() -> str:
    variables = layers.layer_variables(DEPENDENCIES, FRAMEWORK)
    compile_layer = ", ".join(
        f'"{word}"' for word in (DEPENDENCIES / "bin/python", *layers.compile_bytecode(FRAMEWORK))
    )
    return (
        "ARG BASE_IMAGE\nFROM ${BASE_IMAGE}\n"
        f"COPY layer {FRAMEWORK}\n"
        f"RUN [{compile_layer}]\n"
        f"ENV {' '.join(f'{name}={value}' for name, value in variables.items())}\n"
        "USER 65534:65534\n"
    )


def _layer_in(context: Path) -> Path:
    (context / "layer").mkdir()
    return context / "layer"


def _archive(context: Path, dockerfile: str) -> Path:
    (context / "Dockerfile").write_text(dockerfile)
    with tarfile.open(context / "context.tar", "w") as archive:
        for name in ("Dockerfile", "layer"):
            archive.add(context / name, name)
    return context / "context.tar"
