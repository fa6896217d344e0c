"""The suites of single layers: those of convnet-benchmarks, and DeepBench's for speech and language."""

from collections.abc import Callable
from functools import partial

from pydantic import JsonValue

from pinbench.workloads.graphs.graph import Graph
from pinbench.workloads.graphs.workloads import ALL_PHASES, GraphWorkload
from pinbench.workloads.networks import single
from pinbench.workloads.workload import Grid

_INFERENCE: list[JsonValue] = ["inference"]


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
    return _sequence(name, partial(single.gemm, m, k, transposed), n, _INFERENCE, min(n, 128))


LAYERS = [
    _layer("l1", partial(single.convolution, (3, 128, 128), 96, 11)),
    _layer("l2", partial(single.convolution, (64, 64, 64), 128, 9)),
    _layer("l3", partial(single.convolution, (128, 32, 32), 128, 9)),
    _layer("l4", partial(single.convolution, (128, 16, 16), 128, 7)),
    _layer("l5", partial(single.convolution, (384, 13, 13), 384, 3)),
    _layer("batch-norm", partial(single.batch_norm, (64, 56, 56))),
]
SEQUENCE = [
    _gemm(1760, 128, 1760),
    _gemm(2560, 64, 2560),
    _gemm(3072, 128, 1024, transposed=True),
    _gemm(5124, 9124, 2560, transposed=True),
    _gemm(5124, 700, 2048),
    _gemm(35, 700, 2048),
    _sequence("speech-conv-1", partial(single.convolution, (1, 161, 700), 32, (5, 20), 2, bias=False), 32, ALL_PHASES),
    _sequence("speech-conv-2", partial(single.convolution, (32, 79, 341), 32, (5, 10), 2, bias=False), 4, _INFERENCE),
    _sequence("rnn-1760", partial(single.recurrent, "relu", 1760, 50), 16, ALL_PHASES),
    _sequence("lstm-1024", partial(single.recurrent, "lstm", 1024, 25), 128, ALL_PHASES),
    _sequence("lstm-512", partial(single.recurrent, "lstm", 512, 25), 16, ALL_PHASES),
    _sequence("lstm-1536", partial(single.recurrent, "lstm", 1536, 50), 4, _INFERENCE),
    _sequence("lstm-256", partial(single.recurrent, "lstm", 256, 150), 4, _INFERENCE),
    _sequence("gru-2816", partial(single.recurrent, "gru", 2816, 1500), 32, ALL_PHASES),
    _sequence("gru-512", partial(single.recurrent, "gru", 512, 25), 16, ALL_PHASES),
    _sequence("transformer", single.encoder_block, 16, ALL_PHASES),
    _sequence("video-conv", partial(single.convolution, (64, 8, 28, 28), 128, 3, pad=1), 8, ALL_PHASES),
]
