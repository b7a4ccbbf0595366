"""The editing jobs of example-passes/python, and the same jobs in onnx-graphsurgeon, against NumPy and onnxruntime."""

import ast
import os
from pathlib import Path
from runpy import run_path

import numpy as np
import onnx
import pytest
from edited import ports, run
from onnx import TensorProto as T, numpy_helper
from safetensors.numpy import save_file
from scipy.special import softmax

import tensorcell as tc
from oracle import assert_same_outputs, model_from, operators, signed
from python_examples import function, path
from workloads import PAST, continuation, sizes_of

TWINS = Path(__file__).parent / "graphsurgeon"
FILES = {"prune": "compress"}


@pytest.fixture(params=["tensorcell", "graphsurgeon"])
def job(request, tmp_path, monkeypatch):
    """Runs a job on a model or its file, in a folder of its own, and returns the result once it passes the checker."""
    monkeypatch.chdir(tmp_path)

    def job(name, source, **options):
        if isinstance(source, onnx.ModelProto):
            onnx.save(source, source := "in.onnx")
        if request.param == "tensorcell":
            tc.load(source).optimize(function(name, FILES.get(name)), options=options).save("out.onnx")
        else:
            run_path(str(TWINS / f"{name}.py"))[name](source, "out.onnx", **options)
        onnx.checker.check_model("out.onnx", full_check=True)
        return onnx.load("out.onnx")

    yield job
    Path("out.onnx").unlink(missing_ok=True)


def real(name):
    return Path(os.environ["TENSORCELL_MODELS"], f"{name}.onnx").resolve()


def statements_and_size(file, name):
    """Of the imports, the constants, the plain functions and the function `name`, without docstrings."""
    tree = ast.parse(file.read_text())
    tree.body = [it for it in tree.body if not getattr(it, "decorator_list", None) or it.name == name]
    for it in (tree, *tree.body):
        if isinstance(it, ast.Module | ast.FunctionDef) and ast.get_docstring(it):
            del it.body[0]
    return sum(isinstance(it, ast.stmt) for it in ast.walk(tree)), len("".join(ast.unparse(tree).split()))


@pytest.mark.parametrize("name", sorted(it.stem for it in TWINS.glob("*.py")))
def test_an_example_is_no_longer_than_with_graphsurgeon(name):
    ours = statements_and_size(path(FILES.get(name, name)), name)
    theirs = statements_and_size(TWINS / f"{name}.py", name)
    assert ours[0] <= theirs[0]
    assert ours[1] <= theirs[1]


