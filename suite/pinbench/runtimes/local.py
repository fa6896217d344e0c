"""The local runtime: the same layers as an image, in folders of the cache. No engine and no root."""

import contextlib
import functools
import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pinbench.build import layers
from pinbench.results.environment import RuntimeInfo
from pinbench.results.recipe import Lock, Pin
from pinbench.runtimes import Background, Launch
from pinbench.runtimes.gpu_driver import with_driver
from pinbench.system import processes, progress
from pinbench.system.cache import cache_folder, discard, sealed
from pinbench.system.concurrency import machine_lock, temporary_folder
from pinbench.system.errors import BuildError, UsageError
from pinbench.system.files import value_hash

# What decides which packages a user's own interpreter finds. Passed on, but never recorded.
_SEARCH_VARIABLES = ("PATH", "HOME", "LANG", "LD_LIBRARY_PATH", "PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE")
_GRACE_SECONDS = 10


@dataclass(frozen=True)
class LocalEnvironment:
    name: str
    python: list[str]
    variables: dict[str, str]
    layers: tuple[Path, ...] = ()

    @property
    def info(self) -> RuntimeInfo:
        return RuntimeInfo(kind="local")

    @contextlib.contextmanager
    def background(self, launch: Launch, log_name: str) -> Iterator[Background]:
        for name, path in launch.mounts.items():
            (launch.folder / name).symlink_to(path)
        variables = self._variables(launch, launch.folder)
        installed = self._installed_files() if launch.is_build else None
        command = [*(_offline() if launch.is_build else ()), *launch.command]
        try:
            with in_background(command, variables, launch, log_name) as process:
                yield process
        finally:
            if installed and self._installed_files() != installed:
                for layer in self.layers:
                    discard(layer)
                raise BuildError(
                    "The build installed files into its toolchain, which is shared. Make it leave a wheel."
                )

    def _variables(self, launch: Launch, home: Path) -> dict[str, str]:
        variables = {"HOME": str(home)} | self.variables | launch.all_variables
        return with_driver(variables, home) if launch.gpus and self.layers else variables

    def _installed_files(self) -> set[tuple[str, str]]:
        folders = (each for layer in self.layers for each in os.walk(layer) if not each[0].endswith("__pycache__"))
        return {(parent, name) for parent, _, names in folders for name in names}

    def attach(self, launch: Launch) -> int:
        try:
            # With the user's own home, a shell's start-up files would put another Python first.
            with temporary_folder() as home, on_cpus(launch):
                terminal = {"TERM": os.environ.get("TERM", "dumb")}
                return processes.run_attached(launch.command, terminal | self._variables(launch, home))
        except OSError as error:
            raise UsageError(f"Cannot run {launch.command[0]!r} in this build: {error.strerror}.") from None


@contextlib.contextmanager
def in_background(
    command: Sequence[str], variables: dict[str, str], launch: Launch, log_name: str
) -> Iterator[Background]:
    with (launch.folder / log_name).open("wb") as log, on_cpus(launch):
        popen = processes.Process(command, log, variables=variables, cwd=launch.folder)
    try:
        yield Background(lambda: popen.poll() is None)
    finally:
        popen.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            popen.wait(_GRACE_SECONDS)
        popen.kill_group()


def build_locally(stack: layers.Stack) -> LocalEnvironment:
    dependencies = _dependencies(stack.lock)
    # Its scripts name their Python by its path.
    framework = cache_folder("frameworks") / value_hash([stack.digest, str(dependencies)])

    def fill(staged: Path) -> None:
        if len(stack.wheels) > 1:
            _join_parts(stack, dependencies, dependencies, staged)
        else:
            layers.stage_framework(stack, staged, framework, dependencies)
            _compile_bytecode(dependencies, staged, stack.digest)

    sealed(framework, fill, machine_lock)
    variables = layers.layer_variables(dependencies, framework)
    return LocalEnvironment(str(framework), [str(dependencies / "bin/python")], variables, (framework, dependencies))


def own_interpreter(path: str) -> LocalEnvironment:
    found = shutil.which(os.path.expanduser(path))
    if not found:
        raise UsageError(f"--interpreter {path} is not a program. Give the path of a Python, 3.6 or later.")
    # Not resolved: a virtual environment's Python is a link, and following it would leave the environment.
    python = os.path.abspath(found)
    variables = {name: os.environ[name] for name in _SEARCH_VARIABLES if name in os.environ}
    for name in variables.keys() & {"PYTHONPATH", "LD_LIBRARY_PATH"}:
        variables[name] = ":".join(os.path.abspath(entry) for entry in variables[name].split(":") if entry)
    variables["PATH"] = f"{os.path.dirname(python)}:{variables.get('PATH', layers.SYSTEM_PATH)}"
    return LocalEnvironment(python, [python], variables)


def layer_for_mounting(stack: layers.Stack, dependencies: Path) -> Path:
    """The framework layer, for a container that has its dependencies at that path."""
    python = _dependencies(Lock(conda=stack.lock.conda, wheels=[]))
    folder = cache_folder("frameworks") / value_hash([stack.digest, str(dependencies)])
    return sealed(folder, functools.partial(_join_parts, stack, dependencies, python), machine_lock)


def _join_parts(stack: layers.Stack, dependencies: Path, python: Path, staged: Path) -> None:
    def fill(wheel: Pin, part: Path) -> None:
        layers.stage_part(stack, wheel, part, dependencies)
        _compile_bytecode(python, part, stack.digest)

    folder, key = cache_folder("frameworks"), [str(dependencies), stack.lock.python]
    parts = [sealed(folder / value_hash([pin.sha256, key]), functools.partial(fill, pin)) for pin in stack.wheels]
    layers.join_parts(stack, parts, staged, dependencies)


def _dependencies(lock: Lock) -> Path:
    # A conda prefix has its own path written into it, so a cache that was moved needs a new one.
    folder = cache_folder("dependencies")
    final = folder / value_hash([lock.digest, str(folder)])

    def fill(staged: Path) -> None:
        layers.stage_dependencies(lock, staged, final)
        _compile_bytecode(staged, staged, lock.digest)

    return sealed(final, fill, machine_lock)


def _compile_bytecode(dependencies: Path, layer: Path, digest: str) -> None:
    command = [str(dependencies / "bin" / "python"), *layers.compile_bytecode(layer)]
    processes.run_logged(command, layers.build_log(digest), "start the pinned Python")


@functools.cache
def _offline() -> list[str]:
    """The words that run a command in a network namespace of its own."""
    words = [shutil.which("unshare") or "", "--user", "--map-current-user", "--net"]
    if words[0] and not processes.capture([*words, "true"]).returncode:
        return words
    progress.say("warning: This machine allows no user namespaces, so only a dead proxy keeps the build offline.")
    return ["env", *(f"{name}_proxy=http://127.0.0.1:0" for name in ("http", "https", "ftp", "all"))]


@contextlib.contextmanager
def on_cpus(launch: Launch) -> Iterator[None]:
    """Children inherit the affinity of the thread that starts them."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, launch.cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
