"""Making, indexing and rearranging arrays, and writing through views, against NumPy."""

import array
import copy
import itertools
import math

import numpy as np
import pytest
from against_numpy import (
    DTYPES,
    Comparison,
    assert_same,
    brief,
    difference,
    extremes,
    in_pass,
    random_shape,
    small,
    wild,
)

from tensorcell_sdk import arrays as xp


def numbered(shape, dtype="int32"):
    return np.arange(math.prod(shape)).astype(dtype).reshape(shape)


def random_slice(rng, size):
    start, stop = (None if rng.random() < 0.5 else int(rng.integers(-size - 2, size + 3)) for _ in range(2))
    return slice(start, stop, [None, None, 1, -1, 2, -2, 3, -7][rng.integers(8)])


def random_index(rng, shape, kinds="iissssaaalmmnb"):
    """Integers, slices, arrays, lists, masks, new axes and booleans, with at most one `...`."""
    items = []
    axis = 0
    common = random_shape(rng)[:2]
    ellipsis = rng.integers(2 * len(shape) + 1)
    while axis < len(shape) and rng.random() < 0.9:
        if len(items) == ellipsis:
            items.append(...)
            axis += rng.integers(len(shape) - axis)
        size = shape[axis]
        kind = rng.choice(list(kinds)) if size else "s"
        if kind == "i":
            items.append(int(rng.integers(-size, size)))
        elif kind == "s":
            items.append(random_slice(rng, size))
        elif kind in "al":
            indices = np.asarray(rng.integers(-size, size, [rng.choice([it, it, 1]) for it in common]))
            dtype = rng.choice(["int64", "int32", "uint16"])
            items.append(
                indices.tolist() if kind == "l" else np.asarray(indices % size if dtype == "uint16" else indices, dtype)
            )
        elif kind == "m":
            items.append(rng.random(shape[axis : axis + rng.integers(1, 3)]) < rng.random())
            axis += items[-1].ndim - 1
        else:
            items.append(None if kind == "n" else bool(rng.random() < 0.8))
            axis -= 1
        axis += 1
    if ellipsis >= len(items) and items and rng.random() < 0.3:
        # The items were made for the first axes.
        items.append(...)
    return items[0] if len(items) == 1 and rng.random() < 0.5 else tuple(items)


def assign(xp, a, index, values):
    a = a.copy()
    a[index] = values
    return a


@pytest.mark.parametrize("seed", range(3))
@in_pass
def test_random_indices(seed):
    rng = np.random.default_rng(seed)
    with Comparison() as check:
        for number in range(500):
            shape = random_shape(rng) if number % 10 else [(9000,), (70, 130), (3, 4100), (30, 7, 50)][rng.integers(4)]
            x = numbered(shape, rng.choice(["uint8", "int16", "float32", "int64"]))
            index = random_index(rng, shape)
            check("a[b]", x, index)
            check(assign, x, index, 7)
            try:
                selected = x[index].shape
            except IndexError:
                continue
            sizes = [rng.choice([size, size, 1]) for size in selected[rng.integers(2) :]]
            check(assign, x, index, wild(rng, sizes, rng.choice(["bool", "int8", "uint64"])))


@in_pass
def test_unusual_and_bad_indices():
    indices = [3, -4, 2**70, 1.0, "a", (0, 0, 0), (..., ...), slice(None, None, 0), slice(0.5), [0.5], [3], [-4], []]
    indices += [np.array([True]), np.ones((3, 3), bool), ([0, 1], [0, 1, 2]), np.array(1), np.int8(1), np.array([1.0])]
    indices += [slice(2**70, -(2**70), -(2**70)), np.True_, np.array(False), range(2), ((0, 1), 1), {}, (), [[], []]]
    indices += [slice(np.int64(1), np.int8(2)), np.float32(1), [True, False, True], (1, [4])]
    x = numbered((3, 4))
    with Comparison() as check:
        for index in indices:
            check("a[b]", x, index)
            check(assign, x, index, 1)
        for values in [[1, 2], np.ones((2, 4)), np.ones((1, 1, 4)), 2**31, 2**63, 2**70, 2.9, -2.9, True, [0.5] * 4]:
            check(assign, x, 0, values)
        for values in [2**63, 2**64 - 1, -1]:
            check(assign, x.astype("uint64"), 0, values)
        check(assign, x, x > 5, np.arange(6))
        check(assign, x, x > 5, np.arange(5))
        check(assign, x.astype("float32"), x > 5, 2**70)


