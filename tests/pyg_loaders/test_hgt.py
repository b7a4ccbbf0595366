"""`HGTLoader` beside PyG's."""

import pytest
import torch
from frequencies import assert_as_frequent
from graphs import SIZES, assert_same, typed
from torch_geometric import loader as pyg

import tensorcell as tc
from tensorcell.pyg import HGTLoader


def connected():
    """PyG's loader fails if a batch has no node or no edge of a type."""
    data = typed()
    data["venue", "has", "paper"].edge_index = data["paper", "in", "venue"].edge_index.flip(0)
    return data


@pytest.mark.parametrize("layers", [1, 2])
@pytest.mark.parametrize("masked", [False, True])
def test_layers_with_room_for_all_are_pygs(layers, masked):
    data = connected()
    inputs = ("paper", data["paper"].mask) if masked else "paper"
    ours, theirs = (each(data, [100] * layers, inputs, batch_size=15) for each in (HGTLoader, pyg.HGTLoader))
    assert isinstance(ours, pyg.HGTLoader)
    assert_same(list(ours), list(theirs))


def test_batches_are_distributed_as_pygs():
    data = connected()
    sizes = {"author": [2, 3], "paper": [3, 1], "venue": [1, 1]}
    inputs = ("paper", torch.arange(5).repeat(1000))

    def events(batch):
        assert batch["paper"].n_id[:5].tolist() == [0, 1, 2, 3, 4]
        assert [batch[key].num_nodes for key in SIZES] == [5, 9, 2]
        found = [(key, node) for key, ids in batch.n_id_dict.items() for node in ids.tolist()]
        return found + [(key, edge) for key, ids in batch.e_id_dict.items() for edge in ids.tolist()]

    ours, theirs = (map(events, each(data, sizes, inputs, batch_size=5)) for each in (HGTLoader, pyg.HGTLoader))
    assert_as_frequent(ours, theirs)


def test_a_seed_repeats_an_epoch_on_any_threads_and_on_a_graph():
    data = connected()
    edges = {key: ends.numpy() for key, ends in data.edge_index_dict.items()}
    graph = tc.Graph.from_typed_edges(edges, node_data={key: {"x": data[key].x.numpy()} for key in SIZES})

    def epoch(given, workers):
        loader = HGTLoader(given, [4, 4], "paper", batch_size=8, shuffle=True, num_workers=workers)
        torch.manual_seed(1)
        return [[batch[key].x.tolist() for key in SIZES] for batch in loader]

    assert epoch(data, 0) == epoch(data, 2) == epoch(graph, None)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"num_samples": 4}, "`num_samples` must be a list"),
        ({"num_samples": {"paper": [4]}}, "`num_samples` lacks the node type 'author'"),
        ({"num_samples": {"editor": [4]}}, "`num_samples` has 'editor'"),
        ({"num_samples": {"paper": [4], "author": [4, 4], "venue": [4]}}, "as many layers"),
        ({"input_nodes": "editor"}, "`input_nodes`"),
        ({"num_neighbors": [4]}, "`num_neighbors`"),
        ({"colour": 1}, "colour"),
    ],
)
def test_bad_arguments_are_named(given, message):
    with pytest.raises(tc.Error, match=message):
        HGTLoader(**{"data": connected(), "num_samples": [4], "input_nodes": "paper"} | given)
