"""Graphs of one layer, or one block."""

from pinbench.workloads.graphs.graph import Cell, Graph, Shape, Size


def convolution(shape: Shape, filters: int, kernel: Size, stride: int = 1, pad: int = 0, bias: bool = True) -> Graph:
    net = Graph(*shape)
    net.conv(net.input, filters, kernel, stride, pad, bias=bias)
    return net


def batch_norm(shape: Shape) -> Graph:
    net = Graph(*shape)
    net.batch_norm(net.input, 2e-5)
    return net


def gemm(m: int, k: int, transposed: bool) -> Graph:
    """A column-major A(M, K) × B(K, N) is this product in rows, with N as the batch."""
    net = Graph(k)
    net.matmul(net.input, m, transposed=transposed)
    return net


def recurrent(cell: Cell, hidden: int, steps: int) -> Graph:
    net = Graph(steps, hidden)
    net.recurrent(net.input, cell, hidden)
    return net


def encoder_block(steps: int = 128, features: int = 768, heads: int = 12) -> Graph:
    net = Graph(steps, features)
    queries, keys, values = (net.project(net.input, features) for _ in range(3))
    attended = net.project(net.attention(queries, keys, values, heads), features)
    x = net.layer_norm(net.add(net.input, attended))
    net.layer_norm(net.add(x, net.project(net.relu(net.project(x, 4 * features)), features)))
    return net
