"""A notebook or a pasted session as the Python that IPython would run, without its outputs and its installs."""

import ast
import re
import shlex
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pinbench.system.errors import UsageError

# The worker knows a cell by it.
_MARK = "# pinbench: "
_PROMPT = re.compile(r"[ \t]*(?:In \[[\d *]*\]:|>>>)(?: |$)")
_CONTINUATION = re.compile(r"[ \t]*\.{3,}:?(?: |$)")
_RAISED = re.compile(r"Traceback \(most recent call last\)|^\s*SyntaxError:", re.MULTILINE)
_FENCED = re.compile(r"^[ \t]*(```+|~~~+)[ \t]*(?:i?python3?|py)[ \t]*\n(.*?)^[ \t]*\1", re.I | re.M | re.S)
_LONG_STRING = re.compile(r"(\"\"\"|''').*?\1", re.S)
_SURELY_CODE = re.compile(
    r"\s*(%%?time|import \w|from \S+ import |def \w+\(|for .+ in .+:|[\w.]+ = \w+\.[a-z_][\w.]*\()"
)
_SHELL_COMMAND = re.compile(r"""(\s*(?:then |do |else )?)((?:"[^"\n]*"|'[^'\n]*'|>&|&>|[^;&|\n])+)""")
_INSTALL = re.compile(
    r"\b(pip[\d.]*|uv|conda|mamba|micromamba|apt|apt-get)\b.*?\b(install|uninstall|add|remove|update)\b(.*)"
)
_NAME = re.compile(r"([A-Za-z0-9][\w.-]*)(\[[^]]*])?([<>=!~].*)?")
_TAKE_A_VALUE = re.compile(r"-[rcefit]|--(.*-url|find-links|requirement|constraint|editable|target|channel|.*-binary)")
_RUN = {"timeit", "time", "env", "set_env", "cd", "bash", "sh", "writefile"}
_WITH_PYTHON = {"timeit", "time", "capture"}
# They change how results are shown, or show something themselves.
_IDLE = {
    *("matplotlib", "config", "load_ext", "reload_ext", "autoreload", "aimport", "precision", "xmode", "colors"),
    *("pip", "conda", "mamba", "micromamba", "uv", "watermark", "tensorflow_version", "pinfo", "pinfo2", "who", "whos"),
    *("ls", "pwd", "cat", "history", "clear", "html", "markdown", "latex", "javascript", "js", "tensorboard"),
}


@dataclass
class Cells:
    path: Path
    source: str = ""
    packages: list[str] = field(default_factory=list)
    """The names that its install lines give. Their versions are those of somebody's build, and not of this one."""

    def add(self, place: str, text: str) -> None:
        try:
            python = self._python(textwrap.dedent(text))
            with warnings.catch_warnings(action="ignore"):
                calls = list(filter(_is_shell_call, ast.walk(ast.parse(python))))
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            cause = str(error).replace("<unknown>, ", "") or "it is nested too deeply"
            raise UsageError(f"In {self.path}, {place} is not valid Python: {cause}. Mend or remove it.") from None
        for name in {_magic_name(call) for call in calls} - _RUN - _IDLE - {""}:
            raise UsageError(f"In {self.path}, {place} uses %{name}, which pinbench cannot run. Write it as Python.")
        self.source += f"{_MARK}{place}\n{python.rstrip()}\n"

    def _python(self, cell: str) -> str:
        from IPython.core.inputtransformer2 import TransformerManager  # slow to import

        python: str = TransformerManager().transform_cell(cell)  # type: ignore[no-untyped-call]
        if python.startswith("get_ipython().run_cell_magic("):
            name, line, body = ast.literal_eval(python.partition("run_cell_magic")[2])
            if name == "capture":
                return "\n" + self._python(body)
            if name != "writefile":
                body = self._python(body) if name in _WITH_PYTHON else self._without_installs(body)
            return f"get_ipython().run_cell_magic({name!r}, {line!r}, {body!r})"
        return re.sub(r"get_ipython\(\)\.(?:system|getoutput|run_line_magic)\((.*)\)$", self._line, python, flags=re.M)

    def _line(self, call: re.Match[str]) -> str:
        arguments = ast.literal_eval(f"[{call[1]}]")
        if "run_line_magic" in call[0][:30] and arguments[0] in _WITH_PYTHON and arguments[1].lstrip()[:1] not in "!%":
            return call[0]
        command = " ".join(arguments)
        if (rest := self._without_installs(command)) == command:
            return call[0]
        return "[]" if arguments[1:] else f"{call[0].partition('(' + call[1])[0]}({rest!r})"

    def _without_installs(self, commands: str) -> str:
        def kept(command: re.Match[str]) -> str:
            install = _INSTALL.search(command[2])
            if install and install[1].startswith(("pip", "uv")) and install[2] in ("install", "add"):
                self.packages += _package_names(install[3])
            return f"{command[1]}true " if install else command[0]

        return _SHELL_COMMAND.sub(kept, commands.replace("\\\n", " "))


