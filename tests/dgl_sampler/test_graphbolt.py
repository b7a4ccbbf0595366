from functools import partial

import dgl
import pytest
import torch
from dgl import graphbolt as gb
from dgl_graphs import SEEDS, SIZES, TOP_P, assert_same_means, counted, narrow, plain, typed

import tensorcell as tc
from tensorcell.dgl.graphbolt import NeighborSampler

PAIRS = torch.tensor([[5, 1], [33, 8], [5, 39], [20, 1], [0, 0]])


@pytest.fixture(params=[1, 2], ids=["on demand", "ahead"])
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


def fused(g, ids=True):
    """`from_dglgraph` leaves attributes in the order of the edges' ids, so "w" is added in CSC order."""
    bare = dgl.heterograph(
        {key: g.edges(etype=key) for key in g.canonical_etypes}, {k: g.num_nodes(k) for k in g.ntypes}
    )
    graph = gb.from_dglgraph(bare, g.is_homogeneous, ids)
    order = dgl.to_homogeneous(bare).adj_tensors("csc")[2]
    graph.add_edge_attribute("w", torch.cat([g.edges[key].data["w"] for key in g.canonical_etypes])[order])
    return graph


def own(g):
    if g.is_homogeneous:
        return tc.Graph.from_edges(*g.edges(), g.num_nodes(), {"w": g.edata["w"]})
    keys = g.canonical_etypes
    weights = {key: {"w": g.edges[key].data["w"]} for key in keys}
    return tc.Graph.from_typed_edges({key: g.edges(etype=key) for key in keys}, SIZES, weights)


def items(g, links=False, batch_size=3):
    if g.is_homogeneous:
        chosen = gb.ItemSet((PAIRS if links else SEEDS).to(g.idtype), names="seeds")
    else:
        seeds = {"author:writes:paper": PAIRS} if links else {"author": SEEDS, "paper": SEEDS[:3]}
        chosen = gb.ItemSetDict({key: gb.ItemSet(each, names="seeds") for key, each in seeds.items()})
    return gb.ItemSampler(chosen, batch_size)


def everything(g, layers):
    """With one number for several edge types, GraphBolt 2.3 sometimes gives a node the edge of another."""
    return [torch.full([len(g.etypes)], -1)] * layers


def by_type(value):
    return value if isinstance(value, dict) else {None: value}


def edges_of(subgraph):
    """For each edge type: the graph's ids of each edge's ends, and its own id if there is one."""
    rows, columns = by_type(subgraph.original_row_node_ids), by_type(subgraph.original_column_node_ids)
    found = {}
    for key, csc in by_type(subgraph.sampled_csc).items():
        source, _, target = key.split(":") if key else [None] * 3
        ends = [rows[source][csc.indices], columns.get(target, csc.indices[:0]).repeat_interleave(csc.indptr.diff())]
        ids = [] if subgraph.original_edge_ids is None else [by_type(subgraph.original_edge_ids)[key]]
        found[key] = sorted(zip(*(each.tolist() for each in ends + ids), strict=True))
    return found


def assert_same(ours, theirs):
    for mine, expected in zip(ours, theirs, strict=True):
        assert vars(mine).keys() == vars(expected).keys()
        assert str(mine.compacted_seeds) == str(expected.compacted_seeds)
        assert [*map(edges_of, mine.sampled_subgraphs)] == [*map(edges_of, expected.sampled_subgraphs)]
        nodes = by_type(expected.sampled_subgraphs[-1].original_column_node_ids)
        for subgraph in reversed(mine.sampled_subgraphs):
            assert nodes.keys() == by_type(subgraph.original_column_node_ids).keys()
            for key, ids in by_type(subgraph.original_column_node_ids).items():
                assert torch.equal(ids, nodes[key]) and ids.dtype == nodes[key].dtype
                assert torch.equal(ids, by_type(subgraph.original_row_node_ids)[key][: len(ids)])
            nodes = by_type(subgraph.original_row_node_ids)
        for key, ids in by_type(mine.input_nodes).items():
            assert torch.equal(ids, nodes[key])
            # GraphBolt leaves out a node type at which no edge type starts.
            assert sorted(ids.tolist()) == sorted(by_type(expected.input_nodes).get(key, ids[:0]).tolist())
        assert [block.num_edges() for block in mine.blocks] == [block.num_edges() for block in expected.blocks]


@pytest.mark.parametrize(
    ("make", "convert"), [(plain, fused), (narrow, fused), (typed, fused), (plain, own), (typed, own)]
)
@pytest.mark.parametrize("links", [False, True])
@pytest.mark.parametrize("arguments", [{}, {"prob_name": "w"}], ids=str)
def test_full_minibatches_are_graphbolts(make, convert, links, arguments, threads):
    g = make()
    ours = items(g, links).sample_tensorcell(convert(g), [-1, -1], **arguments)
    assert_same(ours, items(g, links).sample_neighbor(fused(g), everything(g, 2), **arguments))


