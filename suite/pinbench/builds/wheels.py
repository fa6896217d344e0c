"""What a wheel says about itself."""

import email
import zipfile
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from pinbench.builds.pythons import PYTHONS
from pinbench.builds.requirements import applies, modern_spelling
from pinbench.results.recipe import Pin
from pinbench.system.files import file_hash

# The version of a wheel that pinbench packed itself.
NO_VERSION = "0"


@dataclass(frozen=True)
class WheelFacts:
    name: str
    version: str
    commit: str | None
    requirements: list[str]
    all_requirements: list[str]
    """With those of its extras, and of other systems."""
    modules: frozenset[str]
    """The top-level names that it makes importable."""


def inspect_wheel(path: Path) -> WheelFacts:
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()

        def texts(suffix: str, depth: int) -> list[bytes]:
            return [archive.read(name) for name in names if name.endswith(suffix) and name.count("/") <= depth]

        metadata = email.message_from_bytes(texts(".dist-info/METADATA", 1)[0])
        commits = {word for text in texts("/COMMIT_HASH", 3) for word in text.decode().split()}
        roots = [f"{line.rstrip('/')}/" for text in texts(".pth", 0) for line in text.decode().splitlines()]
    roots += {name[: name.index("lib/") + 4] for name in names if ".data/purelib/" in name or ".data/platlib/" in name}
    required = list(map(modern_spelling, metadata.get_all("Requires-Dist", [])))
    code = [name for name in names if name.endswith((".py", ".so"))]
    inside = (name.removeprefix(root) for name in code for root in ("", *roots) if name.startswith(root))
    return WheelFacts(
        name=canonicalize_name(metadata["Name"]),
        version=metadata["Version"],
        commit=commits.pop() if len(commits) == 1 else None,
        requirements=[text for text in required if any(applies(text, python) for python in PYTHONS)],
        all_requirements=required,
        modules=frozenset(name.partition("/")[0].partition(".")[0] for name in inside),
    )


def pin_of(path: Path) -> Pin:
    facts = inspect_wheel(path)
    return Pin(name=facts.name, version=facts.version, file=path.name, sha256=file_hash(path))
