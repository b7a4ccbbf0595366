"""A `tc.Graph` as the data, and features that are mapped from files."""

import copy
import pickle
import tracemalloc

import numpy as np
import pytest
import torch
from graphs import CITES, WRITES, assert_same, plain, typed
from torch_geometric import loader as pyg
from torch_geometric.data import Data

import tensorcell as tc
import tensorcell_sdk as sdk
from tensorcell.pyg import GraphSAINTNodeSampler, LinkNeighborLoader, NeighborLoader, NeighborSampler

SEEDS = torch.tensor([5, 1, 33, 8, 39, 20, 0])
PAIRS = torch.stack([SEEDS, torch.tensor([8, 5, 2, 9, 59, 8, 31])])
TIMES = torch.tensor([90, 40, 50, 70, 99, 20, 30])
NODE_COLUMNS, EDGE_COLUMNS = ("x", "y", "mask", "born"), ("edge_attr", "w", "t")


def with_graph(make, folder):
    """Data, and the same as a graph that is mapped from a file."""
    data = make()
    for store in data.stores:
        for name in set(store) - {*NODE_COLUMNS, *EDGE_COLUMNS, "edge_index"}:
            del store[name]
    for store in data.node_stores:
        store.num_nodes = len(store.x)
    nodes = {store._key: {name: store[name] for name in NODE_COLUMNS} for store in data.node_stores}
    edges = {store._key: {name: store[name] for name in EDGE_COLUMNS} for store in data.edge_stores}
    if make is plain:
        graph = tc.Graph.from_edges(*data.edge_index, 60, edges[None], nodes[None])
    else:
        graph = tc.Graph.from_typed_edges(data.edge_index_dict, None, edges, nodes)
    graph.save(folder / "g.tcgraph")
    return data, tc.Graph.load(folder / "g.tcgraph")


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"disjoint": True},
        {"subgraph_type": "induced"},
        {"weight_attr": "w"},
        {"time_attr": "born"},
        {"time_attr": "t", "input_time": TIMES},
        {"filter_per_worker": False},
        {"transform_sampler_output": lambda out: out},
    ],
    ids=",".join,
)
@pytest.mark.parametrize("make", [plain, typed])
def test_a_full_batch_of_nodes_is_pygs(make, arguments, tmp_path):
    data, graph = with_graph(make, tmp_path)
    given = {"input_nodes": SEEDS if make is plain else ("paper", SEEDS), "batch_size": 4} | arguments
    assert_same(NeighborLoader(graph, [-1, -1], **given), pyg.NeighborLoader(data, [-1, -1], **given))


def test_bidirectional_batches_of_a_typed_graph_are_pygs(tmp_path):
    data, graph = with_graph(typed, tmp_path)
    given = {"input_nodes": "paper", "batch_size": 16, "subgraph_type": "bidirectional"}
    assert_same(NeighborLoader(graph, [-1], **given), pyg.NeighborLoader(data, [-1], **given))


@pytest.mark.parametrize("pairs", [None, PAIRS, CITES, (WRITES, PAIRS)], ids=["edges", "pairs", "type", "typed pairs"])
def test_a_full_batch_of_links_is_pygs(pairs, tmp_path):
    data, graph = with_graph(typed if isinstance(pairs, tuple) else plain, tmp_path)
    given = {"edge_label_index": pairs, "batch_size": 64}
    assert_same(LinkNeighborLoader(graph, [-1], **given), pyg.LinkNeighborLoader(data, [-1], **given))


def test_input_nodes_may_name_a_mask(tmp_path):
    data, graph = with_graph(plain, tmp_path)
    for each in (graph, data):
        assert_same(*(it(*args, batch_size=9) for it, args in loaders(each, "mask", data, data.mask)))
    numbers = graph.with_columns(node_data={"train": data.mask.to(torch.uint8)})
    assert torch.equal(NeighborLoader(numbers, [1], "train").input_data.node, data.mask.nonzero()[:, 0])
    for name, message in (("y", "no mask"), ("test_mask", "no such attribute")):
        with pytest.raises(tc.Error, match=message):
            NeighborLoader(graph, [1], name)
    data, graph = with_graph(typed, tmp_path)
    inputs = loaders(graph, ("author", "mask"), data, ("author", data["author"].mask))
    assert_same(*(it(*args, batch_size=9) for it, args in inputs))


