"""The options of the commands that build or measure: their help, how each is read, and how it is written back."""

import keyword
import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from pinbench.request import measures, values
from pinbench.system.errors import UsageError, nearest
from pinbench.system.units import parse_duration, write_duration


class Option(click.Option):
    completer: Callable[[click.Context, click.Parameter, str], list[CompletionItem]] | None = None
    """The command line sets it, since targets and suites are known only above this layer."""

    def __init__(
        self,
        usage: str,
        text: str,
        *,
        key: str = "",
        read: Callable[[Any], object] = lambda typed: typed,
        write: Callable[[Any], Any] = lambda value: value,
        takes_numbers: bool = False,
        **details: Any,
    ) -> None:
        """`usage` is as the help shows it, such as `-o --output FILE`. With no value and no `type`, it is a flag.

        `read` gives the value of what was typed, and `write` what is read as that value again.
        """
        names = [word for word in usage.split() if word.startswith("-")]
        metavar = usage.partition(names[-1])[2].strip()
        self.key = key or _key(names[-1].removeprefix("--").replace("-", "_"))
        is_flag = not metavar and "type" not in details
        super().__init__([*names, self.key], metavar=metavar or None, help=text, is_flag=is_flag or None, **details)
        self._read, self._write, self._takes_numbers = read, write, takes_numbers

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        return self.completer(ctx, self, incomplete) if self.completer else []

    def value_of(self, given: object) -> object:
        """From the command line, or from a keyword, where one value may stand for a list of one."""
        if self.is_flag:
            return bool(given)
        listed = given if isinstance(given, Iterable) and not isinstance(given, str | dict) else [given]
        if listed is given and not (self.multiple or self is THREADS):
            raise UsageError(f"{self.key} takes one value, not {given!r}.")
        texts = tuple(map(self._text, listed))
        try:
            return self._read(self.type_cast_value(_NO_COMMAND, texts if self.multiple else ",".join(texts)))
        except click.BadParameter as error:
            raise UsageError(error.format_message()) from None

    def words(self, value: object) -> list[str]:
        if not value:
            return []
        if self.is_flag:
            return self.opts[:1]
        written = self._write(value) if self.multiple else [self._write(value)]
        return [word for each in written for word in (self.opts[0], str(each))]

    def _text(self, value: object) -> str:
        if value == "" and self in SETUP:
            raise UsageError(f"{self.opts[0]} is empty. Give it a value, or leave it out.")
        if isinstance(value, str | os.PathLike):
            return os.fsdecode(value)
        if self._takes_numbers and isinstance(value, int | float):
            return str(value)
        raise UsageError(f"{self.key} cannot be {value!r}.")


def read_options(options: Iterable[Option], given: Mapping[str, object]) -> dict[str, Any]:
    """The values of those that were given, in that order."""
    known, read = {option.key: option for option in options}, {}
    for name, value in given.items():
        if (key := _key(name)) not in known:
            raise UsageError(f"There is no option {name!r}. {nearest(name, known)}")
        if value is not None and value is not False and value not in ((), []):
            read[key] = known[key].value_of(value)
    return read


def _key(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) else name


def _duration(name: str, text: str) -> Option:
    return Option(
        f"{name} TIME",
        text,
        read=partial(parse_duration, option=name),
        write=write_duration,
        takes_numbers=True,
    )


_NO_COMMAND = click.Context(click.Command(None))
_repeating = partial(Option, multiple=True)
_numeric = partial(Option, takes_numbers=True)
_thresholds = partial(_numeric, multiple=True, read=values.Thresholds.parse, write=values.Thresholds.texts)

