"""The networks of dlbench, as its MXNet scripts define them."""

from pinbench.workloads.graphs.graph import Graph, Layer

_EPSILON = 1e-3


def fcn5() -> Graph:
    net = Graph(784)
    x = net.input
    for units in (2048, 4096, 1024):
        x = net.elementwise(net.dense(x, units), "sigmoid")
    net.softmax(net.dense(x, 10))
    return net


def cifar_alexnet() -> Graph:
    net = Graph(3, 32, 32)
    x = net.relu(net.pool(net.conv(net.input, 32, 5, pad=2), "max", 3, 2))
    x = net.pool(net.relu(net.conv(x, 32, 5, pad=2)), "max", 3, 2)
    x = net.pool(net.relu(net.conv(x, 64, 5, pad=2)), "average", 3, 2)
    net.softmax(net.dense(x, 10))
    return net


def resnet_56() -> Graph:
    net = Graph(3, 32, 32)
    x = net.relu(_normalised_conv(net, net.batch_norm(net.input, _EPSILON), 16))
    for filters in (16,) * 9 + (32,) * 9 + (64,) * 9:
        is_wider = filters > x.shape[0]
        y = _normalised_conv(net, net.relu(_normalised_conv(net, x, filters, 2 if is_wider else 1)), filters)
        x = net.add(y, net.zero_channels(net.pool(x, "average", 2, 2)) if is_wider else x)
    net.softmax(net.dense(net.pool(x, "average", 8), 10))
    return net


def language_model() -> Graph:
    net = Graph(32, vocabulary=10_000)
    x = net.embedding(net.input, 256)
    for _ in range(2):
        x = net.recurrent(x, "lstm", 256)
    net.softmax(net.project(x, 10_000))
    return net


def _normalised_conv(net: Graph, x: Layer, filters: int, stride: int = 1) -> Layer:
    return net.batch_norm(net.conv(x, filters, 3, stride, 1), _EPSILON)
