"""A file of bench_* functions. The host reads its syntax, and never runs it."""

import ast
import fnmatch
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from pydantic import JsonValue

from pinbench.results.run import CodeDefinition, Params
from pinbench.system.errors import UsageError, nearest
from pinbench.workloads import Workload
from pinbench.workloads.user import UnderTest, UserFiles
from pinbench.workloads.user.code_files import CodeFiles, stated_requirements
from pinbench.workloads.user.snapshot import DataFiles, OwnWorkload, Snapshot
from pinbench_worker.protocol import CallableSpec, Placement

_KEYWORDS: dict[str, JsonValue] = {"true": True, "false": False, "none": None}

PREFIX = "bench_"
_TIMER = re.compile("timeit|repeat|Timer")
_Function = ast.FunctionDef | ast.AsyncFunctionDef
Importer = Callable[[str], ast.Module | None]


class BenchFile(CodeFiles):
    def __init__(
        self, path: Path, pattern: str, data: DataFiles | None, embed: Sequence[str], is_folder_named: bool = False
    ) -> None:
        self._file = path.resolve()
        super().__init__(self._file.parent, [self._file], data, embed, [self._file.parent] * is_folder_named)
        text = self._files.read(self._file).decode(errors="replace")
        self.requirements = stated_requirements(path, text)
        try:
            tree = self._files.syntax(self._file)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise UsageError(f"{path} is not valid Python: {str(error) or 'it is nested too deeply'}.") from None
        for line, cause in () if pattern else out_of_reach(tree):
            raise UsageError(
                f"In {path}, line {line}, {cause}, so it cannot be listed. Define it with `def` at the top of the "
                f"file, with its variants as params. To measure only the others, write '{path}::*'."
            )
        functions = bench_functions(tree, lambda name: _module_beside(self._files, self.folder, name))
        if not functions:
            raise UsageError(f"{path} defines no function named {PREFIX}* at its top. Move its benchmarks there.")
        self._defaults = {
            name: defaults_of(path, name, arguments)
            for name, arguments in functions.items()
            if any(fnmatch.fnmatchcase(name, prefix + (pattern or "*")) for prefix in ("", PREFIX))
        }
        if not self._defaults:
            raise UsageError(f"{path} has no function {pattern!r}. {nearest(pattern, functions)}")

    def workloads(self, project: UnderTest) -> list[Workload]:
        snapshot, others = self._snapshot_of(project, self._file), self._meanings(project, [self._file])
        own = others.pop(self._file.name)
        return [
            BenchFunction(self._file.name, name, params, snapshot, [name, own, others])
            for name, params in self._defaults.items()
        ]


class BenchFunction(OwnWorkload):
    def __init__(self, file: str, function: str, defaults: Params, snapshot: Snapshot, meaning: object) -> None:
        name = "/".join(dict.fromkeys(part.removeprefix(PREFIX) for part in (Path(file).stem, function)))
        super().__init__(name, snapshot, meaning)
        self.defaults = {name: [value] for name, value in defaults.items()}
        self._file = file
        self._function = function

    @property
    def definition(self) -> CodeDefinition:
        return self._definition("callable", f"{self._file}::{self._function}")

    def chosen_values(self, name: str, values: list[JsonValue]) -> list[JsonValue]:
        """As a string, False would be true."""
        default = self.defaults[name][0]
        if isinstance(default, str):
            return values
        values = [_KEYWORDS.get(value.lower(), value) if isinstance(value, str) else value for value in values]
        for value in values:
            if isinstance(value, str) and default is not None:
                raise UsageError(f"{name} is {json.dumps(default)} by default, so it cannot be the word {value!r}.")
        return values

    def spec(self, params: Params, placement: Placement) -> CallableSpec:
        changed = {
            name: value for name, value in params.items() if json.dumps([value]) != json.dumps(self.defaults[name])
        }
        return {"kind": "callable", "file": self._file, "function": self._function, "arguments": changed, **self._copy}


def defaults_of(path: Path, function: str, arguments: ast.arguments | None) -> Params:
    if arguments is None:
        return {}
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [*[None] * (len(positional) - len(arguments.defaults)), *arguments.defaults, *arguments.kw_defaults]
    params = {}
    for argument, default in zip([*positional, *arguments.kwonlyargs], defaults, strict=True):
        if default is None:
            raise UsageError(f"In {path}, {function} has the argument {argument.arg} with no default. Give it one.")
        params[argument.arg] = as_param(ast.unparse(default))
    return params


def as_param(source: str) -> JsonValue:
    """A literal's value. Anything else, such as np.float32, stands as its text."""
    try:
        value: JsonValue = json.loads(json.dumps(ast.literal_eval(source), allow_nan=False))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return source
    return value


