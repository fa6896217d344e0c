"""The pins that a user adds to a setup: --python and --with."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from packaging.utils import canonicalize_name

from pinbench.builds.options import SetupOptions
from pinbench.builds.pythons import check_python
from pinbench.builds.requirements import is_requirement, requirement_name
from pinbench.system.errors import UsageError

_CONDA_SPEC = re.compile(r"([A-Za-z0-9_][\w.-]*)([ <>=!~][\w <>=!~.*,|+]*)?", re.ASCII)


@dataclass(frozen=True)
class Extras:
    python: str | None
    conda: dict[str, str]
    pypi: dict[str, str]
    """Each requirement, by its package's name."""

    @classmethod
    def of(cls, options: SetupOptions) -> Self:
        conda, pypi = {}, {}
        for text in map(str.strip, options.with_):
            if text.lower().startswith("conda:") and _CONDA_SPEC.fullmatch(text[6:]):
                conda[conda_name(text[6:])] = text[6:]
            elif is_requirement(text):
                pypi[requirement_name(text)] = text
            else:
                raise UsageError(f"--with takes a package, such as scipy==1.5.4 or conda:cudnn=8.1, not {text!r}.")
        if "python" in conda:
            raise UsageError("Choose the Python with --python, not --with.")
        return cls(options.python and check_python(options.python), conda, pypi)

    def __bool__(self) -> bool:
        return bool(self.python or self.conda or self.pypi)

    @property
    def conda_names(self) -> list[str]:
        """As an index of wheels would spell them."""
        return sorted(map(canonicalize_name, self.conda))

    def over_conda(self, specs: Iterable[str]) -> list[str]:
        python = {"python": f"python={self.python}"} if self.python else {}
        return list(({conda_name(spec): spec for spec in specs} | python | self.conda).values())

    def over_pypi(self, requirements: Iterable[str]) -> list[str]:
        """The user's word on a package replaces what the build asks of it."""
        replaced = {*self.pypi, *self.conda_names}
        return [*(text for text in requirements if requirement_name(text) not in replaced), *self.pypi.values()]


def conda_name(spec: str) -> str:
    return re.split(r"[ <>=!~]", spec)[0].lower()
