"""Links that are hidden from their own batches, and subgraphs for pairs."""

import numpy as np
import pytest
import torch
from graphs import CITES, WRITES, WRITTEN, assert_same, plain, typed
from torch_geometric import loader as pyg
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.utils import k_hop_subgraph

import tensorcell as tc
from tensorcell.pyg import LinkNeighborLoader, NeighborLoader, NeighborSampler


def with_reverses(kind):
    """Some edges get a parallel edge, and some a reverse one."""
    data = plain() if kind is None else typed()
    ends = (data if kind is None else data[kind]).edge_index
    ends[:, 20:25] = ends[:, :5]
    (data[WRITTEN].edge_index if kind == WRITES else ends)[:, 30:36] = ends[:, 2:8].flip(0)
    return data, ends[:, :10].clone()


def hidden(data, kind, pairs, directed=False):
    """By edge type, a mask of the edges that give the pairs away."""

    def among(key, pairs):
        ends = (data if key is None else data[key]).edge_index
        return (ends[:, :, None] == pairs[:, None]).all(0).any(1)

    masks = {kind: among(kind, pairs)}
    if not directed:
        reverse = WRITTEN if kind == WRITES else kind
        masks[reverse] = masks.get(reverse, False) | among(reverse, pairs.flip(0))
    return masks


def without(data, masks):
    """The data without those edges. The others keep their ids, which PyG takes from `e_id`."""
    data = data.clone()
    for store in data.edge_stores:
        kept = ~masks.get(store._key, torch.zeros(store.num_edges, dtype=torch.bool))
        store.e_id = torch.arange(len(kept))
        for name in ("edge_attr", "w", "t", "e_id"):
            store[name] = store[name][kept]
        store.edge_index = store.edge_index[:, kept]
    return data


def labelled(kind, pairs):
    return pairs if kind is None else (kind, pairs)


@pytest.mark.parametrize("arguments", [{}, {"subgraph_type": "induced"}], ids=",".join)
@pytest.mark.parametrize("exclude", [True, "directed"])
@pytest.mark.parametrize("kind", [None, CITES, WRITES])
def test_a_batch_is_pygs_on_the_graph_without_its_links(kind, exclude, arguments):
    data, pairs = with_reverses(kind)
    given = {"edge_label_index": labelled(kind, pairs), **arguments}
    ours = LinkNeighborLoader(data, [-1, -1], batch_size=5, exclude_links=exclude, **given)
    expected = [
        pyg.LinkNeighborLoader(without(data, hidden(data, kind, pairs[:, at], exclude is not True)), [-1, -1], **given)(
            at
        )
        for at in torch.arange(10).split(5)
    ]
    assert_same(ours, expected)
    sampler = NeighborSampler(data, [-1, -1], exclude_links=exclude, **arguments)
    assert_same(pyg.LinkLoader(data, sampler, labelled(kind, pairs), batch_size=5), expected)


def edges_by_owner(batch, owner):
    """By edge type, the ids of the edges that belong to one input."""
    return {
        store._key: sorted(store.e_id[target.batch[store.edge_index[1]] == owner].tolist())
        for store in batch.edge_stores
        for target in [batch if store._key is None else batch[store._key[2]]]
    }


@pytest.mark.parametrize("arguments", [{"disjoint": True}, {"time_attr": "t"}], ids=",".join)
@pytest.mark.parametrize("kind", [None, CITES, WRITES])
def test_a_disjoint_link_hides_only_its_own_edges(kind, arguments):
    data, pairs = with_reverses(kind)
    times = {"edge_label_time": torch.arange(90, 100)} if "time_attr" in arguments else {}
    given = {"edge_label_index": labelled(kind, pairs), **arguments, **times}
    (batch,) = LinkNeighborLoader(data, [-1, -1], batch_size=10, exclude_links=True, **given)
    for link in range(10):
        alone = pyg.LinkNeighborLoader(without(data, hidden(data, kind, pairs[:, [link]])), [-1, -1], **given)([link])
        assert edges_by_owner(batch, link) == edges_by_owner(alone, 0)


@pytest.mark.parametrize("disjoint", [False, True])
@pytest.mark.parametrize("mode", ["binary", "triplet"])
def test_a_negative_is_not_given_away_by_its_reverse(mode, disjoint):
    # All edges go to a higher id, so the only negatives are their reverses.
    data = Data(edge_index=torch.combinations(torch.arange(6)).t(), num_nodes=6)
    given = {"neg_sampling": mode, "disjoint": disjoint, "exclude_links": True}
    for batch in LinkNeighborLoader(data, [-1], data.edge_index[:, 5:], **given):
        if mode == "binary":
            pairs = batch.edge_label_index
        else:
            pairs = torch.stack([batch.src_index.repeat(2), torch.cat([batch.dst_pos_index, batch.dst_neg_index])])
        for pair in pairs.t():
            seen = batch.n_id[batch.edge_index[:, torch.isin(batch.edge_index[1], pair)]].t().tolist()
            assert sorted(batch.n_id[pair].tolist()) not in seen


