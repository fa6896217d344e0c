"""Solving requirements into pins: conda-forge with rattler, PyPI with uv. Installing never solves."""

import asyncio
import datetime
import itertools
import json
import os
import re
import subprocess
import sys
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

import uv
from rattler.exceptions import SolverError

from pinbench.builds.downloads import fetch
from pinbench.builds.indexes import conda_url, pypi_url
from pinbench.builds.pypi import find_pypi_release
from pinbench.builds.pythons import last_patch
from pinbench.builds.requirements import applies, is_requirement, requirement_name
from pinbench.builds.wheels import inspect_wheel
from pinbench.results.recipe import CondaPin, Pin
from pinbench.system.cache import scratch_folder
from pinbench.system.errors import BuildError, PassingBuildError
from pinbench.system.paths import cache_folder
from pinbench.system.privacy import without_credentials

# The oldest system that a lock must run on. The solver never looks at the machine that it runs on.
_SYSTEM = {"__glibc": "2.28", "__linux": "4.18", "__unix": "0"}
_WHEEL_PLATFORM = "x86_64-manylinux_2_28"
# Of the user's settings for uv, those that cannot change a solution.
_UV_VARIABLES = ("UV_HTTP_", "UV_CONCURRENT_", "UV_KEYRING_PROVIDER", "UV_INSECURE_HOST", "UV_OFFLINE")
_PASSED_OVER = re.compile(r"`([\w.-]+)==(\S+)` has invalid metadata")
_EXTRA = re.compile(r"""\bextra\s*==\s*["']([\w.-]+)""")
_LOG_LINE = re.compile(r"^WARN .*?(?=^WARN |^error|\Z)", re.MULTILINE | re.DOTALL)
# For a package, its version and a Python: its requirements in today's spelling, or None if it cannot be mended.
_mended: dict[tuple[str, str, str], list[str] | None] = {}


class UnsolvableError(BuildError):
    """The requirements conflict, or no file meets one."""


@dataclass(frozen=True)
class Limits:
    """What a solution must keep to, for the packages that it has."""

    constraints: Sequence[str] = ()
    overrides: Sequence[str] = ()
    """They replace what any package asks for."""
    excludes: Sequence[str] = ()
    """Packages that come from elsewhere."""
    hashes: Mapping[str, Sequence[str]] = field(default_factory=dict)


NO_LIMITS = Limits()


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


def solve_wheels(requirements: Sequence[str], python: str, *options: str, limits: Limits = NO_LIMITS) -> list[Pin]:
    """`options` are those of `uv pip compile`."""
    requirements = [text for text in requirements if applies(text, python)]
    for text in requirements:
        if not is_requirement(text):
            raise UnsolvableError(
                f"The requirement {without_credentials(text)!r} names no release of the package index. "
                f"--with {requirement_name(text)}==VERSION takes one in its place."
            )
    solved = _compile(requirements, python, options, limits)
    while _mend_passed_over(solved.stderr, python):
        solved = _compile(requirements, python, options, limits)
    if solved.returncode:
        listed = ", ".join(requirements[:12]) + ", …" * (len(requirements) > 12)
        raise (UnsolvableError if "No solution found" in solved.stderr else PassingBuildError)(
            f"Could not solve {listed} for Python {python}:\n{without_credentials(_LOG_LINE.sub('', solved.stderr))}"
        )
    packages = tomllib.loads(solved.stdout).get("packages", [])
    return [_best_wheel(package, limits.hashes.get(package["name"], ())) for package in packages]


def run_uv(*arguments: str, text_in: str = "", log: str = "off") -> subprocess.CompletedProcess[str]:
    variables = {name: text for name, text in os.environ.items() if name[:3] != "UV_" or name.startswith(_UV_VARIABLES)}
    always = ("--quiet", "--color=never", "--no-python-downloads", f"--cache-dir={cache_folder('indexes') / 'pypi'}")
    return subprocess.run(
        [uv.find_uv_bin(), *arguments, *always, f"--python={sys.executable}"],
        input=text_in,
        env=variables | {"RUST_LOG": log},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )


def _compile(
    requirements: Sequence[str], python: str, options: Sequence[str], limits: Limits
) -> subprocess.CompletedProcess[str]:
    files = {"constraints": limits.constraints, "overrides": limits.overrides, "excludes": limits.excludes}
    with scratch_folder() as scratch:
        for name, lines in files.items():
            (scratch / name).write_text("\n".join(lines))
        (scratch / "uv.toml").write_text(_mended_metadata(python))
        return run_uv(
            *("pip", "compile", "-", "--format=pylock.toml", "--only-binary=:all:", "--system-certs"),
            *(f"--python-version={last_patch(python)}", f"--python-platform={_WHEEL_PLATFORM}"),
            *(f"--default-index={pypi_url()}", f"--config-file={scratch / 'uv.toml'}"),
            *(f"--{name}={(scratch / name).as_uri()}" for name, lines in files.items() if lines),
            *options,
            text_in="\n".join(requirements),
            log="uv_resolver=warn",
        )


def _mend_passed_over(log: str, python: str) -> bool:
    """uv passes over a release whose requirements have an old spelling. Whether it is worth asking again."""
    for name, version in _PASSED_OVER.findall(log):
        if (name, version, python) not in _mended:
            wheel = find_pypi_release(name, version).wheel(python)
            required = inspect_wheel(fetch([wheel])[0]).all_requirements if wheel else None
            _mended[name, version, python] = required if all(map(is_requirement, required or ())) else None
            return True
    return False


def _mended_metadata(python: str) -> str:
    return "".join(
        f'[[dependency-metadata]]\nname = "{name}"\nversion = "{version}"\nrequires-dist = {json.dumps(required)}\n'
        f"provides-extra = {json.dumps(sorted(set(_EXTRA.findall(' '.join(required)))))}\n"
        for (name, version, its_python), required in _mended.items()
        if its_python == python and required is not None
    )


def _best_wheel(package: dict[str, Any], hashes: Sequence[str]) -> Pin:
    """Of the compatible wheels, a compiled one for the newest libc, as pip would choose."""
    name, version = package["name"], package["version"]
    files = {unquote(wheel["url"].rpartition("/")[2]): wheel["hashes"].get("sha256") for wheel in package["wheels"]}
    if not any(files.values()):
        raise PassingBuildError(f"The package index gives no SHA-256 for {name} {version}. Use an index that does.")
    listed = [file for file, digest in files.items() if digest and (digest in hashes or not hashes)]
    if not listed:
        raise BuildError(
            f"The index has no wheel of {name} {version} for this Python and Linux with a hash that the project's lock "
            f"lists. Use the index that the lock was made from, or take this index's with --with {name}=={version}."
        )
    file = max(listed, key=lambda file: ("linux" in file, "manylinux_" in file, "manylinux20" in file, file))
    return Pin(name=name, version=version, file=file, sha256=files[file])
