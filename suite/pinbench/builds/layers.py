"""The two layers of every build, which both runtimes make in the same way.

The dependencies are a conda prefix, shared by all builds with the same lock. The framework's wheel, or
the Python tools of a compilation, are in a Python user base on top of it.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pinbench.builds.downloads import fetch
from pinbench.results.base import Record
from pinbench.results.recipe import Lock, Pin, Recipe
from pinbench.system import progress
from pinbench.system.cache import scratch_folder
from pinbench.system.paths import cache_folder
from pinbench.system.processes import host_module, run_logged

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass(frozen=True)
class Stack:
    target: str
    label: str
    """For people who list the images."""
    digest: str
    dockerfile: str
    lock: Lock
    wheels: list[Pin]

    @classmethod
    def of(cls, recipe: Recipe) -> Self:
        ref = recipe.commit[:12] if recipe.compilation and recipe.commit else recipe.version
        label = f"{recipe.variant or recipe.target}-{ref}"
        wheels = [*(each.wheel for each in recipe.built_dependencies), *filter(None, [recipe.wheel])]
        return cls(recipe.target, label, recipe.digest, recipe.dockerfile, recipe.lock, wheels)


class InstallOrder(Record):
    """What builds/install.py does. Files are written to `staged`, and will be used at `final`."""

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
    _install(order, f"Python {lock.python} and {len(lock.conda) + len(lock.wheels) - 1} packages", lock.digest)


def stage_framework(stack: Stack, staged: Path, final: Path, dependencies: Path) -> None:
    # A framework looks for NVIDIA's wheels beside itself.
    nvidia = f"lib/python{stack.lock.python}/site-packages/nvidia"
    has_nvidia = stack.wheels and any(pin.name.startswith("nvidia-") for pin in stack.lock.wheels)
    order = InstallOrder(
        staged=staged,
        final=final,
        python=stack.lock.python,
        interpreter=dependencies / "bin" / "python",
        conda=[],
        wheels=fetch(stack.wheels),
        links={nvidia: str(dependencies / nvidia)} if has_nvidia else {},
    )
    _install(order, ", ".join(wheel.file for wheel in stack.wheels) or stack.label, stack.digest)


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


def _install(order: InstallOrder, what: str, digest: str) -> None:
    """In a child, which Ctrl-C can stop at once, and whose memory the host does not keep."""
    progress.status(f"Installing {what}")
    build_log(digest).unlink(missing_ok=True)
    with scratch_folder() as scratch:
        (scratch / "order.json").write_text(order.model_dump_json())
        run_logged(
            host_module("pinbench.builds.install", scratch / "order.json"),
            build_log(digest),
            f"install {what}",
        )