def test_excluded_edges_do_not_count_against_the_fanout():
    data = Data(edge_index=torch.tensor([[1, 2], [0, 0]]), num_nodes=3)
    loader = LinkNeighborLoader(data, [1], data.edge_index[:, [0] * 20], exclude_links=True)
    assert [batch.e_id.tolist() for batch in loader] == [[1]] * 20


def test_the_reverse_type_is_named_if_it_cannot_be_guessed():
    data, pairs = with_reverses(WRITES)
    by = ("paper", "by", "author")
    expected = LinkNeighborLoader(data, [-1], (WRITES, pairs), exclude_links=True)(range(10))[WRITTEN].e_id
    data[by].edge_index = data[WRITTEN].edge_index
    del data[WRITTEN]
    with pytest.raises(tc.Error, match="give it as `rev_edge_type`"):
        LinkNeighborLoader(data, [-1], (WRITES, pairs), exclude_links=True)
    found = LinkNeighborLoader(data, [-1], (WRITES, pairs), exclude_links=True, rev_edge_type=by)(range(10))[by].e_id
    assert sorted(found.tolist()) == sorted(expected.tolist()) and not set(found.tolist()) & set(range(30, 36))


@pytest.mark.parametrize("name", ["followed_by", "rev_follows"])
def test_a_reverse_type_among_nodes_of_one_type_is_not_overlooked(name):
    follows, reverse = ("user", "follows", "user"), ("user", name, "user")
    data = HeteroData(user={"num_nodes": 3})
    data[follows].edge_index = torch.tensor([[0, 1, 2], [1, 0, 1]])
    data[reverse].edge_index = data[follows].edge_index.flip(0)

    def edges(fanout=(-1,), **given):
        batch = LinkNeighborLoader(data, fanout and list(fanout), follows, exclude_links=True, **given)([0])
        return [sorted(batch[key].e_id.tolist()) for key in (follows, reverse)]

    if name == "followed_by":
        with pytest.raises(tc.Error, match="give it as `rev_edge_type`, which may be the links' own type"):
            edges()
    else:
        assert edges() == [[2], []]
    assert edges(rev_edge_type=reverse) == [[2], []]
    assert edges(rev_edge_type=follows) == [[2], [0, 1]]
    assert edges(None, policy="seal") == [[2], [2]]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("exclude_links", {"exclude_links": "reverse"}),
        ("would mirror", {"exclude_links": "directed", "subgraph_type": "bidirectional"}),
        ("rev_edge_type", {"rev_edge_type": WRITTEN}),
        ("rev_edge_type", {"exclude_links": True, "rev_edge_type": CITES}),
    ],
)
def test_what_cannot_be_excluded_is_refused(name, arguments):
    with pytest.raises(tc.Error, match=name):
        LinkNeighborLoader(typed(), [2], WRITES, **arguments)
    with pytest.raises(tc.Error, match="is for a LinkNeighborLoader"):
        NeighborLoader(typed(), [2], "paper", **arguments)


def assert_is_a_batch(batch, graphs):
    """The subgraphs follow one another as `Batch.from_data_list` would have put them."""
    assert batch.num_graphs == graphs
    parts = [batch.batch == graph for graph in range(graphs)]
    plain = Data(edge_index=batch.edge_index, n_id=batch.n_id, num_nodes=batch.num_nodes)
    rebuilt = Batch.from_data_list([plain.subgraph(part) for part in parts])
    assert all(torch.equal(batch[name], rebuilt[name]) for name in ("batch", "ptr", "n_id", "edge_index"))


@pytest.mark.parametrize("exclude", [False, True])
@pytest.mark.parametrize(
    "arguments",
    [
        {"disjoint": True, "subgraph_type": "induced"},
        {"disjoint": True, "policy": "shadow"},
        {"time_attr": "t", "edge_label_time": torch.arange(50, 100, 5), "directed": False},
    ],
    ids=",".join,
)
def test_each_pair_gets_one_induced_subgraph(arguments, exclude):
    data, pairs = with_reverses(None)
    given = {"neg_sampling": "binary", "batch_size": 10, "exclude_links": exclude}
    (batch,) = LinkNeighborLoader(data, [-1, -1], pairs, **given, **arguments)
    assert_is_a_batch(batch, 20)
    assert torch.equal(batch.n_id[batch.edge_label_index[:, :10]], pairs) and torch.equal(batch.x, data.x[batch.n_id])
    for graph, ends in enumerate(batch.edge_label_index.t()):
        visible = ~hidden(data, None, batch.n_id[ends, None])[None] | (not exclude)
        if "time_attr" in arguments:
            visible &= data.t <= batch.edge_label_time[graph]
        nodes, _, _, inside = k_hop_subgraph(batch.n_id[ends], 2, data.edge_index[:, visible], num_nodes=60)
        assert (batch.batch[ends] == graph).all()
        assert sorted(batch.n_id[batch.batch == graph].tolist()) == nodes.tolist()
        assert edges_by_owner(batch, graph)[None] == visible.nonzero()[inside, 0].tolist()


