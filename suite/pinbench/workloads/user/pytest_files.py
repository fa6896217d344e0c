"""Tests of pytest-benchmark and pytest-codspeed. pytest itself lists them, in the build."""

import ast
import configparser
import fnmatch
import os
import re
import shlex
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pinbench.results.run import CodeDefinition, Params
from pinbench.system.errors import UsageError
from pinbench.workloads import Workload
from pinbench.workloads.user import UnderTest, walk
from pinbench.workloads.user.code_files import CodeFiles, Lister, ListingReader, chosen_by
from pinbench.workloads.user.inputs import Inputs, Search, is_plain
from pinbench.workloads.user.snapshot import DataFiles, OwnWorkload, Snapshot
from pinbench_worker.protocol import Placement, PytestSpec

# In the order in which pytest tries them.
_SECTIONS = {
    **dict.fromkeys(
        ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini"), "pytest"
    ),
    "setup.cfg": "tool:pytest",
}
# They say what a test is. The rest is for checking a project: coverage, warnings as errors, benchmarks switched off.
_KEPT = ("python_files", "python_classes", "python_functions", "pythonpath", "usefixtures", "markers", "asyncio_mode")
_FIXTURES = {"benchmark", "codspeed_benchmark"}
_TAKES_FIXTURE = re.compile(rb"def \w+\([^)]*?\b(codspeed_)?benchmark\b|mark\.(codspeed_)?benchmark\b")
_OF_TESTS = re.compile(r"bench|perf|^tests?$|^testing$")


def is_test_file(tree: ast.Module) -> bool:
    """A script may call a function of its own `test`."""
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    classes = (node.body for node in tree.body if isinstance(node, ast.ClassDef))
    for node in (each for body in (tree.body, *classes) for each in body):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name not in used:
            arguments = {each.arg for each in node.args.args}
            fixtures = {each.arg for each in node.args.args[: len(arguments) - len(node.args.defaults)]}
            decorators = " ".join(map(ast.unparse, node.decorator_list))
            is_marked = "mark." in decorators
            is_pytests = node.name.startswith(("test", "bench")) or is_marked or "fixture" in decorators
            is_test = node.name.startswith("test") and (node in tree.body or is_marked or len(arguments) > 1)
            if (is_pytests and _FIXTURES & fixtures) or (is_test and (is_marked or "pytest" in used)):
                return True
    return False


def benchmark_files(folder: Path) -> list[Path]:
    """Only those that may hold one, since the project's other tests may need other packages."""
    globs = _settings(folder.resolve())[1].get("python_files", "test_*.py *_test.py").split()
    files = [file for file in walk(folder, is_plain) if file.suffix == ".py"]
    tests = [file for file in files if any(fnmatch.fnmatchcase(file.name, each) for each in globs)]
    if any(file.name == "conftest.py" and _TAKES_FIXTURE.search(file.read_bytes()) for file in files):
        return tests
    return [file for file in tests if _TAKES_FIXTURE.search(file.read_bytes())]


