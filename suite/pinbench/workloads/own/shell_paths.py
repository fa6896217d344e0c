"""The paths that a shell command or script may use, worked out from its words."""

import itertools
import re
import shlex
from collections.abc import Iterator

from pinbench.workloads.own.python_paths import UNKNOWN, Use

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
