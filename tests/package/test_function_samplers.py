"""Samplers that are Python functions, and run in this process."""

import logging
import pickle
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from random import random as fraction

import numpy as np
import pytest

import tensorcell as tc
import tensorcell_sdk as sdk
from tensorcell_sdk import arrays as xp, sampler

NODES = 50


@pytest.fixture(scope="module")
def edges():
    return np.random.default_rng(0).integers(NODES, size=(2, 1000))


@pytest.fixture(scope="module")
def graph(edges):
    return tc.Graph.from_edges(*edges, num_nodes=NODES)


def draws(randrange, fraction):
    return [randrange(NODES), int(fraction() * NODES)]


@sampler(kind="table")
def dice(seeds):
    sdk.add_rows(2, [draws(random.randrange, fraction) for _ in range(len(seeds))])


def expected_dice(seed, count):
    generator = random.Random(seed)
    return [draws(generator.randrange, generator.random) for _ in range(count)]


@sampler
def uniform(hops):
    for hop in hops:
        hop.pick(random.sample(range(degree), hop.take(degree)) for degree in hop.degrees)


def test_a_closure_picks_with_numpy(graph, edges):
    score = np.random.default_rng(1).permutation(NODES)

    def best(hops, sign: int = 1):
        for hop in hops:
            hop.pick(np.argsort(sign * score[list(nodes)])[: hop.fanout] for nodes in hop.neighbors())

    batch = tc.Sampler(graph, best, fanout=[3], sign=-1).sample([7])
    assert sorted(score[batch.node[batch.row]]) == sorted(score[edges[0][edges[1] == 7]])[-3:]


def test_answers_may_be_whole_arrays(graph):
    def first_two(hops):
        for hop in hops:
            hop.pick(np.tile([0, 1], (len(hop), 1)))
            sdk.add_column("weight", np.full(4, 0.5))

    batch = tc.Sampler(graph, first_two, fanout=[2]).sample([1, 2])
    assert batch.col.tolist() == [0, 0, 1, 1] and batch.columns["weight"].tolist() == [0.5] * 4
    table = sampler(kind="table")(lambda seeds: sdk.add_rows(2, np.int32([[3, 4], [5, 6]])))
    assert tc.Sampler(graph, table).sample([1, 2]).nodes.tolist() == [[3, 4], [5, 6]]


def test_random_follows_the_seed_and_leaves_the_users_generator_alone(graph):
    before = (random.getstate(), random.random, fraction)
    assert tc.Sampler(graph, dice).sample([0, 1, 2], seed=5).nodes.tolist() == expected_dice(5, 3)
    assert (random.getstate(), random.random, fraction) == before


def test_another_thread_draws_its_own_numbers_during_a_batch(graph):
    @sampler(kind="table")
    def interrupted(seeds):
        first = draws(random.randrange, fraction)
        with ThreadPoolExecutor(1) as pool:
            drawn.append(pool.submit(random.random).result())
        sdk.add_rows(2, [first, draws(random.randrange, fraction)])

    drawn = []
    random.seed(9)
    assert tc.Sampler(graph, interrupted).sample([0, 1], seed=5).nodes.tolist() == expected_dice(5, 2)
    own = random.Random(9)
    assert [*drawn, random.random()] == [own.random(), own.random()]


def test_batches_are_sampled_on_the_calling_thread_when_they_are_asked_for(graph):
    threads = []
    noting = tc.Sampler(graph, lambda hops: threads.append(threading.current_thread()), fanout=[1])
    for batches in (noting.batches(range(8), 2), noting.prefetch(tc.Request([seed]) for seed in range(4))):
        threads.clear()
        for count, _ in enumerate(batches, 1):
            assert threads == [threading.current_thread()] * count
        assert count == 4


def test_threads_prefetch_the_same_batches(graph):
    threads = set()

    def noting(hops):
        threads.add(threading.current_thread())
        uniform(hops)

    def epoch(**keywords):
        batches = tc.Sampler(graph, noting, fanout=[4, 4], **keywords).batches(range(NODES), 2, seed=3)
        return [batch.edge.tolist() for batch in batches]

    ahead = epoch(threads=3)
    assert threading.current_thread() not in threads and ahead == epoch()


@pytest.mark.parametrize("threads", [None, 2])
def test_an_exception_arrives_unchanged(graph, threads):
    raised = LookupError("mine")

    def fail(hops):
        raise raised

    with pytest.raises(LookupError) as caught:
        list(tc.Sampler(graph, fail, fanout=[1], threads=threads).batches(range(4), 1))
    assert caught.value is raised


def test_running_out_of_hops_does_not_end_the_callers_loop(graph):
    greedy = tc.Sampler(graph, lambda hops: [next(hops), next(hops)], fanout=[1])
    with pytest.raises(RuntimeError, match="raised StopIteration"):
        list(map(greedy.sample, [[0], [1]]))


def test_a_refused_pick_fails_the_batch_even_if_caught(graph):
    def stubborn(hops):
        with pytest.raises(tc.PluginError):
            next(hops).pick([[10_000]])

    with pytest.raises(tc.PluginError, match="sampler stubborn: pick: "):
        tc.Sampler(graph, stubborn, fanout=[1]).sample([0])


