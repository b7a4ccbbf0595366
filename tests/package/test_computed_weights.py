"""Weights that are computed when they are read: random expressions against NumPy, and everything that reads them."""

import gc
import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest
from test_processes import ctrl_c_after, posix

import tensorcell
from oracle import model_from, operators
from tensorcell_sdk import arrays as xp, constant, graph_pass, op

# Each is large enough to be deferred. Some take several tiles, chunks and blocks, which none fills exactly.
SHAPES = [(97, 101), (3, 5000), (5000, 3), (130, 701), (9, 31, 37), (5, 7, 11, 23)]


def whole_numbers(rng, shape, dtype=np.float32):
    """Arithmetic on these is exact, so results can be compared bit for bit."""
    return rng.integers(-4, 5, shape).astype(dtype)


def as_nodes(name, x, *others, **settings):
    others = [constant(other) if isinstance(other, np.ndarray) else other for other in others]
    return op(name, x, *others, **settings)


def random_step(rng, shape):
    """The same function as nodes, and for arrays of any library."""
    other = whole_numbers(rng, [size if rng.random() < 0.5 else 1 for size in shape][rng.integers(len(shape)) :])
    axes = rng.permutation(len(shape)).tolist()
    order = rng.permutation(shape[0])
    left, right = whole_numbers(rng, (shape[0], 2)), whole_numbers(rng, (2, int(np.prod(shape[1:]))))
    cut = int(rng.integers(1, shape[-1]))
    ends = [np.array([it]) for it in (0, cut, shape[-1], -1)]
    steps = [
        (lambda x: as_nodes("Add", x, other), lambda lib, x: x + lib.asarray(other)),
        (lambda x: as_nodes("Max", x, other), lambda lib, x: lib.maximum(x, lib.asarray(other))),
        (lambda x: op("Sub", x, op("Abs", x)), lambda lib, x: x - abs(x)),
        (
            lambda x: op("Where", as_nodes("Less", x, other), constant(other), -x),
            lambda lib, x: lib.where(x < lib.asarray(other), lib.asarray(other), -x),
        ),
        (
            lambda x: op("Cast", op("Cast", x, to=11), to=1),
            lambda lib, x: x.astype(lib.float64).astype(lib.float32),
        ),
        (lambda x: x.transpose(axes), lambda lib, x: lib.permute_dims(x, tuple(axes))),
        (lambda x: x.reshape(shape[::-1]), lambda lib, x: lib.reshape(x, shape[::-1])),
        (lambda x: as_nodes("Gather", x, order), lambda lib, x: x[lib.asarray(order)]),
        (
            lambda x: x + (constant(left) @ constant(right)).reshape(shape),
            lambda lib, x: x + lib.reshape(lib.asarray(left) @ lib.asarray(right), shape),
        ),
        (
            lambda x: x - op("ReduceMax", x, axes=[axes[0]]),
            lambda lib, x: x - lib.max(x, axis=axes[0], keepdims=True),
        ),
        (
            lambda x: op("Concat", as_nodes("Slice", x, *ends[1:]), as_nodes("Slice", x, *ends[:2], ends[3]), axis=-1),
            lambda lib, x: lib.concat([x[..., cut:], x[..., :cut]], axis=-1),
        ),
    ]
    return steps[rng.integers(len(steps))]


def holding(tmp_path, **weights):
    """A model whose outputs are `x` times each weight. A file of 1 MiB or more is mapped."""
    outputs = ", ".join(f"float[{','.join('?' * it.ndim)}] y_{name}" for name, it in weights.items())
    nodes = " ".join(f"y_{name} = Mul(x, {name})" for name in weights)
    model = model_from(f"net (float x) => ({outputs}) {{ {nodes} }}", **weights)
    model.doc_string = " " * (1 << 20)
    onnx.save(model, tmp_path / "in.onnx")
    return tensorcell.load(tmp_path / "in.onnx")


def changed(model, change):
    @graph_pass(changes_results=True)
    def changing(graph):
        for node in list(graph):
            node.set_input(1, change(node.inputs[1]))

    return model.optimize(changing)


def saved_weights(model, path, **settings):
    model.save(path, **settings)
    saved = onnx.load(path)
    assert set(operators(saved)) == {"Mul"}
    weights = {weight.name: onnx.numpy_helper.to_array(weight) for weight in saved.graph.initializer}
    return [weights[node.input[1]] for node in saved.graph.node]


def run(model):
    return tensorcell.Session(model).run(None, {"x": np.ones((), np.float32)})


