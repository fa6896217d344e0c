"""Write a graph's inputs, weights and output in inference mode, as .npy files."""

from pathlib import Path
from typing import Any

import numpy as np

from pinbench.workloads.graphs.graph import Layer
from pinbench.workloads.graphs.reference import Array, Weights, evaluate
from pinbench.workloads.graphs.seeding import seeded_weights, two_samples


def write(folder: Path, layers: list[dict[str, Any]]) -> None:
    graph = [Layer(**fields) for fields in layers]

    def saved_weights(layer: Layer, x: Array) -> Weights:
        weights = seeded_weights(layer, x)
        for role, values in weights.items():
            np.save(folder / f"{layer.name}_{role}.npy", values)
        return weights

    inputs = {layer.name: two_samples(layer) for layer in graph if not layer.inputs}
    for name, samples in inputs.items():
        np.save(folder / f"{name}.npy", samples)
    np.save(folder / "output.npy", np.ascontiguousarray(evaluate(graph, inputs, saved_weights)))
