"""Pre-activation (v2) ResNets with bottleneck units."""

from pinbench.workloads.graphs.graph import Graph, Layer

_EPSILON = 2e-5


def resnet(units_per_stage: tuple[int, ...]) -> Graph:
    net = Graph(3, 224, 224)
    x = net.batch_norm(net.input, _EPSILON, fixed_scale=True)
    x = net.pool(_activate(net, net.conv(x, 64, 7, 2, 3, bias=False)), "max", 3, 2, 1)
    for stage, units in enumerate(units_per_stage):
        for unit in range(units):
            x = _unit(net, x, width=256 << stage, stride=2 if stage and not unit else 1)
    net.softmax(net.dense(net.global_average(_activate(net, x)), 1000))
    return net


def _unit(net: Graph, x: Layer, width: int, stride: int) -> Layer:
    activated = _activate(net, x)
    y = _activate(net, net.conv(activated, width // 4, 1, bias=False))
    y = _activate(net, net.conv(y, width // 4, 3, stride, 1, bias=False))
    y = net.conv(y, width, 1, bias=False)
    return net.add(y, x if x.shape == y.shape else net.conv(activated, width, 1, stride, bias=False))


def _activate(net: Graph, x: Layer) -> Layer:
    return net.relu(net.batch_norm(x, _EPSILON))
