"""Ragged tensors and selected rows on seeded random shapes, against NumPy on one sequence at a time."""

import itertools
import math

import numpy as np
import pytest
from samples import from_text

import tensorcell as tc

seeds = pytest.mark.parametrize("seed", range(24))


def run(body, outputs="y", **inputs):
    def type_of(value):
        return value.type if hasattr(value, "type") else tc.Type.tensor(value.dtype, value.shape)

    ports = ", ".join(f"{name}: {type_of(value)}" for name, value in inputs.items())
    session = tc.Session(from_text(f"graph ({ports}) -> ({outputs}) {{ {body} }}"), threads=2)
    results = session.run(None, inputs)
    for port, result in zip(session.get_outputs(), results, strict=True):
        assert port.value_type.kind != "unknown"
        assert port.value_type.agrees(type_of(result))
    return results[0] if outputs == "y" else results


def ragged(seed, levels=None, dtype=None):
    """Sequences may be empty, and so may the whole. Some are large enough for threads, or for the long sums."""
    random = np.random.default_rng(seed)
    levels, dtype = levels or 1 + seed % 3, dtype or [np.float32, np.float64][seed % 5 == 0]
    items, offsets = [0, 700][seed] if seed < 2 else random.integers(1, 6), []
    for level in range(levels):
        longest = 900 if seed % 7 == 6 and level == levels - 1 else 6
        offsets.append(np.concatenate([[0], np.cumsum(random.integers(longest, size=items))]).astype(np.int64))
        items = offsets[-1][-1]
    row = [(), (33,), (2, 3), (1,)][seed % 4]
    return tc.Ragged((random.standard_normal((items, *row)) * 3).astype(dtype), offsets)


def innermost(x):
    return np.split(x.values, x.offsets[-1][1:-1]) if len(x.offsets[-1]) > 1 else []


def check(found, values, offsets=()):
    if offsets:
        assert [level.tolist() for level in found.offsets] == [level.tolist() for level in offsets]
        found = found.values
    np.testing.assert_allclose(found, values, rtol=2e-5, atol=2e-4, strict=True)


def stacked(rows, like, row):
    return np.array(rows, like.dtype).reshape(len(rows), *row)


@seeds
def test_offsets_and_padding_round_trip(seed):
    x = ragged(seed)
    names = ", ".join(f"level{level}" for level in range(len(x.offsets)))
    body = f"v, {names} = tc.RaggedToOffsets(x)  y = tc.RaggedFromOffsets(v, {names})"
    check(run(body, x=x), x.values, x.offsets)

    body = f"p, {names} = tc.RaggedToPadded(x, pad)  y = tc.RaggedFromPadded(p, {names})"
    padded, back = run(body, "p, y", x=x, pad=np.array(-7, x.values.dtype))
    check(back, x.values, x.offsets)
    expected = np.full((len(x), *(each.max(initial=0) for each in x.lengths), *x.values.shape[1:]), -7, x.values.dtype)

    def fill(target, part):
        if isinstance(part, np.ndarray):
            target[: len(part)] = part
        else:
            for index, each in enumerate(part):
                fill(target[index], each)

    fill(expected, x)
    check(padded, expected)


POOLS = {
    "sum": lambda rows: rows.sum(0),
    "mean": lambda rows: rows.mean(0),
    "max": lambda rows: rows.max(0),
    "min": lambda rows: rows.min(0),
    "sqrt": lambda rows: rows.sum(0) / np.sqrt(len(rows)),
    "first": lambda rows: rows[0],
    "last": lambda rows: rows[-1],
}


@seeds
def test_pooling(seed):
    x = ragged(seed, dtype=np.int32 if seed % 6 == 4 else None)
    row = x.values.shape[1:]
    results = run(" ".join(f'{mode} = tc.RaggedPool<mode="{mode}">(x)' for mode in POOLS), ", ".join(POOLS), x=x)
    for found, pool in zip(results, POOLS.values(), strict=True):
        rows = [pool(rows.astype(np.float64)) if len(rows) else np.zeros(row) for rows in innermost(x)]
        check(found, stacked(rows, x.values, row), x.offsets[:-1])


@seeds
def test_softmax(seed):
    x, levels = ragged(seed), 1 + seed % 3

    def log_softmax(rows, axis):
        return rows - np.logaddexp.reduce(rows.astype(np.float64), axis, keepdims=True).astype(rows.dtype)

    logs = np.concatenate([log_softmax(rows, 0) for rows in innermost(x) if len(rows)] or [x.values])
    body = (
        f"a = tc.RaggedSoftmax(x)  b = Softmax<axis={levels}>(x)  c = LogSoftmax<axis={levels}>(x)  d = LogSoftmax(x)"
    )
    last = logs if x.values.ndim == 1 else log_softmax(x.values, -1)
    for found, expected in zip(run(body, "a, b, c, d", x=x), [np.exp(logs), np.exp(logs), logs, last], strict=True):
        check(found, expected, x.offsets)


