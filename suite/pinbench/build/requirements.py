"""Versions and requirements as people write them, in a package's metadata or with --with.

Some are in spellings that today's parsers refuse.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Self

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, Specifier
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from pinbench.build.pythons import check_python, last_patch
from pinbench.request.setup import SetupOptions
from pinbench.system.errors import UsageError
from pinbench.system.platforms import PLATFORM

_NAME_AND_REST = re.compile(r"\s*([A-Za-z0-9][\w.-]*\s*(?:\[[^]]*])?)([^;]*)(.*)", re.DOTALL)
_CLAUSE = re.compile(r"""[\s,]*(===|[<>=!~]=|[<>])\s*["']?([\w.*+-]+)["']?[\s,]*""")
_LINUX = {
    "implementation_name": "cpython",
    "os_name": "posix",
    "platform_machine": PLATFORM.machine,
    "platform_python_implementation": "CPython",
    "platform_release": "0",
    "platform_system": "Linux",
    "platform_version": "",
    "sys_platform": "linux",
}

_PACKAGE = re.compile(r"(conda:)?\w[\w.-]*", re.ASCII | re.IGNORECASE)
# As conda prints a package. The solver takes a build only after a space.
_WITH_BUILD = re.compile(r"^([\w.-]+)==?([\w.!+]+)=([\w.*+]+)$")
_CONDA_SPEC = re.compile(r"([A-Za-z0-9_][\w.-]*)([ <>=!~][\w <>=!~.*,|+]*)?", re.ASCII)


def is_release_number(ref: str | None) -> bool:
    version = as_version(ref)
    return version is not None and len(version.release) > 1 and not version.is_prerelease


def as_version(text: str | None) -> Version | None:
    try:
        return Version(text or "")
    except InvalidVersion:
        return None


def without_post(version: Version) -> Version:
    return Version(re.sub(r"\.post\d+", "", str(version)))


def spellings(version: Version) -> set[Version]:
    """Some versions reached Linux only as a .postN, and a nightly's label, such as +cpu, is seldom typed."""
    return {version, without_post(version), Version(version.public)}


def is_requirement(text: str) -> bool:
    """Whether it names a package of the index, and not a URL, a path or an option."""
    try:
        return Requirement(text).url is None
    except InvalidRequirement:
        return False


def requirement_name(text: str) -> str:
    """Also of one whose version cannot be read."""
    return canonicalize_name(re.split(r"[^\w.-]", text.strip())[0])


def exact_version(text: str) -> str | None:
    """The one version that it allows."""
    clauses = Requirement(text).specifier if is_requirement(text) else ()
    return next((each.version for each in clauses if each.operator in ("==", "===") and "*" not in each.version), None)


def modern_spelling(text: str) -> str:
    """`pytz (>=2011k)` is `pytz>=2011`. What cannot be mended stays as it is, for the solver to refuse."""
    parts = _NAME_AND_REST.fullmatch(text)
    if is_requirement(text) or not parts:
        return text
    versions = parts[2].strip().strip("()")
    if _CLAUSE.sub("", versions):
        return text
    clauses = (_modern_clause(*clause) for clause in _CLAUSE.findall(versions))
    return parts[1].strip() + ",".join(filter(None, clauses)) + parts[3]


def applies(text: str, python: str) -> bool:
    """Whether its marker holds on Linux, with no extra asked for. One that cannot be read is not dropped."""
    try:
        marker = Requirement(text).marker
    except InvalidRequirement:
        return True
    return marker is None or holds(marker, python)


def of_extras(requirements: Iterable[str], extras: Collection[str], python: str) -> Iterator[str]:
    """Those of a wheel's requirements that these extras ask for, without their markers."""
    for text in requirements:
        wanted, _, marker = text.rpartition(";")
        if wanted and any(holds(Marker(marker), python, extra=extra) for extra in extras):
            yield wanted.strip()


def holds(marker: Marker, python: str, groups: Iterable[str] = (), extra: str = "", extras: Iterable[str] = ()) -> bool:
    full = last_patch(python)
    versions = {"python_version": full.rpartition(".")[0], "python_full_version": full, "implementation_version": full}
    chosen = {"extras": frozenset(extras), "dependency_groups": frozenset(groups)}
    return marker.evaluate({**_LINUX, **versions, "extra": extra, **chosen})


def _modern_clause(operator: str, version: str) -> str:
    try:
        return str(Specifier(operator + version))
    except InvalidSpecifier:
        number = re.match(r"\d+(\.\d+)*", version)
    if operator == "!=" or (operator in (">", ">=") and not number):
        return ""  # no wheel has such a version, so this rules none out
    if operator == "==" or not number:
        return operator + version
    return {">": ">=", "~=": ">="}.get(operator, operator) + number[0]


@dataclass(frozen=True)
class UserPins:
    """The pins that a user adds with --python and --with. They are not a package's extras."""

    python: str | None
    conda: dict[str, str]
    pypi: dict[str, str]
    """Each requirement, by its package's name."""
    left_out: frozenset[str] = frozenset()
    """The names of --without, a conda package's after `conda:`."""

    @classmethod
    def of(cls, options: SetupOptions) -> Self:
        conda, pypi = {}, {}
        for text in map(str.strip, options.with_):
            if text.lower().startswith("conda:") and _CONDA_SPEC.fullmatch(text[6:]):
                conda[conda_name(text[6:])] = _WITH_BUILD.sub(r"\1 ==\2 \3", text[6:])
            elif is_requirement(text):
                pypi[requirement_name(text)] = text
            else:
                raise UsageError(f"--with takes a package, such as scipy==1.5.4 or conda:cudnn=8.1, not {text!r}.")
        left_out = frozenset(
            text.lower() if text.lower().startswith("conda:") else canonicalize_name(text) for text in options.without
        )
        for text in (text for text in options.without if not _PACKAGE.fullmatch(text)):
            raise UsageError(f"--without takes a package's name, such as ujson or conda:mkl, not {text!r}.")
        if "python" in conda or left_out & {"python", "conda:python"}:
            raise UsageError("Choose the Python with --python, not --with or --without.")
        return cls(options.python and check_python(options.python), conda, pypi, left_out)

    def __bool__(self) -> bool:
        return bool(self.python or self.conda or self.pypi)

    @property
    def conda_names(self) -> list[str]:
        """As an index of wheels would spell them."""
        return sorted(map(canonicalize_name, self.conda))

    def check_beside_conda(self, target: str, specs: Iterable[str]) -> None:
        """No wheel may replace a conda package that the target names: NumPy's would bring its own BLAS."""
        for package in self.pypi.keys() & map(conda_name, specs):
            raise UsageError(f"{target} takes {package} from conda-forge. Write --with conda:{package}=VERSION.")

    def over_conda(self, specs: Iterable[str]) -> list[str]:
        python = {"python": f"python={self.python}"} if self.python else {}
        return list(({conda_name(spec): spec for spec in specs} | python | self.conda).values())

    def over_pypi(self, requirements: Iterable[str]) -> list[str]:
        """The user's word on a package replaces what the build asks of it."""
        replaced = {*self.pypi, *self.conda_names}
        return [*(text for text in requirements if requirement_name(text) not in replaced), *self.pypi.values()]


def conda_name(spec: str) -> str:
    return re.split(r"[ <>=!~]", spec)[0].lower()
