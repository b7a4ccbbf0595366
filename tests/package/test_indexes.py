"""A graph that borrows the indexes of another, as the workers of the Ray stages do."""

import pickle

import numpy as np
import pytest
from samples import random_edges

import tensorcell as tc

SRC, DST = random_edges(100, 5000)


def addresses(graph):
    indexes = graph._native.indexes()
    return [(*key, name, array.ctypes.data) for *key, arrays, sums in indexes for name, array in arrays + sums]


@pytest.mark.parametrize(
    "settings",
    [
        {"fanout": [3], "weight": "w", "replace": True},
        {"fanout": [3], "weight": "w", "time": "t", "replace": True},
        {"fanout": [3], "time": "w", "direction": "out"},
        {"sampler": "walk", "weight": "w"},
        {"sampler": "walk", "weight": "w", "time": "t"},
    ],
)
def test_borrowed_indexes_give_the_same_samples_and_none_is_built_again(settings):
    graph = tc.Graph.from_edges(SRC, DST, edge_data={"w": np.sqrt(np.arange(5000)), "t": np.arange(5000) % 90})
    request = {"seed": 1, "exclude": np.arange(900), "seed_time": np.full(100, 50) if "time" in settings else None}
    expected = tc.Sampler(graph, **settings).sample(np.arange(100), **request)
    other = pickle.loads(pickle.dumps(graph))
    other._native.adopt(graph._native.indexes())
    found = tc.Sampler(other, **settings).sample(np.arange(100), **request)
    assert np.array_equal(found.edge, expected.edge) and np.array_equal(found.nodes, expected.nodes)
    assert len(addresses(graph)) > 1 and addresses(other) == addresses(graph)
    with pytest.raises(tc.Error, match="belongs to other edges"):
        tc.Graph.from_edges([0], [1])._native.adopt(graph._native.indexes())
