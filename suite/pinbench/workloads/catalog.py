"""The built-in suites, with their default and their small sizes."""

import copy
import fnmatch
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from pydantic import JsonValue

from pinbench.request.values import Grid
from pinbench.system.errors import UsageError, nearest
from pinbench.workloads.built_in import BuiltIn
from pinbench.workloads.graphs import Graph, Layer, networks, transformers
from pinbench.workloads.graphs.transformers import Decoder, Transformer
from pinbench.workloads.graphs.workloads import ALL_PHASES, GraphWorkload, OperatorWorkload, Training
from pinbench.workloads.loading import Loading
from pinbench.workloads.sparse import Generated, StandIn, on_users_files
from pinbench.workloads.user.snapshot import DataFiles

NETWORKS: dict[str, Callable[[], Graph]] = {
    "alexnet": networks.alexnet,
    "vgg-11": partial(networks.vgg, (1, 1, 2, 2, 2)),
    "vgg-16": partial(networks.vgg, (2, 2, 3, 3, 3)),
    "inception-bn": networks.inception_bn,
    "inception-v3": networks.inception_v3,
    "resnet-50": partial(networks.resnet, (3, 4, 6, 3)),
    "resnet-152": partial(networks.resnet, (3, 8, 36, 3)),
}

_INFERENCE_ONLY: list[JsonValue] = ["inference"]

SPARSE = [
    Generated("csr-dense", "csr × dense", {"distribution": ["uniform"], "density": [0.001, 0.05, 1.0]}),
    Generated("csrt-dense", "csrᵀ × dense", {"distribution": ["uniform"], "density": [0.01], "storage": ["sparse"]}),
    Generated(
        "csr-row-sparse", "csr × row_sparse", {"distribution": ["power-law"], "density": [0.01], "storage": ["sparse"]}
    ),
    StandIn("avazu-app", 1_000_000, 15, batch=128, outputs=500),
    StandIn("kdda", 20_216_830, 37, batch=64, outputs=32),
]

DEFAULT_SUITE = "quick"
# So that six processes of each case end within three minutes on two slow cores.
_LEFT_OUT_OF_SMALL = {
    "inference": "vgg-11 inception-v3 resnet-152",
    "convnets": "overfeat vgg-a",
    "training": "resnet-50",
    "sequence": "gemm-2560x2560 gemm-3072x1024-t gemm-5124x2560-t gemm-5124x2048 gemm-35x2048 speech-conv-2 "
    "lstm-1024 lstm-1536 lstm-256 gru-2816",
    "operators": "average-pool global-average sigmoid tanh exp clip add slice concat upsample depthwise-conv dense",
}


def _inference(name: str, batches: list[JsonValue]) -> GraphWorkload:
    return GraphWorkload(f"inference/{name}", NETWORKS[name], {"batch": batches}, {"batch": [1]})


def _convnet(name: str, make_graph: Callable[[], Graph], batch: int) -> GraphWorkload:
    defaults: Grid = {"batch": [batch], "phase": ALL_PHASES}
    return GraphWorkload(f"convnets/{name}", make_graph, defaults, {"batch": [2], "phase": ["forward", "backward"]})


CONVNETS = [
    _convnet("alexnet-owt", networks.alexnet_owt, 128),
    _convnet("overfeat", networks.overfeat, 128),
    _convnet("vgg-a", networks.vgg_a, 64),
    _convnet("googlenet", networks.googlenet, 128),
]
RESNET_50_STEP = Training("training/resnet-50", NETWORKS["resnet-50"], 32, 2)
TRAINING = [
    Training("training/fcn5", networks.fcn5, 1024, 64),
    Training("training/alexnet-cifar", networks.cifar_alexnet, 1024, 32),
    Training("training/resnet-56", networks.resnet_56, 128, 8),
    Training("training/lstm", networks.language_model, 128, 8, clip=5),
    RESNET_50_STEP,
]


