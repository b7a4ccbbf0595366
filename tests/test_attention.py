"""Attention at sizes that take several bands and blocks, against ONNX's evaluator and onnxruntime."""

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

import tensorcell as tc
from oracle import assert_same_outputs, model_from, onnxruntime_outputs, operators, signed

INPUTS = ["q", "k", "v", "mask", "past_k", "past_v", "lengths"]
LOWEST = np.finfo(np.float32).min


def run(model, feeds, threads=2):
    return dict(
        zip((it.name for it in model.graph.output), tc.Session(model, threads=threads).run(None, feeds), strict=True)
    )


def random_attention(seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def heads(count, rows, width, joined=False):
        shape = (batch, rows, count * width) if joined else (batch, count, rows, width)
        return rng.standard_normal(shape, np.float32)

    batch, groups, each, depth, width = pick(1, 2), pick(1, 2), pick(1, 3), pick(5, 16, 72), pick(3, 64, 81)
    queries, new, past, joined = pick(1, 3, 4, 50, 400), pick(1, 17, 400, 1100), pick(None, None, 0, 600), pick(0, 1)
    keys = new + (past or 0)
    feeds = {"q": heads(groups * each, queries, depth, joined)}
    feeds |= {"k": heads(groups, new, depth, joined), "v": heads(groups, new, width, joined)}
    attributes = {"is_causal": pick(0, 1), "left_window_size": pick(-1, -1, 0, 90)}
    attributes |= {"q_num_heads": groups * each, "kv_num_heads": groups} if joined else {}
    attributes |= pick({}, {}, {"softcap": 2.0}, {"scale": 3.0})
    attributes |= {} if attributes["is_causal"] else pick({}, {"right_window_size": 40})
    mask = rng.standard_normal(
        (*pick((), (batch, 1), (groups * each,)), queries, pick(keys, max(1, keys // 2))), np.float32
    )
    hidden = np.arange(mask.shape[-1]) > np.arange(queries)[:, None]
    feeds |= pick({}, {"mask": mask}, {"mask": mask > -1}, {"mask": np.where(hidden, LOWEST, mask)})
    outputs = ["y"]
    if past is not None:
        feeds |= {"past_k": heads(groups, past, depth), "past_v": heads(groups, past, width)}
        outputs += pick([], ["present_k", "present_v"], ["present_k", "present_v", "scores"])
        attributes["qk_matmul_output_mode"] = pick(1, 3)
    elif pick(0, 1):
        feeds["lengths"] = rng.integers(0, keys + 1, batch)
    node = helper.make_node("Attention", [name if name in feeds else "" for name in INPUTS], outputs, **attributes)
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(it.dtype), it.shape)
        for name, it in feeds.items()
    ]
    graph = helper.make_graph([node], "attention", ports, [onnx.ValueInfoProto(name=name) for name in outputs])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 25)]), feeds


@pytest.mark.parametrize("seed", range(120))
def test_onnx_attention_in_random_forms(seed):
    model, feeds = random_attention(seed)
    # As in onnxruntime, the lowest float hides a key. The evaluator knows only minus infinity for that.
    reference_feeds = {
        name: np.where(it == LOWEST, -np.inf, it) if it.dtype == np.float32 else it for name, it in feeds.items()
    }
    want = dict(zip(model.graph.node[0].output, ReferenceEvaluator(model).run(None, reference_feeds), strict=False))
    assert_same_outputs(run(model, feeds, threads=1 + seed % 3), want, least=1)


