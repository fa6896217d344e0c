"""Building from the recipe inside a result. No lock of today's is read."""

import dataclasses
import datetime

from pinbench.builds.downloads import fetch
from pinbench.builds.layers import Stack
from pinbench.builds.lockfiles.unbuilt import part_of
from pinbench.builds.origins import EraSource, ProjectSource
from pinbench.builds.resolve import Resolved
from pinbench.builds.setup import Setup
from pinbench.builds.sources.commits import CommitTree
from pinbench.builds.sources.repository import open_repository
from pinbench.builds.sources.sdist import SdistTree
from pinbench.builds.sources.tree import Tree
from pinbench.builds.sources.working_tree import WorkingTree
from pinbench.builds.targets import Target
from pinbench.builds.wheels import NO_VERSION, inspect_wheel
from pinbench.results.recipe import BuiltDependency, Compilation, Recipe
from pinbench.runtimes.builder import Built, is_under_test
from pinbench.runtimes.compiled import compilation_order, compiled_wheel
from pinbench.runtimes.runtime import Runtime, check_platform
from pinbench.system.errors import BuildError, UsageError


def rebuild(runtime: Runtime, setup: Setup, target: Target, recipe: Recipe) -> Built:
    """`setup` says where the source is, with --repo."""
    check_platform()
    compilation = recipe.compilation
    resolved = Resolved(setup, target, recipe.variant, _source(setup, target, compilation) if compilation else None)
    if compilation:
        patches = [patch.model_copy(update={"applied": False}) for patch in compilation.patches]
        order = compilation.model_copy(update={"submodules": {}, "patches": patches, "system": runtime.system})
        compiled = compiled_wheel(runtime, resolved, order)
        recipe = recipe.model_copy(update={"wheel": compiled.wheel, "compilation": compiled.compilation})
    dependencies = [_dependency(runtime, resolved, each) for each in recipe.built_dependencies]
    recipe = recipe.model_copy(update={"built_dependencies": dependencies})
    if not recipe.wheel:
        return Built(resolved, runtime.install(Stack.of(recipe)), recipe, target.name, frozenset({target.module}))
    facts = inspect_wheel(fetch([recipe.wheel])[0])
    parts = map(inspect_wheel, fetch([each.wheel for each in dependencies if each.path]))
    modules = frozenset(name for each in (facts, *parts) for name in each.modules if is_under_test(name))
    package = None if facts.version == NO_VERSION else facts.name
    return Built(resolved, runtime.install(Stack.of(recipe)), recipe, package, modules)


def _dependency(runtime: Runtime, resolved: Resolved, dependency: BuiltDependency) -> BuiltDependency:
    project = resolved.origin
    if not (isinstance(project, ProjectSource) and (dependency.sdist or dependency.path)):
        raise UsageError("The result's recipe is none that pinbench writes. Do not trust it.")
    if dependency.sdist:
        source = ProjectSource(SdistTree(dependency.sdist, datetime.date.min), {}, [], None)
    else:
        patches = [patch.model_copy(update={"applied": False}) for patch in project.patches]
        source = part_of(dataclasses.replace(project, patches=patches), str(dependency.path))
    own = dataclasses.replace(resolved, origin=source)
    order = compilation_order(own, dependency.toolchain, dependency.tools, runtime.system)
    return dependency.model_copy(update={"wheel": compiled_wheel(runtime, own, order).wheel})


def _source(setup: Setup, target: Target, compilation: Compilation) -> EraSource | ProjectSource:
    tree, flags, patches = _tree(setup, compilation), compilation.flags, compilation.patches
    if not compilation.era:
        return ProjectSource(tree, flags, patches, compilation.command)
    for era in target.file.source.eras if target.file.source else ():
        if era.name == compilation.era and compilation.variant in era.variants:
            return EraSource(tree, flags, patches, era)
    raise BuildError(f"This pinbench has no era {compilation.era} with the variant {compilation.variant}. Upgrade it.")


def _tree(setup: Setup, compilation: Compilation) -> Tree:
    if compilation.sdist:
        return SdistTree(compilation.sdist, datetime.date.min)
    if not (setup.options.repo and compilation.commit):
        raise UsageError("The result does not say where its source is. Give a clone with --repo.")
    try:
        repository = open_repository(setup.options.repo)
        tree = CommitTree(repository, repository.resolve(compilation.commit))
    except (UsageError, BuildError) as error:
        raise type(error)(f"{error}\nGive a clone that has commit {compilation.commit} with --repo.") from None
    if not compilation.diff_sha256:
        return tree
    working = WorkingTree(repository) if repository.has_working_tree else None
    if not (working and (working.commit, working.diff_sha256) == (tree.commit, compilation.diff_sha256)):
        raise UsageError(
            "It was built from uncommitted changes, and a result holds only their hash. "
            "Give that very working tree with --repo, or ask for a result of a commit."
        )
    return working
