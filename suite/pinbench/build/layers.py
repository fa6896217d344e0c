"""The two layers of every build, which both runtimes make in the same way.

The dependencies are a conda prefix, shared by all builds with the same lock. The framework's wheel, or
the Python tools of a compilation, are in a Python user base on top of it. So are the wheels in which the builds of one
command differ, which lets them share all else.
"""

import asyncio
import os
import shutil
import sys
import warnings
import zipfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import installer
import installer.destinations
import installer.exceptions
import installer.sources
from packaging.utils import canonicalize_name

from pinbench.build.index import fetch
from pinbench.results import Record
from pinbench.results.recipe import Lock, Pin, Recipe
from pinbench.system import progress
from pinbench.system.cache import SEAL, cache_folder, scratch_folder
from pinbench.system.errors import BuildError
from pinbench.system.files import share_with_all, value_hash
from pinbench.system.processes import host_module, run_logged

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# Other packages load these from beside themselves, or from the prefix's lib folder.
_FOUND_BY_PLACE = ("nvidia-", "cuda-", "mkl", "intel-", "tbb", "tcmlib", "umf")
_QUICKER_THAN_A_CHILD_BYTES = 2 * 10**6


@dataclass(frozen=True)
class Stack:
    """What a runtime installs: a lock, and the wheels on top of it."""

    target: str
    label: str
    """For people who list the images."""
    digest: str
    dockerfile: str
    lock: Lock
    wheels: list[Pin]

    @classmethod
    def of(cls, recipe: Recipe, shared: Collection[Pin] | None = None) -> Self:
        """`shared` are the wheels that it has in common with the other builds of a command."""
        ref = recipe.commit[:12] if recipe.compilation and recipe.commit else recipe.version
        label = "-".join(filter(None, (recipe.variant or recipe.target, ref)))
        wheels = [*(each.wheel for each in recipe.built_dependencies), *filter(None, [recipe.wheel])]
        lock = recipe.lock
        own = [pin for pin in lock.wheels if shared is not None and pin not in shared]
        own = [] if any(pin.name.startswith(_FOUND_BY_PLACE) for pin in own) else own
        # Unpacked over the conda package, it would leave a mixture of two versions.
        conda = {canonicalize_name(pin.name) for pin in lock.conda}
        own += [pin for pin in lock.wheels if pin.name in conda and pin not in own]
        below = lock.model_copy(update={"wheels": [pin for pin in lock.wheels if pin not in own]})
        digest = value_hash([recipe.digest, below.digest]) if own else recipe.digest
        return cls(recipe.target, label, digest, recipe.dockerfile, below, [*own, *wheels])


class InstallOrder(Record):
    """What `install` does. Files are written to `staged`, and will be used at `final`."""

    staged: Path
    final: Path
    python: str
    interpreter: Path
    conda: list[Path]
    wheels: list[Path]
    links: dict[str, str]


def stage_dependencies(lock: Lock, staged: Path, final: Path) -> None:
    order = InstallOrder(
        staged=staged,
        final=final,
        python=lock.python,
        interpreter=final / "bin" / "python",
        conda=fetch(lock.conda),
        wheels=fetch(lock.wheels),
        links={path: str(final / existing) for path, existing in lock.links.items()},
    )
    _install_in_child(order, f"Python {lock.python} and {len(lock.conda) + len(lock.wheels) - 1} packages", lock.digest)


def stage_framework(stack: Stack, staged: Path, final: Path, dependencies: Path) -> None:
    order = _framework_order(stack, staged, final, dependencies, fetch(stack.wheels))
    if len(order.wheels) == 1 and order.wheels[0].stat().st_size < _QUICKER_THAN_A_CHILD_BYTES:
        progress.status(f"Installing {stack.wheels[0].file}", progress.INSTALLING)
        _unpack_here(stack.wheels[0], order)
        install(order.model_copy(update={"wheels": []}), staged)
    else:
        _install_in_child(order, ", ".join(wheel.file for wheel in stack.wheels) or stack.label, stack.digest)


def stage_part(stack: Stack, wheel: Pin, staged: Path, dependencies: Path) -> None:
    """One wheel alone. A search mixes the same wheels again and again, and unpacks each once."""
    progress.now_and_then(f"Installing {wheel.file}", progress.INSTALLING)
    _unpack_here(wheel, _framework_order(stack, staged, staged, dependencies, []))
    share_with_all(staged)


def _unpack_here(wheel: Pin, order: InstallOrder) -> None:
    try:
        # The warnings are about files that it skips, which only the wheel's maker can mend.
        with warnings.catch_warnings(action="ignore"):
            _unpack_wheel(fetch([wheel])[0], order)
    except (ValueError, KeyError, zipfile.BadZipFile, installer.exceptions.InstallerError) as error:
        raise BuildError(f"Could not install {wheel.file}: {error}. Try another release.") from None


