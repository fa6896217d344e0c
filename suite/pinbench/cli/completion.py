"""What Tab offers for each argument and option. It needs no network, and imports only what the word calls for."""

import contextlib
import glob
import os
from collections.abc import Callable, Iterable
from functools import partial

import click
from click.shell_completion import CompletionItem

from pinbench.request.measures import MEASURES
from pinbench.request.setup import ENV
from pinbench.request.values import VARIABLE
from pinbench.system.errors import PinbenchError
from pinbench.system.processes import capture

# The modules that define these two take a second to import. A test keeps them the same.
SUITES = (
    "quick",
    "inference",
    "convnets",
    "layers",
    "training",
    "sequence",
    "transformers",
    "sparse",
    "operators",
    "data",
)
RUNTIMES = ("auto", "docker", "podman", "apptainer", "local")

VERDICTS = ("slower", "faster", "larger", "smaller", "same", "undecided", "none")

Items = list[CompletionItem]
Completer = Callable[[click.Context, str], Items]


def complete(context: click.Context, param: click.Parameter, typed: str) -> Items:
    name = param.opts[-1] if isinstance(param, click.Option) else str(param.name)
    completer = _COMPLETERS.get(f"{context.command.name} {name}") or _COMPLETERS.get(name)
    with contextlib.suppress(PinbenchError, OSError):  # the command will say so, and Tab must stay silent
        return completer(context, typed) if completer else param.type.shell_complete(context, param, typed)
    return []


def paths_from(typed: str) -> list[str]:
    """Each folder with its slash."""
    folder, start = os.path.split(typed)
    root = os.path.expanduser(folder) or "."
    names = sorted(glob.glob(f"{glob.escape(start)}*", root_dir=root))
    return [os.path.join(folder, name) + "/" * os.path.isdir(os.path.join(root, name)) for name in names]


def _starting(typed: str, words: Iterable[str], lead: str = "") -> Items:
    return [CompletionItem(lead + word) for word in dict.fromkeys(words) if (lead + word).startswith(typed)]


def _one_of(words: Iterable[str], _: click.Context, typed: str) -> Items:
    return _starting(typed, words)


def _several_of(words: Iterable[str], _: click.Context, typed: str) -> Items:
    *chosen, last = typed.split(",")
    return _starting(typed, (word for word in words if word not in chosen), typed.removesuffix(last))


def _files(_: click.Context, typed: str) -> Items:
    return [CompletionItem(typed, type="file")]


def _folders(_: click.Context, typed: str) -> Items:
    return [CompletionItem(typed, type="dir")]


def _built_in(_: click.Context, typed: str) -> Items:
    suite, slash, _name = typed.partition("/")
    if not (slash and suite in SUITES):
        return _starting(typed, SUITES)

    from pinbench.workloads.catalog import built_in

    return _starting(typed, (each.name.partition("/")[2] for each in built_in(suite)), f"{suite}/")


def _workloads(context: click.Context, typed: str) -> Items:
    return _built_in(context, typed) + _files(context, typed)


def _given(context: click.Context, key: str) -> str | None:
    return value if isinstance(value := context.params.get(key), str) else None


def _git_refs(context: click.Context) -> list[str]:
    """Of a local repository alone."""
    refs = ["for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/tags", "refs/remotes"]
    listed = capture(["git", "-C", os.path.expanduser(_given(context, "repo") or "."), *refs]).stdout.split()
    return ["HEAD", *listed] if listed else []


def _refs(context: click.Context, typed: str) -> Items:
    return _starting(typed, _git_refs(context))


def _targets(context: click.Context, typed: str) -> Items:
    from pinbench.build.targets import all_targets

    return _starting(typed, all_targets(_given(context, "targets")))


def _setups(context: click.Context, typed: str) -> Items:
    from pinbench.build.targets import PROJECT, PYPI, all_targets

    *variables, word = typed.split(" ")
    if typed.startswith(f"{ENV}:"):
        return _starting(typed, paths_from(typed.removeprefix(f"{ENV}:")), f"{ENV}:")
    if not all(map(VARIABLE.fullmatch, variables)):
        return []
    lead, targets = typed.removesuffix(word), all_targets(_given(context, "targets"))
    build, at, ref = word.partition("@")
    name, colon, variant = build.partition(":")
    target = targets.get(name)
    if at:
        releases = [each.version for each in target.releases if variant in ("", each.variant)] if target else []
        refs = _git_refs(context) if name == PROJECT or _given(context, "repo") else []
        return _starting(typed, [*releases, *refs], typed.removesuffix(ref.rpartition("..")[2]))
    if colon:
        return _starting(typed, target.file.variants if target else (), f"{lead}{name}:")
    return _starting(typed, [*targets, PROJECT, f"{PYPI}:", f"{ENV}:"], lead)


def _setups_or_results(context: click.Context, typed: str) -> Items:
    return _setups(context, typed) + ([] if {":", "@"} & set(typed) else _files(context, typed))


_COMPLETERS: dict[str, Completer] = {
    **dict.fromkeys(("setups", "setup", "old", "new", "--setup"), _setups),
    **dict.fromkeys(("a", "b"), _setups_or_results),
    **dict.fromkeys(("file", "files", "result", "command", "--output", "--plan", "--data", "--embed"), _files),
    **dict.fromkeys(("--patch", "--patch-if-fits", "--interpreter"), _files),
    **dict.fromkeys(("--repo", "--targets", "--index", "--package"), _folders),
    "--workload": _workloads,
    "import --workload": _built_in,
    "suites": _built_in,
    "names": _targets,
    "--skip": _refs,
    "--commit": _refs,
    "--runtime": partial(_one_of, RUNTIMES),
    "--device": partial(_one_of, ("cpu", "gpu")),
    "--on": partial(_one_of, ("here", "slurm")),
    "--metric-unit": partial(_one_of, ("s", "ms", "us", "ns", "/s")),
    "--measure": partial(_several_of, MEASURES),
    "--fail-on": partial(_several_of, VERDICTS),
}
