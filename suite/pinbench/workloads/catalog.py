"""The built-in suites."""

import copy
import fnmatch
from collections.abc import Mapping, Sequence

from pinbench.system.errors import UsageError, nearest
from pinbench.workloads.built_in import BuiltIn
from pinbench.workloads.loading.workloads import DATA
from pinbench.workloads.own.snapshot import DataFiles
from pinbench.workloads.sparse.workloads import SPARSE, on_users_files
from pinbench.workloads.suites.layers import LAYERS, SEQUENCE
from pinbench.workloads.suites.networks import CONVNETS, INFERENCE, QUICK, TRAINING
from pinbench.workloads.suites.operators import OPERATORS

DEFAULT_SUITE = "quick"
_WORKLOADS: Mapping[str, Sequence[BuiltIn]] = {
    "quick": QUICK,
    "inference": INFERENCE,
    "convnets": CONVNETS,
    "layers": LAYERS,
    "training": TRAINING,
    "sequence": SEQUENCE,
    "sparse": SPARSE,
    "operators": OPERATORS,
    "data": DATA,
}
# So that six processes of each case end within three minutes on two slow cores.
_LEFT_OUT_OF_SMALL = {
    "inference": "vgg-11 inception-v3 resnet-152",
    "convnets": "overfeat vgg-a",
    "training": "resnet-50",
    "sequence": "gemm-2560x2560 gemm-3072x1024-t gemm-5124x2560-t gemm-5124x2048 gemm-35x2048 speech-conv-2 "
    "lstm-1024 lstm-1536 lstm-256 gru-2816",
    "operators": "average-pool global-average sigmoid tanh exp clip add slice concat upsample depthwise-conv dense",
}


def _in_its_suite(workload: BuiltIn) -> BuiltIn:
    suite, _, name = workload.name.partition("/")
    member = copy.copy(workload)
    member.small = None if name in _LEFT_OUT_OF_SMALL.get(suite, "").split() else workload.small
    return member


SUITES: Mapping[str, Sequence[BuiltIn]] = {name: list(map(_in_its_suite, suite)) for name, suite in _WORKLOADS.items()}


def built_in(pattern: str, data: DataFiles | None = None) -> Sequence[BuiltIn]:
    """The workloads of a suite, a `suite/name` or a glob."""
    wanted = pattern.lower().rstrip("/")
    if wanted == "sparse/libsvm" or (data and wanted in ("sparse", "sparse/*")):
        return on_users_files(data)
    if wanted in SUITES:
        return SUITES[wanted]
    by_name = {
        f"{suite}/{workload.name.partition('/')[2]}": workload
        for suite, workloads in _WORKLOADS.items()
        for workload in workloads
    }
    found = [by_name[name] for name in fnmatch.filter(by_name, wanted)]
    if not found:
        names = [*SUITES, *(workload.name for workload in by_name.values())]
        is_bare = "/" not in wanted and wanted[:3] not in {suite[:3] for suite in SUITES}
        typed = (
            next((name for name in names if name.endswith(f"/{wanted}")), f"inference/{wanted}") if is_bare else wanted
        )
        raise UsageError(f"There is no workload {pattern!r}. {nearest(typed, names)} `pinbench list` shows them all.")
    return found
