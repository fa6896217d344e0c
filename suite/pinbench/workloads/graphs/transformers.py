"""The transformers suite: its networks, whose depth and length are params, and a decoder's two phases."""

from collections.abc import Callable
from dataclasses import dataclass

from pinbench.request.values import Grid
from pinbench.results.run import Params
from pinbench.workloads.built_in import GENERATING, NEW_TOKENS, number
from pinbench.workloads.graphs import Graph, Layer
from pinbench.workloads.graphs.workloads import GraphWorkload
from pinbench_worker.protocol import DecoderSpec, Placement


@dataclass(frozen=True)
class Widths:
    features: int = 768
    heads: int = 12
    inner: int = 3072
    vocabulary: int = 30_522
    """For an image model, its classes."""
    shared_heads: int = 4


BERT_BASE, VIT_BASE, LLAMA_SHAPED = Widths(), Widths(vocabulary=1000), Widths(inner=2048, vocabulary=32_000)


def attention(tokens: int, widths: Widths = BERT_BASE) -> Graph:
    net = Graph(tokens, widths.features)
    keys, values = (net.second_input(tokens, widths.features) for _ in range(2))
    net.attention(net.input, keys, values, widths.heads)
    return net


def bert(tokens: int, layers: int, widths: Widths = BERT_BASE) -> Graph:
    net = Graph(tokens, vocabulary=widths.vocabulary)
    x = net.layer_norm(net.positions(net.embedding(net.input, widths.features)), 1e-12)
    for _ in range(layers):
        x = net.layer_norm(net.add(_self_attention(net, x, widths), x), 1e-12)
        x = net.layer_norm(net.add(_feed_forward(net, x, widths), x), 1e-12)
    return net


def vit(layers: int, widths: Widths = VIT_BASE, side: int = 224) -> Graph:
    net = Graph(3, side, side)
    x = net.positions(net.patch_sequence(net.conv(net.input, widths.features, 16, 16)))
    for _ in range(layers):
        x = net.add(_self_attention(net, net.layer_norm(x, 1e-6), widths), x)
        x = net.add(_feed_forward(net, net.layer_norm(x, 1e-6), widths), x)
    net.dense(net.first_step(net.layer_norm(x, 1e-6)), widths.vocabulary)
    return net


def decoder(tokens: int, layers: int, new_tokens: int = NEW_TOKENS, widths: Widths = LLAMA_SHAPED) -> Graph:
    """With no cache: the logits after the prompt, and after each token that follows."""
    net, features = Graph(tokens + new_tokens, vocabulary=widths.vocabulary), widths.features
    x, narrow = net.embedding(net.input, features), features * widths.shared_heads // widths.heads
    for _ in range(layers):
        y = net.rms_norm(x)
        queries, keys, values = (net.project(y, width, bias=False) for width in (features, narrow, narrow))
        attended = net.causal_attention(queries, keys, values, widths.heads, theta=10_000.0)
        x = net.add(net.project(attended, features, bias=False), x)
        y = net.rms_norm(x)
        gate, up = (net.project(y, widths.inner, bias=False) for _ in range(2))
        x = net.add(net.project(net.multiply(net.elementwise(gate, "silu"), up), features, bias=False), x)
    net.project(net.rms_norm(net.last_steps(x, 1 + new_tokens)), widths.vocabulary, bias=False)
    return net


def _self_attention(net: Graph, x: Layer, widths: Widths) -> Layer:
    queries, keys, values = (net.project(x, widths.features) for _ in range(3))
    return net.project(net.attention(queries, keys, values, widths.heads), widths.features)


def _feed_forward(net: Graph, x: Layer, widths: Widths) -> Layer:
    return net.project(net.elementwise(net.project(x, widths.inner), "gelu"), widths.features)


class Transformer(GraphWorkload):
    """Its graph is made from `tokens` and `layers`, where it has them."""

    def _graph(self, params: Params) -> Graph:
        return self._make_graph(**self._sizes(params))

    def _sizes(self, params: Params) -> dict[str, int]:
        return {name: number(params, name) for name in ("tokens", "layers") if name in params}


class Decoder(Transformer):
    """Its items are tokens: those of the prompt, or those that follow it one by one."""

    kind = "decoder"
    phases = GENERATING

    def __init__(self, name: str, make_graph: Callable[..., Graph], defaults: Grid, small: Grid | None) -> None:
        super().__init__(name, make_graph, defaults | {"phase": list(GENERATING)}, small)

    def spec(self, params: Params, placement: Placement) -> DecoderSpec:
        graph = self.graph_spec(params, placement)
        return {
            "kind": "decoder",
            "graph": graph,
            "phase": str(params["phase"]),
            "prompt": number(params, "tokens"),
            **placement,
        }

    def expected_items(self, params: Params) -> int:
        return self._batch(params) * (number(params, "tokens") if params["phase"] == "prefill" else NEW_TOKENS)

    def _phase(self, params: Params) -> str:
        return "inference"

    def _flops(self, params: Params, items: int, macs_of: Callable[[Layer], float]) -> float:
        prefill = self._make_graph(**self._sizes(params), new_tokens=0).macs
        macs = prefill if params["phase"] == "prefill" else self._graph(params).macs - prefill
        return 2 * macs * self._batch(params) * items / self.expected_items(params)
