"""The pages of docs/reference/ that are generated from the code. `nox -s reference` writes them."""

import inspect
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import click
from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from pinbench.build.targets import Modes, Target, TargetFile, Variant, all_targets
from pinbench.cli.commands import pinbench
from pinbench.cluster.plan_file import PlanFile
from pinbench.request.values import Grid, format_value
from pinbench.results.store import MODELS
from pinbench.system.files import write_atomically
from pinbench.workloads import expand
from pinbench.workloads.built_in import BuiltIn
from pinbench.workloads.catalog import DEFAULT_SUITE, SUITES
from pinbench.workloads.graphs.workloads import GraphWorkload, OperatorWorkload

FOLDER = Path(__file__).resolve().parents[2] / "docs" / "reference"

_NOTICE = "<!-- `nox -s reference` writes this page from the code. Edit the code, not the page. -->"
_TYPE_NAMES = {"str": "text", "int": "integer", "float": "number", "bool": "boolean", "NoneType": "null"}


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Without the columns that are empty. With no rows, it is empty."""
    body = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    used = [at for at in range(len(headers)) if any(row[at] for row in body)]
    lines = [headers, ["---"] * len(headers), *body] if body else []
    return "\n".join(f"| {' | '.join(line[at] for at in used)} |" for line in lines)


def _code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _prose(text: str | None) -> str:
    """Help and docstrings are plain text, so Markdown must not act on them outside their backticks."""
    parts = inspect.cleandoc(text or "").replace("\b\n", "").split("`")
    return "`".join(part if at % 2 else re.sub(r"([*<])", r"\\\1", part) for at, part in enumerate(parts))


def _commands() -> Iterator[str]:
    yield "# Commands"
    yield "This is what `pinbench COMMAND --help` prints. [Setups](../concepts/setups.md) explains how to name a build."
    yield _table(
        ["command", "does"],
        ([f"[`{name}`](#pinbench-{name})", _prose(each.help)] for name, each in pinbench.commands.items()),
    )
    yield from _command(click.Context(pinbench, info_name="pinbench", **pinbench.context_settings))


def _command(context: click.Context) -> Iterator[str]:
    command = context.command
    yield f"## `{context.command_path}`"
    yield f"```text\n{' '.join([context.command_path, *command.collect_usage_pieces(context)])}\n```"
    yield _prose(command.help)
    records = (each.get_help_record(context) for each in command.params if isinstance(each, click.Option))
    yield _table(["option", "means"], ([f"`{usage}`", _prose(text)] for usage, text in filter(None, records)))
    if command.epilog:
        yield "```text\n" + command.epilog.replace("\b\n", "") + "\n```"
    if isinstance(command, click.Group):
        for name, each in command.commands.items():
            if not each.hidden:
                yield from _command(click.Context(each, parent=context, info_name=name))


def _models(roots: Iterable[type[BaseModel]], level: str) -> Iterator[str]:
    """Each root, and then every model that those hold, once."""
    queue = list(roots)
    for model in queue:
        yield f"{level} {model.__name__}"
        yield _prose(model.__doc__)
        rows = [
            [f"`{field.alias or name}`", _type(field.annotation, queue), _default(field), _prose(field.description)]
            for name, field in model.model_fields.items()
        ]
        yield _table(["field", "type", "default", "holds"], rows)


def _type(annotation: Any, known: list[type[BaseModel]]) -> str:
    """In words. A model that it names is added to `known`."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _type(arguments[0], known)
    if origin is Literal:
        return " or ".join(f"`{value}`" for value in arguments)
    parts = [_type(each, known) for each in arguments if each is not Ellipsis]
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(parts))
    if origin is tuple and Ellipsis not in arguments:
        return f"({', '.join(parts)})"
    if origin:
        item = f"({parts[-1]})" if " or " in parts[-1] else parts[-1]
        keys = "" if parts[0] == "text" else f"{parts[0]} to "
        return f"table of {keys}{item}" if origin is dict else f"list of {item}"
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        if annotation not in known:
            known.append(annotation)
        return f"[{annotation.__name__}](#{annotation.__name__.lower()})"
    name = str((annotation or NoneType).__name__)
    return "any JSON" if name == "JsonValue" else _TYPE_NAMES.get(name, name)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    is_empty = field.default_factory or field.default in (None, [], {})
    return "" if is_empty else f"`{json.dumps(to_jsonable_python(field.default))}`"