DECOMPOSED = """
    decoder (float[B,Q,4,8] q, float[B,Q,2,8] k, float[B,Q,2,8] v, float[A,2,P,8] past_k, float[A,2,P,8] past_v,
             bool[Q,T] open, float[B,1,1,T] padding) => (float[B,Q,4,8] y, float[B,2,T,8] all_k, float[B,2,T,8] all_v) {
        tq = Transpose<perm=[0,2,1,3]>(q)  tk = Transpose<perm=[0,2,1,3]>(k)  tv = Transpose<perm=[0,2,1,3]>(v)
        all_k = Concat<axis=2>(past_k, tk)  all_v = Concat<axis=2>(past_v, tv)
        k5 = Unsqueeze(all_k, two)  k6 = Expand(k5, twice)  sizes = Shape(all_k)  wide = Mul(sizes, by)
        k7 = Reshape(k6, wide)
        v5 = Unsqueeze(all_v, two)  v6 = Expand(v5, twice)  v_sizes = Shape(all_v)  v_wide = Mul(v_sizes, by)
        v7 = Reshape(v6, v_wide)
        keys = Transpose<perm=[0,1,3,2]>(k7)  a = MatMul(tq, keys)  b = Where(open, a, lowest)  c = Add(b, padding)
        d = Softmax(c)  undefined = IsNaN(d)  e = Where(undefined, zero, d)  f = MatMul(e, v7)
        y = Transpose<perm=[0,2,1,3]>(f)
    }"""


