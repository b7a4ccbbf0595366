"""Deferred evaluation gives the results of NumPy, in whatever order they are read."""

import numpy as np
import onnx
import pytest
from against_numpy import assert_same, difference, in_pass, run_pass, small

import tensorcell as tc
from oracle import model_from
from tensorcell_sdk import arrays as xp

# Each keeps the shape of its operands, and gives exact results. `p` permutes the rows.
STEPS = [
    lambda xp, a, b, p: a + b,
    lambda xp, a, b, p: a - b * 3,
    lambda xp, a, b, p: a * a,
    lambda xp, a, b, p: -a,
    lambda xp, a, b, p: xp.where(a < b, a, b + 1),
    lambda xp, a, b, p: a % 7,
    lambda xp, a, b, p: (a.astype("int64") + b).astype(a.dtype),
    lambda xp, a, b, p: (a != b).astype(a.dtype),
    lambda xp, a, b, p: a[p],
    lambda xp, a, b, p: a[::-1] ^ b,
    lambda xp, a, b, p: a + b[0],
    lambda xp, a, b, p: a - b[:, :1],
    lambda xp, a, b, p: a + b[p].max(0),
    lambda xp, a, b, p: a + (a[p] * b).sum(1, a.dtype, keepdims=True),
    lambda xp, a, b, p: xp.concat([b[1:] + 1, a[:1]]),
    lambda xp, a, b, p: (a.reshape(-1) + b.reshape(-1)).reshape(a.shape).copy(),
    lambda xp, a, b, p: xp.broadcast_to(a[-1, -1], a.shape) | b,
]


def run_program(rng, pairs, steps):
    """`pairs` has arrays of one shape, each with NumPy's. Steps use, change, read and drop them at random."""
    rows = rng.permutation(len(pairs[0][0]))
    held_rows = xp.asarray(rows)
    for step in range(steps):
        (a, held_a), (b, held_b) = pairs[-1], pairs[rng.integers(len(pairs))]
        # Half are of the first kinds, which make the trees grow.
        function = STEPS[rng.integers(rng.choice([8, len(STEPS)]))]
        pairs.append((function(np, a, b, rows), function(xp, held_a, held_b, held_rows)))
        action = rng.random()
        if action < 0.05:
            assert not (found := difference(held_b, b)), (step, found)
        elif action < 0.1:
            assert_same(held_b.sum(), b.sum())
        elif action < 0.15:
            b[rows[0]] = held_b[int(rows[0])] = step % 100
        elif action < 0.2:
            b[a > b] = held_b[held_a > held_b] = 1
        del held_a, held_b
        if len(pairs) > 2 and rng.random() < 0.8:
            del pairs[rng.integers(len(pairs) - 1)]
    for expected, actual in reversed(pairs):
        assert_same(actual, expected)


@pytest.mark.parametrize(
    ("shape", "programs", "steps"),
    [((64, 64), 3, 60), ((4097, 1), 8, 80), ((241, 17), 8, 80), ((2, 4099), 4, 80), ((1772, 37), 2, 40)],
    ids=str,
)
@in_pass
def test_random_programs(shape, programs, steps):
    for seed in range(programs):
        rng = np.random.default_rng(seed)
        dtype = ["int32", "uint8", "int64", "int16"][seed % 4]
        run_program(rng, [(it, xp.asarray(it)) for it in small(rng, (2, *shape), dtype)], steps)


@in_pass
def test_operands_too_large_to_store_at_once():
    rng = np.random.default_rng(0)
    run_program(rng, [(it, xp.asarray(it)) for it in small(rng, (2, 513, 1024), "int64")], 10)


@pytest.mark.parametrize("length", [31, 32, 33, 200])
@in_pass
def test_long_chains(length):
    def chains(x):
        single = doubled = x
        for step in range(length):
            single, doubled = single + step, doubled + doubled[0] + doubled
        return single, doubled

    x = np.arange(5000)
    assert_same(chains(xp.asarray(x)), chains(x))


@in_pass
def test_gathers_inside_reductions():
    rng = np.random.default_rng(1)
    for width in [1, 3, 100, 4100]:
        table = small(rng, (50, width), "float32")
        rows, others = rng.integers(-50, 50, (2, 70000 // width + 1))

        def results(table, rows=rows, others=others):
            return (table[rows] * table[others]).sum(1), table[rows].sum(0), abs(table[rows]).argmax(-1)

        assert_same(results(xp.asarray(table)), results(table), zero_signs=False)


@pytest.mark.parametrize("shape", [(5, 3), (130, 67)], ids=str)
def test_constants_at_every_alignment(tmp_path, shape):
    rng = np.random.default_rng(2)
    # A name's length moves the data that follows it in the file.
    weights = {"w" * n + dtype: small(rng, shape, dtype) for dtype in ["int16", "int64", "float32"] for n in range(8)}
    nodes = " ".join(f"c{name} = Cast<to=1>({name})" for name in weights)
    graph = f"g () => (float[{shape[0]},{shape[1]}] y) {{ {nodes} y = Sum({', '.join('c' + it for it in weights)}) }}"
    onnx.save(model_from(graph, **weights), tmp_path / "model.onnx")
    data = (tmp_path / "model.onnx").read_bytes()
    assert len({data.index(it.tobytes()) % 8 for it in weights.values()}) > 4

    def write(xp, w):
        w[1] = 9
        return w

    functions = [
        lambda xp, w: w,
        lambda xp, w: w * 2 + w[0],
        lambda xp, w: w[[3, 1, 1]],
        lambda xp, w: w[:, ::-1] + 1,
        lambda xp, w: w.max(0),
        lambda xp, w: w.T @ w,
        lambda xp, w: xp.sort(w),
        lambda xp, w: xp.median(w),
        lambda xp, w: xp.concat([w, w]),
        lambda xp, w: xp.repeat(w.ravel(), 2),
        lambda xp, w: xp.searchsorted([-1, 1], w),
        write,
        lambda xp, w: w,
    ]

    def body(graph):
        assert len(graph.constants) == len(weights)
        for value in graph.constants:
            for function in functions:
                assert_same(function(xp, value.array()), function(np, weights[value.name].copy()), zero_signs=False)

    run_pass(body, tc.load(tmp_path / "model.onnx"))


@in_pass
def test_a_result_that_is_not_read_is_not_computed():
    x = xp.arange(1 << 20)
    assert (abs(x[:, None] - x) * 2 + 1).nbytes == 8 << 40
