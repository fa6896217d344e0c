"""Any script as it stands: timed whole, or read with a regular expression."""

import dataclasses
import itertools
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from pinbench.results.run import CodeDefinition, Params
from pinbench.system.errors import UsageError, nearest
from pinbench.system.privacy import remember_secret_options, scrub
from pinbench.workloads import Workload
from pinbench.workloads.user import HOMES, Checkout, UnderTest, is_loop, is_tooling, normal, walk
from pinbench.workloads.user.inputs import Inputs, Search, is_own_output
from pinbench.workloads.user.snapshot import DataFiles, OwnWorkload, Places, Reader, Snapshot
from pinbench_worker.protocol import CommandSpec, Placement

METRIC_UNITS = ("s", "ms", "us", "ns", "/s")
_LONGEST_NAME = 60
_SCRIPT_SUFFIXES = (".py", ".sh")
_MODULE_SUFFIXES = (".py", ".pyc", ".so")
_PROGRAM = re.compile(r"(?:^|[;&|(\n])\s*(?:\w+=\S*\s+)*([\w.-]+)(?=\s|$)")
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")
# They read only the files that they are given.
_PLAIN_PROGRAMS = re.compile(
    r"python[\d.]*|(ba|da)?sh|true|false|sleep|echo|printf|test|exit|cd|export|set|source|\.|cat|tee|head|tail|grep|"
    r"sed|awk|cut|sort|uniq|wc|seq|ls|find|touch|mkdir|rm|cp|date|for|do|done|if|then|else|fi|while|\d+"
)


