"""Reading a setup: `[NAME=value ...] target[:variant][@ref] [OPTION ...]`."""

import dataclasses
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

import click

from pinbench.builds.options import SETUP_OPTIONS, SetupOptions
from pinbench.system.errors import UsageError
from pinbench.system.privacy import scrub, scrub_variables

DEFAULT_SETUP = "mxnet"
LONGEST_SETUP = 10_000
_VARIABLE = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)=(.*)", re.DOTALL)
_BUILD = re.compile(r"(?P<target>[\w.][\w.-]*)(?::(?P<variant>[^@:]+))?(?:@(?P<ref>.+))?", re.DOTALL)
_FORM = "A setup is [NAME=value ...] target[:variant][@ref] [OPTION ...], such as mxnet:openblas@1.6.0."


@dataclass(frozen=True)
class Setup:
    variables: dict[str, str]
    target: str
    variant: str | None
    ref: str | None
    options: SetupOptions
    own_options: tuple[str, ...] = ()
    """The options as the user typed them inside the setup."""

    @property
    def build_name(self) -> str:
        return self.target + (f":{self.variant}" if self.variant else "") + (f"@{self.ref}" if self.ref else "")

    def __str__(self) -> str:
        variables = (f"{name}={shlex.quote(value)}" for name, value in self.variables.items())
        return " ".join([*variables, self.build_name, *map(shlex.quote, self.own_options)])

    def standalone(self) -> "Setup":
        """With the command's options as its own."""
        return dataclasses.replace(self, own_options=tuple(self.options.words))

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


def swept(setups: Sequence[Setup]) -> list[Setup]:
    """--threads 1,2 gives a setup for each count."""
    return [one for setup in setups for one in _with_each_thread_count(setup)]


def _with_each_thread_count(setup: Setup) -> list[Setup]:
    typed = setup.options.threads or ""
    if "," not in typed:
        return [setup]
    words = [
        part for word in setup.own_options for part in (word.split("=", 1) if word[:10] == "--threads=" else [word])
    ]
    others = [word for before, word in zip(["", *words], words, strict=False) if "--threads" not in (before, word)]
    return [
        dataclasses.replace(
            setup, options=dataclasses.replace(setup.options, threads=count), own_options=(*others, "--threads", count)
        )
        for count in dict.fromkeys(map(str.strip, typed.split(",")))
    ]


def parse_setup(text: str, shared: SetupOptions) -> Setup:
    words = _words(text)
    variables = {}
    while words and (match := _VARIABLE.fullmatch(words[0])):
        variables[match[1]] = match[2]
        del words[0]
    build = _BUILD.fullmatch(words[0]) if words else None
    if not build:
        raise UsageError(f"Cannot read the setup {text!r}. {_FORM}")
    try:
        parser = click.Command(None, params=list(SETUP_OPTIONS), add_help_option=False)
        own = SetupOptions(**parser.make_context(None, words[1:]).params)
    except click.UsageError as error:
        raise UsageError(f"In the setup {text!r}: {error.format_message()}\n{_FORM}") from None
    options = own.over(shared)
    if options.interpreter and options.image:
        raise UsageError("--interpreter and --image each name what to measure. Give only one.")
    variant = build["variant"] and build["variant"].lower()
    return Setup(variables, build["target"].lower(), variant, build["ref"], options, tuple(words[1:]))


def _words(text: str) -> list[str]:
    if len(text) > LONGEST_SETUP or "\0" in text:
        raise UsageError(f"A setup is text of at most {LONGEST_SETUP:,} characters. {_FORM}")
    try:
        return shlex.split(text)
    except ValueError as error:
        raise UsageError(f"Cannot read the setup {text!r}: {error}. {_FORM}") from None
