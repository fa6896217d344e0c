"""Finding the files that a workload runs or reads, by following its imports and the paths in its code."""

import ast
import contextlib
import fnmatch
import glob
import itertools
import os
import re
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pinbench.results.store import is_document
from pinbench.system.cache import cache_root
from pinbench.system.errors import UsageError
from pinbench.system.files import value_hash
from pinbench.workloads.user import MOST_FILES, UserFiles, children, is_loop, is_tooling, normal, walk
from pinbench.workloads.user.paths import FROM_FILE, PARAM, UNKNOWN, Use, inline_python, path_uses, shell_uses

_SHELL_SUFFIXES = (".sh", ".bash")
_OTHER_CODE = (".js", ".r", ".pl", ".rb", ".lua", ".jl", ".c", ".cc", ".cpp", ".cu", ".pyx", ".mk")
_SETTINGS = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".env")
_LISTS = (".txt", ".lst", ".csv", ".tsv")
_LARGEST_SETTINGS_BYTES = 10**5
_MOST_PROJECT_MODULES = 200
_READ_DOTENV = {"dotenv", "decouple", "environs"}
_REPORT_START = re.compile(
    rb"## pinbench\n|<!doctype html>.*<title>pinbench report<|file,(setup|a|old),"
    rb'|\[\s*{\s*"name": ".*",\s*"unit": "(ms|items/s)",\s*"value"|{\s*".*": {\s*"latency": {\s*"value"',
    re.DOTALL,
)
_UNRELATED = re.compile(
    r"(readme|license|changelog|notes|todo)\b.*|.*\.(md|rst|log|out|err|py|pyc|ipynb|patch|diff|egg-info|swp|bak)|.*~"
    r"|(log|out|output|stdout|stderr)\.txt|pinbench\.toml|results|logs|build|dist|node_modules|\..*",
    re.IGNORECASE,
)
_SYSTEM = re.compile(r"/(proc|sys|dev|run|usr|etc|lib\w*|s?bin)/|(/tmp|/var/tmp)?/[^/]*$|/[^\w]")
_WILD = f"*?[{UNKNOWN}{PARAM}"