class Command(Reader):
    """It runs in a copy of the current folder, in which the project's files are those of the side's commit."""

    def __init__(
        self, text: str, metric: str | None, unit: str | None, data: DataFiles | None, embed: Sequence[str]
    ) -> None:
        super().__init__(Path.cwd(), data, embed)
        self._text, self._metric = text, metric
        remember_secret_options(text)
        self._unit = unit and unit.lower().replace("µ", "u")
        self._made: dict[object, Workload] = {}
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

    def workloads(self, project: UnderTest) -> list[Workload]:
        key = frozenset(project.modules), project.checkout_for(self.folder)
        if key not in self._made:
            self._made[key] = self._workload(project, key[1])
        return [self._made[key]]

    def _workload(self, project: UnderTest, checkout: Checkout | None) -> Workload:
        folder = self.folder
        absolute = [
            top for top in (checkout and checkout.top, folder) if top and top.name and _path_in(top).search(self._text)
        ]
        text = self._with_relative_paths(absolute, lambda top: os.path.relpath(top, folder))
        outside = self._outside_scripts(text, checkout)
        for number, word in enumerate(outside):
            text = _replaced(text, word, f"outside-{number}/{Path(word).name}")
        found = self._search(text, project, checkout, bool(outside))
        scripts = {script: self._search_outside(script, project) for script in outside.values()}
        for each in scripts.values():
            found.files |= each.in_current_folder
            found.data_links |= each.data_links
            found.elsewhere |= each.elsewhere

        is_near = checkout and (folder.is_relative_to(checkout.top) or checkout.top.is_relative_to(folder))
        is_used = checkout and (is_near or checkout.top in absolute or any(map(checkout.tracks, found.files)))
        top = checkout.top if checkout and is_used and checkout.has_commit else None
        copied = {*found.files, *self._rest_of_folder(project, checkout, found)}
        copied = {path for path in copied if not (top and checkout and checkout.tracks(path))}
        places = Places([folder, top, *absolute], [*copied, *found.data_links])
        copies = {places.of(path): path for path in copied}
        own = (path for path in found.files if not (checkout and checkout.tracks(path)))
        meanings = {os.path.relpath(path, folder): self._files.meaning(path) for path in own}

        text = self._with_relative_paths(absolute, lambda top: os.path.relpath(places.of(top), places.of(folder)))
        for number, (word, script) in enumerate(outside.items()):
            beside = scripts[script].files - scripts[script].in_current_folder
            theirs = Places([script.parent], beside)
            text = _replaced(text, word, f"outside-{number}/{theirs.of(script)}")
            for path in beside:
                name = f"outside-{number}/{theirs.of(path)}"
                copies[os.path.normpath(f"{places.of(folder)}/{name}")] = path
                meanings[name] = self._files.meaning(path)
            found = dataclasses.replace(found, files=found.files | beside, code=found.code | scripts[script].code)
        snapshot = self._snapshot(copies, found, places.layout(folder, None, top, found.data_links), project)
        return CommandWorkload(text, self._metric, self._unit, snapshot, [text, self._metric, self._unit, meanings])

    def _with_relative_paths(self, folders: Sequence[Path], way_to: Callable[[Path], str]) -> str:
        """A full path would lead to the user's own folder, and not to the copy."""
        text = self._text
        for folder in sorted(folders, reverse=True):
            text = _path_in(folder).sub(way_to(folder).replace("\\", "\\\\"), text)
        return text

    def _outside_scripts(self, text: str, checkout: Checkout | None) -> dict[str, Path]:
        """Named by a path that leads out of the copy."""
        words = (word for word in shlex.split(text) if word.endswith(_SCRIPT_SUFFIXES) and not _is_inside(word))
        paths = {word: normal(self.folder / os.path.expanduser(word)) for word in words}
        return {
            word: path
            for word, path in paths.items()
            if os.path.isfile(path) and not (checkout and path.is_relative_to(checkout.top) and word.startswith("."))
        }

    def _search(self, text: str, project: UnderTest, checkout: Checkout | None, has_script: bool) -> Inputs:
        # The modules of a checkout that it runs in are followed too, since they may read files that are not tracked.
        homes = [checkout.top / home for home in HOMES] if checkout and self.folder.is_relative_to(checkout.top) else []
        tracks = checkout.tracks if checkout else lambda _: False
        search = Search(
            self._files, self.folder, self.folder, self._data_path, () if homes else project.modules, tracks
        )
        search.import_roots += homes
        found = search.of_command(text)
        has_script |= bool(found.code)
        programs = _PROGRAM.findall(_QUOTED.sub("", text))
        modules = [word for before, word in itertools.pairwise(self._words) if before == "-m"]
        is_followed = all(map(_PLAIN_PROGRAMS.fullmatch, programs)) and set(modules) <= sys.stdlib_module_names
        if found.runs_other_programs or not (has_script or is_followed):
            search.add_whole_folder()
        named = {normal(self.folder / word) for word in self._words}
        found.files = {path for path in found.files if path in named or not self._stands_in(path, project, checkout)}
        return found

    def _search_outside(self, script: Path, project: UnderTest) -> Inputs:
        return Search(self._files, script.parent, self.folder, self._data_path, project.modules).of_code([script])

    def _stands_in(self, path: Path, project: UnderTest, checkout: Checkout | None) -> bool:
        """Whether Python could import it in place of the build's module."""
        tops = (self.folder, *([checkout.top] if checkout else []))
        return path.suffix in _MODULE_SUFFIXES and any(project.provides(path, top) for top in tops)

    def _rest_of_folder(self, project: UnderTest, checkout: Checkout | None, found: Inputs) -> Iterator[Path]:
        """It may need files that its code does not show. Hidden ones and linked folders come if they are small."""
        optional: list[Path] = []

        def keeps(path: Path) -> bool:
            if Path(os.path.realpath(path)) == self._data_path:
                found.data_links.add(path)
                return False
            is_committed = checkout and checkout.has_commit and checkout.tracks(path)
            is_package = project.provides(path, self.folder) and not (checkout and checkout.has_commit)
            is_left_out = is_committed or is_package or self._stands_in(path, project, checkout)
            return not (is_left_out or is_tooling(path) or is_own_output(path))

        def is_needed(path: Path) -> bool:
            is_optional = path.name.startswith(".") or (path.is_symlink() and os.path.isdir(path))
            if not keeps(path):
                return False
            optional.extend([path] * is_optional)
            return not is_optional

        for path in walk(self.folder, is_needed):
            self._files.read(path)
            yield path
        for path in (path for path in optional if not is_loop(path, [path.parent.resolve()])):
            for file in self._files.if_small([path] if path.is_file() else walk(path, keeps)):
                self._files.read(file)
                yield file


class CommandWorkload(OwnWorkload):
    is_whole_process = is_command = True

    def __init__(self, text: str, metric: str | None, unit: str | None, snapshot: Snapshot, meaning: object) -> None:
        name = " ".join(scrub(text).split())
        name = name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"
        super().__init__(f"command/{name}", snapshot, meaning)
        self._text, self._metric, self._unit = text, metric, unit

    @property
    def definition(self) -> CodeDefinition:
        return self._definition("command", scrub(self._text), metric=self._metric, metric_unit=self._unit)

    def spec(self, params: Params, placement: Placement) -> CommandSpec:
        return {"kind": "command", "command": self._text, "metric": self._metric, "unit": self._unit, **self._copy}


def _path_in(folder: Path) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w./~-]){re.escape(str(folder))}(?=[/\s'\";:&|)]|$)")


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
