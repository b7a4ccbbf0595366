"""`(FeatureStore, GraphStore)` as the data."""

import pickle
import threading

import pytest
import torch
from graphs import CITES, WRITES, assert_same, plain, typed
from torch_geometric import loader as pyg
from torch_geometric.data import Data, EdgeAttr, FeatureStore, GraphStore, TensorAttr

import tensorcell as tc
from tensorcell.pyg import LinkNeighborLoader, NeighborLoader, NeighborSampler

SEEDS = torch.tensor([5, 1, 33, 8, 39, 20, 0])
PAIRS = torch.stack([SEEDS, torch.tensor([8, 5, 2, 9, 59, 8, 31])])


class Features(FeatureStore):
    """Notes each request for tensors, and the thread that made it."""

    def __init__(self):
        super().__init__()
        self.tensors, self.requests, self.threads = {}, [], set()
        self.done = None

    def _put_tensor(self, tensor, attr):
        self.tensors[attr.group_name, attr.attr_name] = tensor

    def _get_tensor(self, attr):
        return self._multi_get_tensor([attr])[0]

    def _multi_get_tensor(self, attrs):
        self.requests.append(attrs)
        self.threads.add(threading.get_ident())
        if self.done is not None:
            self.done.release()
        found = [self.tensors[attr.group_name, attr.attr_name] for attr in attrs]
        return [it.clone() if attr.index is None else it[attr.index] for it, attr in zip(found, attrs, strict=True)]

    def _remove_tensor(self, attr):
        del self.tensors[attr.group_name, attr.attr_name]

    def _get_tensor_size(self, attr):
        return self.tensors[attr.group_name, attr.attr_name].shape

    def get_all_tensor_attrs(self):
        return [TensorAttr(*key) for key in self.tensors]


class Edges(GraphStore):
    def __init__(self):
        super().__init__()
        self.held = {}

    def _put_edge_index(self, edge_index, edge_attr):
        self.held[tuple(edge_attr)] = edge_index

    def _get_edge_index(self, edge_attr):
        return self.held[tuple(edge_attr)]

    def _remove_edge_index(self, edge_attr):
        del self.held[tuple(edge_attr)]

    def get_all_edge_attrs(self):
        return [EdgeAttr(*key) for key in self.held]


def as_stores(data, layout="coo", names=("x", "y"), sizes=True):
    features, edges = Features(), Edges()
    for store in data.stores:
        for name in set(names) & set(store):
            features.put_tensor(store[name], store._key, name, None)
    for store in data.edge_stores:
        ends, size = list(store.edge_index), store.size()
        if layout != "coo":
            major = int(layout == "csc")
            ends = list(store.edge_index[:, ends[major].argsort(stable=True)])
            ends[major] = torch.searchsorted(ends[major], torch.arange(size[major] + 1))
        edges.put_edge_index(tuple(ends), store._key, layout, size=size if sizes else None)
    return features, edges


@pytest.mark.parametrize("arguments", [{}, {"disjoint": True}, {"num_workers": 1}], ids=",".join)
@pytest.mark.parametrize("layout", ["coo", "csc", "csr"])
@pytest.mark.parametrize("make", [plain, typed])
def test_a_full_batch_of_nodes_is_pygs(make, layout, arguments):
    data, nodes = as_stores(make(), layout), SEEDS if make is plain else ("paper", SEEDS)
    assert_same(*(it(data, [-1, -1], nodes, batch_size=4, **arguments) for it in (NeighborLoader, pyg.NeighborLoader)))


@pytest.mark.parametrize("pairs", [(None, PAIRS), (WRITES, PAIRS), CITES], ids=["plain", "pairs", "edges"])
def test_a_full_batch_of_links_is_pygs(pairs):
    data = as_stores(plain() if pairs[0] is None else typed())
    assert_same(*(each(data, [-1], pairs, batch_size=64) for each in (LinkNeighborLoader, pyg.LinkNeighborLoader)))


def test_pygs_loader_takes_a_sampler_of_stores():
    data = as_stores(typed())
    ours = pyg.NodeLoader(data, NeighborSampler(data, [-1]), "venue", batch_size=2)
    assert_same(ours, pyg.NeighborLoader(data, [-1], "venue", batch_size=2))


@pytest.mark.parametrize("make", [plain, typed])
def test_each_batch_takes_one_request_for_just_its_rows(make):
    features, edges = as_stores(make())
    loader = NeighborLoader((features, edges), [2], SEEDS if make is plain else ("paper", SEEDS), batch_size=2)
    assert not features.requests
    for count, batch in enumerate(loader, 1):
        assert len(features.requests) == count
        for attr in features.requests[-1]:
            assert torch.equal(attr.index, (batch if make is plain else batch[attr.group_name]).n_id)
    assert features.threads == {threading.get_ident()}