def test_a_hop_that_outlives_its_batch_raises(graph):
    kept = []

    def keeps(hops):
        kept.append(next(hops))
        kept[0].pick([[0]])

    keeping = tc.Sampler(graph, keeps, fanout=[1])
    keeping.sample([0])
    with pytest.raises(RuntimeError, match="only during the call that made it"):
        keeping.sample([0])


def test_an_array_that_outlives_its_batch_raises_and_can_be_dropped_in_another(graph):
    kept = []

    def sample(function):
        return tc.Sampler(graph, sampler(kind="table")(function)).sample([0]).nodes.tolist()

    def keeps(seeds):
        kept.append(xp.asarray([3]))
        sdk.add_rows(1, [[0]])

    def drops(seeds):
        own = xp.asarray([4])
        kept.clear()
        sdk.add_rows(1, [own.tolist()])

    sample(keeps)
    with pytest.raises(RuntimeError):
        kept[0].tolist()
    with pytest.raises((RuntimeError, tc.PluginError)):
        sample(lambda seeds: sdk.add_rows(1, [(xp.asarray([4]) + kept[0]).tolist()]))
    assert sample(drops) == [[4]]


def test_a_sampler_can_sample(graph):
    inner = tc.Sampler(graph, dice)

    @sampler(kind="table")
    def outer(seeds):
        first = draws(random.randrange, fraction)
        sdk.add_rows(2, [first, inner.sample([0], seed=2).nodes[0], draws(random.randrange, fraction)])

    own = expected_dice(1, 2)
    assert tc.Sampler(graph, outer).sample([0, 1, 2], seed=1).nodes.tolist() == [own[0], *expected_dice(2, 1), own[1]]


def test_a_method_can_be_decorated(graph):
    class Owner:
        node = 7

        @sampler(kind="table")
        def constant(self, seeds, width=1):
            sdk.add_rows(width, [[self.node] * width])

    assert tc.Sampler(graph, Owner().constant, width=2).sample([0]).nodes.tolist() == [[7, 7]]


def test_python_can_exit_while_threads_prefetch():
    script = f"""import sys; sys.path[:0] = {sys.path!r}
import tensorcell as tc, tensorcell_sdk as sdk
def busy(hops):
    for _ in range(20_000):
        sdk.node_count()
batches = iter(tc.Sampler(tc.Graph.from_edges([1], [0]), busy, fanout=[1], threads=2).batches([0] * 100, 1))
next(batches)"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_one_function_can_be_declared_twice(graph):
    def nothing(hops):
        pass

    plain = sampler(nothing)
    induced = sampler(induced=True)(nothing)
    sizes = [len(tc.Sampler(graph, each, fanout=[1]).sample(range(NODES)).edge) for each in (plain, induced)]
    assert sizes == [0, 1000]


def test_it_pickles_if_its_function_does(graph):
    copy = pickle.loads(pickle.dumps(tc.Sampler(graph, dice)))
    assert copy.sample([0], seed=5).nodes.tolist() == expected_dice(5, 1)
    with pytest.raises((pickle.PicklingError, AttributeError), match="lambda"):
        pickle.dumps(tc.Sampler(graph, lambda hops: None, fanout=[1]))


def test_the_log_comes_with_the_batch_and_goes_to_the_logger(graph, caplog):
    with caplog.at_level(logging.INFO, "tensorcell.sampler"):
        batch = tc.Sampler(graph, lambda hops: sdk.log("100%\x1b"), fanout=[1]).sample([0])
    assert batch.log == caplog.messages == [r"100%\u{1b}"]


def test_wrong_arguments_are_refused(graph):
    with pytest.raises(tc.Error, match="without limits"):
        tc.Sampler(graph, dice, limits=tc.Limits(fuel=1))
    with pytest.raises(tc.Error, match="is no sampler"):
        tc.Sampler(graph, sdk.graph_pass(lambda graph: None))
    with pytest.raises(tc.Error, match="unknown option `size`"):
        tc.Sampler(graph, dice, size=1)


LATE = """
import functools, random
from random import randrange
def plain(seeds, scale=1): add(randrange)
class Object:
    def __call__(self, seeds): add(randrange)
    def method(self, seeds): add(randrange)
class Holder:
    def __init__(self): self.draw = random.randrange
    def __call__(self, seeds): add(self.draw)
def closure(draw): return lambda seeds: add(draw)
def default(draw=random.randrange): add(draw)
def keyword(seeds, draw): add(draw)
def calling(helper): return lambda seeds: helper()
"""


@pytest.mark.parametrize(
    "made",
    [
        "functools.partial(plain, scale=2)",
        "functools.partial(keyword, draw=randrange)",
        "Object()",
        "Object().method",
        "Holder()",
        "closure(randrange)",
        "calling(default)",
    ],
)
def test_random_follows_the_seed_wherever_its_functions_are_kept(graph, made):
    cell = {"add": lambda draw: sdk.add_rows(4, [[draw(NODES) for _ in range(4)]])}
    exec(LATE, cell)
    before = random.getstate()
    batch = tc.Sampler(graph, sampler(kind="table")(eval(made, cell))).sample([0], seed=5)
    expected = random.Random(5)
    assert batch.nodes.tolist() == [[expected.randrange(NODES) for _ in range(4)]] and random.getstate() == before