def check_preprocess(job, model, size):
    edited = job("preprocess", model, k=3)
    assert ports(edited.graph.input) == [("x", T.UINT8, ["batch", size, size, 3])]
    assert [it[1:] for it in ports(edited.graph.output)] == [(T.FLOAT, ["batch", 3]), (T.INT64, ["batch", 3])]
    images = np.random.default_rng(0).integers(0, 256, (2, size, size, 3), np.uint8)
    normalized = (images / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    (logits,) = run(model, x=normalized.transpose(0, 3, 1, 2).astype(np.float32)).values()
    classes = np.argsort(-logits)[:, :3]
    assert_same_outputs(
        run(edited, x=images), {"scores": np.take_along_axis(softmax(logits, 1), classes, 1), "classes": classes}
    )


def test_preprocess(job):
    graph = "g (float[batch,3,4,4] x) => (float[batch,7] y) { c = Conv(x, w) y = Flatten(c) }"
    check_preprocess(job, model_from(graph, w=signed(7, 3, 4, 4) / 20), 4)


@pytest.mark.models
def test_preprocess_resnet(job):
    check_preprocess(job, real("resnet50"), 224)


def survivors(boxes, scores, iou, threshold):
    low, high = boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2
    common = (np.minimum(high[:, None], high) - np.maximum(low[:, None], low)).clip(0).prod(-1)
    areas = boxes[:, 2:].prod(-1)
    overlaps = common / (areas[:, None] + areas - common)
    kept = []
    for box in np.argsort(-scores):
        if scores[box] > threshold and (overlaps[box, kept] <= iou).all():
            kept.append(box)
    return kept


def test_nms(job):
    model = model_from(
        """g (float[N,30,5] x) => (float[N,30,4] boxes, float[N,30,3] scores) {
            b = MatMul(x, wb) boxes = Sigmoid(b) s = MatMul(x, ws) scores = Softmax(s) }""",
        wb=signed(5, 4) / 8,
        ws=signed(3, 5).T / 3,
    )
    x = signed(2, 30, 5)
    boxes, scores = run(model, x=x).values()
    rows = [(i, c, box) for i, c in np.ndindex(2, 3) for box in survivors(boxes[i], scores[i, :, c], 0.3, 0.25)]
    assert 6 < len(rows) < (scores > 0.25).sum()
    images, classes, kept = np.array(rows).T
    expected = {
        "images": images,
        "classes": classes,
        "boxes": boxes[images, kept],
        "scores": scores[images, kept, classes],
    }
    assert_same_outputs(run(job("nms", model, iou=0.3), x=x), expected)


def attention(opset, transposed):
    weights = {
        f"{kind}{it}": signed(*shape) / 3 + i
        for i, it in enumerate("qkv")
        for kind, shape in [("w", (4, 4)), ("b", (4,))]
    }
    layers = "".join(
        f"t{it} = Transpose(w{it}) " * transposed
        + f"m{it} = MatMul(x, {'t' if transposed else 'w'}{it}) {it} = Add(b{it}, m{it}) "
        for it in "qkv"
    )
    rest = "kt = Transpose<perm = [0, 2, 1]>(k) s = MatMul(q, kt) p = Softmax<axis = 2>(s) y = MatMul(p, v)"
    model = model_from(f"g (float[N,L,4] x) => (float[N,L,4] y) {{ {layers} {rest} }}", opset=opset, **weights)
    for node in model.graph.node:
        node.name = f"/layer.0/{node.output[0][-1]}/MatMul" if node.output[0][0] == "m" else ""
    return model


def check_merge_qkv(job, model, feeds, layers):
    edited = job("merge_qkv", model)
    original = model if isinstance(model, onnx.ModelProto) else onnx.load(model)
    assert operators(edited).count("MatMul") == operators(original).count("MatMul") - 2 * layers
    assert edited.ByteSize() < original.ByteSize() * 1.01 + 1000
    assert_same_outputs(run(edited, **feeds), run(model, **feeds))


@pytest.mark.parametrize(("opset", "transposed"), [(11, False), (18, True)])
def test_merge_qkv(job, opset, transposed):
    check_merge_qkv(job, attention(opset, transposed), {"x": signed(2, 5, 4) / 8}, 1)


@pytest.mark.models
@pytest.mark.parametrize(("name", "layers"), [("minilm", 6), ("distilbert", 6), ("dinov2", 12)])
def test_merge_qkv_of_real_models(job, name, layers):
    check_merge_qkv(job, real(name), sizes_of(name)[1].feeds(), layers)


def check_lower_for_npu(job, model, feeds):
    edited = job("lower_for_npu", model)
    assert not {"LayerNormalization", "Gelu", "HardSwish"} & set(operators(edited))
    assert_same_outputs(run(edited, **feeds), run(model, **feeds))


@pytest.mark.parametrize("opset", [17, 20])
def test_lower_for_npu(job, opset):
    gelus = 'c = Gelu(b) d = Gelu<approximate = "tanh">(c)' if opset >= 20 else "d = Neg(b)"
    graph = f"""g (float[N,3,4] x) => (float[N,3,4] y) {{
        a = LayerNormalization<axis = 1, epsilon = 0.01>(x, wide) b = HardSwish(a) {gelus}
        y = LayerNormalization(d, s, t) }}"""
    check_lower_for_npu(job, model_from(graph, opset, 9, wide=(3, 4), s=(4,), t=(4,)), {"x": signed(2, 3, 4)})


@pytest.mark.models
@pytest.mark.parametrize("name", ["vit", "dinov2"])
def test_lower_real_models_for_npu(job, name):
    check_lower_for_npu(job, real(name), sizes_of(name)[0].feeds())


def check_merge_lora(job, model, feeds, is_adapted):
    """The oracle has the adapters as nodes beside the layers, as PEFT runs them."""
    random = np.random.default_rng(0)
    oracle = onnx.load_from_string(model.SerializeToString())
    del oracle.graph.node[:]
    width = model.graph.output[0].type.tensor_type.shape.dim[2].dim_value
    adapter = {}
    for node in model.graph.node:
        oracle.graph.node.append(node)
        if is_adapted(node.name):
            layer = "base_model.model." + node.name.strip("/").removesuffix("MatMul").replace("/", ".")
            a = adapter[f"{layer}lora_A.weight"] = random.normal(0, 0.05, (2, width)).astype(np.float32)
            b = adapter[f"{layer}lora_B.weight"] = random.normal(0, 0.05, (width, 2)).astype(np.float32)
            names = [f"{layer}{it}" for it in ("a", "b", "base", "low", "delta")]
            oracle.graph.initializer.extend(map(numpy_helper.from_array, (a.T, b.T * 4), names))
            oracle.graph.node[-1].output[0] = names[2]
            oracle.graph.node.append(onnx.helper.make_node("MatMul", [node.input[0], names[0]], [names[3]]))
            oracle.graph.node.append(onnx.helper.make_node("MatMul", [names[3], names[1]], [names[4]]))
            oracle.graph.node.append(onnx.helper.make_node("Add", [names[2], names[4]], node.output))
    assert adapter
    save_file(adapter, "adapter.safetensors")
    edited = job("merge_lora", model, file="adapter.safetensors", alpha=8.0)
    assert len(operators(edited)) <= len(operators(model))
    assert edited.ByteSize() < model.ByteSize() * 1.01 + 1000
    assert_same_outputs(run(edited, **feeds), run(oracle, **feeds))


@pytest.mark.parametrize("transposed", [False, True])
def test_merge_lora(job, transposed):
    check_merge_lora(
        job, attention(17, transposed), {"x": signed(2, 5, 4) / 8}, lambda name: name.endswith(("q/MatMul", "v/MatMul"))
    )


@pytest.mark.models
def test_merge_lora_into_minilm(job):
    feeds = sizes_of("minilm")[1].feeds()
    check_merge_lora(
        job, onnx.load(real("minilm")), feeds, lambda name: name.endswith(("query/MatMul", "value/MatMul"))
    )


def check_prune(job, model, feeds):
    edited = job("prune", model, sparsity=0.4)
    assert sorted(operators(edited)) == sorted(operators(model))
    for weight in model.graph.initializer:
        if len(weight.dims) == 2 and weight.data_type == T.FLOAT:
            w = numpy_helper.to_array(weight)
            weight.CopyFrom(numpy_helper.from_array(w * (np.abs(w) >= np.quantile(np.abs(w), 0.4)), weight.name))
    assert edited.ByteSize() < model.ByteSize() * 1.01 + 1000
    assert_same_outputs(run(edited, **feeds), run(model, **feeds))


def test_prune(job):
    check_prune(job, attention(17, False), {"x": signed(2, 5, 4) / 8})


@pytest.mark.models
def test_prune_minilm(job):
    check_prune(job, onnx.load(real("minilm")), sizes_of("minilm")[1].feeds())


def check_generate(job, model, feeds, past):
    tokens = []
    state = feeds
    for _ in range(6):
        logits, *cache = run(model, **state).values()
        tokens.append(logits[:, -1:].argmax(2))
        mask = np.pad(state["attention_mask"], [(0, 0), (0, 1)], constant_values=1)
        state = dict(zip(feeds, [tokens[-1], mask, state["position_ids"][:, -1:] + 1, *cache], strict=True))
    tokens = np.concatenate(tokens, 1)
    assert len(np.unique(tokens)) > 2
    edited = job("generate", model)
    assert [it.name for it in edited.graph.input] == ["input_ids", "attention_mask", "position_ids", *past, "steps"]
    assert_same_outputs(run(edited, **feeds, steps=np.array(6)), {"tokens": tokens})
    first = {name: it[:1] for name, it in feeds.items()}
    end = int(tokens[0, 2])
    stopped = run(job("generate", model, end=end), **first, steps=np.array(6))["tokens"]
    assert stopped.tolist() == [tokens[0, : tokens[0].tolist().index(end) + 1].tolist()]


def test_generate(job):
    model = model_from(
        """g (int64[B,L] input_ids, int64[B,T] attention_mask, int64[B,L] position_ids, float[B,P,4] past)
            => (float[B,L,11] logits, float[B,T,4] present) {
            e = Gather(words, input_ids) p = Gather(places, position_ids) h = Add(e, p)
            present = Concat<axis = 1>(past, h)
            m = Cast<to = 1>(attention_mask) row = Unsqueeze(m, one) context = MatMul(row, present)
            s = Sin(context) t = Add(h, s) logits = MatMul(t, head) }""",
        words=signed(11, 4),
        places=signed(40, 4)[20:],
        head=signed(15, 11)[11:],
        one=np.array([1]),
    )
    feeds = {
        "input_ids": np.array([[1, 2, 3], [4, 5, 6]]),
        "attention_mask": np.array([[1, 1, 1], [0, 1, 1]]),
        "position_ids": np.array([[0, 1, 2], [0, 0, 1]]),
        "past": np.zeros((2, 0, 4), np.float32),
    }
    check_generate(job, model, feeds, ["past"])


@pytest.mark.models
def test_generate_with_distilgpt2(job):
    check_generate(job, real("distilgpt2-past"), continuation((2, 5, 0)), PAST)
