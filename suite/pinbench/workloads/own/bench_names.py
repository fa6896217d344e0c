"""Which bench_* functions a file defines, in whatever way."""

import ast
from collections.abc import Callable, Iterator

PREFIX = "bench_"
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Importer = Callable[[str], ast.Module | None]


def bench_functions(tree: ast.Module, imported: Importer | None = None) -> dict[str, ast.arguments | None]:
    """Each with its arguments, where the syntax shows them. `imported` gives a module from beside the file."""
    functions: dict[str, ast.arguments | None] = {}
    read = _read_names(tree)
    for node in _top_level(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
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


def out_of_reach(tree: ast.Module) -> Iterator[tuple[int, str]]:
    """The lines that look like benchmarks which cannot be listed, each with what is wrong."""
    read = _read_names(tree)
    for node in ast.walk(tree):
        if isinstance(node, ast.ClassDef):
            for each in node.body:
                if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef) and each.name.startswith(PREFIX):
                    yield from [(each.lineno, f"{each.name} is a method of {node.name}")] * (each.name not in read)
        elif isinstance(node, ast.Assign | ast.Expr):
            parts = list(ast.walk(node))
            defines = any(getattr(each, "id", None) in ("globals", "setattr", "exec", "vars") for each in parts)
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
        if not isinstance(child, Function | ast.ClassDef | ast.expr):
            yield from _top_level(child)


def _read_names(tree: ast.Module) -> set[str]:
    nodes = (node for node in ast.walk(tree) if isinstance(getattr(node, "ctx", None), ast.Load))
    return {getattr(node, "id", None) or getattr(node, "attr", "") for node in nodes}
