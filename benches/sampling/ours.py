"""Our side of the workloads that both suites of samplers have."""

from typing import Any

import tensorcell as tc

from .graphs import Arrays
from .timing import Work

FANOUT = [15, 10, 5]
BATCH = 1024
STEPS = 80
P = 0.5
Q = 2.0


def as_graph(arrays: Arrays) -> tc.Graph:
    return tc.Graph.from_csc(arrays.indptr, arrays.indices, edge_data={"w": arrays.weights})


def node2vec_batch(arrays: Arrays) -> int:
    """The peers scan a hub's whole list at each step, and would take minutes for a full batch."""
    return 16 if arrays.shape == "hubs" else BATCH


def epoch(graph: tc.Graph, arrays: Arrays, size: int, name: str | tc.Offer, **options: Any) -> Work:
    """Counts edges, or the nodes of walks."""
    sampler = tc.Sampler(graph, name, **options)
    return lambda: (
        (batch.edge if batch.nodes is None else batch.nodes).size for batch in sampler.batches(arrays.seeds, size)
    )