def _layer(name: str, make_graph: Callable[[], Graph]) -> GraphWorkload:
    defaults: Grid = {"batch": [128], "phase": ["forward", "backward"]}
    return GraphWorkload(
        f"layers/{name}", make_graph, defaults, {"batch": [2], "phase": ["total"]}, input_gradient=True
    )


def _sequence(
    name: str, make_graph: Callable[[], Graph], batch: int, phases: list[JsonValue], small_batch: int = 2
) -> GraphWorkload:
    small: Grid = {"batch": [small_batch], "phase": phases[-1:]}
    return GraphWorkload(
        f"sequence/{name}", make_graph, {"batch": [batch], "phase": phases}, small, input_gradient=True
    )


def _gemm(m: int, n: int, k: int, transposed: bool = False) -> GraphWorkload:
    name = f"gemm-{m}x{k}{'-t' * transposed}"
    return _sequence(name, partial(networks.gemm, m, k, transposed), n, _INFERENCE_ONLY, min(n, 128))


LAYERS = [
    _layer("l1", partial(networks.convolution, (3, 128, 128), 96, 11)),
    _layer("l2", partial(networks.convolution, (64, 64, 64), 128, 9)),
    _layer("l3", partial(networks.convolution, (128, 32, 32), 128, 9)),
    _layer("l4", partial(networks.convolution, (128, 16, 16), 128, 7)),
    _layer("l5", partial(networks.convolution, (384, 13, 13), 384, 3)),
    _layer("batch-norm", partial(networks.batch_norm, (64, 56, 56))),
]
SEQUENCE = [
    _gemm(1760, 128, 1760),
    _gemm(2560, 64, 2560),
    _gemm(3072, 128, 1024, transposed=True),
    _gemm(5124, 9124, 2560, transposed=True),
    _gemm(5124, 700, 2048),
    _gemm(35, 700, 2048),
    _sequence(
        "speech-conv-1", partial(networks.convolution, (1, 161, 700), 32, (5, 20), 2, bias=False), 32, ALL_PHASES
    ),
    _sequence(
        "speech-conv-2", partial(networks.convolution, (32, 79, 341), 32, (5, 10), 2, bias=False), 4, _INFERENCE_ONLY
    ),
    _sequence("rnn-1760", partial(networks.recurrent, "relu", 1760, 50), 16, ALL_PHASES),
    _sequence("lstm-1024", partial(networks.recurrent, "lstm", 1024, 25), 128, ALL_PHASES),
    _sequence("lstm-512", partial(networks.recurrent, "lstm", 512, 25), 16, ALL_PHASES),
    _sequence("lstm-1536", partial(networks.recurrent, "lstm", 1536, 50), 4, _INFERENCE_ONLY),
    _sequence("lstm-256", partial(networks.recurrent, "lstm", 256, 150), 4, _INFERENCE_ONLY),
    _sequence("gru-2816", partial(networks.recurrent, "gru", 2816, 1500), 32, ALL_PHASES),
    _sequence("gru-512", partial(networks.recurrent, "gru", 512, 25), 16, ALL_PHASES),
    _sequence("transformer", networks.encoder_block, 16, ALL_PHASES),
    _sequence("video-conv", partial(networks.convolution, (64, 8, 28, 28), 128, 3, pad=1), 8, ALL_PHASES),
]
_SHALLOW: Grid = {"batch": [1], "layers": [2]}
TRANSFORMERS = [
    Transformer(
        "transformers/attention", transformers.attention, {"batch": [1], "tokens": [128, 512, 2048]}, {"tokens": [128]}
    ),
    Transformer(
        "transformers/bert-base", transformers.bert, {"batch": [1, 8], "tokens": [128], "layers": [12]}, _SHALLOW
    ),
    Transformer("transformers/vit-base", transformers.vit, {"batch": [1, 8], "layers": [12]}, _SHALLOW),
    Decoder("transformers/decoder", transformers.decoder, {"batch": [1], "tokens": [128], "layers": [12]}, _SHALLOW),
]


_IMAGE_SHAPES = ((1, 32, 56, 56), (32, 64, 56, 56), (32, 512, 7, 7))
_ROW_SHAPES = ((64, 1024), (1, 1024), (4096, 4096))
_BUFFER_SHAPES = ((1, 32, 64, 256), (8, 64, 56, 56))
_SLICES = 8


