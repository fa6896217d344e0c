"""Whether a setup can have its GPUs. It is asked before anything large is downloaded."""

from collections.abc import Sequence

from pinbench.builds.resolve import Resolved
from pinbench.builds.targets import Release
from pinbench.measure.gpus import chosen_gpus, describe_gpus
from pinbench.results.run import Settings
from pinbench.runtimes.runtime import Runtime
from pinbench.system.errors import UsageError


def check_gpus(resolved: Resolved, settings: Settings, runtime: Runtime) -> None:
    if not (uuids := chosen_gpus(settings)):
        return
    origin = resolved.origin
    code = resolved.target.file.locks[origin.lock].gpu_code if isinstance(origin, Release) else []
    for gpu in describe_gpus(uuids):
        if code and gpu.compute_capability and not _runs_on(code, gpu.compute_capability):
            raise UsageError(
                f"The {resolved.setup.build_name} wheel holds no code for the {gpu.model}, whose compute capability "
                f"is {gpu.compute_capability}: its code ends with the cards of {code[-1].partition('.')[0]}.x. "
                + ("--from source compiles it for this card." if resolved.target.file.source else "Use a newer one.")
            )
    runtime.check_passthrough(resolved, uuids)


def _runs_on(code: Sequence[str], capability: str) -> bool:
    """Code runs on the later cards of its own generation."""
    generation = capability.partition(".")[0]
    return any(each.partition(".")[0] == generation and each <= capability for each in code)
