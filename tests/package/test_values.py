"""Sequences, optionals, strings, functions and control flow, with onnxruntime as the oracle."""

import numpy as np
import onnx
import onnxruntime
import pytest
from samples import model

import tensorcell as tc

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
ROWS = [np.float32([1, 2]), np.float32([3]), np.float32([])]
WORDS = np.array([["a", "bc"], ["", "é"], ["a", "d e"]], object)

APPENDING = """g (int64 n) => (int64[?] y) { none = SequenceEmpty<dtype = 7>()
    all = Loop(n, "", none) <body = b (int64 i, bool go, seq(int64) s) => (bool on, seq(int64) t) {
        on = Identity(go)  t = SequenceInsert(s, i) }>
    y = ConcatFromSequence<axis = 0, new_axis = 1>(all) }"""
OPTIONAL = """g (optional(float[n]) x) => (bool has, float[?] y) { has = OptionalHasElement(x)
    y = If(has) <then_branch = a () => (float[?] p) { p = OptionalGetElement(x) },
                 else_branch = b () => (float[?] q) { q = Constant<value = float[1] {9}>() }> }"""
AT = "g (seq(float[?]) s, int64 i) => (float[?] y) { y = SequenceAt(s, i) }"
MAP = """g (seq(float[?]) s, seq(float[?]) t, float k) => (seq(float[?]) y, seq(int64[1]) sizes) {
    y, sizes = SequenceMap(s, t, k) <body = b (float[?] a, float[?] b, float c) => (float[?] z, int64[1] n) {
        p = Mul(a, b)  q = Add(p, c)  z = Sub(q, k)  n = Shape(a) }> }"""


def assert_same(got, want):
    if isinstance(want, list):
        assert isinstance(got, list)
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    elif want is None:
        assert got is None
    elif want.dtype.kind == "f":
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6, strict=True)
    else:
        np.testing.assert_array_equal(got, want, strict=True)


def compare(proto, feeds):
    ours, theirs = tc.Session(proto), onnxruntime.InferenceSession(proto.SerializeToString())
    assert_same(ours.run(None, feeds), theirs.run(None, feeds))
    got, want = ([(it.name, it.type, it.shape) for it in each.get_inputs()] for each in (ours, theirs))
    assert got == want
    assert [it.type for it in ours.get_outputs()] == [it.type for it in theirs.get_outputs()]


@pytest.mark.parametrize(
    ("graph", "feeds"),
    [
        (APPENDING, {"n": np.array(50)}),
        (OPTIONAL, {"x": ROWS[0]}),
        (OPTIONAL, {"x": None}),
        (OPTIONAL, {}),
        (AT, {"s": ROWS, "i": np.array(-2)}),
        (MAP, {"s": ROWS, "t": ROWS, "k": np.array(2, np.float32)}),
        (MAP, {"s": [], "t": [], "k": np.array(2, np.float32)}),
        ("g (optional(seq(float[?])) x) => (optional(seq(float[?])) y) { y = Identity(x) }", {"x": ROWS}),
        ("g () => (optional(float[2]) y) { y = Optional<type = float[2]>() }", {}),
        (
            """g (seq(float[?]) s, float[?] x, int64 i) => (seq(float[?]) a, seq(float[?]) b, seq(float[?]) c, int64 n)
            { a = SequenceInsert(s, x)  y = Neg(x)  b = SequenceInsert(s, y)  d = SequenceInsert(s, x, i)
              c = SequenceErase(d)  n = SequenceLength(s) }""",
            {"s": ROWS, "x": ROWS[0], "i": np.array(-3)},
        ),
        (
            """g (float[2,3,4] x, int64 n) => (seq(float[2,3,?]) a, seq(float[2,4]) b,
                                               float[2,4,3] c, float[4,2] d) {
              a = SplitToSequence<axis = -1>(x, n)  b = SplitToSequence<axis = 1, keepdims = 0>(x)
              c = ConcatFromSequence<axis = -1, new_axis = 1>(b)
              i = Constant<value = int64 {1}>()  e = SequenceAt(b, i)  d = Transpose(e) }""",
            {"x": X, "n": np.array(3)},
        ),
        (
            """g (string[3,2] x) => (string[2,3] t, bool[3,2] same, string[3,2] y, string[2,3] z) {
              t = Transpose(x)  a = Constant<value = string {"a"}>()  same = Equal(x, a)  y = Where(same, x, a)
              z = Scan(x) <num_scan_inputs = 1, scan_input_axes = [1], scan_output_directions = [1],
                           body = b (string[3] p) => (string[3] q) { q = Identity(p) }> }""",
            {"x": WORDS},
        ),
    ],
)
def test_results_and_ports_equal_onnxruntime(graph, feeds):
    compare(model(graph), feeds)