REDUCTIONS = {
    "Sum": np.sum,
    "Max": lambda x, **how: np.max(x, initial=-np.inf, **how),
    "L2": lambda x, **how: np.sqrt(np.sum(x * x, **how)),
    "LogSumExp": lambda x, **how: np.log(np.sum(np.exp(x), **how)),
}


@seeds
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_reductions(seed):
    x, keep = ragged(seed), seed // 3 % 2
    levels, inner = len(x.offsets), [1] if x.values.ndim > 1 and seed // 4 % 2 else []
    for first in range(levels + 1 + len(inner)):
        axes = [*range(first, levels + 1), *(levels + axis for axis in inner)]
        body = " ".join(f"{name} = Reduce{name}<keepdims={keep}>(x, axes)" for name in REDUCTIONS)
        results = run(f"axes = i64[{len(axes)}]{{{str(axes)[1:-1]}}} {body}", ", ".join(REDUCTIONS), x=x)
        for found, reduce in zip(results, REDUCTIONS.values(), strict=True):

            def whole(rows, reduce=reduce, ones=(1,) * (levels - first) * keep):
                reduced = reduce(rows.astype(np.float64), axis=(0, *inner), keepdims=bool(keep))
                return reduced.reshape(ones + reduced.shape).astype(rows.dtype)

            if first > levels:
                check(found, reduce(x.values, axis=1, keepdims=bool(keep)), x.offsets)
            elif first == 0:
                check(found, whole(x.values))
            else:
                ends = x.offsets[first - 1]
                for level in x.offsets[first:]:
                    ends = level[ends]
                rows = [whole(x.values[start:end]) for start, end in itertools.pairwise(ends)]
                check(found, stacked(rows, x.values, whole(x.values).shape), x.offsets[: first - 1])


@seeds
def test_element_wise_operators_broadcast(seed):
    x, random = ragged(seed, dtype=np.float32), np.random.default_rng(seed)
    row, levels = x.values.shape[1:], len(x.offsets)
    bias, each = random.random(row, np.float32), random.random((len(x), *[1] * levels, *row), np.float32)
    owners = np.arange(len(x))
    for lengths in x.lengths:
        owners = np.repeat(owners, lengths)
    body = "a = Add(bias, x)  b = Mul(a, each)  t = Tanh(x)  c = Greater(x, t)  d = Where(c, b, t)  y = Cast<to=11>(d)"
    scaled, tanh = (x.values + bias) * each.reshape(len(x), *row)[owners], np.tanh(x.values)
    found = run(body, x=x, bias=np.array(bias), each=each)
    clear = np.abs(x.values) > 0.01
    check(found.values[clear], np.where(x.values > tanh, scaled, tanh).astype(np.float64)[clear])


def test_formulas_that_passes_fuse_stay_right_on_ragged_tensors():
    x = ragged(5, 1, np.float32)
    body = """axes = i64[1]{-1}  eps = f32[]{1e-5}  two = f32[]{2}  one = f32[]{1}  half = f32[]{0.5}
        root = f32[]{1.4142135}  w = f32[33]{2}  b = f32[33]{1}
        m = ReduceMean(x, axes)  d = Sub(x, m)  p = Pow(d, two)  v = ReduceMean(p, axes)  e = Add(v, eps)  s = Sqrt(e)
        n = Div(d, s)  k = Mul(n, w)  norm = Add(k, b)
        g = Sigmoid(x)  silu = Mul(x, g)
        q = Div(x, root)  f = Erf(q)  h = Add(f, one)  i = Mul(x, h)  gelu = Mul(i, half)  same = Mul(x, one)"""
    (norm, silu, gelu, same), v = run(body, "norm, silu, gelu, same", x=x), x.values
    check(norm, (v - v.mean(1, keepdims=True)) / np.sqrt(v.var(1, keepdims=True) + np.float32(1e-5)) * 2 + 1, x.offsets)
    check(silu, v / (1 + np.exp(-v)), x.offsets)
    check(gelu, v * (1 + np.float32(np.vectorize(math.erf)(v / np.sqrt(2)))) / 2, x.offsets)
    check(same, v, x.offsets)


@seeds
def test_gather(seed):
    x, random = ragged(seed), np.random.default_rng(seed)
    table, ids = (
        random.random((11, 4), np.float32),
        tc.Ragged(random.integers(-11, 11, x.values.shape), list(x.offsets)),
    )
    for found in run("a = Gather(table, ids)  b = tc.RaggedGather(table, ids)", "a, b", table=table, ids=ids):
        check(found, table[ids.values], x.offsets)
    if len(x):
        picks = random.integers(-len(x), len(x), 7)
        assert run("y = Gather(x, picks)", x=x, picks=picks).tolist() == [x.tolist()[at] for at in picks]
        assert run("y = Gather(x, pick)", x=x, pick=np.array(picks[0])).tolist() == x.tolist()[picks[0]]
    if x.values.ndim > 1:
        check(run("y = Gather<axis=-1>(x, pick)", x=x, pick=np.array(0)), x.values[..., 0], x.offsets)