def join_parts(stack: Stack, parts: Sequence[Path], staged: Path, dependencies: Path) -> None:
    for part in parts:
        shutil.copytree(part, staged, ignore=shutil.ignore_patterns(SEAL), copy_function=_link, dirs_exist_ok=True)
    install(_framework_order(stack, staged, staged, dependencies, []), staged)


def _link(source: str, destination: str) -> None:
    Path(destination).unlink(missing_ok=True)
    try:
        os.link(source, destination)
    except OSError:  # another user's file, or a file system without hard links
        shutil.copy2(source, destination)


def _framework_order(stack: Stack, staged: Path, final: Path, dependencies: Path, wheels: list[Path]) -> InstallOrder:
    # A framework looks for NVIDIA's wheels beside itself.
    nvidia = f"lib/python{stack.lock.python}/site-packages/nvidia"
    has_nvidia = stack.wheels and any(pin.name.startswith("nvidia-") for pin in stack.lock.wheels)
    return InstallOrder(
        staged=staged,
        final=final,
        python=stack.lock.python,
        interpreter=dependencies / "bin" / "python",
        conda=[],
        wheels=wheels,
        links={nvidia: str(dependencies / nvidia)} if has_nvidia else {},
    )


def layer_variables(dependencies: Path, framework: Path) -> dict[str, str]:
    return {
        "PATH": f"{framework}/bin:{dependencies}/bin:{SYSTEM_PATH}",
        # Otherwise a wheel would load the system's OpenMP and C++ libraries, not the pinned ones.
        "LD_LIBRARY_PATH": f"{dependencies}/lib",
        "PYTHONUSERBASE": str(framework),
        "LANG": "C.UTF-8",
    }


def compile_bytecode(layer: Path) -> list[str]:
    """Arguments for a layer's Python. Measuring writes no bytecode, so without this every start is slow."""
    # The status is ignored, because packages ship files for other Pythons.
    script = "import compileall, sys; compileall.compile_dir(sys.argv[1], 99, quiet=2)"
    return ["-I", "-c", script, str(layer / "lib")]


def build_log(digest: str) -> Path:
    return cache_folder("logs") / f"{digest}.log"


def _install_in_child(order: InstallOrder, what: str, digest: str) -> None:
    """Ctrl-C can stop a child at once, and the host does not keep its memory."""
    progress.status(f"Installing {what}", progress.INSTALLING)
    build_log(digest).unlink(missing_ok=True)
    with scratch_folder() as scratch:
        (scratch / "order.json").write_text(order.model_dump_json())
        run_logged(host_module(__name__, scratch / "order.json"), build_log(digest), f"install {what}")


def install(order: InstallOrder, scratch: Path) -> None:
    """Unpack verified files into a layer. It neither downloads nor solves."""
    if order.conda:
        asyncio.run(_link_conda_packages(order, scratch))
    for wheel in order.wheels:
        print(f"unpacking {wheel.name}", flush=True)
        _unpack_wheel(wheel, order)
    for path, destination in order.links.items():
        if not (order.staged / path).exists():
            (order.staged / path).symlink_to(destination)
    share_with_all(order.staged)


async def _link_conda_packages(order: InstallOrder, scratch: Path) -> None:
    import rattler  # a large library, which a layer of wheels never needs

    records = [await rattler.RepoDataRecord.from_package_archive(path) for path in order.conda]
    await rattler.install(
        records,
        order.staged,
        cache_dir=scratch,
        alternative_target_prefix=order.final,
        execute_link_scripts=False,
        show_progress=False,
    )
    # These records name the host's cache folder, which has no place in an image.
    shutil.rmtree(order.staged / "conda-meta")


def _unpack_wheel(wheel: Path, order: InstallOrder) -> None:
    packages = order.staged / "lib" / f"python{order.python}" / "site-packages"
    scheme = {
        "purelib": packages,
        "platlib": packages,
        "scripts": order.staged / "bin",
        "data": order.staged,
        "headers": order.staged / "include",
    }
    destination = installer.destinations.SchemeDictionaryDestination(
        {name: str(path) for name, path in scheme.items()},
        interpreter=str(order.interpreter),
        script_kind="posix",
        overwrite_existing=True,
    )
    with installer.sources.WheelFile.open(wheel) as source:
        installer.install(source, destination, {})


if __name__ == "__main__":
    order_file = Path(sys.argv[1])
    install(InstallOrder.model_validate_json(order_file.read_bytes()), order_file.parent)
