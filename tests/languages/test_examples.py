"""The pass and the sampler that example-passes/ has in every language."""

import itertools
import math
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from scipy import stats

import tensorcell
from driver import ROOT
from oracle import assert_same_outputs, onnxruntime_outputs
from toolchains import LANGUAGES, build

NODES = 6000


@pytest.fixture(scope="module", params=LANGUAGES)
def language(request):
    return request.param


@pytest.fixture(scope="module")
def fold(language, tmp_path_factory):
    return build(ROOT / "example-passes" / language / "fold-batch-norm", tmp_path_factory.mktemp("fold"))


@pytest.fixture(scope="module")
def uniform(language, tmp_path_factory):
    path = build(ROOT / "example-passes" / language / "uniform", tmp_path_factory.mktemp("uniform"))
    return tensorcell.load_plugin(path)["uniform"]


def network(axes):
    """Layers with and without a bias and an epsilon. The last Conv's result is needed as it is."""
    rng, nodes, weights, last = np.random.default_rng(axes), [], [], "x"

    def weight(*shape):
        weights.append(numpy_helper.from_array(rng.uniform(0.2, 1, shape).astype(np.float32), f"w{len(weights)}"))
        return weights[-1].name

    for layer, (has_bias, epsilon) in enumerate([(True, None), (False, 0.1), (False, None), (True, 0.5), (True, None)]):
        inputs = [last, weight(3, 3, *[2] * axes), *([weight(3)] if has_bias else [])]
        nodes.append(helper.make_node("Conv", inputs, [f"conv{layer}"]))
        inputs, last = [f"conv{layer}", *(weight(3) for _ in range(4))], f"norm{layer}"
        nodes.append(helper.make_node("BatchNormalization", inputs, [last], epsilon=epsilon))
    shapes = {"x": [1, 3, *[8] * axes], last: [1, 3, *[3] * axes], "conv4": [1, 3, *[3] * axes]}
    x, *outputs = (helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items())
    graph = helper.make_graph(nodes, "layers", [x], outputs, weights)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_every_fold_gives_the_same_graph(tc, fold, axes):
    model = network(axes)
    folded = tc.optimize(model, "--plugin", fold)
    onnx.checker.check_model(folded, full_check=True)
    assert [node.op_type for node in folded.graph.node] == ["Conv"] * 5 + ["BatchNormalization"]
    assert folded == tc.optimize(model, "--plugin", ROOT / "example-passes/fold-batch-norm.wasm")
    feeds = {"x": np.random.default_rng(0).normal(size=[1, 3, *[8] * axes]).astype(np.float32)}
    assert_same_outputs(onnxruntime_outputs(folded, feeds), onnxruntime_outputs(model, feeds))


@pytest.fixture(scope="module")
def edges():
    """Node 0 is a hub, and the last node has no edges."""
    source, target = np.random.default_rng(0).integers(NODES - 1, size=(2, 60_000))
    target[:10_000] = 0
    return source, target


@pytest.mark.parametrize("fanout", [[1], [8, 3], [-1], [5000, 2]])
def test_samples_are_distinct_real_edges_in_the_right_numbers(uniform, edges, fanout):
    source, target = edges
    sampler = tensorcell.Sampler(tensorcell.Graph.from_edges(source, target, NODES), uniform, fanout=fanout)
    batch = sampler.sample([*range(2500), NODES - 1], seed=1)
    assert np.array_equal(source[batch.edge], batch.node[batch.row])
    assert np.array_equal(target[batch.edge], batch.node[batch.col])
    assert len(set(batch.edge)) == len(batch.edge)
    most = np.repeat([math.inf if each < 0 else each for each in [*fanout, 0]], batch.num_sampled_nodes)
    degrees = np.bincount(target, minlength=NODES)[batch.node]
    assert np.array_equal(np.bincount(batch.col, minlength=len(batch.node)), np.minimum(degrees, most))
    assert len(sampler.sample([], seed=1).edge) == 0


def test_a_seed_decides_the_sample(uniform, edges):
    sampler = tensorcell.Sampler(tensorcell.Graph.from_edges(*edges, NODES), uniform, fanout=[4, 2])
    first, other, again = (sampler.sample(range(50), seed=seed).edge.tolist() for seed in (1, 2, 1))
    assert first == again != other


def positions(uniform, lists, degree, fanout, batches):
    """The sorted positions that were drawn in each of some lists, a row for each list and batch."""
    graph = tensorcell.Graph.from_csc(np.arange(lists + 1) * degree, np.zeros(lists * degree, np.int64))
    sampler = tensorcell.Sampler(graph, uniform, fanout=[fanout])
    drawn = [np.sort(sampler.sample(range(lists), seed=seed).edge) % degree for seed in range(batches)]
    return np.reshape(drawn, (lists * batches, fanout))


@pytest.mark.parametrize(("lists", "batches"), [(3000, 2), (1, 300)])
@pytest.mark.parametrize(("degree", "fanout"), [(6, 3), (5, 1), (5, 4)])
def test_every_subset_is_as_likely(uniform, degree, fanout, lists, batches):
    seen = Counter(map(tuple, positions(uniform, lists, degree, fanout, batches).tolist()))
    counts = [seen[subset] for subset in itertools.combinations(range(degree), fanout)]
    assert sum(counts) == lists * batches
    assert stats.chisquare(counts).pvalue > 1e-5


@pytest.mark.parametrize("fanout", [10, 2500])
def test_every_part_of_a_long_list_is_as_likely(uniform, fanout):
    drawn = positions(uniform, 10, 5000, fanout, 20 if fanout == 10 else 1)
    assert stats.chisquare(np.bincount(drawn.ravel() // 250, minlength=20)).pvalue > 1e-5