@seeds
def test_selected_rows(seed):
    random, dtype = np.random.default_rng(seed), [np.float32, np.int64, np.float16][seed % 3]
    height, count, row = [3, 50, 9000][seed // 3 % 3], [0, 5, 40, 3000][seed % 4], [(), (40,), (2, 3)][seed // 8]
    ids, values = random.integers(height, size=count), random.integers(-3, 4, (count, *row)).astype(dtype)
    dense, tall = random.integers(9, size=(height, *row)).astype(dtype), np.zeros((height, *row), dtype)
    np.add.at(tall, ids, values)
    body = f"""height = i64[]{{{height}}}  s = tc.SelectedRowsMake(ids, values, height)
        whole = tc.SelectedRowsToDense(s)
        a = Add(dense, s)  b = Add(s, dense)  c = tc.SelectedRowsAdd(dense, s)  twice = Add(s, s)
        merged = tc.SelectedRowsMerge(twice)  found = tc.SelectedRowsLookup(dense, ids)  picked = Gather(s, picks)
        at, rows = tc.SelectedRowsParts(found)"""
    picks = random.integers(-height, height, (2, 4))
    outputs = "whole, a, b, c, merged, picked, at, rows"
    *tensors, merged, picked, at, rows = run(body, outputs, ids=ids, values=values, dense=dense, picks=picks)
    found = [*tensors, merged.indices, merged.values, picked, at, rows]
    expected = [tall, *[dense + tall] * 3, np.unique(ids), 2 * tall[np.unique(ids)], tall[picks], ids, dense[ids]]
    for each, wanted in zip(found, expected, strict=True):
        np.testing.assert_array_equal(each, wanted, strict=True)
    assert merged.height == height


ROWS = np.zeros((3, 2), np.float32)


@pytest.mark.parametrize(
    ("offsets", "message"),
    [
        ([], "start at 0"),
        ([1, 3], "start at 0"),
        ([0, 2, 1, 3], r"offsets\[2\] is 1"),
        ([0, -1, 3], "fall"),
        ([0, 4], "end at 3"),
    ],
)
def test_bad_offsets_are_refused(offsets, message):
    with pytest.raises(tc.Error, match=message):
        tc.Ragged(ROWS, offsets)
    with pytest.raises(tc.Error, match=message):
        run("y = tc.RaggedFromOffsets(v, o)", v=ROWS, o=np.int64(offsets))


def test_bad_indices_and_lengths_are_refused():
    x, other = tc.Ragged(ROWS, [0, 1, 3]), tc.Ragged(ROWS, [0, 2, 3])
    for message, call in {
        "offsets.0. must end at 2": lambda: tc.Ragged(ROWS, [[0, 3], [0, 1, 3]]),
        r"indices\[1\] is 5": lambda: tc.SelectedRows([0, 5, 1], ROWS, 5),
        r"indices\[0\] is -1": lambda: tc.SelectedRows([-1, 0, 1], ROWS, 5),
        "2 indices need as many rows": lambda: tc.SelectedRows([0, 1], ROWS, 5),
        "different lengths": lambda: run("y = Add(x, z)", x=x, z=other),
        "index 3 is out of range": lambda: run("y = Gather(t, i)", t=ROWS, i=tc.Ragged([3], [0, 1])),
        "is 3, not from 0 to 2": lambda: run("y = tc.RaggedFromPadded(p, n)", p=ROWS, n=np.int64([0, 3, 1])),
        "too large": lambda: run("y = tc.SelectedRowsToDense(s)", s=tc.SelectedRows([0, 1, 2], ROWS, 2**60)),
        "pad the tensor first": lambda: run("y = Softmax<axis=0>(x)", x=x),
    }.items():
        with pytest.raises(tc.Error, match=message):
            call()
    session = tc.Session(from_text("graph (x: ragged(f32[?,?,2])) -> (y) { y = tc.RaggedPool(x) }"))
    x.offsets[0][1] = 9
    with pytest.raises(tc.Error, match="must not fall"):
        session.run(None, {"x": x})


def test_sequences_as_lists():
    x = tc.Ragged.from_sequences([[], [1, 2], [3]])
    assert (x.tolist(), str(x.type), x.lengths[0].tolist()) == ([[], [1, 2], [3]], "ragged(i64[3,?])", [0, 2, 1])


def test_the_operators_run_eagerly():
    ops, x = tc.ops, tc.ops.ragged_from_offsets([1.0, 2.0, 4.0], [[0, 1, 1, 3]])
    assert ops.ragged_pool(ops.mul(x, 2), "mean").tolist() == [2, 0, 6]
    assert ops.reduce_sum(x, [1], keepdims=0).tolist() == [1, 0, 6]
    padded, lengths = ops.ragged_to_padded(x, -1)
    assert (padded.tolist(), ops.ragged_from_padded(padded, [lengths]).tolist()) == (
        [[1, -1], [-1, -1], [2, 4]],
        x.tolist(),
    )
    assert ops.add(np.float32([1, 1, 1]), ops.selected_rows_make([2, 2], [3.0, 4.0], 3)).tolist() == [1, 1, 8]
    assert ops.tuple_get(ops.tuple_make([1, x]), 1).tolist() == x.tolist()