def random_view(rng, x):
    """A function that gives a view in NumPy too."""
    choice = rng.integers(5)
    if choice == 0:
        axes = rng.permutation(x.ndim).tolist()
        return lambda it: it.transpose(axes)
    if choice == 1 and x.flags.c_contiguous:
        shape = [-1] if rng.random() < 0.5 else x.shape[::-1]
        return lambda it: it.reshape(shape)
    index = random_index(rng, x.shape, "isssn")
    return lambda it: it[index]


@pytest.mark.parametrize("shape", [(12,), (4, 5), (3, 4, 2), (90, 100)], ids=str)
@in_pass
def test_writes_show_in_every_view_and_in_no_copy(shape):
    for seed in range(25 if math.prod(shape) < 100 else 6):
        rng = np.random.default_rng(seed)
        pairs = [(numbered(shape), xp.asarray(numbered(shape)))]
        for step in range(25):
            expected, actual = pairs[rng.integers(len(pairs))]
            action = rng.integers(8)
            if action < 3:
                view = random_view(rng, expected)
                if view(expected).ndim:
                    pairs.append((view(expected), view(actual)))
            elif action == 3:
                derive = [copy.copy, lambda it: it + 1, lambda it: it.flatten(), lambda it: it[it > 2]][step % 4]
                pairs.append((derive(expected), derive(actual)))
            elif action == 4:
                index = random_index(rng, expected.shape, "isssn")
                expected[index] -= step
                actual[index] -= step
            elif action == 5:
                expected += expected[::-1]
                actual += actual[::-1]
            elif action == 6:
                expected[1:] = expected[:-1].copy()
                actual[1:] = actual[:-1]
            else:
                change = [lambda it: it.sort(), lambda it: it.__setitem__(it % 3 == 0, 1)][step % 2]
                change(expected)
                change(actual)
            # Some are read late, after several writes.
            for expected, actual in pairs if step == 24 else [pairs[rng.integers(len(pairs))]]:
                assert not (found := difference(actual, expected)), (seed, step, found)


@in_pass
def test_an_array_may_be_its_own_index_and_values():
    def shuffle(xp, a):
        a = a.copy()
        a[a] = a.copy() if xp is np else a
        a[[0, 0, 1]] += 1
        a[:2], a[2:4] = a[2:4].copy(), a[:2].copy()
        a[-1:].fill(9)
        return a

    def put(xp, a, axis):
        a = a.copy()
        xp.put_along_axis(a, a.argmax(axis, keepdims=True), 9, axis)
        return a

    def scatter(xp, name, a, index, values):
        a = a.copy()
        getattr(xp, name).at(a[::-1], index, values)
        return a

    rng = np.random.default_rng(0)
    with Comparison() as check:
        for size in [5, 5000]:
            check(shuffle, rng.permutation(size))
            for axis in [0, -1, 2]:
                check(put, small(rng, (size, 3), "int8"), axis)
        for name, dtype in itertools.product(["add", "multiply", "maximum", "minimum"], DTYPES):
            x = small(rng, (4, 3), dtype)
            for index in [np.array([0, -1, 0, 3]), ([1, 1, 2], [0, 0, 2]), (slice(None), [1, 1]), x[:, 0] > 0, [4]]:
                for values in [True, small(rng, x[np.s_[:1] if brief(index) == "(4)" else index].shape, dtype)]:
                    check(scatter, name, x, index, values, zero_signs=False)


