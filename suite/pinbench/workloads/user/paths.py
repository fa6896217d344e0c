"""The paths that a Python module or a shell script may use, worked out from its syntax.

An expression has a set of values, each a glob. Scopes are ignored, so there may be more values than a run would have.
"""

import ast
import collections
import glob
import itertools
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

FROM_FILE, UNKNOWN, PARAM = "\0", "\1", "\2"
"""In a glob: the start of a path made from __file__, any text, and what --set may give."""
_MOST_VALUES = 200
_LONGEST_PATH = 1000
_JOINS = {"join", "joinpath", "Path", "PurePath", "PosixPath"}
_UNCHANGED = {"str", "fspath", "abspath", "realpath", "normpath", "resolve", "absolute", "as_posix", "expanduser"}
_COLLECTS = {"sorted", "list", "tuple", "set", "reversed", "enumerate", "zip", "iter", "next", "values", "items"}
_LISTS = {"iterdir": "*", "listdir": "*", "scandir": "*", "walk": "**/*"}
_READS_NOTHING = re.compile(
    r"print|len|mkdir|makedirs|touch|unlink|remove|rmtree|(save|write|dump|to_)\w*|r?split\w*|[lr]?strip|replace|"
    r"(starts|ends)with|relative_to|relpath|basename|\w*(Error|Exception|Handler)|info|debug|warn(ing)?|append|extend"
)
_TAKES_PATHS = re.compile(r"load|read|open|folder|dir|path|file|root|dataset|pretrained|argument|option|exists", re.I)
_RUNS = {"run", "call", "check_call", "check_output", "Popen", "system", "popen"}
_FIELD = re.compile(r"\{[^{}]*\}|%(?:\(\w+\))?[\d.+-]*[sdrif]")

_COMMENT = re.compile(r"(?m)(^|\s)#.*")
_OWN_FOLDER = re.compile(r"\$\(dirname [^()]*\)|\$\{(0|BASH_SOURCE(\[0\])?)%/\*\}")
_CURRENT_FOLDER = re.compile(r"\$\{?PWD\}?|\$\(pwd\)")
_DATA = re.compile(r"\$\{?PINBENCH_DATA\S*")
_VARIABLE = re.compile(r"\$\{[^}]*\}|\$\(\([^)]*\)\)|\$[\w@*?]+")
_WRITTEN = re.compile(r"(>>?|\btee( -a)?\s)\s*[^\s;&|]+")
_SAID = re.compile(r"""\b(echo|printf)(\s+("[^"$`]*"|'[^']*'))+(?=\s*($|[;&\n]))""")
_SOURCE = re.compile(r"(?m)(^|[;&|(])\s*\.\s")
_LISTS_CURRENT_FOLDER = re.compile(r"(?m)(^|[;&|(`])\s*(ls|find|du)(\s+-\w+)*\s*($|[;&|)`])")
_IMPORT_ROOTS = re.compile(r"\bPYTHONPATH=(\S*)")
_WORD = re.compile(rf"[\w./+*?\[\]{UNKNOWN}-]+")
_PYTHON = re.compile(r"(\S*/)?python[\d.]*")


@dataclass(frozen=True, order=True)
class Use:
    kind: Literal["listed", "passed", "assigned", "module", "import_root", "current_folder", "shell"]
    pattern: str


def path_uses(tree: ast.Module, file: Path) -> list[Use]:
    uses = _Module(tree, file).uses()
    return sorted({use for use in uses if len(use.pattern) < _LONGEST_PATH})