def _results() -> Iterator[str]:
    yield "# The fields of a result"
    yield (
        "A result is one JSON document, whose `kind` says which of these it is. [Using results](using-results.md) "
        "says where it is written, and how to read it. [`schemas/`](../../schemas) has the JSON Schemas."
    )
    yield _table(["`kind`", "type"], ([f"`{kind}`", _type(model, [])] for kind, model in MODELS.items()))
    yield from _models(MODELS.values(), "##")


def _plan() -> Iterator[str]:
    yield "# The keys of a plan"
    yield (
        "[Plans, CI and clusters](ci-and-clusters.md#a-plan) has an example, and says how a plan is run. "
        "Where a key takes a list, one value may stand for a list of one."
    )
    yield from _models([PlanFile], "##")


def _targets() -> Iterator[str]:
    yield "# Targets"
    yield (
        "These are the builds for x86-64. `pinbench list` also shows every release that has no lock. "
        "[Frameworks](frameworks.md) says how each target is run, and what its settings mean. "
        "Variants are in order of preference: the first that has a release is that release's default."
    )
    for target in all_targets().values():
        yield from _target(target)
    yield "## The keys of `target.toml`"
    yield "[Adding a framework](adding-a-framework.md) has an example."
    yield from _models([TargetFile], "###")


def _target(target: Target) -> Iterator[str]:
    file = target.file
    yield f"## `{target.name}`"
    yield _table(
        ["variant", "devices", "locked releases", "other releases", "settings"],
        (
            [f"`{name}`", ", ".join(each.devices), _locked(target, name), _unlocked(each), _modes(each.modes)]
            for name, each in file.variants.items()
        ),
    )
    facts = {
        "Settings, with the default first": _modes(file.modes),
        "Settings on a GPU": _modes(file.gpu_modes),
        "Variables that get `--threads`": _code(file.thread_variables),
        "Variables that are taken from your shell": _code(file.tuning),
        "Packages that its adapter also runs, as `pypi:NAME`": _code(file.packages),
    }
    yield "\n".join(f"- {label}: {text}" for label, text in facts.items() if text)


def _locked(target: Target, variant: str) -> str:
    return ", ".join(each.version for each in target.releases if each.variant == variant)


def _unlocked(variant: Variant) -> str:
    stretches = groupby(variant.unlocked, lambda each: each.package)
    starts = ((package, next(same).since) for package, same in stretches)
    return ", ".join(f"`{package}`" + f" from {since}" * (since != "0") for package, since in starts)


def _modes(modes: Modes) -> str:
    return _code(f"{name}={','.join(values)}" for name, values in modes.items())


def _suites() -> Iterator[str]:
    yield "# Suites"
    yield (
        f"These are the built-in workloads, with the default values of their params. The default suite is "
        f"`{DEFAULT_SUITE}`. [What the suites measure](built-in-work.md) describes the work and each param."
    )
    yield (
        "A workload whose small size is *only by name* is left out of its suite under `--set size=small`. "
        "Parameters leave out batch normalisation's running statistics. Multiply-adds are for one sample, "
        "and count convolutions and matrix products."
    )
    for name, workloads in SUITES.items():
        yield f"## `{name}`"
        full, small = (len(expand(workloads, {"size": [size]})) for size in ("full", "small"))
        yield f"It has {full} cases, or {small} with `--set size=small`."
        headers = ["workload", "params", "small size", "optional params", "parameters", "multiply-adds"]
        yield _table(headers, map(_workload, workloads))


def _workload(workload: BuiltIn) -> list[str]:
    defaults, small = workload.defaults, workload.small
    changes = {name: values for name, values in (small or {}).items() if values != defaults[name]}
    sizes = ["", ""]
    if isinstance(workload, GraphWorkload) and not isinstance(workload, OperatorWorkload):
        sizes = [f"{workload.graph.parameters:,}", f"{workload.graph.macs:,}"]
    small_size = _grid(changes) or ("the same" if small else "only by name")
    return [f"`{workload.name}`", _grid(defaults), small_size, _code(workload.optional), *sizes]


def _grid(grid: Grid) -> str:
    return _code(f"{name}={','.join(map(format_value, values))}" for name, values in grid.items())


PAGES: dict[str, Callable[[], Iterator[str]]] = {
    "commands.md": _commands,
    "plan.md": _plan,
    "results.md": _results,
    "suites.md": _suites,
    "targets.md": _targets,
}


def page_text(name: str) -> str:
    return "\n\n".join(filter(None, [_NOTICE, *PAGES[name]()])) + "\n"


if __name__ == "__main__":
    for page in PAGES:
        write_atomically(FOLDER / page, page_text(page))
