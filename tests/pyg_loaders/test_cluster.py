"""`ClusterLoader` beside PyG's."""

import pytest
import torch
from graphs import typed
from subgraphs import as_graph, assert_induced, contents, random_graph
from torch_geometric import loader as pyg
from torch_geometric.data import Batch, Data

import tensorcell as tc
from tensorcell.pyg import ClusterData, ClusterLoader


class GivenParts(ClusterData):
    def _metis(self, edge_index, num_nodes):
        """Parts 1 and 4 are empty."""
        return torch.tensor([0, 2, 3, 5])[torch.arange(num_nodes) % 4]


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize(("partition", "undirected"), [(ClusterData, True), (GivenParts, False)])
def test_batches_are_pygs(layout, partition, undirected):
    data = random_graph(60, 150, undirected)
    clusters = partition(data, 6, log=False, sparse_format=layout)
    given = {"batch_sampler": [[5, 0], [2], [1, 3, 4], list(range(6))]}
    for mine, expected in zip(ClusterLoader(clusters, **given), pyg.ClusterLoader(clusters, **given), strict=True):
        assert contents(mine) == contents(expected)
        assert_induced(mine, data)


def test_an_empty_part_is_an_empty_batch():
    sizes = [batch.num_nodes for batch in ClusterLoader(GivenParts(random_graph(60, 150), 6, log=False))]
    assert sizes == [15, 0, 15, 15, 0, 15]


def test_a_batch_of_graphs_keeps_its_assignment():
    clusters = GivenParts(Batch.from_data_list([random_graph(10, 15), random_graph(14, 20)]), 6, log=False)
    (mine,), (expected,) = (each(clusters, batch_size=6) for each in (ClusterLoader, pyg.ClusterLoader))
    assert contents(mine) == contents(expected)


@pytest.mark.parametrize("convert", [lambda data: data, lambda data: as_graph(data, "part")], ids=["data", "graph"])
def test_a_column_of_parts(convert):
    data = random_graph(60, 150)
    data.part = torch.tensor([70, -3, 8, 10**12, 9])[torch.randint(5, (60,))]
    batches = list(ClusterLoader(convert(data), parts="part", batch_size=2))
    assert [batch.part.unique().tolist() for batch in batches] == [[-3, 8], [9, 70], [10**12]]
    assert sum(batch.num_nodes for batch in batches) == 60
    for batch in batches:
        assert_induced(batch, data)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("change", ["assigned", "through NumPy", "graph"])
def test_an_epoch_has_the_present_parts(change, shuffle):
    data = random_graph(30, 60)
    data.part = torch.arange(30) // 10
    loader = ClusterLoader(as_graph(data, "part") if change == "graph" else data, parts="part", shuffle=shuffle)
    for count in (3, 5, 2):
        parts = torch.arange(30) % count
        if change == "graph":
            loader.data = loader.data.with_columns(node_data={"part": parts})
        elif change == "assigned":
            data.part = parts
        else:
            data.part.numpy()[:] = parts
        found = sorted(sorted(batch.n_id.tolist()) for batch in loader)
        assert found == [list(range(part, 30, count)) for part in range(count)] and len(loader) == count


def test_planned_batches_need_as_many_parts():
    data = random_graph(30, 60)
    data.part = torch.arange(30) // 10
    given, begun = ClusterLoader(data, parts="part", sampler=[2, 0]), iter(ClusterLoader(data, parts="part"))
    data.part = torch.arange(30) % 3
    assert sorted(given([1]).n_id.tolist()) == list(range(1, 30, 3))
    data.part = torch.arange(30) % 5
    for batches in (given, begun):
        with pytest.raises(tc.Error, match="now has 5 parts"):
            list(batches)


def test_a_shuffled_epoch_has_each_node_once():
    loader = ClusterLoader(ClusterData(random_graph(60, 150, True), 10, log=False), batch_size=3, shuffle=True)
    first, second = (torch.cat([batch.n_id for batch in loader]) for _ in range(2))
    assert len(loader) == 4 and not torch.equal(first, second)
    assert first.sort().values.tolist() == second.sort().values.tolist() == list(range(60))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda data: ClusterLoader(data), "`parts`"),
        (lambda data: ClusterLoader(data, parts="colour"), "no such node attribute"),
        (lambda data: ClusterLoader(data, parts="x"), "one integer for each node"),
        (lambda data: ClusterLoader(data, parts="y", colour=1), "colour"),
        (lambda data: ClusterLoader(GivenParts(data, 6, log=False), parts="y"), "leave out `parts`"),
        (lambda data: ClusterLoader((Data(y=data.y), as_graph(data)), parts="y"), "`parts` names 'y', an attribute of"),
        (lambda data: ClusterLoader(typed(), parts="y"), "one type of nodes"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(tc.Error, match=message):
        make(random_graph(20, 30))
