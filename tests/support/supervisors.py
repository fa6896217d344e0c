"""Real supervisors, for tests below the command line."""

from pinbench.build.resolve import resolve
from pinbench.build.targets import Target
from pinbench.measure.settings import choose_modes, choose_settings
from pinbench.measure.workers import open_supervisor
from pinbench.request.setup import SetupOptions, parse_setup
from pinbench.runtimes.builder import Builder
from pinbench.runtimes.runtime import Runtime
from pinbench.workloads import Task, Workload
from pinbench.workloads.graphs import Graph
from pinbench.workloads.graphs.workloads import GraphWorkload
from tests.support.cli import FIXTURES

SCRIPTED_TARGET = Target(FIXTURES / "scripted")


def resolved_from(setup):
    return resolve(parse_setup(setup, SetupOptions()))


def environment_of(setup, runtime):
    return Builder(Runtime(runtime), []).build(resolved_from(setup)).environment


def supervisor(setup, runtime, tasks, target=None, timeout_seconds=60):
    resolved, environment = resolved_from(setup), environment_of(setup, runtime)
    settings = choose_settings(resolved, choose_modes(resolved))
    return open_supervisor(environment, target or resolved.target, settings, tasks, timeout_seconds)


def every_layer():
    """A small network with each kind of layer, and windows that are not square."""
    net = Graph(3, 20, 24)
    x = net.batch_norm(net.input, 1e-3, fixed_scale=True)
    x = net.lrn(net.relu(net.conv(x, 16, 3, 2, 1)), size=5, alpha=0.5, beta=0.75, k=2)
    x = net.add(x, net.batch_norm(net.conv(x, 16, (1, 3), pad=(0, 1), bias=False), 2e-5))
    x = net.concat(net.pool(x, "max", 3, 2, 1), net.pool(x, "average", 3, 2, 1))
    net.softmax(net.dense(net.dropout(net.global_average(net.relu(x)), 0.5), 10))
    return net


def task(workload, **params):
    """At the first default of each other param."""
    return Task(workload, {name: values[0] for name, values in workload.defaults.items()} | params)


SMALL_NETWORK = GraphWorkload("small", every_layer, {"batch": [1]}, None)


class Scripted(Workload):
    name = identity = "scripted"
    definition = None

    def mounts(self, params):
        return {}

    def spec(self, params, placement):
        return {"kind": "scripted", "step": params["step"]}


SCRIPTED = Scripted()


def scripted(step):
    return Task(SCRIPTED, {"step": step})