class _Module:
    def __init__(self, tree: ast.Module, file: Path) -> None:
        self._nodes = list(ast.walk(tree))
        self._file = FROM_FILE + glob.escape(str(file))
        self._bound: dict[str, list[ast.expr | str]] = collections.defaultdict(list)
        self._known: dict[str, set[str]] = {}
        self._functions = {
            node.name: node for node in self._nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        }
        self._renamed = {node.asname: node.name for node in self._nodes if isinstance(node, ast.alias) and node.asname}
        for node in self._nodes:
            for name, value in self._bindings(node):
                self._bound[name].append(value)

    def uses(self) -> Iterator[Use]:
        for node in self._nodes:
            if isinstance(node, ast.Call):
                yield from self._uses_of_call(node)
            elif isinstance(node, ast.Assign | ast.AnnAssign | ast.Return) and node.value:
                yield from (Use("assigned", each) for each in self._values(node.value) if each.startswith(FROM_FILE))
            elif isinstance(node, ast.AugAssign) and _is_sys_path(node.target):
                yield from (Use("import_root", each) for each in self._values(node.value))

    def _uses_of_call(self, call: ast.Call) -> Iterator[Use]:
        name, owner = self._callee(call)
        if (owner and _is_sys_path(owner)) or name == "addsitedir":
            yield from (Use("import_root", each) for each in self._all(call.args[-1:]))
        elif name == "chdir":
            yield from (Use("current_folder", each) for each in self._all(call.args))
        elif name in ("import_module", "__import__", "run_module"):
            yield from (Use("module", each) for each in self._all(call.args[:1]))
        elif name == "iter_modules":
            yield from (Use("listed", f"{each}/*.py") for each in self._all(call.args[:1]))
        elif (listed := self._listed(call)) is not None:
            yield from (Use("listed", each) for each in listed)
        elif self._result(call) is None and not (_READS_NOTHING.fullmatch(name) or _opens_to_write(name, call)):
            if name in _RUNS:
                yield from (Use("shell", each) for each in self._all(call.args[:1]) if " " in each)
            given = [(name, each) for each in call.args] + [
                (f"{name} {each.arg}", each.value) for each in call.keywords
            ]
            for context, argument in [*given, *([("", owner)] if owner else [])]:
                for each in self._values(argument):
                    # A bare word, such as a layer's name, may be a folder's name too by chance.
                    if each and (set(each) & set("./") or _TAKES_PATHS.search(context)):
                        yield Use("passed", each)

    def _bindings(self, node: ast.AST) -> Iterator[tuple[str, ast.expr | str]]:
        match node:
            case ast.Assign(targets, value):
                yield from ((name, value) for target in targets for name in _names(target))
            case (
                ast.AnnAssign(target=target, value=ast.expr() as value)
                | ast.AugAssign(target=target, value=value)
                | ast.NamedExpr(target, value)
                | ast.For(target, value)
                | ast.comprehension(target, value)
            ):
                yield from ((name, value) for name in _names(target))
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                for name, default in _defaults(node.args):
                    yield name, default
                    if node.name.startswith("bench_") and isinstance(text := getattr(default, "value", None), str):
                        yield name, posixpath.join(posixpath.dirname(text), PARAM + posixpath.splitext(text)[1])
                for inner in ast.walk(node):
                    if isinstance(inner, ast.Return | ast.Yield) and inner.value:
                        yield f"{node.name}()", inner.value
            case ast.Call(ast.Attribute(owner, "append" | "extend" | "add"), [value]):
                yield from ((name, value) for name in _names(owner))
            case ast.Call() if function := self._functions.get(self._callee(node)[0]):
                names = [each.arg for each in function.args.args if each.arg not in ("self", "cls")]
                yield from zip(names, node.args, strict=False)
                yield from ((each.arg, each.value) for each in node.keywords if each.arg)

    def _values(self, node: ast.expr | str) -> set[str]:
        try:
            return set(sorted(self._evaluate(node))[:_MOST_VALUES])
        except RecursionError:
            return {UNKNOWN}

    def _evaluate(self, node: ast.expr | str) -> set[str]:
        match node:
            case str():
                return {node}
            case ast.Constant(str() as text):
                return {text} if len(text) < _LONGEST_PATH and not set(text) & {FROM_FILE, "\n"} else {UNKNOWN}
            case ast.Name("__file__") | ast.Subscript(ast.Attribute(attr="argv"), ast.Constant(0)):
                return {self._file}
            case ast.Name("__path__"):
                return {f"{self._file}/.."}
            case ast.Subscript(slice=ast.Constant("PINBENCH_DATA")) | ast.Call(args=[ast.Constant("PINBENCH_DATA")]):
                return set()
            case ast.Attribute(owner, "parent"):
                return _above(self._values(owner), 1)
            case ast.Subscript(ast.Attribute(owner, "parents"), ast.Constant(int() as index)) if index < 100:
                return _above(self._values(owner), index + 1)
            case ast.Name(name) | ast.Attribute(attr=name):
                return self._named(name)
            case ast.BinOp(left, ast.Div(), right):
                return _joined([self._values(left), self._values(right)])
            case ast.BinOp(left, ast.Add(), right) if isinstance(left, ast.List) or isinstance(right, ast.List):
                return self._all([left, right])
            case ast.BinOp(left, ast.Add(), right):
                return _concatenated([self._values(left), self._values(right)])
            case ast.BinOp(ast.Constant(str() as text), ast.Mod(), right):
                return self._formatted(text, right.elts if isinstance(right, ast.Tuple) else [right])
            case ast.JoinedStr(parts):
                return _concatenated(map(self._values, parts))
            case ast.FormattedValue(inner) | ast.Starred(inner) | ast.Subscript(inner) | ast.NamedExpr(value=inner):
                return self._values(inner)
            case ast.ListComp(inner) | ast.SetComp(inner) | ast.GeneratorExp(inner) | ast.DictComp(value=inner):
                return self._values(inner)
            case ast.List(parts) | ast.Tuple(parts) | ast.Set(parts) | ast.BoolOp(values=parts):
                return self._all(parts)
            case ast.Dict(keys, parts):
                return self._all([*filter(None, keys), *parts])
            case ast.IfExp(_, one, other):
                return self._all([one, other])
            case ast.Call():
                return self._value_of_call(node)
        return {UNKNOWN}

    def _value_of_call(self, call: ast.Call) -> set[str]:
        name, _ = self._callee(call)
        if (listed := self._listed(call)) is not None:
            return {"*"} if name == "listdir" else listed
        if (result := self._result(call)) is not None:
            return result
        return self._named(f"{name}()") | (self._all(call.args[1:]) if name in ("get", "getenv") else set())

    def _result(self, call: ast.Call) -> set[str] | None:
        """None unless the call only makes one path from others."""
        name, owner = self._callee(call)
        arguments = call.args
        if isinstance(owner, ast.Constant) and isinstance(owner.value, str):
            if name == "join" and owner.value == "/" and arguments and isinstance(arguments[0], ast.List | ast.Tuple):
                return _joined(map(self._values, arguments[0].elts))
            return self._formatted(owner.value, arguments) if name == "format" else {UNKNOWN}
        if name in _JOINS:
            start = self._values(owner) if owner and name == "joinpath" else {"."}
            return _joined([start, *map(self._values, arguments)])
        if name in _UNCHANGED | _COLLECTS:
            return self._all(arguments or ([owner] if owner else []))
        if name in ("getcwd", "cwd"):
            return {"."}
        if name in ("getfile", "getsourcefile"):
            return {self._file}
        if name == "dirname" or (name == "split" and getattr(owner, "attr", None) == "path"):
            return _above(self._all(arguments), 1)
        if owner and name == "with_name":
            return _joined([_above(self._values(owner), 1), self._all(arguments)])
        if owner and name == "with_suffix":
            return _concatenated([{posixpath.splitext(each)[0] for each in self._values(owner)}, self._all(arguments)])
        if owner and name == "format":
            return {each for text in self._values(owner) for each in self._formatted(text, arguments)}
        return None

    def _listed(self, call: ast.Call) -> set[str] | None:
        name, owner = self._callee(call)
        module = getattr(owner, "id", None)
        is_method = owner is not None and self._renamed.get(module or "", module) not in ("glob", "os", "ast")
        if name in ("glob", "iglob", "rglob"):
            roots = [each.value for each in call.keywords if each.arg == "root_dir"]
            patterns = [*call.args[:1], *(each.value for each in call.keywords if each.arg in ("pattern", "pathname"))]
            folders = self._values(owner) if owner and is_method else self._all(roots or ["."])
            # It may be a module's function, as in gfile.glob.
            folders |= {"."} if is_method and folders == {UNKNOWN} and isinstance(owner, ast.Attribute) else set()
            return _joined([folders, *([{"**"}] if name == "rglob" else []), self._all(patterns)])
        if name in _LISTS and module != "ast":
            return _joined([self._all(call.args[:1] or [owner if owner and is_method else "."]), {_LISTS[name]}])
        return None

    def _formatted(self, text: str, arguments: list[ast.expr]) -> set[str]:
        first, *rest = _FIELD.split(text)
        fields = map(self._values, arguments) if len(arguments) == len(rest) else itertools.repeat({UNKNOWN})
        return _concatenated([{first}, *(x for pair in zip(fields, rest, strict=False) for x in (pair[0], {pair[1]}))])

    def _named(self, name: str) -> set[str]:
        if name not in self._known:
            self._known[name] = {UNKNOWN}
            # Twice, for a name that is made from itself, as in `root = dirname(root)`.
            for _ in range(2):
                self._known[name] = self._all(self._bound.get(name, [UNKNOWN]))
        return self._known[name]

    def _all(self, nodes: Iterable[ast.expr | str]) -> set[str]:
        return {value for node in nodes for value in self._values(node)}

    def _callee(self, call: ast.Call) -> tuple[str, ast.expr | None]:
        if isinstance(call.func, ast.Attribute):
            return call.func.attr, call.func.value
        name = getattr(call.func, "id", "")
        return self._renamed.get(name, name), None