@pytest.mark.parametrize("kind", [CITES, WRITES])
@pytest.mark.parametrize("rule", [None, {"mode": "triplet", "amount": 2}], ids=["pairs", "triplets"])
def test_a_typed_link_shares_a_subgraph_with_its_triplets(kind, rule):
    data, pairs = with_reverses(kind)
    given = {"disjoint": True, "subgraph_type": "induced", "exclude_links": True, "neg_sampling": rule}
    (batch,) = LinkNeighborLoader(data, [-1], (kind, pairs), batch_size=10, **given)
    sources, targets = batch[kind[0]], batch[kind[2]]
    src, dst = batch[kind].edge_label_index if rule is None else (sources.src_index, targets.dst_pos_index)
    others = dst[:, None] if rule is None else torch.cat([dst[:, None], targets.dst_neg_index], 1)
    assert torch.equal(torch.stack([sources.n_id[src], targets.n_id[dst]]), pairs)
    for link in range(10):
        assert sources.batch[src[link]] == link and (targets.batch[others[link]] == link).all()
        own = torch.stack([pairs[0, link].repeat(others.shape[1]), targets.n_id[others[link]]])
        masks = hidden(data, kind, own)
        for key, found in edges_by_owner(batch, link).items():
            nodes = [batch[end].n_id[batch[end].ptr[link] : batch[end].ptr[link + 1]] for end in key[::2]]
            source, target = data[key].edge_index
            visible = torch.isin(source, nodes[0]) & ~masks.get(key, torch.tensor(False))
            # A negative that was drawn twice is two nodes, and each has its in-edges.
            copies = visible * (target[:, None] == nodes[1]).sum(1)
            assert found == torch.repeat_interleave(copies).tolist()


def distances(linked, start, removed):
    """By breadth-first search, in the graph without one node."""
    found = np.full(len(linked), -1)
    found[start] = 0
    for step in range(len(linked)):
        reached = linked[found == step].any(0) & (found < 0)
        reached[removed] = False
        found[reached] = step + 1
    return found


def seal_labels(linked, u, v):
    """Double-radius node labels, from the SEAL paper (arXiv:1802.09691)."""
    to_u, to_v = distances(linked, u, v), distances(linked, v, u)
    half, odd = np.divmod(to_u + to_v, 2)
    labels = np.where((to_u < 0) | (to_v < 0), 0, 1 + np.minimum(to_u, to_v) + half * (half + odd - 1))
    labels[[u, v]] = 1
    return labels


@pytest.mark.parametrize("exclude", [None, True, False])
@pytest.mark.parametrize("hops", [1, 2])
def test_seal_gives_each_pair_its_labelled_subgraph(hops, exclude):
    torch.manual_seed(0)
    half = torch.combinations(torch.arange(60))[torch.randperm(1770)[:90]].t()
    data = Data(x=torch.randn(60, 3), edge_index=torch.cat([half, half.flip(0)], 1))
    given = {"neg_sampling_ratio": 1, "batch_size": 8, "exclude_links": exclude}
    for batch in LinkNeighborLoader(data, edge_label_index=half[:, :12], policy="seal", hops=hops, **given):
        count = len(batch.input_id)
        assert_is_a_batch(batch, 2 * count)
        assert batch.edge_label.tolist() == [1] * count + [0] * count and torch.equal(batch.x, data.x[batch.n_id])
        assert torch.equal(batch.n_id[batch.edge_label_index[:, :count]], half[:, batch.input_id])
        assert torch.equal(batch.edge_label_index, batch.ptr[:-1] + torch.tensor([[0], [1]]))
        for graph, pair in enumerate(batch.n_id[batch.edge_label_index].t()):
            visible = ~hidden(data, None, pair[:, None])[None] | (exclude is False)
            nodes, edges, _, inside = k_hop_subgraph(pair, hops, data.edge_index[:, visible], num_nodes=60)
            own = batch.batch == graph
            assert sorted(batch.n_id[own].tolist()) == nodes.tolist()
            assert edges_by_owner(batch, graph)[None] == visible.nonzero()[inside, 0].tolist()
            linked = np.zeros((60, 60), bool)
            linked[tuple(edges)] = True
            assert batch.sampler_label[own].tolist() == seal_labels(linked, *pair.tolist())[batch.n_id[own]].tolist()