def bench_functions(tree: ast.Module, imported: Importer | None = None) -> dict[str, ast.arguments | None]:
    """Each with its arguments, where the syntax shows them. `imported` gives a module from beside the file."""
    functions: dict[str, ast.arguments | None] = {}
    read = _read_names(tree)
    for node in _top_level(tree):
        if isinstance(node, _Function):
            functions[node.name] = node.args
        elif isinstance(node, ast.ImportFrom):
            module = imported(node.module or "") if imported else None
            theirs = bench_functions(module) if module else {}
            for alias in node.names:
                name = alias.asname or alias.name
                # One that the file goes on to use is its tool, and not its benchmark.
                found = theirs if name == "*" else {name: theirs.get(alias.name)}
                functions |= {name: arguments for name, arguments in found.items() if name not in read}
        elif isinstance(node, ast.Assign | ast.AnnAssign) and (value := node.value):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                for name in (each.id for each in getattr(target, "elts", [target]) if isinstance(each, ast.Name)):
                    if isinstance(value, ast.Lambda):
                        functions[name] = value.args
                    elif isinstance(value, ast.Name) and value.id in functions:
                        functions[name] = functions[value.id]
                    elif name not in read and any(
                        isinstance(each, ast.Call | ast.Attribute) for each in ast.walk(value)
                    ):
                        functions.setdefault(name, None)
    return {name: arguments for name, arguments in functions.items() if name.startswith(PREFIX)}


def is_bench_file(path: Path, tree: ast.Module) -> bool:
    """A script may call functions of that name itself, which print their times or take arguments."""
    read, functions = _read_names(tree), {node.name: node for node in _top_level(tree) if isinstance(node, _Function)}

    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    timers = (call for call in calls if _TIMER.fullmatch(_name_of(call.func)))
    read |= set(re.findall(r"\w+", " ".join(map(ast.unparse, timers))))
    gives_callable = {_name_of(call.func.func) for call in calls if isinstance(call.func, ast.Call)}

    def is_its_own(name: str) -> bool:
        if not (name in read and (function := functions.get(name))):
            return False
        takes_arguments = len(function.args.args) > len(function.args.defaults)
        return takes_arguments or not (name in gives_callable or _returns_callable(function))

    files = UserFiles()
    names = bench_functions(tree, lambda name: _module_beside(files, path.resolve().parent, name))
    return any(out_of_reach(tree)) or not all(map(is_its_own, names))


def _returns_callable(function: _Function) -> bool:
    """Plainly, by its syntax."""
    nodes = list(ast.walk(function))
    assigned = {_name_of(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}
    returned = (node.value for node in _top_level(function) if isinstance(node, ast.Return) and node.value)
    values = (assigned.get(each.id, each) if isinstance(each, ast.Name) else each for each in returned)
    return any(
        isinstance(each, ast.Lambda | ast.Name | ast.Attribute)
        or (isinstance(each, ast.Call) and _name_of(each.func) in ("partial", "jit", "compile", "function"))
        for each in values
    )


def _name_of(node: ast.AST) -> str:
    return getattr(node, "id", None) or getattr(node, "attr", "")


def _module_beside(files: UserFiles, folder: Path, name: str) -> ast.Module | None:
    stem = folder.joinpath(*name.split("."))
    return next(map(files.parsed, filter(os.path.isfile, (Path(f"{stem}.py"), stem / "__init__.py"))), None)


def out_of_reach(tree: ast.Module) -> Iterator[tuple[int, str]]:
    """The lines that look like benchmarks which cannot be listed, each with what is wrong."""
    read = _read_names(tree)
    for node in ast.walk(tree):
        if isinstance(node, ast.ClassDef):
            for each in node.body:
                if isinstance(each, _Function) and each.name.startswith(PREFIX) and each.name not in read:
                    yield each.lineno, f"{each.name} is a method of {node.name}"
        elif isinstance(node, ast.Assign | ast.Expr):
            parts = list(ast.walk(node))
            defines = any(getattr(each, "id", None) in ("globals", "setattr", "exec", "vars") for each in parts)
            defines &= not any(_TIMER.fullmatch(_name_of(each)) for each in parts)  # it is only given globals()
            texts = (each.value for each in parts if isinstance(each, ast.Constant) and isinstance(each.value, str))
            is_stored = isinstance(node, ast.Expr) or any(isinstance(each, ast.Subscript) for each in node.targets)
            if defines and is_stored and any(text.removeprefix("def ").startswith(PREFIX) for text in texts):
                yield node.lineno, f"a {PREFIX}* function gets its name only when the file runs"


def _top_level(node: ast.AST) -> Iterator[ast.AST]:
    """With what stands under `if`, `try`, `with` and the like."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.If) and ast.unparse(child.test) == "__name__ == '__main__'":
            continue
        yield child
        if not isinstance(child, _Function | ast.ClassDef | ast.expr):
            yield from _top_level(child)


def _read_names(tree: ast.AST) -> set[str]:
    nodes = (node for node in ast.walk(tree) if isinstance(getattr(node, "ctx", None), ast.Load))
    return set(map(_name_of, nodes))
