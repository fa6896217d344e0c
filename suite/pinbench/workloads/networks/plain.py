"""AlexNet and VGG, as MXNet's benchmark_score.py defines them."""

from pinbench.workloads.graphs.graph import Graph, Layer


def alexnet() -> Graph:
    net = Graph(3, 224, 224)
    x = net.input
    for filters, kernel, stride, pad in ((96, 11, 4, 0), (256, 5, 1, 2)):
        x = net.relu(net.conv(x, filters, kernel, stride, pad))
        x = net.pool(net.lrn(x, size=5, alpha=1e-4, beta=0.75, k=2), "max", 3, 2)
    for filters in (384, 384, 256):
        x = net.relu(net.conv(x, filters, 3, pad=1))
    return _with_classifier(net, net.pool(x, "max", 3, 2))


def vgg(convs_per_stage: tuple[int, ...]) -> Graph:
    net = Graph(3, 224, 224)
    return _with_classifier(net, vgg_features(net, convs_per_stage))


def vgg_features(net: Graph, convs_per_stage: tuple[int, ...]) -> Layer:
    x = net.input
    for filters, convs in zip((64, 128, 256, 512, 512), convs_per_stage, strict=True):
        for _ in range(convs):
            x = net.relu(net.conv(x, filters, 3, pad=1))
        x = net.pool(x, "max", 2, 2)
    return x


def _with_classifier(net: Graph, x: Layer) -> Graph:
    for _ in range(2):
        x = net.dropout(net.relu(net.dense(x, 4096)), 0.5)
    net.softmax(net.dense(x, 1000))
    return net
