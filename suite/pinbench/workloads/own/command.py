"""Any script as it stands: timed whole, or read with a regular expression."""

import functools
import os
import re
import shlex
from collections.abc import Collection, Iterator
from pathlib import Path

from pinbench.results.run import CodeDefinition, Params
from pinbench.results.store import is_document
from pinbench.system.errors import UsageError, nearest
from pinbench.system.paths import cache_root
from pinbench.system.privacy import scrub
from pinbench.workloads.own.folder import CodeFolder
from pinbench.workloads.own.snapshot import DataFiles, OwnWorkload, Snapshot
from pinbench.workloads.workload import Spec, Workload

METRIC_UNITS = ("s", "ms", "us", "ns", "/s")
_LONGEST_NAME = 60
_SCRIPT_SUFFIXES = (".py", ".sh")
# Where a script may look for the modules under test, with PYTHONPATH or sys.path.
_HOMES = ("", "src", "python", "lib")
_WORD = re.compile(r"[\w./+-]+")


class Command:
    """It runs in a copy of the current folder, which lacks the modules under test."""

    def __init__(
        self, text: str, metric: str | None, unit: str | None, data: DataFiles | None, root: Path | None = None
    ) -> None:
        self._text, self._metric, self._data = text, metric, data
        self._unit = unit and unit.lower().replace("µ", "u")
        self._folder = CodeFolder(root or Path.cwd())
        try:
            self._words = shlex.split(text)
        except ValueError as error:
            raise UsageError(f"Cannot read --command {text!r}: {error}.") from None
        if not self._words:
            raise UsageError("--command is empty. Give one, such as 'python train.py'.")
        if self._unit is not None and self._unit not in METRIC_UNITS:
            raise UsageError(f"There is no --metric-unit {unit!r}. {nearest(self._unit, METRIC_UNITS)}")
        if metric is not None:
            _check_metric(metric)
        self._is_file = functools.cache(self._folder.is_file)

    def workloads(self, provided: Collection[str]) -> list[Workload]:
        root = self._folder.root
        left_out = {
            root / home / f"{module}{suffix}" for home in _HOMES for module in provided for suffix in ("", ".py")
        }
        left_out |= {cache_root(), *([self._data.path] if self._data else [])}
        named = self._named_files(provided)
        paths = {*named, *(path for path in self._folder.walk(without=left_out) if not is_document(root / path))}
        files = {path: self._folder.read(path) for path in sorted(paths)}
        meanings = {path: self._folder.meaning(path) for path in named}
        text = self._text
        for number, (word, script) in enumerate(self._outside_scripts.items()):
            inside = f"outside-{number}"
            text = _replaced(text, word, f"{inside}/{Path(word).name}")
            for path in script.with_imports([Path(word).name], provided):
                files[f"{inside}/{path}"], meanings[f"{inside}/{path}"] = script.read(path), script.meaning(path)
        snapshot = Snapshot(files, meanings, root)
        return [CommandWorkload(text, self._metric, self._unit, snapshot, self._data, meanings)]

    @functools.cached_property
    def _outside_scripts(self) -> dict[str, CodeFolder]:
        """Named by a path that leads out of the copy."""
        words = (word for word in self._words if word.endswith(_SCRIPT_SUFFIXES) and not _is_inside(word))
        paths = {word: Path(word).expanduser() for word in words}
        return {word: CodeFolder(path.parent) for word, path in paths.items() if os.path.isfile(path)}

    def _named_files(self, provided: Collection[str]) -> list[str]:
        """Those that the command names, and that those name or import in turn."""
        found: set[str] = set()
        waiting = list(self._files_in([*self._words, *_WORD.findall(self._text)], provided))
        while waiting:
            for path in set(self._folder.with_imports([waiting.pop()], provided)) - found:
                found.add(path)
                if path.endswith(_SCRIPT_SUFFIXES) or self._folder.read(path).startswith(b"#!"):
                    words = _WORD.findall(self._folder.read(path).decode(errors="replace"))
                    waiting += self._files_in(
                        [word for word in words if "." in word or word in ("-m", "make")], provided
                    )
        return sorted(found)

    def _files_in(self, words: list[str], provided: Collection[str]) -> Iterator[str]:
        for before, word in zip(["", *words], words, strict=False):
            if before == "-m" and word.partition(".")[0] not in provided:
                yield from self._folder.module_files("", [*word.split("."), "__main__"])
            path = os.path.normpath("Makefile" if word == "make" else word)
            if (
                _is_inside(path)
                and self._is_file(path)
                and (word in self._words or path.partition("/")[0].removesuffix(".py") not in provided)
            ):
                yield path


class CommandWorkload(OwnWorkload):
    is_whole_process = True

    def __init__(
        self, text: str, metric: str | None, unit: str | None, snapshot: Snapshot, data: DataFiles | None, files: object
    ) -> None:
        name = " ".join(scrub(text).split())
        name = name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"
        super().__init__(f"command/{name}", snapshot, data, [text, metric, unit, files])
        self._text, self._metric, self._unit = text, metric, unit

    @property
    def definition(self) -> CodeDefinition:
        return self._definition("command", scrub(self._text), metric=self._metric, metric_unit=self._unit)

    def spec(self, params: Params) -> Spec:
        return self._spec("command", command=self._text, metric=self._metric, unit=self._unit)


def _is_inside(path: str) -> bool:
    return not os.path.normpath(path).startswith(("/", "..", "~"))


def _replaced(text: str, word: str, path: str) -> str:
    for spelling in (word, word.replace(" ", "\\ ")):
        if spelling in text:
            return text.replace(spelling, path if spelling == word else path.replace(" ", "\\ "))
    raise UsageError(f"Cannot find {word!r} in --command as it is quoted. Run pinbench from that script's folder.")


def _check_metric(metric: str) -> None:
    try:
        groups = re.compile(metric).groups
    except (re.error, RecursionError, OverflowError) as error:
        raise UsageError(f"--metric {metric!r} is not a regular expression: {error}.") from None
    if groups != 1:
        raise UsageError(f"--metric needs one group around the number, as in 'took ([\\d.]+) ms', and has {groups}.")
