"""`Lists` against a loop over NumPy's lists, and random draws against their exact probabilities."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
import scipy.special
import scipy.stats
from against_numpy import DTYPES, FLOATS, assert_same, extremes, in_pass, run_pass, small, wild

from tensorcell_sdk import arrays as xp

# The draws are seeded, so this is the chance that a new way of drawing fails a test although it is right.
SIGNIFICANCE = 1e-5
LENGTHS = [[], [0], [3, 0, 0, 1, 5, 0], [200, 4100, 0, 70]]


def each(lengths, values):
    return [values[end - length : end] for length, end in zip(lengths, np.cumsum(lengths, dtype=int), strict=True)]


def assert_frequencies(drawn, probabilities):
    """`probabilities` maps each possible outcome to its own."""
    counts = Counter(drawn)
    assert counts.keys() <= probabilities.keys()
    if len(probabilities) > 1:
        expected = np.array(list(probabilities.values()), float) * counts.total()
        assert scipy.stats.chisquare([counts[it] for it in probabilities], expected).pvalue > SIGNIFICANCE


@pytest.mark.parametrize("lengths", LENGTHS, ids=str)
@in_pass
def test_functions_of_each_list(lengths):
    rng = np.random.default_rng(0)
    for dtype in DTYPES:
        lists = xp.Lists(np.array(lengths, rng.choice(["int64", "uint16", "uint64"])) if lengths else [])
        x, y = small(rng, sum(lengths), dtype), wild(rng, sum(lengths), dtype)
        numbers = np.arange(len(lengths))
        assert_same(lists.entries, np.repeat(numbers, lengths))
        assert_same(lists.starts, np.array([sum(lengths[:at]) for at in numbers], int))
        assert_same(lists.positions, np.array([at for length in lengths for at in range(length)], int))
        rows = wild(rng, (len(lengths), 2), dtype)
        assert_same(lists.repeat(rows), np.repeat(rows, lengths, 0))

        assert_same(lists.sum(x), np.array([it.sum() for it in each(lengths, x)], x.sum().dtype), zero_signs=False)
        assert_same(lists.mean(x), np.array([it.mean() for it in each(lengths, x)], (x * 1.0).dtype), ulps=1)
        lowest, highest = np.nanmin(extremes(dtype)), np.nanmax(extremes(dtype))
        assert_same(
            lists.max(y), np.array([it.max(initial=lowest) for it in each(lengths, y)], dtype), zero_signs=False
        )
        assert_same(
            lists.min(y), np.array([it.min(initial=highest) for it in each(lengths, y)], dtype), zero_signs=False
        )
        # Sums are taken in float64, one element after another.
        ulps = 8 if dtype in FLOATS[:2] else 8 + max(lengths, default=0) / 2
        softmax = [
            share
            for it in each(lengths, x * 100.0 ** (dtype in FLOATS))
            if it.size
            for share in scipy.special.softmax(it.astype(float))
        ]
        assert_same(lists.softmax(x * 100 if dtype in FLOATS else x), np.array(softmax, (x * 1.0).dtype), ulps=ulps)
        padded = [[*it[:4], *[1] * 4][:4] for it in each(lengths, x)]
        assert_same(lists.pad(x, 4, 1), np.array(padded, dtype).reshape(-1, 4))

        for k in [0, 1, 3, 100, None, rng.integers(6, size=len(lengths))]:
            best = []
            for indices, count in zip(each(lengths, np.arange(y.size)), np.broadcast_to(k, len(lengths)), strict=True):
                backwards = indices[::-1]
                best += backwards[np.argsort(y[backwards], stable=True)[::-1]][:count].tolist()
            assert_same(lists.top_k(y, k), np.array(best, int))


@in_pass
def test_bad_lists():
    lists = xp.Lists([2, 1])
    for kind, call in [
        (ValueError, lambda: xp.Lists([2, -1]).sum([1])),
        (ValueError, lambda: xp.Lists([[1]]).sum([1])),
        (TypeError, lambda: xp.Lists([1.0]).sum([1])),
        (ValueError, lambda: lists.sum([1, 2])),
        (ValueError, lambda: lists.softmax([1, 2, 3, 4])),
        (ValueError, lambda: lists.top_k([1, 2, 3], -1)),
        (ValueError, lambda: lists.sample([1, 1, 1])),
        (TypeError, lambda: lists.sample(1.5)),
        *((ValueError, lambda it=it: lists.sample(1, [1, it, 1])) for it in [-1, math.nan, math.inf]),
        (ValueError, lambda: lists.choice([1, 1])),
        (ValueError, lambda: xp.random.choice(3, 4, replace=False)),
        (ValueError, lambda: xp.random.choice(3, 2, replace=False, p=[1, 0, 0])),
        (ValueError, lambda: xp.random.choice(0)),
        (ValueError, lambda: xp.random.integers(3, 3)),
        (ValueError, lambda: xp.random.integers(2**64 - 1)),
        (TypeError, lambda: xp.random.integers(2.5)),
        (ValueError, lambda: xp.random.random(-1)),
        (ValueError, lambda: xp.random.normal(0, -1)),
        (ValueError, lambda: xp.random.normal([0, 1], size=3)),
        (ValueError, lambda: xp.random.uniform(xp.zeros((2, 3)), size=3)),
    ]:
        with pytest.raises(kind):
            call()


def positions(length, k, repeats, weights=None, **options):
    """The draws from many equal lists, a row for each."""
    weights = None if weights is None else np.tile(weights, repeats)
    drawn = np.asarray(xp.Lists([length] * repeats).sample(k, weights, **options)).reshape(repeats, -1)
    return drawn - length * np.arange(repeats)[:, None]


@pytest.mark.parametrize(("length", "k"), [(5, 2), (6, 5), (4, 4), (3, 9), (1, 1)])
@in_pass
def test_every_subset_is_as_likely(length, k):
    subsets = list(itertools.combinations(range(length), min(k, length)))
    drawn = np.sort(positions(length, k, 5000)).tolist()
    assert_frequencies(map(tuple, drawn), dict.fromkeys(subsets, 1 / len(subsets)))


# A list of up to 128 has a bit mask, and over 64 drawn elements have a hash set.
@pytest.mark.parametrize(("length", "k"), [(128, 10), (128, 127), (129, 10), (129, 64), (129, 65), (300, 290)])
@pytest.mark.parametrize("is_weighted", [False, True])
@in_pass
def test_long_lists_are_sampled_evenly(length, k, is_weighted):
    repeats = 1000
    drawn = np.sort(positions(length, k, repeats, np.full(length, 0.1) if is_weighted else None))
    assert drawn.shape == (repeats, k)
    assert (np.diff(drawn) > 0).all()
    counts = np.bincount(drawn.ravel(), minlength=length)
    assert len(counts) == length
    each_count = scipy.stats.binom(repeats, k / length)
    assert min(each_count.cdf(counts.min()), each_count.sf(counts.max() - 1)) > SIGNIFICANCE / length
    statistic = ((counts - each_count.mean()) ** 2).sum() / each_count.var() * (length - 1) / length
    assert scipy.stats.chi2(length - 1).sf(statistic) > SIGNIFICANCE


WEIGHTS = [
    [1, 2, 3, 4],
    [0, 5, 0, 1, 1, 0],
    [0, 0, 7],
    [1e308, 1.5e308, 0.5e308],
    [5e-324, 1e-323, 1.5e-323],
    [1e-300, 1e300, 3e-300, 2e-300],
    [1e-10, 1e300, 3e-10, 2e-10],
]


def chance_of(order, weights):
    """Of drawing these elements one after another, without replacement."""
    left = dict(enumerate(weights))
    chance = 1.0
    for index in order:
        heaviest = max(left.values())
        chance *= left[index] / heaviest / sum(it / heaviest for it in left.values())
        del left[index]
    return chance


@pytest.mark.parametrize("weights", WEIGHTS, ids=str)
@in_pass
def test_weighted_draws(weights):
    possible = np.flatnonzero(weights).tolist()
    for k in [1, 2, 9]:
        chances = {it: chance_of(it, weights) for it in itertools.permutations(possible, min(k, len(possible)))}
        drawn = positions(len(weights), k, 4000, weights).tolist()
        assert_frequencies(map(tuple, drawn), {order: chance for order, chance in chances.items() if chance > 1e-100})
    single = {index: chance for index in possible if (chance := chance_of([index], weights)) > 1e-100}
    pairs = {(a, b): single[a] * single[b] for a in single for b in single}
    assert_frequencies(map(tuple, positions(len(weights), 2, 4000, weights, replace=True).tolist()), pairs)
    chosen = xp.Lists([len(weights)] * 4000).choice(np.tile(weights, 4000))
    assert_frequencies(chosen - len(weights) * xp.arange(4000), single)
    assert_frequencies(xp.random.choice(len(weights), 4000, p=weights), single)


@in_pass
def test_weighted_draws_from_a_long_list():
    # Most elements are rejected against the best so far.
    weights = np.tile([1.0, 0, 4, 10], 60)
    kinds = positions(len(weights), 2, 2500, weights) % 4
    chances = {
        (a, b): 60 * (60 - (a == b)) * chance_of([a, 4 + b], weights) for a, b in itertools.product([0, 2, 3], repeat=2)
    }
    assert_frequencies(map(tuple, kinds.tolist()), chances)


@in_pass
def test_each_list_gives_as_many_as_it_can():
    lists = xp.Lists([3, 0, 2, 4, 1])
    weights = [1, 0, 1, 0, 0, 1, 1, 1, 1, 1]

    def counts(drawn):
        assert (np.diff(np.asarray(lists.entries[drawn])) >= 0).all()
        return xp.bincount(lists.entries[drawn], minlength=5).tolist()

    assert counts(lists.sample(3)) == [3, 0, 2, 3, 1]
    assert counts(lists.sample([0, 1, 1, 9, 1])) == [0, 0, 1, 4, 1]
    assert counts(lists.sample(3, replace=True)) == [3, 0, 3, 3, 3]
    assert counts(lists.sample(None, weights)) == [2, 0, 0, 4, 1]
    assert counts(lists.sample(0, weights)) == [0] * 5
    assert counts(lists.sample(3, weights, replace=True)) == [3, 0, 0, 3, 3]
    assert (lists.choice() == -1).tolist() == [False, True, False, False, False]
    assert (lists.choice(weights) == -1).tolist() == [False, True, True, False, False]
    assert_frequencies(positions(3, 4, 1000, replace=True).ravel().tolist(), dict.fromkeys(range(3), 1 / 3))
    assert_frequencies(xp.Lists([3] * 3000).choice() - 3 * xp.arange(3000), dict.fromkeys(range(3), 1 / 3))


@in_pass
def test_distributions():
    for drawn, distribution in [
        (xp.random.random(70000), scipy.stats.uniform()),
        (xp.random.uniform(-2, 3, 20000), scipy.stats.uniform(-2, 5)),
        (xp.random.normal(1, 2, (200, 100)), scipy.stats.norm(1, 2)),
        (xp.random.normal(xp.zeros(20000)), scipy.stats.norm()),
        (xp.random.standard_normal(20000), scipy.stats.norm()),
        (xp.random.exponential(3, 20000), scipy.stats.expon(0, 3)),
        (xp.random.gumbel(1, 2, 20000), scipy.stats.gumbel_r(1, 2)),
        (xp.random.integers(2**63, size=20000), scipy.stats.uniform(0, 2.0**63)),
        (xp.random.integers(-(2**63), 2**63, 20000), scipy.stats.uniform(-(2.0**63), 2.0**64)),
        (xp.random.integers(-(2**63), 2**62, 20000), scipy.stats.uniform(-(2.0**63), 3 * 2.0**62)),
    ]:
        values = np.asarray(drawn, float).ravel()
        assert scipy.stats.kstest(values, distribution.cdf).pvalue > SIGNIFICANCE
        assert scipy.stats.pearsonr(values[1:], values[:-1]).pvalue > SIGNIFICANCE
    pairs = xp.random.integers([-1, 5], [2, 7], (3000, 2)).tolist()
    assert_frequencies(map(tuple, pairs), dict.fromkeys(itertools.product([-1, 0, 1], [5, 6]), 1 / 6))
    assert xp.random.random().shape == xp.random.integers(3).shape == xp.random.choice([4, 5]).shape == ()


@in_pass
def test_every_order_is_as_likely():
    def shuffled():
        x = xp.arange(3)
        xp.random.shuffle(x)
        return x

    for draw, orders in [
        (lambda: xp.random.permutation(3), itertools.permutations(range(3))),
        (shuffled, itertools.permutations(range(3))),
        (lambda: xp.random.choice([7, 8, 9], 2, replace=False), itertools.permutations([7, 8, 9], 2)),
    ]:
        assert_frequencies((tuple(draw()) for _ in range(300)), dict.fromkeys(orders, 1 / 6))


def test_draws_follow_the_seed():
    def draws(seed):
        if seed is not None:
            xp.random.seed(seed)
        return xp.random.normal(size=3).tolist(), xp.Lists([100]).sample(5).tolist()

    first, zero, one, again = (run_pass(lambda _, seed=seed: draws(seed)) for seed in [None, 0, 1, 1])
    assert first == zero != one == again
