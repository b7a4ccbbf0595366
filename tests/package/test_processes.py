"""Pickling, forked and spawned workers, Ctrl-C and the GIL."""

import multiprocessing
import pickle
import signal
import sys
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest
from samples import EXAMPLES, MISBEHAVING, MISBEHAVING_SAMPLERS, fans, log_exp_add, model, random_edges

import tensorcell as tc

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and interval timers")

PATIENT = tc.Limits(fuel=1e18, timeout=20)
SRC, DST = random_edges(200, 3000)
WRITES = ("author", "writes", "paper")


def objects():
    graph = tc.Graph.from_edges(SRC, DST, 201, {"w": np.arange(3000.0)}, {"t": np.arange(201)})
    typed = tc.Graph.from_typed_edges({WRITES: (SRC, DST)}, {"venue": 3})
    return (
        graph,
        tc.Sampler(graph, fanout=[3, 2], weight="w", time="t", threads=2, node_features={"x": np.arange(201) / 2}),
        tc.Sampler(typed, fanout={WRITES: [2]}, replace=True),
        tc.load(log_exp_add()),
        tc.load_plugin(EXAMPLES / "replace-input.wasm")["replace-input"],
    )


def use(graph, sampler, typed_sampler, model, offer):
    ones = np.ones((3, 2), np.float32)
    session = tc.Session(model.optimize(offer, options={"value": 3}), threads=2)
    return (
        graph.out_degrees().tolist(),
        [(it.edge.tolist(), it.node_features["x"].tolist()) for it in sampler.batches(range(200), 16, seed=1)],
        typed_sampler.sample({"paper": range(9)}, seed=2).edge[WRITES].tolist(),
        session.run(None, {"a": ones, "b": ones})[0].tolist(),
    )


def in_a_worker(method, work, *arguments):
    """A forked worker inherits the arguments as they are; a spawned one unpickles them."""
    context = multiprocessing.get_context(method)
    answers = context.Queue()
    worker = context.Process(target=answer, args=(answers, work, arguments), daemon=True)
    worker.start()
    result = answers.get(timeout=60)
    worker.join(60)
    assert worker.exitcode == 0
    return result


def answer(answers, work, arguments):
    try:
        answers.put(work(*arguments))
    except tc.Error as error:
        answers.put(error)


@pytest.mark.parametrize("method", [pytest.param("fork", marks=posix), "spawn"])
def test_workers_give_the_same_results(method):
    made = objects()
    expected = use(*made)
    assert in_a_worker(method, use, *made) == expected


@posix
def test_a_fork_in_the_middle_of_an_epoch():
    sampler = objects()[1]
    batches = iter(sampler.batches(range(200), 4, seed=0))
    next(batches)

    def rest():
        return [batch.edge.tolist() for batch in batches]

    assert in_a_worker("fork", rest) == rest()


@posix
def test_forked_workers_draw_seeds_of_their_own():
    sampler = objects()[1]
    first, second = (in_a_worker("fork", lambda: sampler.sample(range(150, 200)).edge.tolist()) for _ in range(2))
    assert first != second


@posix
def test_a_timeout_in_a_forked_worker_comes_back_as_an_error():
    plugin = tc.load_plugin(MISBEHAVING, limits=tc.Limits(fuel=1e18, timeout=0.1))
    error = in_a_worker("fork", tc.load(log_exp_add()).optimize, plugin["loop"])
    assert isinstance(error, tc.PluginError) and "timeout" in str(error)


def test_a_plugin_pickles_with_its_code_and_limits(tmp_path):
    path = tmp_path / "copy.wasm"
    path.write_bytes(MISBEHAVING.read_bytes())
    pickled = pickle.dumps(tc.load_plugin(path, limits=tc.Limits(fuel=2e7)))
    path.unlink()
    with pytest.raises(tc.PluginError, match=r"2\.0e7"):
        tc.load(log_exp_add()).optimize(pickle.loads(pickled)["loop"])


def test_a_sampler_pickles_with_its_plugin():
    offer = tc.load_plugin(EXAMPLES / "top-p.wasm")["top-p"]
    sampler = tc.Sampler(fans(1, 3, w=[1, 7, 2]), offer, fanout=[-1], weight="w", top_p=0.5)
    assert pickle.loads(pickle.dumps(sampler)).sample([0]).edge.tolist() == [1]


def test_a_mapped_graph_pickles_as_its_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tc.Graph.from_edges(SRC, DST).save("g.tcgraph")
    graph = tc.Graph.load("g.tcgraph")
    pickled = pickle.dumps(graph)
    monkeypatch.chdir(tmp_path.parent)
    assert len(pickled) < 1000 and pickle.loads(pickled).num_edges() == len(SRC)
    tc.Graph.from_edges([0], [1]).save(tmp_path / "g.tcgraph")
    with pytest.raises(tc.Error, match="has changed"):
        pickle.loads(pickled)
    assert pickle.loads(pickle.dumps(graph)).num_edges() == len(SRC)


@contextmanager
def ctrl_c_after(seconds):
    """Ctrl-C's handler on a timer's signal, which needs no other thread to run."""
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def endless_pass():
    before, offer = tc.load(log_exp_add()), tc.load_plugin(MISBEHAVING, limits=PATIENT)["loop"]
    return lambda: before.optimize(offer)


def long_run():
    steps = " ".join(f"x{k + 1} = Sin(x{k})" for k in range(3000))
    session = tc.Session(model(f"g (double[n] x0) => (double[n] x3000) {{ {steps} }}"), threads=1)
    return lambda: session.run(None, {"x0": np.ones(1 << 19)})


def endless_sampler():
    offer = tc.load_plugin(MISBEHAVING_SAMPLERS, limits=PATIENT)["endless-loop"]
    return tc.Sampler(tc.Graph.from_edges(SRC, DST), offer, fanout=[1])


def endless_sample():
    sampler = endless_sampler()
    return lambda: sampler.sample([0])


def endless_epoch():
    sampler = endless_sampler()
    return lambda: list(sampler.batches([0, 0, 0], 1))


@posix
@pytest.mark.parametrize("prepare", [endless_pass, long_run, endless_sample, endless_epoch])
def test_long_calls_let_threads_run_and_respond_to_ctrl_c(prepare):
    call, ticks, done = prepare(), [], threading.Event()

    def tick():
        while not done.wait(0.01):
            ticks.append(time.monotonic())

    ticker = threading.Thread(target=tick)
    ticker.start()
    start = time.monotonic()
    try:
        with pytest.raises(KeyboardInterrupt), ctrl_c_after(0.4):
            call()
        assert time.monotonic() - start < 1.4
    finally:
        done.set()
        ticker.join()
    assert any(start + 0.1 < each < start + 0.35 for each in ticks)


def test_an_abandoned_epoch_leaves_the_sampler_working():
    sampler = tc.Sampler(fans(1000, 3), fanout=[2], threads=2)
    for _ in range(50):
        assert len(next(iter(sampler.batches(range(1000), 10))).edge) == 20
