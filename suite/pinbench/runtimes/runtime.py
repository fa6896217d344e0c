"""Choosing a runtime, and getting a setup's environment from it."""

import dataclasses
import functools
import os
import platform
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import docker

from pinbench.build.layers import Stack
from pinbench.build.resolve import Resolved
from pinbench.request import Request
from pinbench.request.setup import ENV
from pinbench.runtimes import Environment
from pinbench.runtimes.containers import DockerEnvironment, check_passthrough, remove_leftovers
from pinbench.runtimes.engine import Registry, check_registry_name, connect
from pinbench.runtimes.images import DEFAULT_BASE_IMAGE, DEPENDENCIES, ImageBuilder
from pinbench.runtimes.local import build_locally, layer_for_mounting, own_interpreter
from pinbench.system import progress
from pinbench.system.errors import BuildError, EngineError, UsageError, nearest
from pinbench.system.files import value_hash

KINDS = ("auto", "docker", "local")
_GLIBC_LOADER = Path("/lib64/ld-linux-x86-64.so.2")


class Runtime:
    def __init__(self, kind: str | None = None, base_image: str | None = None, registry: str | None = None) -> None:
        self._asked = kind and kind.lower()
        self._kind = self._asked or os.environ.get("PINBENCH_RUNTIME", "").lower() or "auto"
        if self._kind not in KINDS:
            raise UsageError(f"There is no runtime {self._kind!r}. {nearest(self._kind, KINDS)}")
        self.base_image = base_image or os.environ.get("PINBENCH_BASE_IMAGE") or DEFAULT_BASE_IMAGE
        self._registry_name = None if registry is None else check_registry_name(registry)
        if registry and self._kind == "local":
            raise UsageError("--registry holds Docker images. Leave out --runtime local, or share PINBENCH_CACHE.")
        self._kind = "docker" if registry else self._kind
        self._mounts_environments = False

    @classmethod
    def of(cls, request: Request) -> Self:
        runtime = cls(request.runtime, request.base_image, request.registry)
        # An image for each mixture would take longer than the search. The layer is compiled by a Python of the host's.
        runtime._mounts_environments = request.name == "bisect" and not request.registry and _GLIBC_LOADER.exists()
        return runtime

    @functools.cached_property
    def client(self) -> docker.DockerClient | None:
        """The engine that builds run on, or None if they are local."""
        if self._kind == "local":
            return None
        try:
            client = connect()
        except EngineError:
            if self._kind == "docker":
                raise
            progress.say("Runtime: local, because no Docker engine answers.")
            return None
        if self._kind == "auto":
            progress.say("Runtime: docker.")
        remove_leftovers(client)
        return client

    def check(self, resolved: Resolved) -> None:
        """Refuse what cannot run here, before anything is built."""
        options = resolved.setup.options
        if options.interpreter and self._asked == "docker":
            raise UsageError("--interpreter runs outside any container. Leave out --runtime docker, or use --image.")
        if options.image and self._asked == "local":
            raise UsageError("--image needs Docker. Leave out --runtime local, or use --interpreter.")
        if resolved.is_pinned:
            check_platform()
        else:
            self.own_software(resolved)

    def check_passthrough(self, resolved: Resolved, gpus: Sequence[str]) -> None:
        if image := resolved.setup.options.image:
            check_passthrough(connect(), image, gpus)
        elif not resolved.setup.options.interpreter and self.client:
            check_passthrough(self.client, self._images.base_id, gpus)

    @functools.cached_property
    def registry(self) -> Registry | None:
        return Registry(self.client, self._registry_name) if self._registry_name and self.client else None

    @property
    def system(self) -> str:
        """What a build gets from beneath its lock."""
        return self._images.base_id if self.client else " ".join(("local", *platform.libc_ver()))

    def own_software(self, resolved: Resolved) -> Environment:
        if image := resolved.setup.options.image:
            return DockerEnvironment(connect(), image)
        return own_interpreter(str(resolved.setup.options.interpreter))

    def install(self, stack: Stack, shared: bool = True) -> Environment:
        if not self.client:
            return build_locally(stack)
        if self._mounts_environments and stack.target == ENV:
            bare = dataclasses.replace(stack, wheels=[], digest=value_hash([stack.lock.digest, stack.dockerfile]))
            return DockerEnvironment(
                self.client, self._images.build(bare, None), layer_for_mounting(stack, DEPENDENCIES)
            )
        return DockerEnvironment(self.client, self._images.build(stack, self.registry if shared else None))

    @functools.cached_property
    def _images(self) -> ImageBuilder:
        assert self.client
        return ImageBuilder(self.client, self.base_image)


def check_platform() -> None:
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise BuildError(
            f"The locks are for Linux on x86-64, and this is {platform.system()} on {platform.machine()}. "
            "On other Linux machines, --interpreter measures what is installed."
        )
