"""Requirements as packages wrote them, some in spellings that today's parsers refuse."""

import re
from collections.abc import Collection, Iterable, Iterator

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, Specifier
from packaging.utils import canonicalize_name

from pinbench.builds.pythons import last_patch

_NAME_AND_REST = re.compile(r"\s*([A-Za-z0-9][\w.-]*\s*(?:\[[^]]*])?)([^;]*)(.*)", re.DOTALL)
_CLAUSE = re.compile(r"""[\s,]*(===|[<>=!~]=|[<>])\s*["']?([\w.*+-]+)["']?[\s,]*""")
_LINUX = {
    "implementation_name": "cpython",
    "os_name": "posix",
    "platform_machine": "x86_64",
    "platform_python_implementation": "CPython",
    "platform_release": "0",
    "platform_system": "Linux",
    "platform_version": "",
    "sys_platform": "linux",
}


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


def holds(marker: Marker, python: str, groups: frozenset[str] = frozenset(), extra: str = "") -> bool:
    full = last_patch(python)
    versions = {"python_version": full.rpartition(".")[0], "python_full_version": full, "implementation_version": full}
    return marker.evaluate({**_LINUX, **versions, "extra": extra, "extras": frozenset(), "dependency_groups": groups})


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
