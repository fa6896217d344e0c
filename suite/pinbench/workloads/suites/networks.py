"""The suites of whole networks: inference, convnets and training."""

from collections.abc import Callable
from functools import partial

from pydantic import JsonValue

from pinbench.workloads.graphs.graph import Graph
from pinbench.workloads.graphs.workloads import ALL_PHASES, GraphWorkload, Training
from pinbench.workloads.networks import convnets, dlbench
from pinbench.workloads.networks.inception_bn import inception_bn
from pinbench.workloads.networks.inception_v3 import inception_v3
from pinbench.workloads.networks.plain import alexnet, vgg
from pinbench.workloads.networks.resnet import resnet
from pinbench.workloads.workload import Grid

NETWORKS: dict[str, Callable[[], Graph]] = {
    "alexnet": alexnet,
    "vgg-11": partial(vgg, (1, 1, 2, 2, 2)),
    "vgg-16": partial(vgg, (2, 2, 3, 3, 3)),
    "inception-bn": inception_bn,
    "inception-v3": inception_v3,
    "resnet-50": partial(resnet, (3, 4, 6, 3)),
    "resnet-152": partial(resnet, (3, 8, 36, 3)),
}


def _inference(name: str, batches: list[JsonValue]) -> GraphWorkload:
    return GraphWorkload(f"inference/{name}", NETWORKS[name], {"batch": batches}, {"batch": [1]})


def _convnet(name: str, make_graph: Callable[[], Graph], batch: int) -> GraphWorkload:
    defaults: Grid = {"batch": [batch], "phase": ALL_PHASES}
    return GraphWorkload(f"convnets/{name}", make_graph, defaults, {"batch": [2], "phase": ["forward", "backward"]})


QUICK = [_inference(name, [1, 4]) for name in ("alexnet", "resnet-50")]
INFERENCE = [_inference(name, [1, 2, 4, 8, 16, 32]) for name in NETWORKS]
CONVNETS = [
    _convnet("alexnet-owt", convnets.alexnet_owt, 128),
    _convnet("overfeat", convnets.overfeat, 128),
    _convnet("vgg-a", convnets.vgg_a, 64),
    _convnet("googlenet", convnets.googlenet, 128),
]
RESNET_50_STEP = Training("training/resnet-50", NETWORKS["resnet-50"], 32, 2)
TRAINING = [
    Training("training/fcn5", dlbench.fcn5, 1024, 64),
    Training("training/alexnet-cifar", dlbench.cifar_alexnet, 1024, 32),
    Training("training/resnet-56", dlbench.resnet_56, 128, 8),
    Training("training/lstm", dlbench.language_model, 128, 8, clip=5),
    RESNET_50_STEP,
]