def loaders(ours, our_nodes, theirs, their_nodes):
    return [(NeighborLoader, (ours, [-1], our_nodes)), (pyg.NeighborLoader, (theirs, [-1], their_nodes))]


@pytest.mark.parametrize("make", [plain, typed])
def test_a_data_beside_a_graph_holds_more_features(make, tmp_path):
    data, graph = with_graph(make, tmp_path)
    more = type(data)()
    for store in data.node_stores:
        store.brain = torch.randn(store.num_nodes, 2).bfloat16()
        store.x = torch.randn(4, store.num_nodes).t()[:, ::2].requires_grad_(make is typed)
        (more if make is plain else more[store._key]).update({"brain": store.brain, "x": store.x})
    for store in data.edge_stores:
        store.edge_attr = (more if make is plain else more[store._key]).edge_attr = -store.edge_attr
    given = {"input_nodes": SEEDS if make is plain else ("paper", SEEDS), "batch_size": 4}
    assert_same(NeighborLoader((more, graph), [-1], **given), pyg.NeighborLoader(data, [-1], **given))
    more.node_stores[0].short = torch.ones(7)
    with pytest.raises(tc.Error, match="short` has 7 rows"):
        NeighborLoader((more, graph), [-1], **given)


def test_dates_in_a_graph_are_compared_with_dates():
    days = np.datetime64("2024-05-01") + np.arange(4)
    graph = tc.Graph.from_edges([1, 2, 3, 4], [0, 0, 0, 0], edge_data={"t": days})
    assert NeighborLoader(graph, [-1], [0], days[1:2], time_attr="t")([0]).e_id.tolist() == [0, 1]
    with pytest.raises(tc.Error, match="`input_time` holds numbers"):
        NeighborLoader(graph, [-1], [0], [5], time_attr="t")


def test_a_name_of_both_nodes_and_edges_gives_two_attributes():
    graph = tc.Graph.from_edges([1], [0], edge_data={"time": [7]}, node_data={"time": [3, 4]})
    batch = NeighborLoader(graph, [1])([0])
    assert (batch.time.tolist(), batch.edge_time.tolist()) == ([3, 4], [7])


def test_another_graph_brings_its_weights(tmp_path):
    graph = with_graph(plain, tmp_path)[1]
    sampler = NeighborSampler(graph, [-1], weight_attr="w")
    loader, other = (NeighborLoader(graph, batch_size=60, neighbor_sampler=sampler) for _ in range(2))
    for edge in (3, 150):
        loader.data = graph.with_columns(edge_data={"w": 2 * np.eye(200)[edge]})
        assert [(batch.e_id.tolist(), batch.w.tolist()) for batch in loader] == [([edge], [2])]
    assert sampler.data is graph and loader.neighbor_sampler is loader.node_sampler is not sampler
    (batch,) = other
    assert sorted(batch.e_id.tolist()) == list(range(200)) and torch.equal(batch.w, plain().w[batch.e_id])


def test_another_graph_may_have_other_edges_but_not_other_nodes():
    loader = LinkNeighborLoader(tc.Graph.from_edges([1, 2], [0, 0]), [-1], neg_sampling_ratio=30, batch_size=2)
    loader.data = graph = tc.Graph.from_edges([0], [1], 3)
    for refused in (tc.Graph.from_edges([0], [1], 4), tc.Graph.from_typed_edges({CITES: ([0], [2])})):
        with pytest.raises(tc.Error, match="other nodes or types"):
            loader.data = refused
    (batch,) = loader
    pairs = [*map(tuple, batch.n_id[batch.edge_label_index].t().tolist())]
    assert loader.data is graph and batch.n_id[batch.edge_index].tolist() == [[0], [1]]
    assert pairs[:2] == [(1, 0), (2, 0)] and set(pairs[2:]) == {(0, 2), (1, 2), (2, 1)}


def test_counted_norms_keep_their_edges():
    graph = tc.Graph.from_edges([1, 2], [0, 0])
    loader = GraphSAINTNodeSampler(graph, 2, sample_coverage=1, log=False)
    loader.data = graph.with_columns(edge_data={"w": np.ones(2)})
    with pytest.raises(tc.Error, match="norms were counted"):
        loader.data = tc.Graph.from_edges([0, 0], [1, 2])