REARRANGEMENTS = """
    a.T; a.mT; xp.matrix_transpose(a); a.ravel(); a.flatten(); a.reshape(-1, 2); xp.reshape(a, a.shape[::-1])
    a.reshape(-1, -1); xp.swapaxes(a, b, c); xp.moveaxis(a, b, c); xp.moveaxis(a, (0, 1), (b, c))
    xp.permute_dims(a, (b, c)); xp.expand_dims(a, b); xp.expand_dims(a, (b, c)); xp.squeeze(a); xp.squeeze(a[None], b)
    xp.flip(a); xp.flip(a, b); xp.flip(a, (b, c)); xp.roll(a, c); xp.roll(a, 7, b); xp.roll(a, (1, -2), (b, c))
    xp.concat([a, a > 0, a * 0.5], axis=b); xp.concat([a, a[None]], axis=None); xp.concat([a, a.T]); xp.concat([])
    xp.stack([a, a], b); xp.stack([a, a.T]); xp.unstack(a[None], axis=b); xp.hstack([a, a]); xp.vstack([a, a])
    xp.column_stack([a, a]); xp.append(a, a); xp.append(a, a, b); xp.split(a[None], 2, b); xp.split(a[None], [1, 9], b)
    xp.array_split(a[None], 3, b); xp.repeat(a, c); xp.repeat(a[None], 2, b); xp.repeat(a, xp.arange(a.size) % 3)
    xp.repeat(a[None], [2, 0, 1], b); xp.tile(a, c); xp.tile(a, (2, 1, 3)); xp.broadcast_to(a, (2, *a.shape))
    xp.broadcast_to(a, (3, 3)); xp.pad(a[None], c); xp.pad(a[None], (1, 2), constant_values=1)
    xp.take(a[None], [0, -1], b); xp.take(a[None], xp.asarray([[0]])); xp.tril(a[None], c); xp.triu(a[None], c)
    xp.take_along_axis(a[None], xp.argsort(a[None], b, stable=True), b); xp.diag(a, c); xp.diagonal(a, c)
    xp.diagonal(a, 1, b, c); xp.trace(a > 0, c); xp.zeros_like(a); xp.ones_like(a, 'int8'); xp.full_like(a, 2.5)
    xp.meshgrid(a.ravel()[:3], [1, 2]); xp.meshgrid(a.ravel()[:3], [1, 2], [3], indexing='ij'); len(a); a.size
    xp.linalg.diagonal(a, offset=c); xp.linalg.trace(a > 0, offset=c); xp.copy(a); xp.take(a, [0, 0])
    xp.unravel_index(xp.ones(2, 'uint8'), (2, 300)); xp.take_along_axis(a.ravel(), a.ravel() > 0, 0)
    a.ndim; a.nbytes; a.itemsize; a.ravel().view('uint8'); xp.unravel_index(xp.arange(a.size), (*a.shape, 2))
"""


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "int32", "float64"])
@in_pass
def test_rearranging(dtype):
    rng = np.random.default_rng(DTYPES.index(dtype))
    with Comparison() as check:
        for code in REARRANGEMENTS.strip().replace("\n", ";").split(";"):
            for shape in [(), (3,), (2, 3), (0, 2), random_shape(rng), (70, 3, 21)]:
                check(code.strip(), wild(rng, shape, dtype), *rng.integers(-2, 3, 2).tolist())


