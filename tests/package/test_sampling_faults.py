"""Each test is a kind of fault that users have met in other graph samplers."""

import numpy as np
import pytest
from samples import check_edges, fans, random_edges

import tensorcell as tc

DRAWS = 30_000


def check_frequencies(spokes, probabilities):
    """Within five standard deviations of the binomial's mean."""
    p = np.array(probabilities)
    assert (abs(np.bincount(spokes, minlength=len(p)) - DRAWS * p) <= 5 * np.sqrt(DRAWS * p * (1 - p))).all()


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("direction", ["in", "out"])
def test_edges_keep_their_numbers_and_direction(dtype, direction):
    src, dst = random_edges(300, 4000).astype(dtype)
    batch = tc.Sampler(tc.Graph.from_edges(src, dst), fanout=[3, 4], direction=direction).sample(range(10), seed=0)
    check_edges(batch, src, dst)
    assert np.unique(batch.node).size == batch.node.size and np.unique(batch.edge).size == batch.edge.size
    expanded = (batch.col if direction == "in" else batch.row)[: batch.num_sampled_edges[0]]
    assert expanded.max() < 10


@pytest.mark.parametrize("fanout", [0, 1, 6, -1])
def test_a_node_gets_its_fanout_or_all_that_it_has(fanout):
    src, dst = random_edges(200, 1200)
    batch = tc.Sampler(tc.Graph.from_edges(src, dst, 200), fanout=[fanout]).sample(range(200), seed=0)
    degrees = np.bincount(dst, minlength=200)
    wanted = degrees if fanout < 0 else degrees.clip(max=fanout)
    np.testing.assert_array_equal(np.bincount(batch.col, minlength=200), wanted)


def test_no_position_is_favoured():
    check_frequencies(tc.Sampler(fans(DRAWS, 5), fanout=[2]).sample(range(DRAWS), seed=0).edge % 5, [0.4] * 5)


def test_a_draw_follows_the_weights():
    batch = tc.Sampler(fans(DRAWS, 4, w=[0, 1, 2, 5]), fanout=[1], weight="w").sample(range(DRAWS), seed=0)
    check_frequencies(batch.edge % 4, [0, 1 / 8, 2 / 8, 5 / 8])


@pytest.mark.parametrize("replace", [False, True])
def test_an_isolated_seed_gets_nothing(replace):
    batch = tc.Sampler(tc.Graph.from_edges([0], [1], 4), fanout=[2, 2], replace=replace).sample([3])
    assert batch.node.tolist() == [3] and batch.edge_index.shape == (2, 0)


@pytest.mark.parametrize(("merge", "local"), [(True, [0, 1, 0, 2]), (False, [0, 1, 2, 3])])
def test_repeated_seeds(merge, local):
    src, dst = random_edges(50, 600)
    batch = tc.Sampler(tc.Graph.from_edges(src, dst), fanout=[2, 2], merge_seeds=merge).sample([5, 8, 5, 1])
    assert batch.seeds.tolist() == local and batch.node[batch.seeds].tolist() == [5, 8, 5, 1]
    check_edges(batch, src, dst)


def test_excluded_edges_do_not_use_up_the_fanout():
    edges = np.arange(50 * 8)
    batch = tc.Sampler(fans(50, 8), fanout=[3]).sample(range(50), exclude=edges[edges % 8 >= 3])
    np.testing.assert_array_equal(np.sort(batch.edge), edges[edges % 8 < 3])


def test_each_seed_sees_only_its_own_past():
    src, dst = random_edges(30, 2000)
    times, limits = np.random.default_rng(0).integers(0, 1000, 2000), np.array([100, 800, 400])
    sampler = tc.Sampler(tc.Graph.from_edges(src, dst, edge_data={"t": times}), fanout=[-1, 3], time="t")
    batch = sampler.sample([2, 2, 9], seed_time=limits)
    check_edges(batch, src, dst)
    owners = batch.batch[batch.edge_index]
    assert (owners[0] == owners[1]).all() and (times[batch.edge] <= limits[owners[0]]).all()
    for local, node, limit in zip(batch.seeds, [2, 2, 9], limits, strict=True):
        assert sorted(batch.edge[batch.col == local]) == list(np.flatnonzero((dst == node) & (times <= limit)))


def test_the_seed_alone_fixes_an_epoch():
    graph = tc.Graph.from_edges(*random_edges(500, 10_000))

    def epoch(threads, seed):
        batches = tc.Sampler(graph, fanout=[4, 2], threads=threads).batches(range(500), 32, True, seed)
        return [batch.edge.tolist() for batch in batches]

    assert epoch(1, 7) == epoch(3, 7) != epoch(1, 8)
    assert epoch(1, None) != epoch(1, None)


def test_kept_batches_stay_as_they_were():
    src, dst = random_edges(600, 9000)
    x = np.random.default_rng(0).random((600, 200), np.float32)
    sampler = tc.Sampler(tc.Graph.from_edges(src, dst), fanout=[5], threads=2, node_features={"x": x})
    # Views alone are kept, so that a buffer must outlive its batch and its array.
    views = [(it.node[1:], it.node_features["x"][1:]) for it in sampler.batches(range(600), 50, seed=0)]
    kept = list(sampler.batches(range(600), 50, shuffle=True))
    for batch in kept:
        check_edges(batch, src, dst)
    for node, rows in views:
        np.testing.assert_array_equal(rows, x[node])
    assert sorted(np.concatenate([batch.node[batch.seeds] for batch in kept])) == list(range(600))


def test_negatives_on_a_dense_graph():
    linked = np.random.default_rng(3).random((50, 50)) < 0.75
    nodes = tc.Sampler(tc.Graph.from_edges(*linked.nonzero()), "negative", amount=9).sample(range(50)).nodes
    assert nodes.shape == (50, 9) and (nodes >= 0).all()
    assert not np.take_along_axis(linked | np.eye(50, dtype=bool), nodes, 1).any()


def test_a_node_without_negatives_is_an_error_and_no_timeout():
    sampler = tc.Sampler(tc.Graph.from_edges([0, 0], [1, 2]), "negative", amount=1, limits=tc.Limits(fuel=1e7))
    with pytest.raises(tc.Error) as refused:
        sampler.sample([0])
    assert "fuel" not in str(refused.value)
    assert sampler.sample([1]).nodes[0, 0] in (0, 2)


def test_walks_follow_edge_direction_and_stop_at_dead_ends():
    walks = tc.Sampler(tc.Graph.from_edges([2, 1], [1, 0]), "walk", length=3).sample([2, 0]).nodes
    assert walks.tolist() == [[2, 1, 0, -1], [0, -1, -1, -1]]