@pytest.mark.parametrize("seed", range(36))
def test_random_expressions(tmp_path, seed):
    """Each pass takes a few steps, as nodes or with arrays, on what the last one has left."""
    rng = np.random.default_rng(seed)
    expected = whole_numbers(rng, SHAPES[seed % len(SHAPES)])
    model = holding(tmp_path, **{"w" * (1 + seed % 4): expected})
    for _ in range(3):
        steps = []
        for _ in range(rng.integers(1, 4)):
            steps.append(random_step(rng, expected.shape))
            expected = steps[-1][1](np, expected)
        with_arrays = rng.random() < 0.5

        def change(w, steps=steps, with_arrays=with_arrays):
            w = w.array() if with_arrays else w
            for nodes, function in steps:
                w = function(xp, w) if with_arrays else nodes(w)
            return w

        model = changed(model, change)
        assert model.report.passes[0].unfolded == []
    (saved,) = saved_weights(model, tmp_path / "out.onnx", external_data=seed % 2 == 1)
    np.testing.assert_array_equal(saved, expected, strict=True)
    np.testing.assert_array_equal(run(model)[0], expected, strict=True)


@pytest.fixture
def w():
    return whole_numbers(np.random.default_rng(0), (130, 701))


def test_a_long_series_of_passes_that_each_read_the_weight_twice(tmp_path, w):
    model = holding(tmp_path, w=w[:20])
    for _ in range(24):
        model = changed(model, lambda w: op("Max", w, w))
    np.testing.assert_array_equal(saved_weights(model, tmp_path / "out.onnx")[0], w[:20])


@pytest.mark.parametrize("operator", ["Slice", "Gather"])
@pytest.mark.parametrize("rows", [1, 4])
def test_many_parts_of_one_result_compute_it_once(tmp_path, operator, rows):
    """Parts of up to 1 KiB are folded one by one, and larger ones as an expression."""
    a, b = (whole_numbers(np.random.default_rng(0), shape) for shape in [(256, 128), (128, 256)])

    def fuel(count):
        operands = {f"i{at}": np.arange(at * rows, (at + 1) * rows) for at in range(count)}
        parts = [f"Gather(t, i{at})" for at in range(count)]
        if operator == "Slice":
            operands = {f"i{at}": np.array([at * rows]) for at in range(count + 1)}
            parts = [f"Slice(t, i{at}, i{at + 1})" for at in range(count)]
        nodes = " ".join(f"p{at} = {part}  y{at} = Mul(x, p{at})" for at, part in enumerate(parts))
        outputs = ", ".join(f"float[?,?] y{at}" for at in range(count))
        graph = f"net (float x) => ({outputs}) {{ t = MatMul(a, b) {nodes} }}"
        onnx.save(model_from(graph, a=a, b=b, **operands), tmp_path / "in.onnx")
        model = tensorcell.load(tmp_path / "in.onnx").optimize("fold-constants")
        found = np.concatenate(saved_weights(model, tmp_path / "out.onnx"))
        np.testing.assert_array_equal(found, (a @ b)[: count * rows], strict=True)
        return model.report.passes[0].fuel

    assert fuel(24) < 2 * fuel(1)


@pytest.mark.parametrize("with_arrays", [True, False])
def test_a_later_pass_does_not_pay_again_for_an_expensive_result(tmp_path, with_arrays):
    w = whole_numbers(np.random.default_rng(0), (96, 2048))

    @graph_pass
    def read(graph):
        for node in graph:
            assert node.inputs[1].range()[1] == (w @ w.T).max()

    def gram(w):
        return w.array() @ w.array().T if with_arrays else w @ w.transpose([1, 0])

    model = changed(holding(tmp_path, w=w), gram)
    assert model.optimize(read).report.passes[0].fuel < model.report.passes[0].fuel / 10


def test_saving_as_text(tmp_path, w):
    changed(holding(tmp_path, w=w[:20]), lambda w: w.transpose([1, 0]) * 2).save(tmp_path / "out.tcg")
    np.testing.assert_array_equal(run(tensorcell.load(tmp_path / "out.tcg"))[0], w[:20].T * 2)