@pytest.mark.parametrize("convert", [fused, own])
@pytest.mark.parametrize("arguments", [{}, {"prob_name": "w"}], ids=str)
def test_a_layer_may_have_a_fanout_for_each_edge_type(convert, arguments):
    g, fanouts = typed(), [torch.tensor([-1, 0, -1, 0]), torch.tensor([-1]), torch.tensor([0, -1, -1, -1])]
    ours = NeighborSampler(items(g), convert(g), fanouts, **arguments)
    assert_same(ours, gb.NeighborSampler(items(g), fused(g), [each.expand(4) for each in fanouts], **arguments))


@pytest.mark.parametrize("make", [plain, typed])
def test_a_graph_without_original_ids_gives_none(make):
    g = make()
    assert_same(
        items(g).sample_tensorcell(fused(g, False), [-1]), items(g).sample_neighbor(fused(g, False), everything(g, 1))
    )


@pytest.mark.parametrize(
    ("make", "fanouts", "arguments"),
    [
        (plain, [1, 2], {}),
        (plain, [2], {"replace": True}),
        (plain, [2], {"prob_name": "w"}),
        (typed, [torch.tensor([1, 2, 1, 1])], {}),
    ],
    ids=str,
)
def test_edges_have_graphbolts_distribution(make, fanouts, arguments):
    g = make()

    def drawn(stage):
        minibatches = iter(stage(items(g, batch_size=10).cycle(), fused(g), fanouts, **arguments))

        def draw():
            layers = [by_type(each.original_edge_ids) for each in next(minibatches).sampled_subgraphs]
            return torch.cat([counted(layer[key], 240) for layer in layers for key in sorted(layer)])

        return draw

    gb.seed(0)
    assert_same_means(drawn(NeighborSampler), drawn(gb.NeighborSampler))


def test_one_fanout_counts_a_nodes_edges_of_all_types_together():
    g, papers = typed(), torch.arange(60)
    cites, writes = (g.in_degrees(etype=name).double() for name in ("cites", "writes"))
    seeds = gb.ItemSampler(gb.ItemSetDict({"paper": gb.ItemSet(papers, names="seeds")}), 60).cycle(400)
    layers = [each.sampled_subgraphs[0].sampled_csc for each in seeds.sample_tensorcell(fused(g), [2])]
    counts = [
        torch.stack([layer[key].indptr.diff() for layer in layers]).double()
        for key in ("paper:cites:paper", "author:writes:paper")
    ]
    drawn = (cites + writes).clamp(max=2)
    assert (counts[0] + counts[1] == drawn).all()
    # The count of one type is hypergeometric, with a variance of at most 1/2.
    assert (counts[0].mean(0) - drawn * cites / (cites + writes).clamp(min=1)).abs().max() < 5 * (0.5 / 400) ** 0.5


@pytest.mark.parametrize("convert", [fused, own])
@pytest.mark.parametrize("workers", [0, 1])
def test_a_link_pipeline_excludes_edges_and_fetches_features(convert, workers):
    g = plain()
    stored = {("node", None, "x"): g.ndata["x"].contiguous(), ("edge", None, "w"): g.edata["w"][:, None]}
    features = gb.BasicFeatureStore({key: gb.TorchBasedFeature(each) for key, each in stored.items()})

    def load(stage, graph):
        links = gb.ItemSampler(gb.ItemSet(torch.stack(g.edges(), 1)[:9], names="seeds"), 3)
        pipe = stage(links, graph, [-1, -1]).transform(partial(gb.exclude_seed_edges, include_reverse_edges=True))
        return list(gb.DataLoader(pipe.fetch_feature(features, ["x"], ["w"]), num_workers=workers))

    ours = load(NeighborSampler, convert(g))
    assert_same(ours, load(gb.NeighborSampler, fused(g)))
    for minibatch in ours:
        assert torch.equal(minibatch.node_features["x"], g.ndata["x"][minibatch.input_nodes])
        assert torch.equal(minibatch.edge_features[0]["w"][:, 0], g.edata["w"][minibatch.blocks[0].edata[dgl.EID]])


def test_manual_seed_repeats_epochs(threads):
    def epochs(seed):
        g = plain()
        torch.manual_seed(seed)
        pipe = items(g).sample_tensorcell(fused(g), [2, 2])
        return [str(minibatch.edge_ids(0)) for _ in range(2) for minibatch in pipe]

    assert epochs(0) == epochs(0) != epochs(1) and len(set(epochs(0))) == 6


def test_weights_may_change_between_batches(threads):
    graph = gb.fused_csc_sampling_graph(torch.tensor([0, 3, 3, 3, 3]), torch.tensor([1, 2, 3]))
    graph.edge_attributes = {"w": torch.tensor([1.0, 0, 0])}
    seeds = gb.ItemSampler(gb.ItemSet(torch.zeros(3, dtype=torch.int64), names="seeds"), 1)
    minibatches = iter(seeds.sample_tensorcell(graph, [1], prob_name="w"))
    assert next(minibatches).input_nodes.tolist() == [0, 1]
    graph.edge_attributes["w"].copy_(torch.tensor([0, 0, 1.0]))
    assert next(minibatches).input_nodes.tolist() == [0, 3]
    graph.edge_attributes = {"w": torch.tensor([0, 1.0, 0])}
    assert next(minibatches).input_nodes.tolist() == [0, 2]