@pytest.mark.parametrize("argument", [{"weight_attr": "t"}, {"time_attr": "t"}, {"columns": ["t"]}], ids=",".join)
def test_a_data_cannot_replace_a_column_that_the_sampler_reads(argument):
    graph = tc.Graph.from_edges([1, 2], [0, 0], edge_data={"t": [1.0, 1.0]})
    times = {"input_time": [5.0]} if "time_attr" in argument else {}
    more = Data()
    loader = NeighborLoader((more, graph), [5], [0], **argument, **times)
    more.t = torch.tensor([0.0, 99.0])
    for call in (
        lambda: list(loader),
        lambda: NeighborSampler((more, graph), [5], **argument),
        lambda: NeighborLoader((more, graph), None, [0], neighbor_sampler=NeighborSampler(graph, [5], **argument)),
    ):
        with pytest.raises(tc.Error, match=f"`{next(iter(argument))}` names 't', an attribute of the Data"):
            call()


@pytest.mark.parametrize("argument", ["weight_attr", "time_attr", "columns"])
def test_a_column_that_the_graph_lacks_is_refused_by_name(argument):
    with pytest.raises(tc.Error, match=f"`{argument}` names 'mass', but the graph has no such"):
        NeighborLoader(tc.Graph.from_edges([1], [0]), [1], **{argument: "mass"})


def test_every_edge_type_of_a_graph_needs_the_weights():
    graph = tc.Graph.from_typed_edges({CITES: ([1], [0]), WRITES: ([0], [0])}, edge_data={CITES: {"w": [1.0]}})
    with pytest.raises(tc.Error, match=r"'writes', 'paper'\) lack"):
        NeighborLoader(graph, [1], "paper", weight_attr="w")


NODES = 20_000


def mapped(folder):
    """10 MB of features."""
    np.save(folder / "x.npy", np.arange(NODES * 128, dtype=np.float32).reshape(NODES, 128))
    return np.load(folder / "x.npy", mmap_mode="r+")


def ring():
    return torch.stack([torch.arange(NODES), torch.arange(NODES).roll(1)])


@pytest.mark.parametrize("filter_per_worker", [True, False])
@pytest.mark.parametrize("form", ["array", "strided array", "tensor", "strided tensor", "column", "strided, beside"])
def test_mapped_features_are_read_in_place_and_pickle_as_their_file(form, filter_per_worker, tmp_path):
    file = mapped(tmp_path)
    x = file[:, ::2] if "strided" in form else file
    if form == "column":
        data = tc.Graph.from_edges(*ring()).with_columns(node_data={"x": x})
    elif "beside" in form:
        data = (Data(x=torch.from_numpy(x)), tc.Graph.from_edges(*ring()))
    else:
        data = Data(x=torch.from_numpy(x) if "tensor" in form else x, edge_index=ring())
    tracemalloc.start()
    loader = NeighborLoader(data, [1], [3, 9], batch_size=2, filter_per_worker=filter_per_worker, num_workers=0)
    list(loader)
    pickled = pickle.dumps(loader)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max(peak, len(pickled)) < x.nbytes / 2
    loaders = [loader, pickle.loads(pickled)]
    # A copy would not see this.
    file[:20] = -file[:20]
    for each in loaders:
        (batch,) = each
        np.testing.assert_array_equal(batch.x, x[[3, 9, 4, 10]])


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))], ids=["copy", "pickle"]
)
@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_a_copy_of_a_loader_never_writes_to_the_file(convert, duplicate, tmp_path):
    file = mapped(tmp_path)
    first = file[0].copy()
    other = duplicate(NeighborLoader(Data(x=convert(file), edge_index=ring()), [0]))
    other.data.x[0] += 1
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy", mmap_mode="r")[0], first)
    for each in (other, duplicate(other)):
        np.testing.assert_array_equal(each([0]).x[0], first + 1)


def test_a_copy_of_a_read_only_map_is_read_only(tmp_path):
    mapped(tmp_path)
    data = Data(x=np.load(tmp_path / "x.npy", mmap_mode="r"), edge_index=ring())
    assert not copy.deepcopy(NeighborLoader(data, [0])).data.x.flags.writeable


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_granted_rows_are_not_copied(dtype):
    data = plain()
    data.x = data.x.to(dtype)
    seen = []

    def reads(hops):
        data.x.numpy()[7, 1] = 123
        seen.append(np.asarray(sdk.node_data("x"))[7, 1])

    NeighborLoader(data, [1], policy=reads, columns=["x"])([0])
    assert seen == [123]