@pytest.mark.parametrize(("queries", "past"), [(1, 0), (1, 700), (700, 0), (60, 333)])
def test_a_decomposed_decoder_layer_fuses(queries, past):
    constants = {"two": [2], "twice": [1, 1, 2, 1, 1], "by": [1, 2, 1, 1], "lowest": LOWEST, "zero": np.float32(0)}
    model = model_from(DECOMPOSED, **{name: np.array(it) for name, it in constants.items()})
    fused = operators(onnx.load_from_string(tc.load(model).optimize("cpu").to_bytes()))
    assert "Attention" in fused and not {"MatMul", "Softmax", "Expand", "IsNaN"} & set(fused)
    rng, total = np.random.default_rng(0), past + queries
    shapes = {"q": (3, queries, 4, 8)} | dict.fromkeys("kv", (3, queries, 2, 8))
    shapes |= dict.fromkeys(("past_k", "past_v"), (3 if past else 1, 2, past, 8))
    feeds = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    # Padding on the left hides every key from the first queries of the second item, and from all of the third.
    padding = np.zeros((3, 1, 1, total), np.float32)
    padding[1, ..., : total * 2 // 3], padding[2] = LOWEST, -np.inf
    feeds |= {"open": np.tri(queries, total, past, bool), "padding": padding}
    assert_same_outputs(run(model, feeds), onnxruntime_outputs(model, feeds))


def assert_same_numbers(got, want):
    """NaN and infinities in the same places, and the rest close."""
    for name, value in want.items():
        np.testing.assert_allclose(got[name], value, rtol=0, atol=2e-4, strict=True, err_msg=name)


def nonfinite_operands(rng, queries, keys, poisons=(np.nan, np.inf, -np.inf, 1e35)):
    """Queries, keys and values, with NaN, an infinity or a huge number in a late or an early key or value."""
    feeds = {"q": rng.standard_normal((2, 2, queries, 4), np.float32)}
    feeds |= {name: rng.standard_normal((2, 2, keys, 4), np.float32) for name in "kv"}
    feeds["k"][:, 0, rng.choice([0, -1]), 1] = rng.choice(poisons)
    feeds["v"][1, 1, rng.choice([0, -1]), 2] = rng.choice([np.nan, np.inf, 1])
    return feeds


def visible_keys(rng, queries, keys):
    """Padding on either side, a causal mask or a random one. Some queries may see no key."""
    position = np.arange(keys)
    forms = [position < keys // 3, position > keys * 2 // 3, np.tri(queries, keys, -1, bool), position < 0]
    return np.atleast_2d([*forms, rng.random((queries, keys)) < 0.5][rng.integers(5)])


@pytest.mark.parametrize("seed", range(60))
def test_fused_masks_give_what_their_nodes_give_whatever_hidden_keys_hold(seed):
    rng = np.random.default_rng(seed)
    queries, keys = rng.choice([1, 5, 60]), rng.choice([7, 700])
    feeds, ports, steps, constants = nonfinite_operands(rng, queries, keys), "", "", {"zero": np.array(0, np.float32)}
    count = rng.integers(1, 4)
    for index in range(count):
        fill = constants[f"fill{index}"] = np.array(rng.choice([LOWEST, -np.inf, -1e9, -1e4, -2, 0]), np.float32)
        visible, form = visible_keys(rng, queries, keys), rng.integers(3)
        # A small score does not survive the addition of a moderate number, and rounds differently for each order.
        added = np.where(visible, 0, fill if fill < -1e30 or fill > -10 else LOWEST).astype(np.float32)
        feeds[f"m{index}"] = [visible, ~visible, added][form]
        ports += f", {'float' if form == 2 else 'bool'}[A{index},K] m{index}"
        step = ["Where(m{0}, s{0}, fill{0})", "Where(m{0}, fill{0}, s{0})", "Add(s{0}, m{0})"][form].format(index)
        steps += f"s{index + 1} = {step} "
    guard = rng.choice(["w = Identity(p)", "undefined = IsNaN(p) w = Where(undefined, zero, p)"])
    model = model_from(
        f"""g (float[B,2,Q,4] q, float[B,2,K,4] k, float[B,2,K,4] v {ports}) => (float[B,2,Q,4] y) {{
            t = Transpose<perm=[0,1,3,2]>(k) s0 = MatMul(q, t) {steps} p = Softmax(s{count}) {guard} y = MatMul(w, v)
        }}""",
        **constants,
    )
    assert "Softmax" not in operators(onnx.load_from_string(tc.load(model).optimize("cpu").to_bytes()))
    assert_same_numbers(run(model, feeds), onnxruntime_outputs(model, feeds))


@pytest.mark.parametrize("seed", range(40))
def test_onnx_attention_treats_hidden_keys_as_onnxruntime_does(seed):
    rng = np.random.default_rng(seed)
    queries, keys = rng.choice([1, 5, 60]), rng.choice([7, 700])
    # Beside a score of minus infinity, onnxruntime would give weight to the keys that it hides with a finite number.
    feeds = nonfinite_operands(rng, queries, keys, poisons=[np.nan, 1e35])
    visible = np.broadcast_to(visible_keys(rng, queries, keys), (queries, keys)).copy()
    feeds["m"] = [visible, np.where(visible, np.float32(0), LOWEST), np.where(visible, np.float32(0), -np.inf)][
        seed % 3
    ]
    model = model_from(
        f"""g (float[B,2,Q,4] q, float[B,2,K,4] k, float[B,2,K,4] v, {"float" if seed % 3 else "bool"}[Q,K] m)
            => (float[B,2,Q,4] y) {{ y = Attention<is_causal={seed % 2}>(q, k, v, m) }}""",
        opset=23,
    )
    assert_same_numbers(run(model, feeds), onnxruntime_outputs(model, feeds))


def test_the_unused_part_of_a_cache_is_not_read():
    model = model_from(
        """g (float[2,1,1,4] q, float[2,1,9,4] k, float[2,1,9,4] v) => (float[2,1,1,4] y) {
            y = Attention(q, k, v, , , , lengths) }""",
        opset=24,
        lengths=np.array([5, 3]),
    )
    feeds = {"q": signed(2, 1, 1, 4), "k": signed(2, 1, 9, 4), "v": -signed(2, 1, 9, 4)}
    want = onnxruntime_outputs(model, feeds)
    feeds["k"][:, :, 5:] = feeds["v"][:, :, 5:] = np.nan
    assert_same_numbers(run(model, feeds), want)


@pytest.mark.parametrize("empty", "BHQKDW")
def test_attention_takes_an_empty_axis_after_every_pipeline(empty):
    sizes = dict(zip("BHQKDW", [2, 3, 5, 6, 4, 7], strict=True)) | {empty: 0}
    shapes = {"q": "BHQD", "k": "BHKD", "v": "BHKW"}
    ports = (
        f"float[{','.join(it if it == empty else str(sizes[it]) for it in axes)}] {name}"
        for name, axes in shapes.items()
    )
    model = model_from(
        f"""g ({", ".join(ports)}) => (float[A,C,E,F] y) {{
            t = Transpose<perm=[0,1,3,2]>(k) s = MatMul(q, t) w = Softmax(s) y = MatMul(w, v) }}""",
        opset=23,
    )
    feeds = {name: signed(*(sizes[it] for it in axes)) for name, axes in shapes.items()}
    want = onnxruntime_outputs(model, feeds)
    assert_same_numbers(onnxruntime_outputs(tc.load(model).optimize().to_bytes(), feeds), want)
    assert_same_numbers(run(model, feeds), want)