def _names(target: ast.expr) -> Iterator[str]:
    match target:
        case ast.Name(name) | ast.Attribute(attr=name):
            yield name
        case ast.Subscript(inner) | ast.Starred(inner):
            yield from _names(inner)
        case ast.Tuple(parts) | ast.List(parts):
            yield from (name for part in parts for name in _names(part))


def _defaults(arguments: ast.arguments) -> Iterator[tuple[str, ast.expr]]:
    positional = zip(reversed([*arguments.posonlyargs, *arguments.args]), reversed(arguments.defaults), strict=False)
    keywords = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    return ((argument.arg, default) for argument, default in (*positional, *keywords) if default)


def _is_sys_path(node: ast.expr) -> bool:
    return isinstance(node, ast.Attribute) and node.attr == "path" and getattr(node.value, "id", None) == "sys"


def _opens_to_write(name: str, call: ast.Call) -> bool:
    modes = (getattr(each, "value", None) for each in [*call.args, *(each.value for each in call.keywords)])
    return name == "open" and any(isinstance(mode, str) and re.fullmatch("[wax][bt]?", mode) for mode in modes)


def _above(paths: set[str], levels: int) -> set[str]:
    return {path if path == UNKNOWN else path + "/.." * levels for path in paths}


def _joined(parts: Iterable[set[str]]) -> set[str]:
    joined = {""}
    for part in parts:
        joined = {
            end if end.startswith(FROM_FILE) or (start == "." and end[:1] == UNKNOWN) else posixpath.join(start, end)
            for start, end in _pairs(joined, part)
        }
    return joined