def test_with_workers_one_other_thread_fetches_while_the_caller_trains():
    features, edges = as_stores(plain())
    features.done = threading.Semaphore(0)
    epoch = iter(NeighborLoader((features, edges), [2], batch_size=10, num_workers=2))
    assert next(epoch).input_id[0] == 0
    assert all(features.done.acquire(timeout=60) for _ in range(2))
    assert len(list(epoch)) == 5 and len(features.requests) == 6
    assert len(features.threads) == 1 and threading.get_ident() not in features.threads


@pytest.mark.parametrize("workers", [0, 2])
def test_a_stores_error_reaches_the_caller(workers):
    features, edges = as_stores(plain())
    loader = NeighborLoader((features, edges), [2], [59], num_workers=workers)
    list(loader)
    features.tensors[None, "x"] = torch.zeros(5)
    with pytest.raises(IndexError):
        list(loader)


@pytest.mark.parametrize("sizes", [True, False])
@pytest.mark.parametrize("make", [plain, typed])
@pytest.mark.parametrize("arguments", [{"weight_attr": "w"}, {"time_attr": "born"}], ids=",".join)
def test_edge_features_weights_and_times_are_those_of_a_data(make, arguments, sizes):
    names = ("x", "born", "edge_attr", "w")
    data = make()
    for store in data.stores:
        for name in set(store) - {*names, "edge_index"}:
            del store[name]
    for store in data.node_stores:
        store.num_nodes = len(store.x)
    given = {"input_nodes": SEEDS if make is plain else ("paper", SEEDS), "batch_size": 4} | arguments
    ours = NeighborLoader(as_stores(data, names=names, sizes=sizes), [-1, -1], **given)
    assert_same(ours, pyg.NeighborLoader(data, [-1, -1], **given))


def test_weights_in_a_store_are_read_again_for_each_epoch():
    features, edges = as_stores(plain(), names=("x", "w"))
    loader = NeighborLoader((features, edges), [-1], weight_attr="w", batch_size=60)
    for edge in (3, 150):
        features.put_tensor(torch.eye(200)[edge], None, "w", None)
        assert [batch.e_id.tolist() for batch in loader] == [[edge]]


def test_a_graph_takes_the_place_of_the_graph_store():
    data = plain()
    graph = tc.Graph.from_edges(*data.edge_index, 60, {"w": data.w})
    loader = NeighborLoader((as_stores(data)[0], graph), [-1], SEEDS, weight_attr="w", batch_size=4)
    expected = Data(x=data.x, y=data.y, w=data.w, edge_index=data.edge_index, num_nodes=60)
    for each in (loader, pickle.loads(pickle.dumps(loader))):
        assert_same(each, pyg.NeighborLoader(expected, [-1], SEEDS, batch_size=4))


@pytest.mark.parametrize("argument", [{"weight_attr": "t"}, {"time_attr": "t"}, {"columns": ["t"]}], ids=",".join)
def test_a_store_cannot_replace_a_column_that_the_sampler_reads(argument):
    graph = tc.Graph.from_edges([1, 2], [0, 0], edge_data={"t": [1.0, 2.0]})
    times = {"input_time": [5.0]} if "time_attr" in argument else {}
    features = Features()
    loader = NeighborLoader((features, graph), [5], [0], **argument, **times)
    assert sorted(next(iter(loader)).t.tolist()) == [1, 2]
    features.put_tensor(torch.tensor([0.0, 99.0]), None, "t", None)
    for call in (
        lambda: list(loader),
        lambda: NeighborSampler((features, graph), [5], **argument),
        lambda: NeighborLoader((features, graph), None, [0], neighbor_sampler=NeighborSampler(graph, [5], **argument)),
    ):
        with pytest.raises(tc.Error, match=f"`{next(iter(argument))}` names 't', an attribute of the FeatureStore"):
            call()


def test_a_tensor_for_nodes_may_have_the_name_of_the_weights():
    graph = tc.Graph.from_edges([1, 2], [0, 0], edge_data={"w": [0.0, 2.0]})
    features = Features()
    features.put_tensor(torch.tensor([5, 6, 7]), None, "w", None)
    (batch,) = NeighborLoader((features, graph), [1], [0], weight_attr="w")
    assert batch.w.tolist() == [5, 7] and batch.edge_w.tolist() == [2]


def test_a_batch_is_of_the_custom_class():
    class Own(Data):
        pass

    assert type(NeighborLoader(as_stores(plain()), [2], SEEDS, custom_cls=Own)([0])) is Own


def test_stores_that_do_not_fit_are_refused():
    features, edges = as_stores(plain())
    for data, message in [((edges, features), r"not \(Edges, Features\)"), ((features, Edges()), "has no edges")]:
        with pytest.raises(tc.Error, match=message):
            NeighborLoader(data, [2])
    edges = Edges()
    edges.put_edge_index((torch.tensor([0, 1]), torch.tensor([0, 3])), None, "csc", size=(60, 60))
    with pytest.raises(tc.Error, match="must rise from 0 to 2"):
        NeighborLoader((features, edges), [2])
