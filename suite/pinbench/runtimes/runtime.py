"""Choosing a runtime, and getting a setup's environment from it."""

import dataclasses
import functools
import os
import platform
from collections.abc import Sequence
from typing import Self

from pinbench.build.layers import Stack
from pinbench.build.resolve import Resolved
from pinbench.request import Request
from pinbench.request.options import DEFAULT_BASE_IMAGE
from pinbench.request.setup import ENV
from pinbench.runtimes import Environment, apptainer
from pinbench.runtimes.containers import DockerEnvironment, remove_leftovers
from pinbench.runtimes.engine import Engine, Registry, check_registry_name, connect
from pinbench.runtimes.engine_checks import check_passthrough, why_unusable
from pinbench.runtimes.images import DEPENDENCIES, ImageBuilder
from pinbench.runtimes.local import build_locally, layer_for_mounting, own_interpreter
from pinbench.runtimes.podman import has_podman
from pinbench.system import progress
from pinbench.system.errors import EngineError, UsageError, nearest
from pinbench.system.files import value_hash
from pinbench.system.platforms import PLATFORM

KINDS = ("auto", "docker", "podman", "apptainer", "local")
# By the engine's address and the base image's id, for a program that calls pinbench again and again.
_tried: set[tuple[str, str]] = set()


class Runtime:
    def __init__(self, kind: str | None = None, base_image: str | None = None, registry: str | None = None) -> None:
        self._asked = kind and kind.lower()
        self.kind = self._asked or os.environ.get("PINBENCH_RUNTIME", "").lower() or "auto"
        if self.kind not in KINDS:
            raise UsageError(f"There is no runtime {self.kind!r}. {nearest(self.kind, KINDS)}")
        self.base_image = base_image or os.environ.get("PINBENCH_BASE_IMAGE") or DEFAULT_BASE_IMAGE
        self._registry_name = None if registry is None else check_registry_name(registry)
        if registry and self.kind in ("local", "apptainer"):
            raise UsageError(
                f"--registry holds Docker images. Leave out --runtime {self.kind}, or share PINBENCH_CACHE."
            )
        self.kind = "docker" if registry and self.kind == "auto" else self.kind
        self._mounts_environments = False
        self._own_images: dict[str, Environment] = {}
        self.why_local: str | None = None
        """Once `auto` has passed over the engine."""

    @classmethod
    def of(cls, request: Request) -> Self:
        runtime = cls(request.runtime, request.base_image, request.registry)
        # An image for each mixture would take longer than the search. The layer is compiled by a Python of the host's.
        runtime._mounts_environments = request.name == "bisect" and not request.registry and PLATFORM.loader.exists()
        return runtime

    @functools.cached_property
    def engine(self) -> Engine | None:
        """The one that builds run on, if any."""
        if self.kind in ("local", "apptainer"):
            return None
        found = self._usable_engine()
        if self.kind != "auto" and isinstance(found, str):
            raise EngineError(f"{found[0].upper()}{found[1:]}. Use an engine on this machine, or --runtime local.")
        if isinstance(found, str):
            self.why_local = found
            progress.say(f"Runtime: local, because {found}.")
            return None
        if self.kind == "auto":
            progress.say(f"Runtime: docker{f', on {found.title}' * (found.title != 'Docker')}.")
        return found

    def _usable_engine(self) -> Engine | str:
        """Or else why there is none."""
        try:
            engine = self._connect(may_start=self.kind != "auto")
        except EngineError:
            if self.kind != "auto":
                raise
            return "no Docker engine answers" + " (--runtime podman would use Podman)" * has_podman()
        remove_leftovers(engine.client)
        try:
            base_id = ImageBuilder(engine, self.base_image).base_id
        except EngineError as error:
            if self.kind != "auto" or self.base_image != DEFAULT_BASE_IMAGE:
                raise
            return str(error).splitlines()[0]
        if (engine.address, base_id) not in _tried and (reason := why_unusable(DockerEnvironment(engine, base_id))):
            return f"{engine.title} answers, but {reason}"
        _tried.add((engine.address, base_id))
        return engine

    def _connect(self, may_start: bool = True) -> Engine:
        return connect(may_start_podman=may_start, only_podman=self.kind == "podman")

    def check(self, resolved: Resolved) -> None:
        """Refuse what cannot run here, before anything is built."""
        options = resolved.setup.options
        if options.interpreter and self._asked not in (None, "auto", "local"):
            raise UsageError(
                f"--interpreter runs outside any container. Leave out --runtime {self._asked}, or use --image."
            )
        if options.image and self._asked == "local":
            raise UsageError("--image needs Docker or Apptainer. Leave out --runtime local, or use --interpreter.")
        if not resolved.is_pinned:
            self.own_software(resolved)

    def check_passthrough(self, resolved: Resolved | None, gpus: Sequence[str]) -> None:
        if resolved and not resolved.is_pinned:
            environment: Environment | None = self.own_software(resolved)
        else:
            environment = DockerEnvironment(self.engine, self._images.base_id) if self.engine else None
        if isinstance(environment, DockerEnvironment):
            check_passthrough(environment, gpus)

    @functools.cached_property
    def registry(self) -> Registry | None:
        return Registry(self.engine.client, self._registry_name) if self._registry_name and self.engine else None

    @property
    def system(self) -> str:
        """What a build gets from beneath its lock."""
        if self.kind == "apptainer":
            return self.apptainer_base.id or f"sandbox {value_hash(str(self.apptainer_base.path))}"
        return self._images.base_id if self.engine else " ".join(("local", *platform.libc_ver()))

    def own_software(self, resolved: Resolved) -> Environment:
        if not (image := resolved.setup.options.image):
            return own_interpreter(str(resolved.setup.options.interpreter))
        if image not in self._own_images:
            self._own_images[image] = self._own_image(image)
        return self._own_images[image]

    def _own_image(self, image: str) -> Environment:
        if self.kind == "apptainer" or image.endswith(".sif"):
            return apptainer.as_it_is(apptainer.usable_image(image, is_under_test=True))
        environment = DockerEnvironment(self._connect(), image)
        if reason := why_unusable(environment):
            raise EngineError(f"{environment.engine.title} answers, but {reason}. Use an engine on this machine.")
        return environment

    def install(self, stack: Stack, shared: bool = True) -> Environment:
        if self.kind == "apptainer":
            return apptainer.with_layers(self.apptainer_base, build_locally(stack))
        if not self.engine:
            return build_locally(stack)
        if self._mounts_environments and stack.target == ENV:
            bare = dataclasses.replace(stack, wheels=[], digest=value_hash([stack.lock.digest, stack.dockerfile]))
            return DockerEnvironment(
                self.engine, self._images.build(bare, None), layer_for_mounting(stack, DEPENDENCIES)
            )
        return DockerEnvironment(self.engine, self._images.build(stack, self.registry if shared else None))

    @functools.cached_property
    def apptainer_base(self) -> apptainer.Image:
        return apptainer.usable_image(self.base_image)

    @functools.cached_property
    def _images(self) -> ImageBuilder:
        assert self.engine
        return ImageBuilder(self.engine, self.base_image)
