"""Solving requirements into pins, as of a given day: conda-forge with rattler, PyPI with uv.

Installing never solves. Solutions are kept, so they never drift.
"""

import asyncio
import contextlib
import dataclasses
import datetime
import itertools
import json
import os
import re
import subprocess
import sys
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Final, TypeVar
from urllib.parse import unquote

from pydantic import TypeAdapter

from pinbench.build.index import NETWORK_ADVICE, conda_url, pypi_url
from pinbench.build.pythons import SNAPSHOT_DAY, earliest_day, last_patch
from pinbench.build.requirements import applies, exact_version, is_requirement, requirement_name
from pinbench.build.wheels import best_wheel, find_pypi_release, pypi_releases, wheel_facts
from pinbench.results.recipe import CondaPin, Pin
from pinbench.system import progress
from pinbench.system.cache import cache_folder, mark_used, scratch_folder
from pinbench.system.errors import BuildError, TransientBuildError
from pinbench.system.files import value_hash, write_atomically
from pinbench.system.platforms import PLATFORM, X86_64
from pinbench.system.privacy import without_credentials

# The oldest system that a lock must run on. The solver never looks at the machine that it runs on.
_SYSTEM = {"__glibc": "2.28", "__linux": "4.18", "__unix": "0"}
_SUBDIRS: Final = (PLATFORM.conda_subdir, "noarch")
_WHEEL_PLATFORM = f"{PLATFORM.machine}-manylinux_2_28"
# Of the user's settings for uv, those that cannot change a solution.
_UV_VARIABLES = ("UV_HTTP_", "UV_CONCURRENT_", "UV_KEYRING_PROVIDER", "UV_INSECURE_HOST", "UV_OFFLINE")
_PASSED_OVER = re.compile(r"`([\w.-]+)==(\S+)` has invalid metadata")
_EXTRA = re.compile(r"""\bextra\s*==\s*["']([\w.-]+)""")
_LOG_LINE = re.compile(r"^WARN .*?(?=^WARN |^error|\Z)", re.MULTILINE | re.DOTALL)
# For a package, its version and a Python: its requirements in today's spelling, or None if it cannot be mended.
_mended: dict[tuple[str, str, str], list[str] | None] = {}

# What manylinux wheels expect of a system, beyond glibc.
WHEEL_RUNTIME = ("libstdcxx-ng", "libgomp")

Versions = Mapping[str, str]
Solution = TypeVar("Solution")

CONDA_SNAPSHOT = datetime.datetime.combine(SNAPSHOT_DAY, datetime.time(), datetime.UTC)
# Many packages had no wheel at first. These are the delays to try, in days.
_DELAYS = (1, 90, 365, 730, 1460)
# Raise this when the same question would get another answer, so that no cache serves the old one.
_SEARCH_VERSION = 3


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


def solve_conda(
    specs: Sequence[str], before: datetime.datetime | None = None, unsolved: Sequence[str] = ()
) -> list[CondaPin]:
    """Each of `unsolved` adds the newest package that meets it, without its dependencies."""
    import rattler  # a large library, which a run with a warm cache never needs
    from rattler.exceptions import SolverError

    system = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in _SYSTEM.items()
    ]
    gateway = _gateway()
    try:
        solving = rattler.solve([conda_url()], specs, gateway, _SUBDIRS, virtual_packages=system, exclude_newer=before)
        records = asyncio.run(solving)
    except Exception as error:  # rattler's errors share no base class
        kind = UnsolvableError if isinstance(error, SolverError) else TransientBuildError
        raise kind(f"Could not solve {', '.join(specs)}: {without_credentials(str(error))}") from None
    return sorted([*map(conda_pin, records), *map(newest_conda_pin, unsolved)], key=lambda pin: pin.name)


def newest_conda_pin(spec: str) -> CondaPin:
    if not (found := conda_records(spec)):
        raise BuildError(f"conda-forge has no package {spec}. Check its version and build.")
    return conda_pin(max(found, key=lambda each: (each.version, each.build_number)))


def conda_records(*specs: str) -> list[Any]:
    """Of the packages that meet one of them."""
    try:
        return list(itertools.chain(*asyncio.run(_gateway().query([conda_url()], _SUBDIRS, specs, recursive=False))))
    except Exception as error:  # rattler's errors share no base class
        raise TransientBuildError(
            f"Could not list conda-forge's {', '.join(specs[:6])}: {without_credentials(str(error))}\n{NETWORK_ADVICE}"
        ) from None


def _gateway() -> Any:
    import rattler

    return rattler.Gateway(cache_folder("indexes") / "conda")


def conda_pin(record: Any) -> CondaPin:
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
        raise (UnsolvableError if "No solution found" in solved.stderr else TransientBuildError)(
            f"Could not solve {listed} for Python {python}:\n{without_credentials(_LOG_LINE.sub('', solved.stderr))}"
        )
    packages = tomllib.loads(solved.stdout).get("packages", [])
    return [_wheel_pin(package, python, limits.hashes.get(package["name"], ())) for package in packages]


def run_uv(*arguments: str, text_in: str = "", log: str = "off") -> subprocess.CompletedProcess[str]:
    import uv  # a machine that only measures its own Python need not have it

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
            required = wheel_facts(wheel).all_requirements if wheel else None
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


