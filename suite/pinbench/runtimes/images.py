"""Building a recipe's image: the target's Dockerfile with the dependencies, then the framework."""

import contextlib
import functools
import json
import re
import tarfile
from collections.abc import Iterator
from pathlib import Path

import docker
import docker.errors
from docker.models.images import Image

from pinbench.build import layers
from pinbench.runtimes.engine import Engine, Registry, engine_errors
from pinbench.system import progress
from pinbench.system.cache import cache_folder, scratch_folder
from pinbench.system.concurrency import machine_lock
from pinbench.system.files import value_hash, write_atomically
from pinbench.system.platforms import PLATFORM
from pinbench.system.processes import failed_step

DEPENDENCIES = Path("/opt/pinbench/dependencies")
FRAMEWORK = Path("/opt/pinbench/framework")
BASE_NAME_LABEL = "pinbench.base-image"
BASE_ID_LABEL = "pinbench.base-image-id"


class ImageBuilder:
    def __init__(self, engine: Engine, base_name: str) -> None:
        self._client = engine.client
        self._base_name = base_name

    def build(self, stack: layers.Stack, registry: Registry | None) -> str:
        """The tag of a stack's image, which is built if neither the engine nor the registry has it."""
        readable = re.sub(r"[^\w.-]", "_", stack.label, flags=re.ASCII)
        tag = f"pinbench/{stack.target}:{readable[:100]}-{value_hash([stack.digest, self.base_id])}"
        parent = f"pinbench/dependencies:{value_hash([stack.lock.digest, stack.dockerfile, self.base_id])}"
        if not (find_image(self._client, tag) or (registry and registry.pull(tag))):
            with machine_lock():
                if not find_image(self._client, parent):
                    labels = {BASE_NAME_LABEL: self._pinned_name(), BASE_ID_LABEL: self.base_id}
                    with self._layer(parent, self.base_id, stack.dockerfile, stack.lock.digest, labels) as folder:
                        layers.stage_dependencies(stack.lock, folder, DEPENDENCIES)
                with self._layer(tag, parent, _framework_dockerfile(), stack.digest, {}) as folder:
                    layers.stage_framework(stack, folder, FRAMEWORK, DEPENDENCIES)
        if registry:
            registry.push(tag)
        # Each file is as new as its image's last use, which `prune` needs and the engine does not track.
        for used in (tag, parent):
            write_atomically(cache_folder("images") / value_hash(used), used)
        return tag

    @functools.cached_property
    def base_id(self) -> str:
        advice = "Name an image that this engine has with --base-image, or use --runtime local."
        with engine_errors(f"get the base image {self._base_name}", advice):
            image = find_image(self._client, self._base_name)
            # An emulated build leaves the tag on another platform's image.
            if not image or (image.attrs["RepoDigests"] and image.attrs["Architecture"] != PLATFORM.for_images):
                progress.status(f"Pulling {self._base_name}")
                image = self._client.images.pull(self._base_name, platform=f"linux/{PLATFORM.for_images}")
        return str(image.id)

    def _pinned_name(self) -> str:
        """With the registry's digest, if it was pulled. --base-image takes that, and it never moves."""
        image = find_image(self._client, self.base_id)
        repository = self._base_name.rpartition("/")[2].partition(":")[0]
        pulled = [each for each in (image and image.attrs.get("RepoDigests")) or () if f"{repository}@" in each]
        return (
            f"{self._base_name}@{pulled[0].partition('@')[2]}"
            if pulled and "@" not in self._base_name
            else self._base_name
        )

    @contextlib.contextmanager
    def _layer(self, tag: str, parent: str, dockerfile: str, digest: str, labels: dict[str, str]) -> Iterator[Path]:
        """Yield an empty folder, and build the image from what the block puts there."""
        with scratch_folder() as context:
            (context / "layer").mkdir()
            yield context / "layer"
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
    compile_layer = [str(DEPENDENCIES / "bin/python"), *layers.compile_bytecode(FRAMEWORK)]
    return (
        "ARG BASE_IMAGE\nFROM ${BASE_IMAGE}\n"
        f"COPY layer {FRAMEWORK}\n"
        f"RUN {json.dumps(compile_layer)}\n"
        f"ENV {' '.join(f'{name}={value}' for name, value in variables.items())}\n"
        "USER 65534:65534\n"
    )


def _archive(context: Path, dockerfile: str) -> Path:
    (context / "Dockerfile").write_text(dockerfile)
    with tarfile.open(context / "context.tar", "w") as archive:
        for name in ("Dockerfile", "layer"):
            archive.add(context / name, name)
    return context / "context.tar"
