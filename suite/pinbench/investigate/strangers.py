"""What a result would have built or run that is not pinbench's own, for the user to read first."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pinbench.builds.targets import Target
from pinbench.measure.settings import tuning_variables
from pinbench.results.recipe import Pin, Recipe
from pinbench.results.run import CodeDefinition, Run
from pinbench.system import progress
from pinbench.system.errors import UsageError


@dataclass(frozen=True)
class Foreign:
    what: str
    text: str


def foreign_parts(run: Run, target: Target, repository: str | None) -> list[Foreign]:
    recipe = run.build.recipe
    assert recipe
    return [*_of_recipe(recipe, target, repository), *_variables(run, target), *_workloads(run)]


def ask_about(parts: Sequence[Foreign], is_agreed: bool) -> None:
    """Raises UsageError unless the user agrees to them."""
    if not parts:
        return
    progress.say("The result holds or names code that is not pinbench's own:")
    for part in parts:
        progress.say(f"\n{_visible(part.what)}")
        progress.say("\n".join(f"  | {_visible(line)}" for line in part.text.removesuffix("\n").split("\n")))
    if is_agreed:
        return
    if sys.stdin.isatty():
        print("\nBuild and run it? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() in ("y", "yes"):
            return
    raise UsageError("Nothing was built or run. Read the above, and add --yes if you trust it.")


def _visible(text: str) -> str:
    """A control character could hide code from its reader."""
    return "".join(each if each.isprintable() or each == "\t" else ascii(each)[1:-1] for each in text)


def _of_recipe(recipe: Recipe, target: Target, repository: str | None) -> Iterator[Foreign]:
    locks = [target.lock(name) for name in target.file.locks]
    own = {_file(pin) for lock in locks for pin in (*lock.conda, *lock.wheels)}
    own |= {_file(release.wheel) for release in (target.releases if locks else ()) if release.wheel}
    compilation = recipe.compilation
    pins = [*recipe.lock.conda, *recipe.lock.wheels]
    if compilation:
        pins += [*compilation.toolchain.conda, *compilation.toolchain.wheels, *compilation.tools]
        pins += [*compilation.downloads, *filter(None, [compilation.sdist])]
    elif recipe.wheel:
        pins.append(recipe.wheel)
    if others := sorted({pin.file for pin in pins if _file(pin) not in own}):
        yield Foreign("Packages from PyPI and conda-forge that pinbench's locks lack", "\n".join(others))
    if recipe.dockerfile != target.dockerfile:
        yield Foreign("Its Dockerfile", recipe.dockerfile)
    for lock in (recipe.lock, *([compilation.toolchain] if compilation else [])):
        if lock.links and all(lock.links != each.links for each in locks):
            yield Foreign("Symbolic links", "\n".join(map(" -> ".join, lock.links.items())))
    if not compilation:
        return
    if compilation.commit:
        yield Foreign("Source, with its submodules", f"commit {compilation.commit} of {repository or 'a repository'}")
    for patch in compilation.patches:
        yield Foreign(f"The patch {patch.name}", patch.text)
    if compilation.script and not (target.file.source and compilation.script == target.compile_script):
        yield Foreign("Its build script", compilation.script)
    if compilation.command:
        yield Foreign("Its build command", compilation.command)
    if compilation.flags:
        yield Foreign("Its build flags", "\n".join(map("=".join, compilation.flags.items())))


def _file(pin: Pin) -> tuple[str, str]:
    return pin.file, pin.sha256


def _variables(run: Run, target: Target) -> Iterator[Foreign]:
    """One that names a file can load code."""
    variables, file = run.settings.variables, target.file
    tuning = tuning_variables(variables, [*file.tuning, *file.thread_variables, "NVIDIA_TF32_OVERRIDE"])
    own = {*file.variables.items(), *(each for variant in file.variants.values() for each in variant.variables.items())}
    others = [
        f"{name}={value}"
        for name, value in variables.items()
        if (name, value) not in own and (name not in tuning or set(value) & set("/.=") or name.endswith("FLAGS"))
    ]
    if others:
        yield Foreign("Variables", "\n".join(others))


def _workloads(run: Run) -> Iterator[Foreign]:
    own = [definition for definition in run.definitions.values() if isinstance(definition, CodeDefinition)]
    for definition in (definition for definition in own if definition.kind == "command"):
        yield Foreign("A command", definition.entry)
    for key in dict.fromkeys(definition.sources for definition in own):
        for path, file in run.sources.get(key, {}).items():
            text = f"It is taken from the current folder, and has the SHA-256 {file.sha256}."
            yield Foreign(f"The workload's file {path}", text if file.text is None else file.text)