TARGETS = Option("--targets DIR", "A folder with frameworks of your own.")
THREADS = _numeric(
    "--threads N[,N...]",
    "Threads, on as many cores.  [default: all cores]",
    read=values.parse_threads,
    write=lambda counts: ",".join(map(str, counts)),
)
_INDEX = Option("--index URL", "One more index of wheels, or a folder of them. Its nightlies count as releases.")
SETUP = (
    Option("--repo PATH_OR_URL", "The git repository that the source comes from."),
    _INDEX,
    Option(
        "--from",
        "Always compile, or never.  [default: a published wheel where one is exactly the ref]",
        type=click.Choice(["source", "wheel"], case_sensitive=False),
    ),
    _repeating("--flag NAME=VALUE", "A build flag: USE_OPENMP=0.", read=values.parse_flags, write=values.write_flags),
    _repeating("--patch FILE", "Change the source with this patch."),
    _repeating("--patch-if-fits FILE", "The same, but only where it applies."),
    Option("--build-command COMMAND", "Build a project with this, not with pip wheel."),
    _numeric("--python 3.N", "The Python to run on.  [default: one of the release's time]"),
    _repeating("--with PACKAGE", "Add scipy==1.5.4, or conda:NAME."),
    _repeating("--without PACKAGE", "Leave this package out."),
    Option("--package NAME_OR_FOLDER", "The package to build, where it is not at the repository's top."),
    _repeating("--extra NAME", "Install this extra too.", read=values.parse_names),
    _repeating("--group NAME", "Install this dependency group too.", read=values.parse_names),
    _repeating(
        "--submodule PATH=COMMIT",
        "Take a submodule at another commit.",
        read=partial(values.parse_pairs, "--submodule takes PATH=COMMIT"),
        write=values.write_flags,
    ),
    TARGETS,
    Option("--interpreter PATH", "Measure this Python as it is. Recorded as unpinned."),
    Option("--image TAG", "Measure this Docker image as it is. Recorded as unpinned."),
    Option("--device DEVICE", "cpu or gpu; gpu:0,1 trains on two.  [default: the variant's]", read=values.parse_device),
    THREADS,
    _repeating(
        "--set NAME=VALUES",
        "The values of a param or setting: batch=1,32.",
        read=values.parse_assignments,
        write=values.write_assignments,
    ),
)
# Debian never moves a dated tag, so images and compiled wheels stay valid when it publishes a newer one.
DEFAULT_BASE_IMAGE = "docker.io/library/debian:bookworm-20250630-slim"
RUNTIME = (
    Option("--runtime RUNTIME", "docker, podman, apptainer or local.  [default: auto, which tries docker]"),
    Option("--base-image NAME", "What containers are built on.  [default: Debian 12]"),
    Option("--registry NAME", "Pull builds from this image registry, and push new ones."),
)
_DATA = Option("--data PATH", "LIBSVM files for -w sparse, or yours at $PINBENCH_DATA.")
WORK = (
    _repeating(
        "-w --workload WORKLOAD",
        "A suite or a glob; a script ('FILE ARGUMENTS'), notebook or session; bench_*, pytest or asv benchmarks; "
        "a .onnx or .gguf file, or hf:NAME. FILE::NAME is a part of one.  [default: quick]",
    ),
    Option("--command COMMAND", "Time this shell command, whole."),
    Option("--metric REGEX", "Take the command's figure from its output instead."),
    Option("--metric-unit s|ms|us|ns|/s", "That figure's unit, if the output has none."),
    _repeating("--embed GLOB", "Put these files of the workload in the result, like its code."),
    _DATA,
)
_COMMIT = Option("--commit REF", "A release or a commit; the same as SETUP@REF.")
PLAN = Option("--plan FILE", "A pinbench.toml, or a .config of dlbench.", type=Path)
_BUILDS = (
    _COMMIT,
    _numeric("--steps N", "Take N builds, evenly spread, from @OLD..NEW.", type=int),
    PLAN,
    Option(
        "--rows 1,4-6",
        "Only these rows of the plan, as `matrix` numbers them.",
        read=values.parse_rows,
        write=values.write_rows,
    ),
)
JSON = Option("--json", "Print JSON, alone, on standard output.", key="as_json")
OUTPUT = Option("-o --output FILE", "Where the result goes.  [default: under results/]", type=Path)
_DRY_RUN = Option("--dry-run", "Show the builds and cases, and do nothing.")
_MEASURING = (
    _duration("--budget", "Measuring time for the whole command, such as 10m."),
    _duration("--timeout", "The limit for one silent worker.  [default: 5m]"),
    *(OUTPUT, JSON, _DRY_RUN),
)
_THRESHOLD = _thresholds("--threshold [WORKLOAD=]N%", "The smallest change that matters.  [default: 2%]")
_MEASURE = _repeating(
    "--measure NAMES",
    "What is judged: time, memory, growth, first-call, import.  [default: time]",
    read=measures.parse_measures,
    write=measures.write_measures,
)
PROFILE = Option("--profile", "Add each operator's count and time, from an untimed pass.")
_YES = Option("--yes", "Build and run what a result holds of others' code, without asking.")
_ON = Option("--on here|slurm", "Where it builds and measures.  [default: here]", read=values.parse_place)
OF_COMMAND: dict[str, tuple[Option, ...]] = {
    "run": (*_BUILDS, *WORK, *_MEASURING, PROFILE, *SETUP, *RUNTIME, _ON),
    "compare": (
        *(_MEASURE, _THRESHOLD),
        Option(
            "--fail-on VERDICTS", "Those that give status 1, or none.  [default: slower]", read=values.parse_verdicts
        ),
        _repeating("--accept CASE", "Its slowdown was intended: 'bench.dot size=9'.", write=lambda each: each.names),
        Option("--accept-in TEXT", "Accept each line `pinbench-accept: CASE` of this text."),
        Option("--plan FILE", "Take the cases and thresholds from this plan.", type=Path),
        *(*WORK, *_MEASURING, PROFILE, *SETUP, *RUNTIME, _ON),
    ),
    "bisect": (
        *(_MEASURE, _THRESHOLD),
        _repeating("--skip REF", "Never build this, or any of FIRST..LAST."),
        Option("--first-parent", "Name a merge, and do not search its branch."),
        _repeating(
            "--repo-of PACKAGE=PATH_OR_URL",
            "Go on to the commits of this dependency, if it is to blame.",
            read=partial(values.parse_pairs, "--repo-of takes PACKAGE=PATH_OR_URL"),
            write=values.write_flags,
        ),
        Option("--thorough", "Go on after the culprits explain the gap, to smaller steps and steps that cancel."),
        *(*WORK, *_MEASURING, *SETUP, *RUNTIME, _ON),
    ),
    "explain": (
        Option("--test", "Measure how much of the gap each difference explains."),
        *(_MEASURE, _THRESHOLD, _YES, *WORK, *_MEASURING, *SETUP, *RUNTIME),
    ),
    "reproduce": (
        _thresholds("--threshold N%", "How far figures may differ.  [default: 10%]"),
        Option("--repo PATH_OR_URL", "Where its source is, if not where it says."),
        *(_INDEX, TARGETS, _YES, _DATA, *_MEASURING, *RUNTIME),
    ),
    "build": (*_BUILDS, _DRY_RUN, *SETUP, *RUNTIME),
    "exec": (_COMMIT, *SETUP, *RUNTIME),
}
