"""Reading a setup: `[NAME=value ...] target[:variant][@ref] [OPTION ...]`."""

import dataclasses
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import click

from pinbench.request.options import SETUP, read_options
from pinbench.request.values import VARIABLE, Grid
from pinbench.system.errors import UsageError
from pinbench.system.privacy import scrub, scrub_variables

COMPILING_OPTIONS = ("flag", "patch", "patch_if_fits", "build_command", "submodule")
LAYOUT_OPTIONS = ("package", "extra", "group")
BUILDING_OPTIONS = ("repo", "index", "from_", "python", "with_", "without", *LAYOUT_OPTIONS, *COMPILING_OPTIONS)

_FOR_ANY_SOFTWARE = ("targets", "device", "threads", "set")
DEFAULT_SETUP = "mxnet"
ENV = "env"
"""The target whose variant is the path of a list of packages."""
LONGEST_SETUP = 10_000
_OPTIONS = {option.key: option for option in SETUP}
_BUILD = re.compile(r"(?P<target>[\w.][\w.-]*)(?::(?P<variant>[^@:]+))?(?:@(?P<ref>.+))?", re.DOTALL)
_ENVIRONMENT = re.compile(rf"(?P<target>{ENV}):(?P<variant>.+)", re.DOTALL | re.IGNORECASE)
_FORM = "A setup is [NAME=value ...] target[:variant][@ref] [OPTION ...], such as mxnet:openblas@1.6.0."


@dataclass(frozen=True, kw_only=True)
class SetupOptions:
    """A command takes the same ones, for all its setups."""

    repo: str | None = None
    index: str | None = None
    from_: str | None = None
    flag: dict[str, str] = field(default_factory=dict)
    patch: tuple[str, ...] = ()
    patch_if_fits: tuple[str, ...] = ()
    build_command: str | None = None
    python: str | None = None
    with_: tuple[str, ...] = ()
    without: tuple[str, ...] = ()
    package: str | None = None
    extra: tuple[str, ...] = ()
    group: tuple[str, ...] = ()
    submodule: dict[str, str] = field(default_factory=dict)
    targets: str | None = None
    interpreter: str | None = None
    image: str | None = None
    device: str | None = None
    threads: tuple[int, ...] = ()
    set: Grid = field(default_factory=dict)

    @classmethod
    def parse(cls, **given: object) -> Self:
        return cls(**read_options(SETUP, given))

    @property
    def wants_gpu(self) -> bool:
        return (self.device or "").startswith("gpu")

    @property
    def values(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value}

    def given(self, *names: str) -> list[str]:
        """Those of these options that have a value, as they are typed."""
        return [_OPTIONS[name].opts[0] for name in self.values if name in names]


def _over(own: Mapping[str, Any], shared: Mapping[str, Any]) -> dict[str, Any]:
    """An option that repeats has the values of both, and its later one counts."""
    merged = {name: value for name, value in shared.items() if name not in own or _OPTIONS[name].multiple}
    for name, value in own.items():
        if name in merged:
            value = merged[name] | value if isinstance(value, dict) else merged[name] + value
        merged[name] = value
    return merged


@dataclass(frozen=True)
class Setup:
    variables: dict[str, str]
    target: str
    variant: str | None
    ref: str | None
    options: SetupOptions
    own: Mapping[str, Any] = field(default_factory=dict)
    """Those of its options that stand inside the setup, in their order there."""

    @property
    def build_name(self) -> str:
        return self.target + (f":{self.variant}" if self.variant else "") + (f"@{self.ref}" if self.ref else "")

    def __str__(self) -> str:
        variables = (f"{name}={shlex.quote(value)}" for name, value in self.variables.items())
        options = (word for name, value in self.own.items() for word in _OPTIONS[name].words(value))
        name = shlex.quote(self.build_name) if self.target == ENV else self.build_name
        return " ".join([*variables, name, *map(shlex.quote, options)])

    def with_own(self, **values: object) -> "Setup":
        options = SetupOptions(**_over(values, self.options.values))
        return dataclasses.replace(self, options=options, own=_over(values, self.own))

    def standalone(self) -> "Setup":
        """With the command's options as its own."""
        return dataclasses.replace(self, own=self.options.values)

    def recorded(self) -> str:
        """As a result holds it."""
        return scrub(str(dataclasses.replace(self, variables=scrub_variables(self.variables))))


def parse_setups(texts: Sequence[str], shared: SetupOptions, commit: str | None = None) -> list[Setup]:
    setups = [parse_setup(text, shared) for text in texts or [DEFAULT_SETUP]]
    if commit is None:
        return setups
    if not commit.strip():
        raise UsageError("--commit is empty. Give a release such as 1.5.0, or a commit.")
    for setup in setups:
        if setup.ref not in (None, commit):
            raise UsageError(f"--commit {commit} and {setup.build_name} name different refs. Give only one.")
    return [dataclasses.replace(setup, ref=commit.strip()) for setup in setups]


def swept(setup: Setup) -> list[Setup]:
    """--threads 1,2 gives a setup for each count."""
    counts = setup.options.threads
    return [setup.with_own(threads=(count,)) for count in counts] if len(counts) > 1 else [setup]


def parse_setup(text: str, shared: SetupOptions) -> Setup:
    words = _words(text)
    variables = {}
    while words and (match := VARIABLE.fullmatch(words[0])):
        variables[match[1]] = match[2]
        del words[0]
    build = _ENVIRONMENT.fullmatch(words[0]) or _BUILD.fullmatch(words[0]) if words else None
    if not build:
        raise UsageError(f"Cannot read the setup {text!r}. {_FORM}")
    try:
        parser = click.Command(None, params=list(SETUP), add_help_option=False)
        own = read_options(SETUP, parser.make_context(None, words[1:]).params)
    except click.UsageError as error:
        raise UsageError(f"In the setup {text!r}: {error.format_message()}\n{_FORM}") from None
    is_unpinned = "interpreter" in own or "image" in own
    kept = {name: value for name, value in shared.values.items() if not is_unpinned or name in _FOR_ANY_SOFTWARE}
    options = SetupOptions(**_over(own, kept))
    if options.interpreter and options.image:
        raise UsageError("--interpreter and --image each name what to measure. Give only one.")
    target, variant = build["target"].lower(), build["variant"]
    if target == ENV:
        return Setup(variables, target, variant, build.groupdict().get("ref"), options, own)
    return Setup(variables, target, variant and variant.lower(), build["ref"], options, own)


def _words(text: str) -> list[str]:
    if len(text) > LONGEST_SETUP or "\0" in text:
        raise UsageError(f"A setup is text of at most {LONGEST_SETUP:,} characters. {_FORM}")
    try:
        return shlex.split(text)
    except ValueError as error:
        raise UsageError(f"Cannot read the setup {text!r}: {error}. {_FORM}") from None
