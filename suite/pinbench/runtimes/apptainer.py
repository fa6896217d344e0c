"""The Apptainer runtime: the local runtime's layers, mounted read-only in the base image. It needs no privilege."""

import contextlib
import csv
import functools
import io
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from pinbench.build.layers import build_log
from pinbench.results.environment import RuntimeInfo
from pinbench.runtimes import ANY_PYTHON, USER, WORK_FOLDER, Background, Launch
from pinbench.runtimes.gpu_driver import driver_files
from pinbench.runtimes.local import LocalEnvironment, in_background, on_cpus
from pinbench.system import processes, progress
from pinbench.system.cache import cache_folder, discard, sealed
from pinbench.system.concurrency import temporary_folder
from pinbench.system.errors import EngineError
from pinbench.system.files import value_hash
from pinbench.system.platforms import PLATFORM
from pinbench.system.privacy import scrub, without_credentials

_CONFINED = (
    *("--containall", "--no-home", "--no-eval", "--no-privs", "--no-mount=bind-paths,hostfs,cwd"),
    *("--net", "--network=none"),
)
# A site's or a user's settings that would put more files, or variables, into the container.
_LEAKS = re.compile(r"(APPTAINER|SINGULARITY)(ENV_.*|_(BIND|BINDPATH|MOUNT|HOME|OVERLAY|NV|ENV_FILE))")
_DRIVER_FOLDER = "/.singularity.d/libs"
_SIF_ID = slice(48, 64)


@dataclass(frozen=True)
class Image:
    """A SIF file, or a sandbox folder."""

    name: str
    path: Path
    id: str | None
    """That of the SIF file. A user's own folder has none."""

    @classmethod
    def at(cls, name: str, path: Path) -> Self:
        if path.is_dir():
            return cls(name, path, None)
        with path.open("rb") as file:
            header = file.read(_SIF_ID.stop)
        if b"SIF_MAGIC" not in header[: _SIF_ID.start] or len(header) < _SIF_ID.stop:
            raise EngineError(f"{path} is no SIF file. For a saved Docker image, write docker-archive:{path}.")
        return cls(name, path, f"sif:{uuid.UUID(bytes=header[_SIF_ID])}")


@dataclass(frozen=True)
class ApptainerEnvironment:
    name: str
    info: RuntimeInfo
    image: Path
    python: Sequence[str] = ANY_PYTHON
    variables: Mapping[str, str] = field(default_factory=dict)
    layers: Sequence[Path] = ()

    @contextlib.contextmanager
    def background(self, launch: Launch, log_name: str) -> Iterator[Background]:
        launch.make_mount_points()
        with (
            self._command(launch, {"HOME": WORK_FOLDER}) as command,
            in_background(command, _host_variables(), launch, log_name) as process,
        ):
            yield process

    def attach(self, launch: Launch) -> int:
        terminal = {"HOME": "/tmp", "TERM": os.environ.get("TERM", "dumb")}
        with self._command(launch, terminal) as command, on_cpus(launch):
            return processes.run_attached(command, _host_variables())

    def complaint(self) -> str | None:
        """Why one small container does not start."""
        with temporary_folder() as folder, self._command(Launch(["true"], folder, {}, {}, []), {}) as command:
            tried = processes.capture(command, variables=_host_variables())
        return scrub(tried.stderr.strip()) or "it says nothing" if tried.returncode else None

    @contextlib.contextmanager
    def _command(self, launch: Launch, own: dict[str, str]) -> Iterator[list[str]]:
        variables = {"USER": USER, **own, **self.variables, **launch.all_variables}
        mounts = [(launch.folder, WORK_FOLDER, True), *((layer, str(layer), False) for layer in self.layers)]
        mounts += [(path, f"{WORK_FOLDER}/{name}", name in launch.writable) for name, path in launch.mounts.items()]
        if launch.gpus:
            # --nv asks only the loader's cache.
            mounts += [(file.resolve(), f"{_DRIVER_FOLDER}/{file.name}", False) for file in driver_files()]
            variables |= {x: f"{variables[x]}:{_DRIVER_FOLDER}" for x in variables.keys() & {"LD_LIBRARY_PATH"}}
        # Without a --workdir, its /tmp holds 64 MB.
        with temporary_folder() as scratch:
            yield [
                *(_program(), "--quiet", "exec", *_CONFINED, *["--nv"] * bool(launch.gpus)),
                *(f"--workdir={scratch}", f"--pwd={WORK_FOLDER}"),
                *(_mount(*each) for each in mounts),
                *(str(self.image), "env", *map("=".join, variables.items()), *launch.command),
            ]