class PytestFiles(CodeFiles, ListingReader):
    def __init__(
        self, path: Path, files: Sequence[Path], pattern: str, data: DataFiles | None, embed: Sequence[str]
    ) -> None:
        self.path, self._pattern, self._tests = path, pattern, [Path(os.path.abspath(file)) for file in files]
        named = Path(os.path.abspath(path))
        root, settings = _settings(named if named.is_dir() else named.parent)
        self.folder = root
        for test in (test for test in self._tests if "[" in os.path.relpath(test, root)):
            raise UsageError(f"pytest takes the [ in {test.relative_to(root)} for the start of parameters. Rename it.")
        entries = list(dict.fromkeys(each for test in self._tests for each in self._with_conftests(test)))
        super().__init__(root, entries, data, embed, [named])
        self._roots = [root / each for each in ("", *shlex.split(settings.get("pythonpath", "")))]
        mode = re.search(r"--import-mode[= ]+['\"]?(\w+)", settings.get("addopts", ""))
        self._options = [f"--import-mode={mode[1]}"] if mode else []
        self._options += [f"--override-ini={name}={settings[name]}" for name in _KEPT if name in settings]
        texts = b"\n".join(map(self._files.read, entries))
        needs_codspeed = re.search(rb"pytest_codspeed|codspeed_benchmark", texts)
        plugins = ["pytest-codspeed"] * bool(needs_codspeed) + ["pytest-asyncio"] * (b"mark.asyncio" in texts)
        self.tools = ["pytest", "pytest-benchmark", *plugins]

    def lister(self, project: UnderTest) -> Workload:
        files = [os.path.relpath(test, self.folder) for test in self._tests]
        return PytestCase("", files, self._options, self._snapshot_of(project, None), None)

    def workloads(self, project: UnderTest, list_cases: Lister) -> list[Workload]:
        snapshot, cases = self._snapshot_of(project, None), {}
        for each in list_cases(self.path, self.lister(project)):
            name, meanings = each["name"], self._meanings(project, self._with_conftests(self.folder / each["files"][0]))
            case = PytestCase(name, each["files"], self._options, snapshot, [name, self._options, meanings])
            cases[name.partition("::")[2] if self.path.is_file() else name] = case
        if not cases:
            raise UsageError(f"{self.path} has no test that takes the `benchmark` fixture, or has that mark.")
        return chosen_by(self._pattern, cases, self.path)

    def _with_conftests(self, test: Path) -> list[Path]:
        folders = (each for each in test.parents if each.is_relative_to(self.folder))
        return [test, *(file for each in folders if (file := each / "conftest.py").is_file())]

    def _search(self, search: Search, entries: Sequence[Path], project: UnderTest) -> Inputs:
        packages = {folder / "__init__.py" for entry in entries for folder in _packages(entry)}
        search.import_roots += [*self._roots, *(file.parent.parent for file in sorted(packages))]
        search.add_inline([f"import {name}" for entry in entries for name in self._plugins(entry)], self.folder)
        found = search.of_code([*entries, *(file for file in packages if not self._is_built(file, project))])
        # The build's modules are never imported from here, and its packages only give the tests their names.
        built = {path for path in found.files if self._is_built(path, project)}.difference(entries)
        found.files, found.code = found.files - built | packages, found.code - built
        self._named += found.code
        return found

    def _is_built(self, path: Path, project: UnderTest) -> bool:
        folders = path.parent.relative_to(self.folder).parts if path.is_relative_to(self.folder) else ()
        return project.provides(path, self.folder) and not any(map(_OF_TESTS.search, folders))

    def _plugins(self, file: Path) -> Iterator[str]:
        for node in getattr(self._files.parsed(file), "body", ()):
            if isinstance(node, ast.Assign) and getattr(node.targets[0], "id", None) == "pytest_plugins":
                yield from (str(each.value) for each in ast.walk(node.value) if isinstance(each, ast.Constant))


class PytestCase(OwnWorkload):
    def __init__(
        self, test: str, files: Sequence[str], options: Sequence[str], snapshot: Snapshot, meaning: object
    ) -> None:
        super().__init__(test, snapshot, meaning)
        self._files, self._options = list(files), list(options)

    @property
    def definition(self) -> CodeDefinition:
        return self._definition("pytest", self.name, arguments=self._options)

    def spec(self, params: Params, placement: Placement) -> PytestSpec:
        return {"kind": "pytest", "files": self._files, "options": self._options, "test": self.name, **self._copy}


def _packages(file: Path) -> Iterator[Path]:
    for folder in file.parents:
        if not (folder / "__init__.py").is_file():
            return
        yield folder


def _settings(folder: Path) -> tuple[Path, dict[str, str]]:
    """pytest's root folder for the tests in this one, with its settings as an ini file would spell them."""
    above = [folder, *folder.parents]
    for each in above:
        for name in _SECTIONS:
            if (each / name).is_file() and (found := _section(each / name)) is not None:
                return each, {
                    key: "\n".join(map(str, x)) if isinstance(x, list) else str(x) for key, x in found.items()
                }
    tops = [each for each in above if (each / "pyproject.toml").is_file() or (each / "setup.py").is_file()]
    outside_packages = next((each for each in above if not (each / "__init__.py").is_file()), folder)
    return next(iter(tops), Path.cwd() if Path.cwd() in outside_packages.parents else outside_packages), {}


def _section(file: Path) -> dict[str, Any] | None:
    try:
        text = file.read_text(encoding="utf-8-sig")
        if file.suffix == ".toml":
            table = tomllib.loads(text)
            own = (table.get("tool", {}) if file.name == "pyproject.toml" else table).get("pytest")
            return None if own is None else dict(own.get("ini_options", own))
        (parser := configparser.ConfigParser(interpolation=None, strict=False)).read_string(text)
    except (OSError, ValueError, AttributeError, configparser.Error) as error:
        raise UsageError(f"Cannot read pytest's settings in {file}: {str(error).splitlines()[0]}. Mend it.") from None
    section = _SECTIONS[file.name]
    return dict(parser[section]) if section in parser else {} if file.name.endswith("pytest.ini") else None
