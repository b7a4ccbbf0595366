"""The subgraph and link loaders with a policy of the caller's."""

import pytest
import torch
from subgraphs import assert_induced, random_graph

import tensorcell as tc
import tensorcell_sdk as sdk
from tensorcell import pyg


def lowest(hops):
    for hop in hops:
        hop.pick(hop.lists.top_k(-hop.lists.neighbors, hop.fanout))


@sdk.sampler(kind="subgraph")
def first_nodes(seeds, *, mode: str = "node", budget: int = 3):
    sdk.add_nodes(range(budget))


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda data: pyg.ShaDowKHopSampler(data, 1, 2, torch.tensor([7]), policy=lowest), [0, 1, 7]),
        (lambda data: pyg.HGTLoader(data, [3], torch.tensor([7]), policy=lowest), [0, 1, 2, 7]),
        (lambda data: pyg.GraphSAINTNodeSampler(data, 4, policy=first_nodes), [0, 1, 2, 3]),
        (lambda data: pyg.ClusterLoader(data, parts="part", sampler=[1], policy=first_nodes, budget=2), [0, 1, 5]),
    ],
    ids=["shadow", "hgt", "saint", "cluster"],
)
def test_a_function_chooses_the_nodes(make, expected):
    # Every node has an edge to every other.
    data = random_graph(10, 90)
    data.part = torch.arange(10) // 5
    (batch,) = make(data)
    assert sorted(batch.n_id.tolist()) == expected
    assert_induced(batch, data)


@pytest.mark.parametrize(
    ("declared", "given", "expected"),
    [
        ({}, {"disjoint": True}, [0, 1, 2, 3]),
        ({}, {"subgraph_type": "induced"}, [0, 1, 2, 3]),
        ({"exclude_links": True}, {}, [[0, 2], [1, 3]]),
        ({}, {"subgraph_type": "induced", "disjoint": True}, [[0, 2], [1, 3]]),
        ({"exclude_links": True, "induced": True}, {}, [[0, 2], [1, 3]]),
    ],
)
def test_the_seeds_of_links_are_flat_or_pairs(declared, given, expected):
    seen = []

    @sdk.sampler(**declared)
    def notes(hops):
        seen.append(sdk.seed_nodes().tolist())

    pyg.LinkNeighborLoader(random_graph(10, 90), [1], torch.tensor([[0, 1], [2, 3]]), policy=notes, **given)([0, 1])
    assert seen == [expected]


@pytest.mark.parametrize("subgraph_type", ["directional", "bidirectional"])
def test_a_policy_for_links_hides_them_from_their_own_subgraphs(subgraph_type):
    @sdk.sampler(exclude_links=True)
    def every(hops):
        lowest(hops)

    pairs = torch.tensor([[0, 1], [2, 3]])
    batch = pyg.LinkNeighborLoader(random_graph(4, 12), [3], pairs, policy=every, subgraph_type=subgraph_type)([0, 1])
    assert batch.ptr.tolist() == [0, 4, 8] and torch.equal(batch.n_id[batch.edge_label_index], pairs)
    for link, ends in enumerate(pairs.t().tolist()):
        edges = batch.n_id[batch.edge_index[:, batch.batch[batch.edge_index[1]] == link]].t().tolist()
        assert {tuple(sorted(edge)) for edge in edges} == {(0, 1), (0, 3), (1, 2), (2, 3)} and ends not in edges


def test_a_table_for_links_hides_them_too():
    @sdk.sampler(kind="table", exclude_links=True)
    def degrees(seeds):
        seen.extend(sdk.edge_types()[0].lists(sdk.seed_nodes()).degrees.tolist())
        sdk.add_rows(1, [[sdk.NONE]] * len(seeds))

    seen = []
    pyg.LinkNeighborLoader(random_graph(4, 12), None, torch.tensor([[0], [2]]), policy=degrees)([0])
    assert seen == [2, 2]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"fanout": [2]}, "write `num_neighbors`"),
        ({"time": "t"}, "write `time_attr`"),
        ({"weight": "w"}, "write `weight_attr`"),
        ({"sampler": lowest}, "write policy=function"),
        ({"sampler": first_nodes}, "write policy=function"),
        ({"policy": "seal", "neg_sampling": "triplet"}, "give neg_sampling='binary'"),
    ],
)
def test_an_error_says_what_to_write(given, message):
    with pytest.raises(tc.Error, match=message):
        pyg.LinkNeighborLoader(random_graph(10, 90), **given)
