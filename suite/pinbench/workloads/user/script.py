"""A script, a notebook or a pasted session. Only running it in the build shows what it times or prints."""

import ast
import hashlib
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from pinbench.results.run import CodeDefinition, Params, SourceFile
from pinbench.system.errors import UsageError
from pinbench.system.privacy import hide, remember_secret_options, scrub
from pinbench.workloads import Workload
from pinbench.workloads.user import UnderTest
from pinbench.workloads.user.code_files import CodeFiles, Lister, ListingReader, chosen_by, stated_requirements
from pinbench.workloads.user.notebook import cells_of, code_in_magics
from pinbench.workloads.user.snapshot import DataFiles, Layout, OwnWorkload, Snapshot
from pinbench_worker.protocol import Listed, Placement, ScriptSpec, TimerSpec

WHOLE_RUN = "whole run"
_STATING = ast.Import | ast.ImportFrom | ast.Assign | ast.AnnAssign
_TIMING_CALLS = {"timeit", "repeat", "Timer"}
_NOT_FOR_USERS = re.compile(r"_.*|tests?|testing|setup|conftest|noxfile|docs?|examples?|scripts|tools|bench.*")


class Script(CodeFiles, ListingReader):
    def __init__(
        self, path: Path, pattern: str, arguments: Sequence[str], data: DataFiles | None, embed: Sequence[str]
    ) -> None:
        self._file = path.resolve()
        super().__init__(self._file.parent, [self._file], data, embed)
        self.path, self._pattern, self._arguments = path, pattern, arguments
        remember_secret_options(shlex.join(arguments))
        content = self._files.read(self._file)
        self.requirements = stated_requirements(path, content.decode("utf-8-sig", errors="replace"))
        if path.suffix.lower() == ".ipynb" or not self._files.parsed(self._file):
            cells = cells_of(path, content)
            self._files.replace(self._file, cells.source)
            self.requirements = [*self.requirements, *cells.packages]
        tree = self._files.syntax(self._file)
        _check_it_does_something(path, tree)
        self._inline, self._shell = [*code_in_magics(tree), *_code_in_timers(tree)], shlex.join(arguments)

    def lister(self, project: UnderTest) -> Workload:
        return ScriptCase(self._file.name, self._arguments, None, self._snapshot_of(project, self._file), None)

    def workloads(self, project: UnderTest, list_cases: Lister) -> list[Workload]:
        snapshot, meanings = self._snapshot_of(project, self._file), self._meanings(project, [self._file])
        listed = list_cases(self.path, self.lister(project))
        cases = [
            ScriptCase(
                self._file.name, self._arguments, each, snapshot, [name, self._arguments, meanings], bool(listed)
            )
            for name, each in (*((each["name"], each) for each in listed), (WHOLE_RUN, None))
        ]
        return chosen_by(self._pattern, {case.part: case for case in cases}, self.path)


class ScriptCase(OwnWorkload):
    """One of its timers, one of its figures, or with nothing listed its whole run."""

    def __init__(
        self,
        file: str,
        arguments: Sequence[str],
        listed: Listed | None,
        snapshot: Snapshot,
        meaning: object,
        has_parts: bool = True,
    ) -> None:
        self._file, self._arguments = file, list(arguments)
        self.part = hide(scrub(listed["name"]), snapshot.secrets) if listed else WHOLE_RUN
        self._timer = listed["timer"] if listed else None
        super().__init__(f"{scrub(shlex.join([Path(file).stem, *arguments]))}/{self.part}", snapshot, meaning)
        self.is_whole_process, self.is_in_script = self._timer is None, self._timer is not None
        self.is_summary = has_parts and not listed
        if listed and listed["is_figure"]:
            self.figure, self.unit = listed["name"], listed["unit"]
        if not has_parts:
            self.notes = [
                f"{file} uses no timeit and prints no figure with a unit, so only its whole run is measured. "
                "To judge one step, print its time, as in `step: 1.25 ms`."
            ]

    @property
    def process(self) -> str:
        return str([self._snapshot.key, self._file, self._arguments, self._timer])

    @property
    def definition(self) -> CodeDefinition:
        return self._definition("script", f"{self._file}::{self.part}", arguments=list(map(scrub, self._arguments)))

    def spec(self, params: Params, placement: Placement) -> ScriptSpec | TimerSpec:
        if self._timer is None:
            return {"kind": "script", "file": self._file, "arguments": self._arguments, **self._copy}
        return {"kind": "timer", "file": self._file, "arguments": self._arguments, "timer": self._timer, **self._copy}


class PackageImport:
    """What `--measure import` times where no workload is named."""

    def workloads(self, project: UnderTest) -> list[Workload]:
        names = sorted(name for name in project.modules if name.isidentifier() and not _NOT_FOR_USERS.fullmatch(name))
        content = "".join(f"import {name}\n" for name in names).encode()
        sources = {"import.py": SourceFile(sha256=hashlib.sha256(content).hexdigest(), text=content.decode())}
        snapshot = Snapshot({"import.py": content}, sources, Layout(), None, project.modules)
        case = ScriptCase("import.py", [], None, snapshot, ["import", names])
        case.is_summary = False
        case.refusal = None if names else "Nothing says which modules this build has. Import them in a file for -w."
        return [case]


def _check_it_does_something(path: Path, tree: ast.Module) -> None:
    """Any two builds are the same at defining a function."""
    definitions = [
        node for node in tree.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
    ]
    names = {node.name for node in definitions}
    rest = [each for node in tree.body if node not in definitions for each in ast.walk(node)]
    runs = (node for node in tree.body if node not in definitions and not isinstance(node, _STATING))
    if not tree.body or (
        definitions
        and not any(getattr(each, "id", None) in names for each in rest)
        and not any(isinstance(each, ast.Call) for node in runs for each in ast.walk(node))
    ):
        cause = f"defines {definitions[0].name}, and calls nothing" if definitions else "holds no code"
        raise UsageError(
            f"{path} {cause}. Call the work at its end, or name a function bench_* and have it return the callable "
            "to time. For asv benchmarks, name their folder."
        )


def _code_in_timers(tree: ast.Module) -> Iterator[str]:
    """With any text that may be a set-up, since one is often kept in a variable."""
    calls = (node.func for node in ast.walk(tree) if isinstance(node, ast.Call))
    if any((getattr(each, "attr", None) or getattr(each, "id", None)) in _TIMING_CALLS for each in calls):
        texts = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
        yield from (text for text in texts if isinstance(text, str) and re.search(r"\(|\bimport\b", text))
