"""Users' own workloads: reading their files, and telling them from those of the project under test."""

import ast
import contextlib
import functools
import hashlib
import os
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pinbench.system.errors import UsageError
from pinbench.workloads.user.paths import Use, path_uses

LARGEST_BYTES = 200 * 10**6
MOST_FILES = 20_000

# Where in a project its modules may lie.
HOMES = ("", "src", "python", "lib")
Export = Callable[[Path], None]
"""Writes the files of a side's commit into a folder."""


class UserFiles:
    """Each is read once, so that all setups run the same copy. Paths are absolute, and lead through links."""

    def __init__(self) -> None:
        self._contents: dict[Path, bytes] = {}
        self._size_bytes = 0
        self._replaced: set[Path] = set()
        self.modes: dict[Path, int] = {}
        self.syntax = functools.cache(self._syntax)
        self.meaning = functools.cache(self._meaning)
        self.uses = functools.cache(self._uses)

    def read(self, path: Path) -> bytes:
        if path not in self._contents:
            try:
                status = path.stat()
                if self._size_bytes + status.st_size > LARGEST_BYTES or len(self._contents) >= MOST_FILES:
                    raise UsageError(
                        f"With {path}, the workload's files are over {LARGEST_BYTES // 10**6} MB or {MOST_FILES:,} "
                        "files. Keep the code in a folder of its own, and give large files with --data."
                    )
                self._contents[path], self.modes[path] = path.read_bytes(), status.st_mode
            except OSError as error:
                raise UsageError(f"Cannot read the workload's file {path}: {error.strerror}. Check it.") from None
            self._size_bytes += status.st_size
        return self._contents[path]

    def replace(self, path: Path, python: str) -> None:
        """A notebook is copied, fingerprinted and kept as its code alone."""
        self._contents[path] = python.encode(errors="replace")
        self._replaced.add(path)
        self.syntax.cache_clear()

    def if_small(self, paths: Iterable[Path]) -> list[Path]:
        """All that can be read, or none if they would take most of the room that is left."""
        taken, size_bytes = [], 0
        for path in (path for path in paths if path in self._contents or os.access(path, os.R_OK)):
            taken.append(path)
            size_bytes += 0 if path in self._contents else path.stat().st_size
            if size_bytes > LARGEST_BYTES // 2 or len(taken) > MOST_FILES // 2:
                return []
        count = len(self._contents.keys() | taken)
        return taken if self._size_bytes + size_bytes <= LARGEST_BYTES and count <= MOST_FILES else []

    def parsed(self, path: Path) -> ast.Module | None:
        self.read(path)
        try:
            return self.syntax(path)
        except (SyntaxError, ValueError, RecursionError, MemoryError):  # its import will say so, if it is imported
            return None

    def _syntax(self, path: Path) -> ast.Module:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(self.read(path), path.name)

    def _uses(self, path: Path) -> list[Use]:
        tree = self.parsed(path)
        return path_uses(tree, path) if tree else []

    def _meaning(self, path: Path) -> str:
        """A hash that comments, docstrings and layout do not change."""
        content = self.read(path)
        if (path.suffix == ".py" or path in self._replaced) and self.parsed(path):
            with contextlib.suppress(RecursionError):
                content = ast.unparse(_WithoutDocstrings().visit(self._syntax(path))).encode()
        return hashlib.sha256(content).hexdigest()


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node


def walk(folder: Path, keeps: Callable[[Path], bool] = lambda _: True, within: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Its files, through links too. A link to a folder that holds the link is a loop, and is not followed."""
    within = (*within, folder.resolve())
    for path in filter(keeps, children(folder)):
        if os.path.isfile(path):
            yield path
        elif os.path.isdir(path) and not is_loop(path, within):
            yield from walk(path, keeps, within)


def children(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:  # the workload could not list it either
        return []


def is_loop(path: Path, within: Iterable[Path]) -> bool:
    """A link that leads nowhere counts as one, since it may lead to itself."""
    return path.is_symlink() and (not os.path.exists(path) or any(x.is_relative_to(path.resolve()) for x in within))


def is_tooling(path: Path) -> bool:
    """A hidden folder, bytecode or a virtual environment."""
    is_environment = os.path.exists(path / "pyvenv.cfg") or os.path.exists(path / "conda-meta")
    is_hidden = path.name == ".git" or (path.name.startswith(".") and os.path.isdir(path))
    return is_hidden or path.name == "__pycache__" or is_environment


def normal(path: Path | str) -> Path:
    return Path(os.path.normpath(path))


@dataclass(frozen=True)
class Checkout:
    """A working tree of the user's, of a repository that a setup is built from."""

    top: Path
    tracked: frozenset[str]
    has_commit: bool = False
    """Whether this side has a commit to take the tracked files from. A package from an index has none."""

    def tracks(self, path: Path) -> bool:
        return os.path.relpath(os.path.realpath(path), self.top) in self.tracked


@dataclass(frozen=True)
class UnderTest:
    modules: Collection[str] = ()
    """The top-level modules that the build provides."""
    checkouts: Sequence[Checkout] = ()

    def checkout_for(self, folder: Path) -> Checkout | None:
        """The innermost that holds the folder, or else the first."""
        holding = [each for each in self.checkouts if folder.is_relative_to(each.top)]
        return max(holding, key=lambda each: len(each.top.parts)) if holding else next(iter(self.checkouts), None)

    def provides(self, path: Path, top: Path, homes: Sequence[str] = HOMES) -> bool:
        """Whether it is, or lies in, a copy of one of the build's modules."""
        inside = (path.relative_to(top / home).parts for home in homes if path.is_relative_to(top / home))
        return any(parts and parts[0].removesuffix(".py") in self.modules for parts in inside)