def test_a_layerwise_policys_edges_keep_their_ends_and_their_columns():
    g = plain()
    for minibatch in items(g).sample_tensorcell(fused(g), [6, 6, 6], policy="ladies"):
        for layer in minibatch.sampled_subgraphs:
            sources, targets, ids = map(list, zip(*edges_of(layer)[None], strict=True))
            assert [each.tolist() for each in g.find_edges(ids)] == [sources, targets] and len(set(sources)) <= 6
            # An edge's weight times its target's degree depends only on its source.
            scaled = layer.sampler_weight * g.in_degrees(g.find_edges(layer.original_edge_ids)[1])
            by_source = torch.zeros(60).index_put_((layer.sampled_csc.indices,), scaled)
            torch.testing.assert_close(scaled, by_source[layer.sampled_csc.indices])


def test_a_policy_takes_options_and_adds_its_columns():
    star = tc.Graph.from_edges([1, 2, 3], [0, 0, 0], edge_data={"w": [1.0, 6, 3]})
    seeds = gb.ItemSampler(gb.ItemSet(torch.tensor([0]), names="seeds"), 1)
    [minibatch] = seeds.sample_tensorcell(star, [-1], prob_name="w", policy=tc.load_plugin(TOP_P)["top-p"], top_p=0.8)
    assert sorted(minibatch.edge_ids(0).tolist()) == [1, 2]
    g = plain()
    for minibatch in items(g).sample_tensorcell(fused(g), [2], policy="labor"):
        [layer] = minibatch.sampled_subgraphs
        degrees = g.in_degrees(g.find_edges(layer.original_edge_ids)[1])
        torch.testing.assert_close(layer.sampler_weight, (degrees / 2).clamp(min=1))


@pytest.mark.parametrize(
    ("make", "fanouts", "options"),
    [
        (plain, [2, 2, 2], {"policy": "shadow"}),
        (typed, [2, 2, 2], {"policy": "shadow"}),
        (typed, [torch.full([4], 3)] * 3, {"policy": "hgt"}),
        (plain, None, {"policy": "saint", "budget": 20, "num_layers": 3}),
    ],
)
def test_every_layer_gets_an_induced_subgraph(make, fanouts, options):
    g = make()
    for minibatch in items(g).sample_tensorcell(fused(g), fanouts, **options):
        nodes, seeds = by_type(minibatch.input_nodes), by_type(minibatch.seeds)
        outer, middle, last = map(edges_of, minibatch.sampled_subgraphs)
        assert outer == middle and minibatch.blocks[-1].num_dst_nodes() == sum(map(len, seeds.values()))
        for key, edges in outer.items():
            source, name, target = key.split(":") if key else [None] * 3
            every = zip(*(each.tolist() for each in g.edges("all", etype=name)), strict=True)
            assert edges == sorted(edge for edge in every if edge[0] in nodes[source] and edge[1] in nodes[target])
            assert last[key] == [edge for edge in edges if edge[1] in seeds.get(target, ())]


@pytest.mark.parametrize(
    ("name", "convert", "arguments"),
    [
        ("`deduplicate`", fused, {"deduplicate": False}),
        ("`graph`", lambda g: g, {}),
        ("`fanouts`", own, {}),
        ("`fanouts`", fused, {"fanouts": [2, torch.tensor([1, 1, 1, 1])]}),
        ("`fanouts`", fused, {"fanouts": [torch.tensor([1, 1])]}),
        ("`fanouts`", fused, {"fanouts": [1.5]}),
        ("prob_name", fused, {"prob_name": "mass"}),
        ("`replace`", fused, {"policy": "labor", "replace": True}),
        ("`num_layers`", fused, {"num_layers": 2}),
        ("`num_layers`", fused, {"fanouts": None, "policy": "saint"}),
        ("samples around pairs", fused, {"fanouts": None, "policy": "seal", "num_layers": 2}),
        ("`arrays`", fused, {"arrays": {}}),
        ("write `prob_name`", fused, {"weight": "w"}),
        ("colour", fused, {"colour": "red"}),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(name, convert, arguments):
    with pytest.raises(tc.Error, match=name):
        NeighborSampler(items(typed()), convert(typed()), **{"fanouts": [2]} | arguments)


def test_a_seed_outside_its_type_is_refused():
    seeds = gb.ItemSampler(gb.ItemSetDict({"author": gb.ItemSet(torch.tensor([40]), names="seeds")}), 1)
    with pytest.raises(tc.Error, match="node 40, but there are 40 of the type 'author'"):
        list(seeds.sample_tensorcell(fused(typed()), [2]))
