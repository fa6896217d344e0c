"""Solving requirements into pins: conda-forge with rattler, PyPI with uv. Installing never solves."""

import asyncio
import datetime
import itertools
import sys
import tomllib
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

import uv
from rattler.exceptions import SolverError

from pinbench.builds.indexes import conda_url, pypi_url
from pinbench.results.recipe import CondaPin, Pin
from pinbench.system.errors import BuildError, PassingBuildError
from pinbench.system.paths import cache_folder
from pinbench.system.privacy import without_credentials
from pinbench.system.processes import capture

# The oldest system that a lock must run on. The solver never looks at the machine that it runs on.
_SYSTEM = {"__glibc": "2.28", "__linux": "4.18", "__unix": "0"}
_WHEEL_PLATFORM = "x86_64-manylinux_2_28"


class UnsolvableError(BuildError):
    """The requirements conflict, or no file meets one."""


def solve_conda(specs: Sequence[str], before: datetime.datetime | None = None) -> list[CondaPin]:
    import rattler  # a large library, which a run with a warm cache never needs

    system = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in _SYSTEM.items()
    ]
    gateway = rattler.Gateway(cache_folder("indexes") / "conda")
    try:
        records = asyncio.run(
            rattler.solve(
                [conda_url()], specs, gateway, ["linux-64", "noarch"], virtual_packages=system, exclude_newer=before
            )
        )
    except Exception as error:  # rattler's errors share no base class
        kind = BuildError if isinstance(error, SolverError) else PassingBuildError
        raise kind(f"Could not solve {', '.join(specs)}: {without_credentials(str(error))}") from None
    return sorted(map(_conda_pin, records), key=lambda pin: pin.name)


def with_unsolved(pins: Sequence[CondaPin], specs: Sequence[str]) -> list[CondaPin]:
    """Adds the newest package that meets each spec, without its dependencies."""
    import rattler

    gateway, added = rattler.Gateway(cache_folder("indexes") / "conda"), []
    for spec in specs:
        found = asyncio.run(gateway.query([conda_url()], ["linux-64", "noarch"], [spec], recursive=False))
        if not any(found):
            raise BuildError(f"conda-forge has no package {spec}. Check its version and build.")
        added.append(_conda_pin(max(itertools.chain(*found), key=lambda each: (each.version, each.build_number))))
    return sorted([*pins, *added], key=lambda pin: pin.name)


def _conda_pin(record: Any) -> CondaPin:
    return CondaPin(
        name=record.name.normalized,
        version=str(record.version),
        file=record.file_name,
        sha256=(record.sha256 or b"").hex(),
        subdir=record.subdir,
    )


def solve_wheels(requirements: Sequence[str], python: str, *options: str) -> list[Pin]:
    """`options` are those of `uv pip compile`."""
    command = [
        *(uv.find_uv_bin(), "pip", "compile", "-", "--format=pylock.toml", "--only-binary=:all:"),
        *("--no-config", "--system-certs", "--quiet", f"--cache-dir={cache_folder('indexes') / 'pypi'}"),
        *(f"--python={sys.executable}", f"--python-version={python}", f"--python-platform={_WHEEL_PLATFORM}"),
        f"--default-index={pypi_url()}",
        *options,
    ]
    solved = capture(command, "\n".join(requirements))
    if solved.returncode:
        raise (UnsolvableError if "No solution found" in solved.stderr else PassingBuildError)(
            f"Could not solve {', '.join(requirements)} for Python {python}:\n{without_credentials(solved.stderr)}"
        )
    return [_best_wheel(package) for package in tomllib.loads(solved.stdout).get("packages", [])]


def _best_wheel(package: dict[str, Any]) -> Pin:
    """Of the compatible wheels, a compiled one for the newest libc, as pip would choose."""
    files = {unquote(wheel["url"].rpartition("/")[2]): wheel for wheel in package["wheels"]}
    file = max(files, key=lambda name: ("linux" in name, "manylinux_" in name, "manylinux20" in name, name))
    return Pin(name=package["name"], version=package["version"], file=file, sha256=files[file]["hashes"]["sha256"])
