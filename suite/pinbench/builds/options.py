"""The options of a setup. A command takes the same ones, for all its setups."""

import dataclasses
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import click

from pinbench.system.errors import UsageError, nearest

TARGETS = click.Option(["--targets"], metavar="DIR", help="A folder with frameworks of your own.")
SETUP_OPTIONS = (
    click.Option(["--repo"], metavar="PATH_OR_URL", help="The git repository that the source comes from."),
    click.Option(
        ["--from", "from_"],
        type=click.Choice(["source", "wheel"], case_sensitive=False),
        help="Always compile, or never.  [default: a published wheel where one is exactly the ref]",
    ),
    click.Option(["--flag"], multiple=True, metavar="NAME=VALUE", help="A build flag: USE_OPENMP=0."),
    click.Option(["--patch"], multiple=True, metavar="FILE", help="Change the source with this patch."),
    click.Option(["--patch-if-fits"], multiple=True, metavar="FILE", help="The same, but only where it applies."),
    click.Option(["--build-command"], metavar="COMMAND", help="Build a project with this, not with pip wheel."),
    click.Option(["--python"], metavar="3.N", help="The Python to run on.  [default: one of the release's time]"),
    click.Option(["--with", "with_"], multiple=True, metavar="PACKAGE", help="Add scipy==1.5.4, or conda:NAME."),
    TARGETS,
    click.Option(["--interpreter"], metavar="PATH", help="Measure this Python as it is. Recorded as unpinned."),
    click.Option(["--image"], metavar="TAG", help="Measure this Docker image as it is. Recorded as unpinned."),
    click.Option(["--device"], metavar="DEVICE", help="cpu or gpu; gpu:0,1 trains on two.  [default: the variant's]"),
    click.Option(["--threads"], metavar="N[,N...]", help="Threads, on as many cores.  [default: all cores]"),
    click.Option(["--set"], multiple=True, metavar="NAME=VALUES", help="The values of a param or setting: batch=1,32."),
)

COMPILING_OPTIONS = ("flag", "patch", "patch_if_fits", "build_command")
BUILDING_OPTIONS = ("repo", "from_", "python", "with_", *COMPILING_OPTIONS)


@dataclass(frozen=True, kw_only=True)
class SetupOptions:
    repo: str | None = None
    from_: str | None = None
    flag: tuple[str, ...] = ()
    patch: tuple[str, ...] = ()
    patch_if_fits: tuple[str, ...] = ()
    build_command: str | None = None
    python: str | None = None
    with_: tuple[str, ...] = ()
    targets: str | None = None
    interpreter: str | None = None
    image: str | None = None
    device: str | None = None
    threads: str | None = None
    set: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for option in SETUP_OPTIONS:
            value = getattr(self, str(option.name))
            if any(text == "" for text in (value if isinstance(value, tuple) else [value])):
                raise UsageError(f"{option.opts[0]} is empty. Give it a value, or leave it out.")

    @property
    def wants_gpu(self) -> bool:
        return (self.device or "").strip().lower().startswith("gpu")

    def given(self, *names: str) -> list[str]:
        """Those of these options that have a value, as they are typed."""
        return [option.opts[0] for option in SETUP_OPTIONS if option.name in names and getattr(self, str(option.name))]

    @property
    def words(self) -> list[str]:
        values = {option.opts[0]: getattr(self, str(option.name)) for option in SETUP_OPTIONS}
        listed = {name: value if isinstance(value, tuple) else [value] for name, value in values.items()}
        return [word for name in listed for value in listed[name] if value is not None for word in (name, str(value))]

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """From the keywords of the Python API, where one value may stand for a list of one."""
        options = {option.name: option for option in SETUP_OPTIONS}
        values: dict[str, Any] = {}
        for name, value in keywords.items():
            name = f"{name}_" if f"{name}_" in options else name  # with and from are Python's own words
            if name not in options:
                raise UsageError(f"There is no option {name!r}. {nearest(name, map(str, options))}")
            if name == "threads" and isinstance(value, list | tuple):
                value = ",".join(map(str, value))
            if value is not None:
                given = [value] if options[name].multiple and isinstance(value, str | os.PathLike) else value
                values[name] = _converted(options[name], given)
        return cls(**values)

    def over(self, shared: "SetupOptions") -> Self:
        """These options, with the command's where they are silent. Of two repeats, the later counts."""
        if self.interpreter or self.image:
            shared = SetupOptions(targets=shared.targets, device=shared.device, threads=shared.threads, set=shared.set)
        merged: dict[str, Any] = {}
        for field in dataclasses.fields(self):
            own, other = getattr(self, field.name), getattr(shared, field.name)
            merged[field.name] = (*other, *own) if isinstance(own, tuple) else other if own is None else own
        return type(self)(**merged)


def _converted(option: click.Option, value: object) -> object:
    try:
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        return option.type_cast_value(click.Context(click.Command(None)), value)
    except click.BadParameter as error:
        raise UsageError(error.format_message()) from None
    except TypeError:
        raise UsageError(f"{option.name} cannot be {value!r}.") from None