def with_layers(base: Image, installed: LocalEnvironment) -> ApptainerEnvironment:
    info = RuntimeInfo(kind="apptainer", engine_version=version(), base_image=base.name, base_image_id=base.id)
    return ApptainerEnvironment(
        installed.name, info, base.path, installed.python, installed.variables, installed.layers
    )


def as_it_is(image: Image) -> ApptainerEnvironment:
    info = RuntimeInfo(kind="apptainer", engine_version=version(), image=image.name, image_id=image.id)
    return ApptainerEnvironment(f"{image.name} ({image.id or image.path})", info, image.path)


def usable_image(name: str, is_under_test: bool = False) -> Image:
    image = _find(name, is_under_test)
    complaint = as_it_is(image).complaint()
    if complaint and "fuse" in complaint and image.id:
        complaint = as_it_is(image := _unpacked(image)).complaint()
    if complaint:
        raise EngineError(
            f"Apptainer cannot start {image.name}: {complaint}\n"
            "It needs user namespaces, or an installation that is setuid. Or use --runtime local."
        )
    return image


def _unpacked(image: Image) -> Image:
    """Where users may not use FUSE, Apptainer cannot mount the file."""

    def fill(folder: Path) -> None:
        command = (_program(), "--quiet", "build", "--sandbox", "--fix-perms", folder / "root", image.path)
        processes.run_logged(command, build_log(folder.parent.name), f"unpack {image.name}")

    return replace(image, path=sealed(cache_folder("bases") / value_hash(image.id), fill) / "root")


def _find(name: str, is_under_test: bool) -> Image:
    """One that is no path is converted, and kept. A tag under test may have moved since, and is converted anew."""
    if (path := Path(name).expanduser()).exists():
        return Image.at(path.name, path.absolute())
    if name.endswith(".sif") and "://" not in name:
        raise EngineError(f"There is no image {name}. Check the path.")
    source = name if re.match(r"\w+://|(docker|oci)-(archive|daemon):", name) else f"docker://{name}"

    def fill(folder: Path) -> None:
        progress.status(f"Pulling {without_credentials(source)}")
        words = (_program(), "--quiet", "pull", f"--arch={PLATFORM.for_images}", folder / "image.sif", source)
        if (pulled := processes.capture(words)).returncode:
            raise EngineError(
                without_credentials(f"Apptainer could not get {source}: {pulled.stderr.strip()}\n")
                + "Make a SIF file on a machine that reaches the registry, and name it with --base-image."
            )

    archive = Path(source.partition("-archive:")[2] or "/nonexistent")
    stamp = [str(archive.resolve()), archive.stat().st_size, archive.stat().st_mtime_ns] if archive.is_file() else []
    entry = cache_folder("bases") / value_hash([source, PLATFORM.machine, *stamp])
    if is_under_test and not (stamp or "@sha256:" in source):
        discard(entry)
    return Image.at(scrub(name), sealed(entry, fill) / "image.sif")


def has_apptainer() -> bool:
    return bool(shutil.which("apptainer"))


@functools.cache
def version() -> str:
    return processes.capture([_program(), "version"]).stdout.strip()


def _program() -> str:
    if not (found := shutil.which("apptainer")):
        raise EngineError("Apptainer is not on the PATH. Load its module or install it, or use --runtime local.")
    return found


def _host_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not _LEAKS.fullmatch(name)}


def _mount(source: Path, destination: str, is_writable: bool) -> str:
    """Unlike --bind, it takes paths with commas and colons."""
    fields = ["type=bind", f"source={source}", f"destination={destination}", *["ro"] * (not is_writable)]
    csv.writer(line := io.StringIO(), lineterminator="").writerow(fields)
    return f"--mount={line.getvalue()}"
