"""What a setup needs for the chosen work: a framework's adapter, and the packages that the work imports."""

import dataclasses

from pinbench.build.resolve import Resolved, with_own_adapter
from pinbench.build.targets import ANY_PACKAGE, PYPI, Target, target_that_publishes
from pinbench.system.errors import UsageError
from pinbench.workloads.built_in import BuiltIn
from pinbench.workloads.models import Engine, ModelWorkload
from pinbench.workloads.selection import Selection


def for_work(resolved: Resolved, selection: Selection) -> Resolved:
    setup, (requirements, tools) = resolved.setup, selection.packages
    if (selection.built_in or selection.models) and resolved.target == ANY_PACKAGE:
        resolved = with_own_adapter(resolved)
    if selection.built_in and resolved.target == ANY_PACKAGE:
        owner = target_that_publishes(str(resolved.variant), setup.options.targets)
        raise UsageError(
            f"{setup.build_name} runs no built-in suite. Name your own workload with -w FILE, -w ASV_FOLDER or "
            f"--command.{f' {owner.name}@VERSION runs the suites.' if owner else ''}"
        )
    if selection.built_in and setup.target == PYPI:
        requirements += tuple(resolved.target.file.requires)
    resolved = dataclasses.replace(
        resolved, workload_requirements=requirements, workload_tools=tools, workload_conda=()
    )
    return _for_models(resolved, selection)


def _for_models(resolved: Resolved, selection: Selection) -> Resolved:
    """A package that is no framework gets the one that runs the model, at the same version on every side."""
    engines = list(dict.fromkeys(model.engine for model in selection.models))
    usable = [engine for engine in engines if _runs_models(resolved.target, engine)]
    if not usable and len(selection.models) == len(selection.parts) > 0:
        raise UsageError(f"{resolved.setup.build_name} runs no {engines[0].noun}. The setup {engines[0].target} does.")
    for engine in usable:
        tools, conda = resolved.workload_tools, resolved.workload_conda
        if resolved.target == ANY_PACKAGE and engine.wheel and engine.wheel not in resolved.extras.pypi:
            is_from_conda = engine.conda and not resolved.setup.options.wants_gpu
            tools, conda = (tools, conda + engine.conda) if is_from_conda else ((*tools, engine.wheel), conda)
        requirements = (*resolved.workload_requirements, *engine.requirements, "numpy")
        resolved = dataclasses.replace(
            resolved, workload_requirements=requirements, workload_tools=tools, workload_conda=conda
        )
    return resolved


def has_adapter(target: Target, workload: BuiltIn) -> bool:
    if isinstance(workload, ModelWorkload):
        return _runs_models(target, workload.engine)
    return (target.adapter / f"{workload.kind}.py").exists()


def _runs_models(target: Target, engine: Engine) -> bool:
    return bool(engine.wheel) if target == ANY_PACKAGE else (target.adapter / f"{engine.kind}.py").exists()