@pytest.mark.parametrize("direction", [0, 1])
def test_scan_reads_each_row_to_its_own_length(direction):
    proto = onnx.parser.parse_model(f"""<ir_version: 4, opset_import: ["": 8]>
        g (int64[2] lengths, float[2,4] start, float[2,3,4] x) => (float[2,4] total, float[2,3,4] sums) {{
        total, sums = Scan(lengths, start, x) <num_scan_inputs = 1, directions = [{direction}],
            body = b (float[4] s, float[4] row) => (float[4] t, float[4] u) {{ t = Add(s, row)  u = Neg(t) }}> }}""")
    compare(proto, {"lengths": np.array([2, 3]), "start": X[:, 0], "x": X})


def test_a_sequence_that_is_returned_shares_no_memory():
    session = tc.Session(model("g (float[?] x) => (seq(float[?]) y) { y = SequenceConstruct(x, x) }"))
    x = np.ones(3, np.float32)
    ((first, second),) = session.run(None, {"x": x})
    first[:] = 5
    assert (x == 1).all() and (second == 1).all()


def test_a_long_sequence():
    np.testing.assert_array_equal(tc.Session(model(APPENDING)).run(None, {"n": 100_000})[0], np.arange(100_000))


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({"s": ROWS, "i": 3}, "SequenceAt.*position 3 is out of range for a sequence of 3"),
        ({"s": X, "i": 0}, r'"s" must be sequence\(f32\[\?\]\), but is f32\[2,3,4\]'),
        ({"s": [np.int64([1])], "i": 0}, r'"s": a sequence of f32 cannot hold i64\[1\]'),
        ({"s": ROWS, "i": None}, r'"i" must be i64\[\], but is an empty optional'),
    ],
)
def test_bad_values_leave_the_session_working(feeds, message):
    session = tc.Session(model(AT))
    with pytest.raises(tc.Error, match=message):
        session.run(None, feeds)
    assert_same(session.run(None, {"s": ROWS, "i": 1}), [ROWS[1]])


FUNCTIONS = """<ir_version: 9, opset_import: ["": 19, "acme": 1]>
    g (float[2,3,4] x) => (float[2,3,4] y) { y = acme.Twice<slope = 0.5>(x) }
    <domain: "acme", opset_import: ["": 19, "acme": 1]>
    Twice<slope>(a) => (c) { b = acme.Once<slope: float = @slope>(a)  c = acme.%s<slope = 3.0>(b) }
    <domain: "acme", opset_import: ["": 19]>
    Once<slope>(a) => (c) { b = Neg(a)  c = LeakyRelu<alpha: float = @slope>(b) }"""


@pytest.mark.parametrize("skip", [(), ("cpu",)])
def test_functions_run_with_and_without_passes(skip):
    proto, feeds = onnx.parser.parse_model(FUNCTIONS % "Once"), {"x": X - 9}
    want = onnxruntime.InferenceSession(proto.SerializeToString()).run(None, feeds)
    assert_same(tc.Session(proto, skip=skip).run(None, feeds), want)
    with pytest.raises(tc.Error, match=r"acme\.Twice.*calls itself"):
        tc.Session(onnx.parser.parse_model(FUNCTIONS % "Twice"), skip=skip)