def _wheel_pin(package: dict[str, Any], python: str, hashes: Sequence[str]) -> Pin:
    name, version = package["name"], package["version"]
    files = {unquote(wheel["url"].rpartition("/")[2]): wheel["hashes"].get("sha256") for wheel in package["wheels"]}
    if not any(files.values()):
        raise TransientBuildError(f"The package index gives no SHA-256 for {name} {version}. Use an index that does.")
    file = best_wheel((file for file, digest in files.items() if digest and (digest in hashes or not hashes)), python)
    if not file:
        raise BuildError(
            f"The index has no wheel of {name} {version} for this Python and Linux with a hash that the project's lock "
            f"lists. Use the index that the lock was made from, or take this index's with --with {name}=={version}."
        )
    return Pin(name=name, version=version, file=file, sha256=files[file])


def conda_pins(specs: Sequence[str], latest: bool = False) -> list[CondaPin]:
    def solve() -> list[CondaPin]:
        progress.status(f"Solving {', '.join(specs)}", progress.PACKAGES)
        return solve_conda(specs, None if latest else CONDA_SNAPSHOT)

    return kept_solution([sorted(specs), latest or str(CONDA_SNAPSHOT)], TypeAdapter(list[CondaPin]), solve)


def conda_pins_of_their_time(specs: Sequence[str], date: datetime.date) -> list[CondaPin]:
    def solve() -> list[CondaPin]:
        progress.status(f"Solving {', '.join(specs)}", progress.PACKAGES)
        start = datetime.datetime.combine(date, datetime.time(23, 59, 59), datetime.UTC)
        for delay in _DELAYS:
            with contextlib.suppress(UnsolvableError):
                return solve_conda(specs, start + datetime.timedelta(days=delay))
        return solve_conda(specs)

    return kept_solution([sorted(specs), "from", str(date)], TypeAdapter(list[CondaPin]), solve)


def wheels_of_their_time(
    requirements: Sequence[str], python: str, date: datetime.date, preferred: Versions, limits: Limits = NO_LIMITS
) -> list[Pin]:
    """Within the limits, each package at its preferred version if that can be, and otherwise nearest to the date."""
    if not requirements:
        return []
    wanted = sorted(set(requirements))
    key = [_SEARCH_VERSION, wanted, python, str(date), preferred, dataclasses.asdict(limits)]
    return kept_solution(key, TypeAdapter(list[Pin]), _DatedSearch(wanted, python, date, preferred, limits).solve)


def kept_solution(key: object, adapter: TypeAdapter[Solution], solve: Callable[[], Solution]) -> Solution:
    path = cache_folder("solutions") / f"{value_hash(key if PLATFORM == X86_64 else [PLATFORM.machine, key])}.json"
    with contextlib.suppress(OSError, ValueError):
        mark_used(path)
        return adapter.validate_json(path.read_bytes())
    solution = solve()
    if solution is not None:
        write_atomically(path, adapter.dump_json(solution).decode())
    return solution


@dataclass(frozen=True)
class _DatedSearch:
    requirements: Sequence[str]
    python: str
    date: datetime.date
    preferred: Versions
    limits: Limits

    def solve(self) -> list[Pin]:
        progress.status(f"Choosing versions of {', '.join(self.requirements[:12])}", progress.PACKAGES)
        unbounded = solve_wheels(self.requirements, self.python, limits=self.limits)
        stated = [text for text in (*self.requirements, *self.limits.constraints) if applies(text, self.python)]
        exact = {requirement_name(text) for text in stated if exact_version(text)}
        if exact.issuperset(pin.name for pin in unbounded):
            return unbounded
        granted = self._granted({name: each for name, each in self.preferred.items() if name not in exact})
        undated = dict.fromkeys([*granted, *(pin.name for pin in unbounded if pin.name in exact)], "false")
        start = max(self.date, earliest_day(self.python))
        days = [f"{start + datetime.timedelta(days=delay)}T23:59:59Z" for delay in _DELAYS]
        for day in (*days, None):
            if (pins := self._try(granted, day, undated)) is not None:
                break
        pins = unbounded if pins is None else pins
        free = [pin.name for pin in pins if pin.name not in undated]
        # uv takes a release without a date for a new one, which would give an old commit today's dependencies.
        for release in itertools.chain.from_iterable(map(pypi_releases, free)):
            _ = release.date  # raises where the index gives none
        # One package without an early wheel must not drag the others forward.
        held_back: dict[str, str] = {}
        for name in free if day != days[0] else ():
            if earlier := self._try(granted, day, undated | held_back | {name: days[0]}):
                held_back[name], pins = days[0], earlier
        return pins

    def _granted(self, preferred: Versions) -> dict[str, str]:
        """Those of the preferred versions that can be had together."""
        if not preferred or self._try(preferred, None, {}) is not None:
            return dict(preferred)
        granted: dict[str, str] = {}
        for name, version in preferred.items():
            if self._try(granted | {name: version}, None, {}) is not None:
                granted[name] = version
        return granted

    def _try(self, versions: Versions, day: str | None, package_days: dict[str, str]) -> list[Pin] | None:
        options = [f"--exclude-newer-package={name}={limit}" for name, limit in package_days.items()]
        options += [f"--exclude-newer={day}"] if day else []
        constraints = [*self.limits.constraints, *(f"{name}=={version}" for name, version in versions.items())]
        try:
            limits = dataclasses.replace(self.limits, constraints=constraints)
            return solve_wheels(self.requirements, self.python, *options, limits=limits)
        except UnsolvableError:
            return None