def _blocked(net: Graph, x: Layer) -> Layer:
    """The cheapest layer whose output MKL-DNN keeps in its blocked layout."""
    return net.conv(x, x.shape[0], 1, bias=False)


def _blocked_slices(net: Graph, x: Layer) -> None:
    """Narrow ones, as from a circular buffer. They are joined so that all are checked."""
    blocked, width = _blocked(net, x), x.shape[-1] // (4 * _SLICES)
    net.concat(*(net.slice(blocked, part * width, (part + 1) * width) for part in range(_SLICES)))


_ON_IMAGES: dict[str, Callable[[Graph, Layer], object]] = {
    "blocked-conv": lambda net, x: net.conv(_blocked(net, x), x.shape[0], 3, pad=1),
    "blocked-concat": lambda net, x: net.concat(*[_blocked(net, x)] * 4),
    "depthwise-conv": lambda net, x: net.conv(x, x.shape[0], 3, pad=1, groups=x.shape[0]),
    "max-pool": lambda net, x: net.pool(x, "max", 3, 2, 1),
    "average-pool": lambda net, x: net.pool(x, "average", 3, 2, 1),
    "global-average": Graph.global_average,
    "batch-norm": lambda net, x: net.batch_norm(x, 2e-5),
    "relu": Graph.relu,
    "sigmoid": lambda net, x: net.elementwise(x, "sigmoid"),
    "tanh": lambda net, x: net.elementwise(x, "tanh"),
    "exp": lambda net, x: net.elementwise(x, "exp"),
    "clip": lambda net, x: net.clip(x, -0.5, 0.5),
    "add": lambda net, x: net.add(x, net.second_input(*x.shape)),
    "broadcast-multiply": lambda net, x: net.multiply(x, net.second_input(x.shape[0], 1, 1)),
    "sum": Graph.total,
    "transpose": Graph.channels_last,
    "slice": lambda net, x: net.slice(x, 0, x.shape[-1] // 2),
    "concat": lambda net, x: net.concat(x, net.second_input(*x.shape)),
    "upsample": Graph.upsample,
}
_ON_ROWS: dict[str, Callable[[Graph, Layer], object]] = {
    "dense": lambda net, x: net.dense(x, x.shape[0]),
    "softmax": Graph.softmax,
    "layer-norm": Graph.layer_norm,
}
OPERATORS = [
    OperatorWorkload("operators/blocked-slice", _blocked_slices, _BUFFER_SHAPES),
    *(OperatorWorkload(f"operators/{name}", add_layers, _IMAGE_SHAPES) for name, add_layers in _ON_IMAGES.items()),
    *(OperatorWorkload(f"operators/{name}", add_layers, _ROW_SHAPES) for name, add_layers in _ON_ROWS.items()),
]


DATA = [
    Loading(
        "data/loader",
        {"batch": [32], "epoch_size": [1000], "workers": [1, 2, 4]},
        {"epoch_size": [100], "workers": [1, 2]},
    ),
    Loading(
        "data/feeding",
        {"batch": [32], "epoch_size": [96], "workers": [2]},
        {"batch": [2], "epoch_size": [2], "workers": [1]},
        RESNET_50_STEP,
    ),
]
_WORKLOADS: Mapping[str, Sequence[BuiltIn]] = {
    "quick": [_inference(name, [1, 4]) for name in ("alexnet", "resnet-50")],
    "inference": [_inference(name, [1, 2, 4, 8, 16, 32]) for name in NETWORKS],
    "convnets": CONVNETS,
    "layers": LAYERS,
    "training": TRAINING,
    "sequence": SEQUENCE,
    "transformers": TRANSFORMERS,
    "sparse": SPARSE,
    "operators": OPERATORS,
    "data": DATA,
}


def _in_its_suite(workload: BuiltIn) -> BuiltIn:
    """A small suite leaves some workloads out, which are still small when they are chosen by name."""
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