def cells_of(path: Path, content: bytes) -> Cells:
    cells, text = Cells(path), content.decode("utf-8-sig", errors="replace")
    is_notebook = path.suffix.lower() == ".ipynb" or re.match(r'\s*{\s*"(cells|nbformat|metadata)"', text)
    pasted = text.replace("\r\n", "\n").replace("\xa0", " ")
    for place, cell in _of_notebook(path, text) if is_notebook else _of_paste(path, pasted):
        cells.add(place, cell)
    if not cells.source:
        raise UsageError(f"{path} holds no code. Name a script, a notebook, or a session with its prompts.")
    return cells


def code_in_magics(tree: ast.Module) -> Iterator[str]:
    for call in filter(_is_shell_call, ast.walk(tree)):
        for argument in call.args[1:] if _magic_name(call) in _WITH_PYTHON else ():  # type: ignore[attr-defined]
            yield re.sub(r"^(\s*-([nrpv]\s*\w+|[tcqo]+))*\s*", "", argument.value)


def _of_notebook(path: Path, text: str) -> Iterator[tuple[str, str]]:
    import nbformat  # slow to import

    try:
        with warnings.catch_warnings(action="ignore"):
            notebook = nbformat.convert(nbformat.reader.reads(text), 4)  # type: ignore[no-untyped-call]
        language = notebook.get("metadata", {}).get("kernelspec", {}).get("language", "python").lower()
        sources = ["".join(cell.source) for cell in notebook.cells if cell.cell_type == "code"]
    except Exception as error:  # nbformat passes on whatever a damaged file causes
        cause = str(error).partition(":")[0][:200] or type(error).__name__
        raise UsageError(f"{path} is not a notebook that can be read: {cause}. Save it again from Jupyter.") from None
    if not language.startswith("python"):
        raise UsageError(f"{path} is a notebook in {language}, and pinbench runs Python.")
    return ((f"code cell {number}", source) for number, source in enumerate(sources, 1) if source.strip())


def _of_paste(path: Path, text: str) -> Iterator[tuple[str, str]]:
    """The inputs of a session and the Python blocks of Markdown, or else the whole as one cell."""
    cells = dict(_inputs(path, text)) if _has_prompts(text) else {}
    for number, block in enumerate(_FENCED.finditer(text), 1):
        if not _has_prompts(block[2]):
            first = text.count("\n", 0, block.start())
            cells = {at: cell for at, cell in cells.items() if not first < at <= first + block[2].count("\n")}
            cells[first] = f"block {number}", block[2]
    if not (cells or _has_prompts(text)) and text.strip():
        yield "the text", text
    yield from map(cells.__getitem__, sorted(cells))


def _has_prompts(text: str) -> bool:
    """Those in a docstring are its examples."""
    return any(map(_PROMPT.match, _LONG_STRING.sub("", text).split("\n")))


def _inputs(path: Path, text: str) -> Iterator[tuple[int, tuple[str, str]]]:
    lines = text.split("\n")
    starts = [at for at, line in enumerate(lines) if _PROMPT.match(line)]
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=True):
        last = next((at for at in range(start + 1, end) if not _CONTINUATION.match(lines[at])), end)
        if last < end and _SURELY_CODE.match(lines[last]):
            raise UsageError(
                f"In {path}, line {last + 1} looks like code and has no prompt, so it would be taken for output. "
                "Put `... ` before each further line of an input, or take all the prompts and outputs away."
            )
        typed = [
            _PROMPT.sub("", lines[start], 1),
            *(_CONTINUATION.sub("", line, 1) for line in lines[start + 1 : last]),
        ]
        is_leaving = re.fullmatch(r"(exit|quit)(\(\))?", typed[0].strip())
        # An input that raised an error is a slip, which its author went on from.
        if not (is_leaving or _RAISED.search("\n".join(lines[last:end]))):
            yield start, (f"the input at line {start + 1}", "\n".join(typed))


def _is_shell_call(node: ast.AST) -> bool:
    owner = getattr(getattr(node, "func", None), "value", None)
    return isinstance(owner, ast.Call) and getattr(owner.func, "id", None) == "get_ipython"


def _magic_name(call: ast.AST) -> str:
    is_magic = isinstance(call, ast.Call) and getattr(call.func, "attr", "").endswith("_magic") and call.args
    return str(getattr(call.args[0], "value", "")) if is_magic else ""  # type: ignore[attr-defined]


def _package_names(arguments: str) -> Iterator[str]:
    words = shlex.split(re.split(r"\s(?:#|[\d&]?>)", arguments)[0])
    for before, word in zip(["", *words], words, strict=False):
        if (name := _NAME.fullmatch(word)) and not (_TAKE_A_VALUE.fullmatch(before) or word.endswith((".whl", ".gz"))):
            yield name[1]
