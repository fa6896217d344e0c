"""Checking that the software measured is the software asked for."""

from pinbench.builds.releases import as_version, names
from pinbench.builds.targets import ANY_PACKAGE
from pinbench.measure.connection import Message
from pinbench.results.build import Library
from pinbench.results.run import Settings
from pinbench.runtimes.builder import Built
from pinbench.system.errors import BuildError


def check_identity(built: Built, identity: Message) -> None:
    """`identity` is what a worker says that it imported."""
    recipe, setup = built.recipe, built.resolved.setup
    version, commit = identity["version"], identity["commit"]
    if recipe:
        wanted, found = as_version(recipe.version), as_version(version)
        # __version__ drops a release's .postN or bN.
        matches = wanted is None or (found is not None and found.release == wanted.release)
        # Just any package does not know its commit. check_origin makes sure that it is the one that was built.
        matches &= recipe.commit in (None, commit) or built.resolved.target == ANY_PACKAGE
    else:
        matches = setup.ref is None or names(setup.ref, version, commit)
    if not matches:
        raise BuildError(
            f"{setup.build_name} was asked for, but the worker imported {built.package or setup.target} {version} "
            f"(commit {commit or 'not recorded'}). Nothing was measured. "
            + ("Check the setup's variables." if recipe else "Leave out the ref to measure what is there.")
        )


def check_origin(built: Built, libraries: list[Library], shadowed: list[str]) -> None:
    foreign = [str(library.file) for library in libraries if library.role == "framework" and library.system]
    if built.recipe and (foreign or shadowed):
        raise BuildError(
            f"{built.resolved.setup.build_name} loaded {[*foreign, *shadowed][0]} from outside its pinned build. "
            "Remove what points there, such as MXNET_LIBRARY_PATH, PYTHONPATH or a change to sys.path."
        )


def check_variant(built: Built, libraries: list[Library], settings: Settings) -> None:
    resolved, variant = built.resolved, built.resolved.declared_variant
    if not variant or any(settings.variables.get(switch) == "0" for switch in variant.switches):
        return
    if variant.devices[0] == "gpu" and not settings.is_gpu:
        return  # some load their GPU's libraries only to use them
    bystanders = {"numpy", "scipy"} - {resolved.target.module}
    loaded = {library.name for library in libraries if library.package not in bystanders}
    problems = [f"did not load {library}" for library in variant.loads if library not in loaded]
    problems += [f"loaded {library}" for library in variant.lacks if library in loaded]
    if problems:
        raise BuildError(
            f"{resolved.setup.build_name} is not the {resolved.variant} variant: it {' and '.join(problems)}. "
            "Nothing was measured. Check the variant and the setup's variables."
        )