def is_report(path: Path) -> bool:
    """Whether `pinbench report` wrote this file, going by how it starts."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return bool(_REPORT_START.match(stream.read(2000)))


def is_own_output(path: Path) -> bool:
    return path == cache_root() or (os.access(path, os.R_OK) and (is_document(path) or is_report(path)))


def is_plain(path: Path) -> bool:
    """Whether it belongs to a folder that is taken whole."""
    return not (path.name.startswith(".") or is_tooling(path) or is_own_output(path))


@dataclass
class Inputs:
    files: set[Path] = field(default_factory=set)
    code: set[Path] = field(default_factory=set)
    """Those of the files that are run."""
    in_current_folder: set[Path] = field(default_factory=set)
    """Those that were found by a path that starts from the current folder."""
    data_links: set[Path] = field(default_factory=set)
    """Paths that lead to what --data names."""
    read_by_project: set[Path] = field(default_factory=set)
    read_by_workload: set[Path] = field(default_factory=set)
    elsewhere: dict[str, str] = field(default_factory=dict)
    """Each glob that starts from the root or the home, with a hash of what it lists. Those files are not copied."""
    runs_other_programs: bool = False
    """Whether it has code that is neither Python nor shell, and so may read anything."""


class Search:
    def __init__(
        self,
        files: UserFiles,
        folder: Path,
        current: Path | None,
        data: Path | None,
        skipped_modules: Collection[str] = (),
        is_projects: Callable[[Path], bool] = lambda _: False,
    ) -> None:
        """`folder` is the workload's. The project's files are followed for what they read, and are not copied."""
        self.found = Inputs()
        self.import_roots = [folder]
        self.packages: dict[str, Path] = {}
        """Those that can be imported though the folder that holds them is no root."""
        self._files, self._folder, self._current, self._data = files, folder, current, data
        self._skipped_modules, self._is_projects = skipped_modules, is_projects
        self._bases = list(dict.fromkeys(filter(None, (current, folder))))
        self._named_folders: list[Path] = []
        self._uses: list[tuple[Use, Path]] = []
        self._projects_uses: set[tuple[Use, Path]] = set()
        self._modules: dict[Path, tuple[ast.Module, Path]] = {}
        self._texts: set[str] = set()
        self._done: set[object] = set()

    def of_code(self, paths: Iterable[Path]) -> Inputs:
        for path in paths:
            self._add_code(path, path.parent, is_entry=True)
        return self._finish()

    def of_command(self, text: str) -> Inputs:
        self._add_shell(text, self._folder, ".")
        return self._finish()

    def add_whole_folder(self) -> None:
        """All in the folder that is not plainly unrelated, for a program that cannot be followed."""
        self._texts.add(".py")
        self._take(self._inside(self._folder), is_certain=True)

    def _finish(self) -> Inputs:
        """A file may add a folder in which earlier paths find more, so it goes on until nothing is new."""
        progress = None
        while progress != (progress := (len(self.found.files), len(self._uses), len(self._done))):
            for use, folder in list(self._uses):
                self._once(self._add_folder, use, folder)
            for path in list(self._modules):
                self._once(self._follow_imports, path, len(self.import_roots))
            # What it certainly reads gets the room first.
            for use, folder in sorted(self._uses, key=lambda each: each[0].kind != "listed"):
                self._once(self._follow, use, folder, len(self._bases) + len(self._named_folders + self.import_roots))
        return self.found

    def _once(self, step: Callable[..., None], *arguments: object) -> None:
        """A step is taken again when its arguments differ, so some take the count of the folders known so far."""
        if (step.__name__, arguments) not in self._done:
            self._done.add((step.__name__, arguments))
            step(*arguments)

    def _add_code(self, path: Path, script_folder: Path, is_entry: bool = False) -> None:
        if path in self.found.code:
            return
        self.found.files.add(path)
        self.found.code.add(path)
        if self._is_projects(path) and len(self._modules) > _MOST_PROJECT_MODULES:
            return
        content = self._files.read(path)
        start = content.partition(b"\n")[0] if content.startswith(b"#!") else b""
        if path.suffix == ".py" or b"python" in start or (is_entry and path.suffix not in _SHELL_SUFFIXES):
            if tree := self._files.parsed(path):
                uses = [use for use in self._files.uses(path) if not (is_entry and use.kind == "assigned")]
                self._add_python(path, tree, script_folder, uses)
        elif path.suffix in _SHELL_SUFFIXES or start.endswith(b"sh"):
            self._add_shell(content.decode(errors="replace"), path.parent, FROM_FILE + glob.escape(str(path.parent)))
        else:
            self.found.runs_other_programs = True
            if path.name == "Makefile":
                self._add_shell(content.decode(errors="replace"), path.parent, ".")

    def _add_python(self, path: Path, tree: ast.Module, script_folder: Path, uses: Sequence[Use]) -> None:
        self._modules[path] = tree, script_folder
        self._uses += [(use, path.parent) for use in uses]
        self._projects_uses |= {(use, path.parent) for use in uses} if self._is_projects(path) else set()
        constants = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
        self._texts |= {each for each in constants if isinstance(each, str) and len(each) < 30}

    def _add_shell(self, text: str, folder: Path, own_folder: str) -> None:
        self._uses += [(use, folder) for use in dict.fromkeys(shell_uses(text, own_folder))]
        self.add_inline(inline_python(text), folder)

    def add_inline(self, texts: Iterable[str], folder: Path) -> None:
        """Python that stands in a string."""
        for code in texts:
            with contextlib.suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
                tree, name = ast.parse(code), folder / f"<inline {len(self._modules)}>"
                self._add_python(name, tree, folder, path_uses(tree, name))

    def _add_folder(self, use: Use, folder: Path) -> None:
        lists = {"import_root": self.import_roots, "current_folder": self._bases, "assigned": self._named_folders}
        if use.kind in lists and not set(use.pattern.lstrip(UNKNOWN)) & {"*", UNKNOWN, PARAM}:
            found = (path for path, _ in self._matches(use.pattern, folder) if os.path.isdir(path))
            lists[use.kind] += [path for path in dict.fromkeys(found) if path not in lists[use.kind]]

    def _follow_imports(self, path: Path, _roots: int) -> None:
        tree, script_folder = self._modules[path]
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                level, module = getattr(node, "level", 0), getattr(node, "module", None)
                for parts in (".".join(filter(None, (module, alias.name))).split(".") for alias in node.names):
                    if level:
                        self._import(parts, [normal(path.joinpath(*[".."] * level))], script_folder)
                    elif parts[0] in _READ_DOTENV:
                        self._uses += [(Use("passed", f"{above}.env"), path.parent) for above in ("", "../")]
                    if not level and parts[0] not in self._skipped_modules:
                        self._import(parts, self._roots_of(parts[0], script_folder), script_folder)

    def _roots_of(self, name: str, script_folder: Path) -> list[Path]:
        return [script_folder, *self.import_roots, *([self.packages[name].parent] if name in self.packages else [])]

    def _import(self, parts: Sequence[str], roots: Iterable[Path], script_folder: Path) -> None:
        for root in dict.fromkeys(roots):
            for stem in (root.joinpath(*parts[:depth]) for depth in range(1, len(parts) + 1)):
                for file in filter(os.path.isfile, (Path(f"{stem}.py"), stem / "__init__.py")):
                    self._add_code(file, script_folder)

    def _follow_module(self, name: str, folder: Path) -> None:
        """One that is imported by a name which is only known in part."""
        parts = _as_glob(name).strip(".").split(".")
        if parts[0] in self._skipped_modules or FROM_FILE in name or "/" in name:
            return
        for root in dict.fromkeys([*self._roots_of(parts[0], folder), *self._bases]):
            for stem in (parts[1:] if parts[0] == "*" and parts[1:] else parts, parts):
                self._import(stem, [root], folder)
                for end in (".py", "/__init__.py") if "*" in "".join(stem) else ():
                    matches = self._glob(root, ("/".join(stem) + end).split("/"), is_certain=False)
                    for file in self._files.if_small(p for p in matches if not p.name.startswith("bench_")):
                        self._import(file.relative_to(root).with_suffix("").parts, [root], folder)

    def _follow(self, use: Use, folder: Path, _folders: int) -> None:
        if use.kind == "module":
            self._follow_module(use.pattern, folder)
        elif use.kind == "shell":
            self._uses += [(each, folder) for each in shell_uses(use.pattern) if (each, folder) not in self._uses]
        elif use.kind == "listed" or (use.kind in ("passed", "assigned") and _names_something(use.pattern)):
            self._follow_path(use, folder)

    def _follow_path(self, use: Use, folder: Path) -> None:
        is_exact = not set(use.pattern.rpartition("/")[2]) & set(_WILD)
        is_certain = is_exact and not set(use.pattern) & {UNKNOWN, PARAM}
        # A listing that found nothing would be timed as a loop over nothing.
        is_certain |= use.kind == "listed" and not use.pattern.startswith((UNKNOWN, PARAM))
        if use.kind == "listed" and use.pattern.startswith(("/", "~")) and not _SYSTEM.match(use.pattern):
            self._note_elsewhere(_as_glob(use.pattern))
        matches = dict(self._matches(use.pattern, folder, is_certain and use.kind == "listed"))
        plain = [path for path in matches if os.path.isfile(path)]
        groups = [(plain, self._take(plain, is_certain and use.kind != "assigned"))]
        for path in groups[0][1]:
            if path.suffix == ".py" or (is_exact and self._is_program(path)):
                self._add_code(path, path.parent)
            else:
                self._once(self._follow_settings, path)
        for path in (path for path in matches if os.path.isdir(path)):
            is_named = is_certain and is_exact and "/" in use.pattern and use.kind == "passed"
            if not (use.kind == "assigned" and self._is_shared_folder(path)):
                groups.append(([path], self._take(self._inside(path), is_named and not self._is_shared_folder(path))))
        readers = self.found.read_by_project if (use, folder) in self._projects_uses else self.found.read_by_workload
        for starts, taken in groups:
            readers.update(taken)
            self.found.in_current_folder |= {path for path in taken if matches.get(path, matches.get(starts[0]))}

    def _note_elsewhere(self, pattern: str) -> None:
        paths = sorted(itertools.islice(glob.iglob(os.path.expanduser(pattern), recursive=True), MOST_FILES))
        if sizes := [(os.path.basename(path), os.path.getsize(path)) for path in paths if os.path.isfile(path)]:
            self.found.elsewhere[pattern] = value_hash(sizes)

    def _is_program(self, path: Path) -> bool:
        is_source = path.suffix.lower() in (".py", *_SHELL_SUFFIXES, *_OTHER_CODE) or path.name == "Makefile"
        return is_source or (os.access(path, os.X_OK) and self._files.read(path).startswith((b"#!", b"\x7fELF")))

    def _follow_settings(self, path: Path) -> None:
        """A file of settings, or a list, may name other files."""
        suffix = path.suffix or path.name
        if suffix in (*_SETTINGS, *_LISTS) and path.stat().st_size <= _LARGEST_SETTINGS_BYTES:
            text = re.sub(r"(?m)^\s*#.*", "", self._files.read(path).decode(errors="replace"))
            # Not the keys.
            words = dict.fromkeys(re.findall(r"[\w./*+-]++(?![\"']?\s*[:=])", text))
            paths = (word for word in words if suffix in _SETTINGS or re.search(r"/|\w\.[a-zA-Z]", word))
            self._uses += [(Use("assigned", word), path.parent) for word in paths]

    def _take(self, paths: Iterable[Path], is_certain: bool) -> list[Path]:
        """Files that it only may read are left out if they are too many, so that it can lie in a big folder."""
        projects: list[Path] = []

        def own() -> Iterator[Path]:
            for path in paths:
                if self._is_projects(path):
                    projects.append(path)
                else:
                    yield path

        taken = []
        for path in own() if is_certain else self._files.if_small(own()):
            self._files.read(path)
            taken.append(path)
        self.found.files |= {*taken, *projects}
        return [*taken, *projects]

    def _matches(self, pattern: str, folder: Path, is_certain: bool = False) -> Iterator[tuple[Path, bool]]:
        """Each with whether the way to it starts from the current folder."""
        bases = [*self._bases, folder]
        if pattern.startswith(FROM_FILE):
            bases, pattern = [Path("/")], os.path.normpath(pattern[1:])
        elif pattern.startswith(f"{UNKNOWN}/"):
            pattern = pattern[2:]
            bases = [*self._named_folders, *([] if set(pattern.partition("/")[0]) & set(_WILD) else bases)]
        elif pattern.startswith(("/", "~")) or FROM_FILE in pattern:
            return
        elif is_certain or not _names_something(pattern):
            # It lists one folder, and only if the current one has nothing is it taken to mean its own.
            bases = [next((base for base in bases if any(self._glob(base, _parts(pattern), False))), folder)]
            bases += self._bases[2:]
        for base in reversed(dict.fromkeys(bases)):
            yield from ((path, base == self._current) for path in self._glob(base, _parts(pattern), is_certain))

    def _glob(self, start: Path, parts: Sequence[str], is_certain: bool) -> list[Path]:
        paths = [start]
        for position, part in enumerate(parts):
            is_last, found = position == len(parts) - 1, dict[Path, None]()
            for path in (each for folder in paths for each in self._step(folder, part, is_last)):
                found[path] = None
                if len(found) > MOST_FILES:
                    if is_certain:
                        raise UsageError(
                            f"The workload lists {start.joinpath(*parts)}, which is over {MOST_FILES:,} files. "
                            "Keep its files in a folder of their own, or give them with --data."
                        )
                    return []
            paths = [path for path in found if not self._is_data(path)]
        return paths

    def _step(self, folder: Path, part: str, is_last: bool) -> Iterator[Path]:
        if part == "**":
            yield from self._folders(folder, (folder.resolve(),))
        elif os.path.lexists(folder / part) or not set(part) & set(_WILD):
            yield from filter(os.path.exists, [normal(folder / part)])
        else:
            is_vague = not re.search(r"\w", part)
            glob_part = _as_glob(part)
            for path in children(folder):
                if fnmatch.fnmatchcase(path.name, glob_part) and (is_last or os.path.isdir(path)):
                    yield from [path] * (self._keeps(path, is_vague) and not is_loop(path, [folder.resolve()]))

    def _folders(self, folder: Path, within: tuple[Path, ...]) -> Iterator[Path]:
        yield folder
        for path in children(folder):
            if os.path.isdir(path) and self._keeps(path, True) and not is_loop(path, within):
                yield from self._folders(path, (*within, path.resolve()))

    def _inside(self, folder: Path) -> Iterator[Path]:
        return walk(folder, lambda path: self._keeps(path, True))

    def _keeps(self, path: Path, is_vague: bool) -> bool:
        """`is_vague` says that the code would take a file of any name."""
        if self._is_data(path) or path == cache_root() or (os.path.isdir(path) and is_tooling(path)):
            return False
        if not self._is_shared_folder(path.parent):
            return True
        is_asked_for = path.suffix and any(text.endswith(path.suffix) for text in self._texts)
        return not ((is_vague and _UNRELATED.fullmatch(path.name) and not is_asked_for) or is_own_output(path))

    def _is_shared_folder(self, folder: Path) -> bool:
        """Whether other things than inputs are kept there: the workload's folder, the current one, or one above."""
        return any(base.is_relative_to(folder) for base in self._bases)

    def _is_data(self, path: Path) -> bool:
        is_data = self._data is not None and Path(os.path.realpath(path)) == self._data
        if is_data and not self._is_shared_folder(path):
            self.found.data_links.add(path)
            return True
        return False


def _as_glob(pattern: str) -> str:
    return re.sub(f"[{UNKNOWN}{PARAM}]+", "*", pattern)


def _parts(pattern: str) -> list[str]:
    return [part for part in pattern.split("/") if part not in ("", ".")]


def _names_something(pattern: str) -> bool:
    return bool(re.search(r"\w", pattern))