def _concatenated(parts: Iterable[set[str]]) -> set[str]:
    texts = {""}
    for part in parts:
        texts = {end if end.startswith(FROM_FILE) else start + end for start, end in _pairs(texts, part)}
    return {re.sub(f"{UNKNOWN}+", UNKNOWN, text) for text in texts}


def _pairs(starts: set[str], ends: set[str]) -> Iterable[tuple[str, str]]:
    """A glob stands for ends that are too many to follow one by one."""
    return itertools.product(starts, ends if len(starts) * len(ends) <= _MOST_VALUES else {UNKNOWN})


def shell_uses(text: str, own_folder: str = ".") -> Iterator[Use]:
    """`own_folder` is a glob for the folder of the script."""
    text = _OWN_FOLDER.sub(lambda _: own_folder.replace(" ", "?"), _SAID.sub(" ", _COMMENT.sub(" ", text)))
    text = _VARIABLE.sub(UNKNOWN, _DATA.sub(" ", _CURRENT_FOLDER.sub(".", text)))
    for roots in _IMPORT_ROOTS.findall(text):
        yield from (Use("import_root", root) for root in roots.strip("'\"").split(":") if root)
    if _LISTS_CURRENT_FOLDER.search(text):
        yield Use("listed", "*")
    text = _SOURCE.sub(" ", _WRITTEN.sub(" ", _IMPORT_ROOTS.sub(" ", text)))
    anchored = re.findall(r"\0[^\s;&|)]*", text := text.replace("'\0", "\0").replace('"\0', "\0"))
    for words in (_words(text), _WORD.findall(re.sub(r"\0\S*", " ", text)), [re.sub("['\"]", "", w) for w in anchored]):
        for before, word in zip(["", *words], words, strict=False):
            if before in ("cd", "pushd", "-C") or f"cd {word}" in text:
                yield Use("current_folder", word)
            elif before == "-m":
                yield Use("module", f"{word}.__main__")
            elif word == ".":
                yield Use("listed", "**/*")
            else:
                yield Use("listed" if "*" in word else "passed", "Makefile" if word == "make" else word)


def inline_python(text: str) -> Iterator[str]:
    """What `python -c` is given."""
    words = _words(text)
    for position, (option, code) in enumerate(itertools.pairwise(words)):
        if option == "-c" and any(map(_PYTHON.fullmatch, words[:position])):
            yield code


def _words(text: str) -> list[str]:
    try:
        return [word for word in shlex.split(text) if "\0" not in word]
    except ValueError:  # such as an apostrophe in a here-document
        return []
