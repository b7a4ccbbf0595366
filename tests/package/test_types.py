"""`tc.Type`, tuples and plain values, inference, and files."""

import pickle
import re

import numpy as np
import onnx
import onnxruntime
import pytest
from samples import from_text

import tensorcell as tc

T = tc.Type
# The type, its text, and whether it is plain, a tensor, and composite.
KINDS = [
    (T.plain(bool), "bool", (True, False, False)),
    (T.plain(np.float32), "f32", (True, False, False)),
    (T.tensor("float32", ["N", -1, None, 3]), "f32[N,?,?,3]", (False, True, True)),
    (T.tensor(str, ['a "b"']), 'string["a \\"b\\""]', (False, True, True)),
    (T.ragged("f16", ["B", -1, -1, 4], 2), "ragged(f16[B,?,?,4], 2)", (False, True, True)),
    (T.selected_rows("f64", [100, 8]), "selected_rows(f64[100,8])", (False, True, True)),
    (T.array(T.tensor("i8", [2])), "sequence(i8[2])", (False, False, True)),
    (T.tuple(), "tuple()", (False, False, True)),
    (T.reader("i64", T.ragged("i32")), "reader(i64, ragged(i32[..]))", (False, False, True)),
    (T.channel(T.channel(T.tuple("f32[-1]", "u8"))), "channel(channel(tuple(f32[?], u8)))", (False, False, True)),
]


@pytest.mark.parametrize(("ty", "text", "predicates"), KINDS)
def test_a_type_keeps_through_text_and_files(ty, text, predicates, tmp_path):
    assert (str(ty), (ty.is_pod, ty.is_tensor, ty.is_composite)) == (text, predicates)
    assert ty == T(text) == pickle.loads(pickle.dumps(ty))
    model = from_text(f"graph (x: {text}) -> (y: {text}) {{ y = Identity(x) }}")
    for name in ["m.onnx", "m.tcg"]:
        model.optimize().save(tmp_path / name)
        again = tc.load(tmp_path / name)
        assert again.inputs[0].value_type == again.outputs[0].value_type == ty
    onnx.checker.check_model(tmp_path / "m.onnx")


def test_accessors():
    ty = T("reader(ragged(f32[B,-1,4]), i64)")
    ragged, plain = ty.parts
    assert (ty.kind, ty.dtype, ty.shape, plain.kind, plain.dtype) == ("reader", None, None, "plain", "int64")
    assert (ragged.kind, ragged.dtype, ragged.shape, ragged.levels) == ("ragged", "float32", ["B", None, 4], 1)
    assert ragged.agrees("ragged(f32[3,?,?])")
    assert not ragged.agrees("ragged(f32[3,?,?], 2)")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "string",
        "ragged(f32[3])",
        "ragged(f32[3,2])",
        "ragged(f32[..], 0)",
        "selected_rows(f32[])",
        "channel()",
        "tuple(" * 999,
    ],
)
def test_malformed_types_are_refused(text):
    with pytest.raises(tc.Error, match="is not a type"):
        T(text)


def test_plain_values_are_numbers_here_and_scalars_elsewhere():
    model = from_text("graph (a: i32, b: i32) -> (y: i32, z: bool) { y = Mul(a, b)  z = Less(a, b) }")
    y, z = tc.Session(model).run(None, {"a": 6, "b": np.int64(7)})
    assert (y, z, type(y), type(z)) == (42, True, int, bool)
    feeds = {"a": np.array(6, np.int32), "b": np.array(7, np.int32)}
    assert onnxruntime.InferenceSession(model.to_bytes()).run(None, feeds) == [42, True]
    for wrong in [1.5, 2**40, "1", [1]]:
        with pytest.raises(tc.Error, match="'a' must be one int32"):
            tc.Session(model).run(None, {"a": wrong, "b": 1})