CREATIONS = """
    arange(5); arange(2, 11, 3); arange(5, -5, -4); arange(3, 1); arange(0.5, 3); arange(0, 1, 0.25); arange(2.0, 1.0)
    arange(4, dtype='float32'); arange(xp.asarray(3)); arange(2**63 - 3, 2**63 - 1); arange(5000); arange(0, xp.inf)
    linspace(0, 1, 5); linspace(2, -2, 4, endpoint=False); linspace(1, 2, 1); linspace(1, 2, 0); linspace(0, 1, -1)
    linspace(-3, 3, 5, dtype='int32'); linspace(xp.asarray(0.0), xp.asarray(2.0), 3); zeros(3); zeros(()); zeros(-1)
    zeros((2, 0), bool); zeros(2.0); zeros([70, 70], int); ones((2, 2), 'uint8'); ones(2, 'text'); zeros((1,) * 65)
    full(2, True); full(2, 7); full((2, 2), [1.5, 2]); full(3, 2.5, 'int8'); full(1, 300, 'uint8'); eye(3); eye(-1)
    eye(2, 4, k=1, dtype='int8'); eye(0); identity(2); zeros(2, device='cpu'); zeros(2, device='cuda')
    asarray([]); asarray([[], []]); asarray([1, 2.5]); asarray([True, 2]); asarray([[1], [2, 3]]); asarray([1, [2]])
    asarray(2**63); asarray([-1, 2**63]); asarray([300], 'uint8'); asarray([-1], 'uint64'); asarray(range(1, 9, 3))
    asarray([2**70], 'float32'); asarray([1.9, -1.9], 'int8'); asarray([0.0, 0.1], bool); asarray([], 'int8')
    asarray([xp.arange(2), [3, 4]]); asarray([xp.asarray(1), 2.5]); asarray([range(2), (2, 3)]); array([1], 'float16')
    asarray([1], copy=False); asarray(xp.arange(2), 'int8', copy=False); asarray([1.5, 2**60 + 1], 'int64')
    asarray([xp.nan], 'int32'); asarray([1e10], 'int32'); frombuffer(b'abcd', 'int16'); frombuffer(b'abc', 'int16')
    packbits(xp.arange(19) % 3); packbits(xp.eye(9, dtype=int), 0, bitorder='little'); packbits(xp.ones(2))
    unpackbits(xp.asarray([[1, 200]], 'uint8'), 1); unpackbits(xp.asarray([77, 3], 'uint8'), bitorder='little')
"""


@in_pass
def test_making_arrays():
    with Comparison() as check:
        for code in CREATIONS.strip().replace("\n", ";").split(";"):
            check(f"xp.{code.strip()}")


@in_pass
def test_elements_cross_in_both_directions():
    for dtype in DTYPES:
        x = extremes(dtype)[None]
        for given in [x, x.T, x[:, ::-2], x[0, 1], x[:0]]:
            held = xp.asarray(given)
            assert_same(held, given)
            assert held.data == held.tobytes() == given.tobytes()
            assert repr(held.tolist()) == repr(given.tolist())
            assert np.from_dlpack(held).tobytes() == given.tobytes()
        assert_same(xp.asarray(x.tolist(), dtype), x)
    assert_same(xp.asarray(array.array("h", [1, -2])), np.array([1, -2], "int16"))
    with Comparison() as check:
        for x in [np.array(3), np.array(2.5), np.array(False), np.array([1, 2]), np.array([])]:
            for code in ["bool(a)", "int(a)", "float(a)", "a.item()", "[5, 6, 7, 8][a]", "2 in a", "len(list(a))"]:
                check(code, x)
    for bad in ["text", None, {}, 1j, np.array([1j]), [None]]:
        with pytest.raises(TypeError):
            xp.asarray(bad)


@in_pass
def test_a_write_through_a_reshape_may_read_its_base_or_fail():
    x = xp.arange(6).reshape(2, 3).copy()
    flat = x.ravel()
    flat[:3] = x[1]
    flat[x[0] - 3] += 10
    with pytest.raises(IndexError):
        flat[6] = 0
    assert (x.tolist(), flat.tolist()) == ([[13, 14, 15], [3, 4, 5]], [13, 14, 15, 3, 4, 5])
