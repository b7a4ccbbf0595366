"""Graphs that are held as `adj_t` or `adj`."""

import pytest
import torch
from graphs import WRITES, plain, typed
from torch_geometric import loader as pyg
from torch_geometric.nn import GraphSAGE
from torch_geometric.transforms import RemoveDuplicatedEdges, ToSparseTensor
from torch_geometric.typing import SparseTensor

import tensorcell as tc
from tensorcell.pyg import LinkNeighborLoader, NeighborLoader, NeighborSampler

LAYOUTS = [None, torch.sparse_coo, torch.sparse_csr, torch.sparse_csc]


def sparse(make, layout):
    """The data with the weights as the values of `adj_t`, and with `edge_index` and attributes in that order."""
    data = RemoveDuplicatedEdges(["edge_attr", "w", "t"], "max")(make())
    data = ToSparseTensor("w", False, layout=torch.sparse_coo if layout == torch.sparse_csc else layout)(data)
    for store in data.edge_stores if layout == torch.sparse_csc else ():
        order = (store.edge_index[0] * 100 + store.edge_index[1]).argsort()
        store.update({name: store[name][order] for name in ("edge_attr", "w", "t")})
        store.edge_index, store.adj_t = store.edge_index[:, order], store.adj_t.to_sparse_csc()
    return data


def values(matrix):
    return matrix.storage.value() if isinstance(matrix, SparseTensor) else matrix.values()


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("make", [plain, typed])
def test_a_batch_has_the_matrix_of_its_edges(make, layout):
    whole, data = sparse(make, layout), sparse(make, layout)
    for store in data.edge_stores:
        del store.edge_index
    for batch in NeighborLoader(data, [3, 2], None if make is plain else "paper", batch_size=25, weight_attr="w"):
        for store, origin in zip(batch.edge_stores, whole.edge_stores, strict=True):
            sources, targets = (batch.n_id,) * 2 if make is plain else (batch[end].n_id for end in store._key[::2])
            kept = torch.zeros_like(origin.adj_t.to_dense())
            kept[tuple(origin.edge_index[:, store.e_id].flip(0))] = origin.w[store.e_id]
            assert torch.equal(store.adj_t.to_dense(), kept[targets][:, sources])
            assert type(store.adj_t) is type(origin.adj_t) and getattr(store.adj_t, "layout", None) == layout
            assert torch.equal(values(store.adj_t), store.w) and torch.equal(store.t, origin.t[store.e_id])
            assert "edge_index" not in store


def test_a_full_batch_is_pygs():
    data = sparse(plain, None)
    del data.edge_index
    loaders = [
        NeighborLoader(data, [-1, -1], batch_size=7),
        pyg.NodeLoader(data, NeighborSampler(data, [-1, -1]), batch_size=7),
    ]
    for *ours, theirs in zip(*loaders, pyg.NeighborLoader(data, [-1, -1], batch_size=7), strict=True):
        for batch in ours:
            assert set(batch.keys()) == set(theirs.keys()) and batch.num_sampled_edges == theirs.num_sampled_edges
            assert torch.equal(batch.e_id.sort().values, theirs.e_id.sort().values)
            mine, expected = (
                each.adj_t.to_dense()[each.n_id.argsort()][:, each.n_id.argsort()] for each in (batch, theirs)
            )
            torch.testing.assert_close(mine, expected)


@pytest.mark.parametrize("layout", [None, torch.sparse_csr], ids=str)
def test_layerwise_inference_equals_the_whole_graph(layout):
    data, model = sparse(plain, layout), GraphSAGE(3, 6, 2, 2).eval()
    found = model.inference(NeighborLoader(data, [-1], batch_size=17))
    torch.testing.assert_close(found, model(data.x, data.adj_t))


def test_the_rows_of_adj_are_sources():
    data = plain()
    data.adj = SparseTensor.from_edge_index(data.edge_index, sparse_sizes=(60, 60))
    whole = data.adj.to_dense()
    del data.edge_index, data.edge_attr, data.w, data.t
    (batch,) = NeighborLoader(data, [-1], [4, 9], batch_size=2)
    assert torch.equal(batch.adj.to_dense()[:, :2], whole[batch.n_id][:, [4, 9]])
    assert batch.adj.nnz() == whole[:, [4, 9]].sum()


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_links_default_to_the_entries(layout):
    data = sparse(typed, layout)
    pairs = data[WRITES].pop("edge_index")
    (batch,) = LinkNeighborLoader(data, [2], WRITES, batch_size=200)
    sources, targets = batch[WRITES].edge_label_index
    assert torch.equal(torch.stack([batch["author"].n_id[sources], batch["paper"].n_id[targets]]), pairs)


def test_what_a_matrix_leaves_in_doubt_is_refused():
    with pytest.raises(tc.Error, match="merges parallel edges"):
        NeighborLoader(ToSparseTensor(layout=torch.sparse_csr)(plain()), [2])
    data = plain()
    data.adj_t = SparseTensor.from_edge_index(data.edge_index).t()
    with pytest.raises(tc.Error, match="could belong to either"):
        NeighborLoader(data, [2])
    with pytest.raises(tc.Error, match="frontier='new'"):
        NeighborLoader(ToSparseTensor()(plain()), [2, 2], policy="labor")


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("make", [plain, typed])
def test_labels_do_not_hide_the_attributes_of_a_matrix(make, layout):
    data = sparse(make, layout)
    store = data if make is plain else data[WRITES]
    targets = store.edge_index[1]
    store.edge_label_index, store.edge_label = store.edge_index[:, :3], torch.ones(3)
    del store.edge_index, store.edge_attr
    # A copy by key, since PyG remembers what it took each attribute for.
    data = type(data).from_dict(data.to_dict())
    seeds = torch.arange(20)
    nodes = seeds if make is plain else ("paper", seeds)
    (batch,) = NeighborLoader(data, [-1], nodes, torch.full((20,), 50), time_attr="t", batch_size=20)
    found = batch if make is plain else batch[WRITES]
    assert found.e_id.sort().values.tolist() == ((targets < 20) & (store.t <= 50)).nonzero().flatten().tolist()
    assert torch.equal(found.w, store.w[found.e_id]) and len(found.edge_label) == 3


@pytest.mark.parametrize(("key", "name"), [(WRITES, "t"), ("author", "born")])
def test_times_of_a_wrong_length_in_one_type_are_refused(key, name):
    data = typed()
    data[key][name] = data[key][name][:-1]
    with pytest.raises(tc.Error, match="needs one number for each"):
        NeighborSampler(data, [2], time_attr=name)


@pytest.mark.parametrize("layout", LAYOUTS[1:], ids=str)
def test_values_are_never_replaced_by_ones(layout):
    data = sparse(typed, layout)
    with pytest.raises(tc.Error, match="the values of `adj_t`"):
        NeighborLoader(data, [2], "paper", subgraph_type="bidirectional")
    with pytest.raises(tc.Error, match="the values of `adj_t`"):
        NeighborLoader(data, [2], "paper", transform_sampler_output=lambda out: out.to_bidirectional())([0])
    for store in data.edge_stores:
        values(store.adj_t).fill_(1)
    batch = NeighborLoader(data, [-1], "paper", subgraph_type="bidirectional")(range(60))
    assert values(batch[WRITES].adj_t).tolist() == [1] * len(data[WRITES].w)