def test_tuples_nest_and_are_inferred():
    text = """graph (t: tuple(f32, tuple(i64[N], ragged(f32[?,?])))) -> (y) {
        a = tc.TupleGet<index=0>(t)  inner = tc.TupleGet<index=-1>(t)  r = tc.TupleGet<index=1>(inner)
        s = Mul(r, a)  ids = tc.TupleGet<index=0>(inner)  y = tc.TupleMake(s, ids) }"""
    session, ids = tc.Session(from_text(text)), np.arange(2)
    assert session.get_outputs()[0].value_type == T("tuple(ragged(f32[?,?]), i64[N])")
    [(scaled, same)] = session.run(None, {"t": (2, (ids, tc.Ragged(np.float32([1, 2, 3]), [0, 1, 3])))})
    assert (scaled.tolist(), same.tolist(), np.shares_memory(same, ids)) == ([[2], [4, 6]], [0, 1], False)
    with pytest.raises(tc.Error, match=r"must be tuple\(f32, .* but is tuple\(f32\[\]\)"):
        session.run(None, {"t": (2,)})


LOOP = "Loop<body=graph (i: i64, go: bool, a: {}) -> (go, b) {{ b = {} }}>(n, _, r)"


@pytest.mark.parametrize(
    ("node", "types"),
    [
        ("tc.ChannelSend(c, x)", ["channel(f32[?,3])", "f32[5,2]"]),
        ("tc.ChannelSend(c, r)", ["channel(f32[?,3])", "ragged(f32[4,?,3])"]),
        ("tc.ChannelReceive(t)", ["channel(..)", "tuple(i64)"]),
        ("tc.ReaderRead(c)", ["reader(..)", "channel(f32[?,3])"]),
        ("tc.RaggedPool(x)", ["ragged(..)", "f32[5,2]"]),
        ("tc.RaggedFromOffsets(x, x)", ["i64[?]", "f32[5,2]"]),
        ("tc.RaggedToPadded(r, n)", ["f32[]", "i64[]"]),
        ("tc.TupleGet<index=1>(t)", ["tuple(i64)", "field 1"]),
        ("Add(s, x)", ["selected_rows(f32[9,2])", "f32[5,2]"]),
        ("Add(r, x)", ["ragged(f32[4,?,3])", "f32[5,2]"]),
        ("Add(r, n)", ["ragged(f32[4,?,3])", "i64[]"]),
        ("Add(r, s)", ["ragged(f32[4,?,3])", "selected_rows(f32[9,2])"]),
        ("Relu(s)", ["dense tensor", "selected_rows(f32[9,2])"]),
        ("MatMul(r, x)", ["dense tensor", "ragged(f32[4,?,3])"]),
        (LOOP.format("ragged(f32[?,?,3])", "tc.RaggedPool(a)"), ["ragged(f32[4,?,3])", "f32[?,"]),
    ],
)
def test_a_mismatch_names_the_node_and_both_types_before_any_run(node, types):
    inputs = (
        "x: f32[5,2], n: i64, r: ragged(f32[4,?,3]), s: selected_rows(f32[9,2]), t: tuple(i64), c: channel(f32[?,3])"
    )
    with pytest.raises(tc.Error) as caught:
        tc.Session(from_text(f"graph ({inputs}) -> (y) {{ y = {node} @culprit }}"))
    assert all(part in str(caught.value) for part in ["culprit", *types]), caught.value


def test_a_mismatch_within_a_loop_is_found_before_any_run():
    text = """graph (n: i64, c: channel(f32)) -> (y) {
        y = Loop<body=graph (i: i64, go: bool) -> (go, i) { _ = tc.ChannelSend(c, i) @culprit }>(n, _) }"""
    with pytest.raises(tc.Error, match=r"culprit.*channel\(f32\) cannot carry i64"):
        tc.Session(from_text(text))


@pytest.mark.parametrize("declared", ["ragged(f32[?,?])", "f32", "tuple(f32[?])"])
def test_an_output_must_be_what_it_is_declared(declared):
    with pytest.raises(tc.Error, match=rf"culprit.*declared as {re.escape(declared)}, but is f32\[3\]"):
        tc.Session(from_text(f"graph (r: ragged(f32[3,?])) -> (y: {declared}) {{ y = tc.RaggedPool(r) @culprit }}"))


def test_tuples_cannot_grow_without_bound():
    chain = " ".join(f"t{at + 1} = tc.TupleMake(t{at}, t{at})" for at in range(200))
    with pytest.raises(tc.Error, match="parts at most"):
        tc.Session(from_text(f"graph (t0: f32[]) -> (t200) {{ {chain} }}"))