@posix
def test_ctrl_c_stops_a_save_that_computes(tmp_path):
    model = changed(holding(tmp_path, w=np.ones((8192, 128), np.float32)), lambda w: w.array() @ w.array().T)
    (tmp_path / "out.onnx").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), ctrl_c_after(0.01):
        model.save(tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").read_bytes() == b"old"
    assert sorted(file.name for file in tmp_path.iterdir()) == ["in.onnx", "out.onnx"]


def test_a_later_pass_reads_the_elements(tmp_path, w):
    def read(value):
        np.testing.assert_array_equal(value.array(), w.T * 2)
        np.testing.assert_array_equal(value.tensor(), w.T * 2)
        assert (value.range(), value.floats()) == ((-8, 8), (w.T * 2).ravel().tolist())
        return value

    changed(changed(holding(tmp_path, w=w), lambda w: w.transpose([1, 0]) * 2), read)


def test_equal_weights_are_merged_however_they_are_computed(tmp_path, w):
    almost = w.copy()
    almost[100, 600] += 1

    def change(value):
        return {"a": lambda: value.transpose([1, 0]), "b": lambda: -value}.get(value.name, lambda: value * 1)()

    model = changed(holding(tmp_path, a=w.T.copy(), b=-w, c=almost), change).optimize("merge-weights")
    np.testing.assert_array_equal(saved_weights(model, tmp_path / "out.onnx"), [w, w, almost])
    assert len(onnx.load(tmp_path / "out.onnx").graph.initializer) == 2


def test_the_standard_passes_do_not_compute_a_pending_matmul(tmp_path, w):
    rng = np.random.default_rng(1)

    def merge(value):
        return value + constant(whole_numbers(rng, (130, 8))) @ constant(whole_numbers(rng, (8, 701)))

    model = changed(holding(tmp_path, a=w, b=w + 1, c=w + 2), merge)
    assert max(report.fuel for report in model.optimize().report.passes) < 1_000_000
    assert model.report.passes[0].fuel > 3 * 4 * w.size


def test_the_numeric_check_sees_the_new_weights(tmp_path, w):
    @graph_pass
    def negate(graph, sign: float = -1.0):
        for node in list(graph):
            node.output.replace_with(-node.inputs[0] * (node.inputs[1] * sign))

    model = holding(tmp_path, w=w)
    assert model.optimize(negate).report.passes[0].check == "passed"
    with pytest.raises(tensorcell.PluginError, match="changes results"):
        model.optimize(negate, options={"sign": -1.1})


def test_the_source_may_be_replaced_but_not_overwritten(tmp_path, w):
    model = changed(holding(tmp_path, w=w), lambda w: w * 3)
    for _ in range(2):
        np.testing.assert_array_equal(saved_weights(model, tmp_path / "in.onnx")[0], w * 3)
    np.testing.assert_array_equal(run(pickle.loads(pickle.dumps(model)))[0], w * 3)

    model = changed(tensorcell.load(tmp_path / "in.onnx"), lambda w: w + 1)
    session = tensorcell.Session(model)
    (tmp_path / "out.onnx").write_bytes(b"old")
    (tmp_path / "in.onnx").write_bytes(b"")
    with pytest.raises((tensorcell.Error, OSError), match="overwritten"):
        model.save(tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").read_bytes() == b"old"
    np.testing.assert_array_equal(session.run(None, {"x": np.ones((), np.float32)})[0], w * 3 + 1)


def files_in(folder):
    return [link for link in Path("/proc/self/fd").iterdir() if link.resolve().parent == folder.resolve()]


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="open files are read from /proc")
@pytest.mark.parametrize("has_folder", [True, False])
@pytest.mark.parametrize("with_arrays", [True, False])
def test_results_that_cannot_wait_go_to_a_file_without_a_name(tmp_path, monkeypatch, has_folder, with_arrays):
    folder = tmp_path / "temporary"
    if has_folder:
        folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    rng = np.random.default_rng(0)
    weights = {name: whole_numbers(rng, (1000, 1001)) for name in "abcd"}
    order = rng.permutation(1000)
    model = holding(tmp_path, **weights)
    model = changed(model, lambda w: w.array()[xp.asarray(order)] if with_arrays else as_nodes("Gather", w, order))
    assert len(files_in(folder)) == has_folder
    assert list(folder.glob("*")) == []
    np.testing.assert_array_equal(saved_weights(model, tmp_path / "out.onnx"), [it[order] for it in weights.values()])
    del model
    gc.collect()
    assert files_in(folder) == []


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="open files are read from /proc")
@pytest.mark.parametrize("with_arrays", [True, False])
def test_a_full_temporary_file_keeps_only_whole_results(tmp_path, monkeypatch, with_arrays):
    resource = pytest.importorskip("resource")
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    weights = {
        name: np.arange(at, at + (1 << 20), dtype=np.float32).reshape(1024, -1) for at, name in enumerate("abcdef")
    }
    order = np.random.default_rng(0).permutation(1024)
    model = holding(tmp_path, **weights)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (6 << 20, limits[1]))
    try:
        model = changed(model, lambda w: w.array()[xp.asarray(order)] if with_arrays else as_nodes("Gather", w, order))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [file.stat().st_size for file in files_in(folder)] == [4 << 20]
    np.testing.assert_array_equal(saved_weights(model, tmp_path / "out.onnx"), [it[order] for it in weights.values()])


def test_the_memory_limit_allows_a_streamed_rewrite(tc):
    nodes = " ".join(f"t{at} = Transpose(w{at})  v{at + 1} = MatMul(v{at}, t{at})" for at in range(4))
    weights = {f"w{at}": (1024, 1024) for at in range(4)}
    model = tc.write("m.onnx", model_from(f"net (float[N,1024] v0) => (float[N,1024] v4) {{ {nodes} }}", **weights))
    report = tc.json("optimize", model, "-o", "out.onnx", "--pass", "fold-constants", "--max-memory", "3M")
    assert report["after"]["operators"] == {"MatMul": 4}
    # Computing them is charged, although it happens in the save.
    assert report["passes"][0]["fuel"] > 2 * 4 * 1024 * 1024
