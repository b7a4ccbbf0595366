"""Plugins, models and test cases from version 0.1 still load and give the right results."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import tensorcell
from oracle import assert_same_outputs, model_from, onnxruntime_outputs, operators, signed
from toolchains import LANGUAGES

HERE = Path(__file__).parent
IMAGE = {"image": signed(3, 1, 6, 6)}


def outputs(model, feeds, **options):
    session = tensorcell.Session(model, **options)
    return dict(zip((port.name for port in session.get_outputs()), session.run(None, feeds), strict=True))


def as_onnx(model):
    return onnx.ModelProto.FromString(model.to_bytes())


def net_in_numpy(image):
    """What `net.tcg` computes."""
    kernel = np.float32([1, 0.5, -0.5, -1, 0.25, -2, 1.5, 0.75]).reshape(2, 2, 2)
    windows = np.lib.stride_tricks.sliding_window_view(image[:, 0], (2, 2), axis=(1, 2))
    edges = np.einsum("nhwyx,cyx->nhwc", windows, kernel)
    normed = (edges - [-0.125, 0.375]) / np.sqrt(np.add([4, 0.25], 1e-5)) * [1.5, 0.5] + [0.25, -0.5]
    return {"scores": normed.clip(0).mean((1, 2)).astype(np.float32)}


def test_a_text_form_model():
    assert_same_outputs(outputs(HERE / "net.tcg", IMAGE), net_in_numpy(**IMAGE))


def test_an_onnx_model_with_fused_operators():
    path = HERE / "channels-last.onnx"
    assert "ai.tensorcell" in {node.domain for node in onnx.load(path).graph.node}
    x = signed(3, 2, 4, 6)
    weight = np.float32([[1, -2], [0.5, 1]])
    first = (x.transpose(0, 2, 3, 1) @ weight.T + np.float32([1, -1])).clip(0)
    pooled = first.reshape(3, 2, 2, 3, 2, 2).max((2, 4))
    second = (pooled @ weight.T + pooled).clip(0, 6)
    want = np.concatenate([np.float32([2, -3]) - second, pooled], 3).mean((1, 2))
    assert_same_outputs(outputs(path, {"x": x}), {"y": want})


def test_a_pass():
    folded = tensorcell.load(HERE / "net.tcg").optimize(tensorcell.load_plugin(HERE / "fold-batch-norm.wasm"))
    assert operators(as_onnx(folded)) == ["Conv", "Relu", "GlobalAveragePool", "Flatten"]
    assert_same_outputs(outputs(folded, IMAGE), net_in_numpy(**IMAGE))


def test_an_operator():
    plugin = tensorcell.load_plugin(HERE / "gelu.wasm")
    model = model_from('net (float[N,7] x) => (float[N,7] y) { y = Gelu<approximate = "tanh">(x) }', 20, 9)
    replaced = tensorcell.load(model).optimize(plugin["use-gelu"])
    assert [node.domain for node in as_onnx(replaced).graph.node] == ["com.example"]
    feeds = {"x": signed(5, 7)}
    assert_same_outputs(outputs(replaced, feeds, plugins=[plugin]), onnxruntime_outputs(model, feeds))


def test_a_partitioner():
    plugin = tensorcell.load_plugin(HERE / "offload.wasm")
    options = {"ops": "Conv,BatchNormalization,Relu"}
    partitioned = as_onnx(tensorcell.load(HERE / "net.tcg").optimize(plugin["offload"], options=options))
    assert operators(partitioned) == ["offload_0", "GlobalAveragePool", "Flatten"]
    assert_same_outputs(onnxruntime_outputs(partitioned, IMAGE), net_in_numpy(**IMAGE))


def test_a_sampler():
    graph = tensorcell.Graph.from_edges([1, 2, 3, 4], [0, 0, 0, 0], edge_data={"w": [1.0, 5.0, 1.0, 3.0]})
    top_p = tensorcell.load_plugin(HERE / "top-p.wasm")["top-p"]
    batch = tensorcell.Sampler(graph, top_p, fanout=[-1], weight="w", top_p=0.75).sample([0])
    assert sorted(batch.edge) == [1, 3]
    assert sorted(batch.node) == [0, 2, 4]


@pytest.mark.skipif("c" not in LANGUAGES, reason="needs the toolchain for C")
@pytest.mark.parametrize("kind", ["pass", "sampler", "op"])
def test_the_cases_of_a_project(tc, kind):
    tc.ok("new", "project", "--kind", kind, "--lang", "c")
    shutil.rmtree(tc.folder / "project/tests")
    cases = shutil.copytree(HERE / "cases" / kind, tc.folder / "project/tests")
    results = tc.json("test", "project")["tests"]
    assert {result["status"] for result in results} == {"passed"}
    assert all(any(case.name in result["name"] for result in results) for case in cases.iterdir())
