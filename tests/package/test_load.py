"""Long-running programs: what stays flat, and what threads can share. `make test-load` runs the long forms."""

import gc
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from samples import EXAMPLES, MISBEHAVING_SAMPLERS, from_text, log_exp_add, random_edges

import components
import tensorcell as tc

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
SRC, DST = random_edges(2000, 30000)
FAULTS = ["counts-too-high", "endless-loop", "panic", "trap", "wrong-kind"]


def held():
    gc.collect()
    # A pool's threads end after its owner has.
    time.sleep(0.3)
    own = Path("/proc/self")
    status = dict(line.split(":", 1) for line in (own / "status").read_text().splitlines())
    return {
        "MiB": int(status["RssAnon"].split()[0]) / 1024,
        "mappings": len((own / "maps").read_text().splitlines()),
        "threads": int(status["Threads"]),
        "files": len(list((own / "fd").iterdir())),
    }


def check_flat(work, rounds):
    """A fifth of the rounds fill the pools. The allocator's own arenas account for the slack."""
    for number in range(rounds // 5):
        work(number)
    before = held()
    for number in range(rounds // 5, rounds):
        work(number)
    after = held()
    print(before, after)
    slack = {"MiB": 8, "mappings": 16, "threads": 0, "files": 0}
    assert all(after[key] <= before[key] + slack[key] for key in slack), (before, after)


@linux
@pytest.mark.parametrize("batches", [2000, pytest.param(1_000_000, marks=pytest.mark.load)])
def test_batches_leave_nothing_behind(batches):
    graph, faulty = tc.Graph.from_edges(SRC, DST), tc.load_plugin(MISBEHAVING_SAMPLERS)
    good = tc.Sampler(graph, fanout=[3, 2], threads=2, node_features={"x": np.arange(2000.0)})
    bad = [tc.Sampler(graph, faulty[name], fanout=[1], limits=tc.Limits(fuel=3e5)) for name in FAULTS]

    def twenty(number):
        seeds = np.arange(40) + number % 1900
        for batch in good.batches(seeds, 4, seed=number):
            assert batch.edge.size
        for k in range(8):
            assert good.sample(seeds[: k + 1], seed=number).edge.size
        with pytest.raises(tc.PluginError):
            bad[number % len(bad)].sample([0])
        with pytest.raises(tc.PluginError):
            list(bad[number % len(bad)].batches([0], 1))

    check_flat(twenty, batches // 20)


@linux
@pytest.mark.parametrize("loads", [400, pytest.param(10_000, marks=pytest.mark.load)])
def test_plugin_loads_leave_nothing_behind(loads, tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORCELL_CACHE_DIR", str(tmp_path))
    path, net, c = EXAMPLES / "print-graph.wasm", tc.load(log_exp_add()), components
    failing = [
        (path.read_bytes()[:-100], None),
        (path, "0" * 64),
        (c.plugin(c.functions(c.DROP)), None),
        (c.plugin(c.functions(b"", variables=40_000)), None),
        (c.plugin(c.starting(b"\0")), None),
        (c.plugin(c.starting(c.LOOP + b"\x0c\0" + c.END)), None),
        (c.plugin(text="{"), None),
        (tmp_path / "absent.wasm", None),
    ]

    def ten(number):
        assert tc.load_plugin(c.plugin(version=str(number))).version == str(number)
        for _ in range(8):
            plugin = tc.load_plugin(path, allow_read=tmp_path, allow_write=tmp_path)
        assert net.optimize(plugin).report.passes[0].log
        with pytest.raises(tc.PluginError):
            tc.load_plugin(*failing[number % len(failing)], tc.Limits(fuel=1e6))

    check_flat(ten, loads // 10)


@pytest.mark.parametrize("rounds", [4, pytest.param(400, marks=pytest.mark.load)])
def test_eight_threads_share_a_session_a_graph_and_a_plugin(rounds):
    gelu, replace = (tc.load_plugin(EXAMPLES / f"{name}.wasm") for name in ("gelu", "replace-input"))
    net = "graph (x: f32[N,64], w: f32[64,64]) -> (p, y) { p = MatMul(x, w)  y = com.example.Gelu(p) }"
    session, sums = tc.Session(from_text(net), plugins=[gelu], threads=2), tc.load(log_exp_add())
    graph, pairs = tc.Graph.from_edges(SRC, DST), set(zip(SRC.tolist(), DST.tolist(), strict=True))
    sampler, start = tc.Sampler(graph, fanout=[4, 2], direction="out", threads=2), threading.Barrier(8)

    def work(thread):
        rng, drawn = np.random.default_rng(thread), []
        start.wait()
        for _ in range(rounds):
            # The first round races to build the graph's index of out-edges.
            u, v = rng.integers(0, 2000, (2, 500))
            assert graph.has_edges_between(u, v).tolist() == [pair in pairs for pair in zip(u, v, strict=True)]
            drawn.append((u[:32], [batch.edge.tolist() for batch in sampler.batches(u[:32], 8, seed=thread)]))

            x, w = rng.normal(0, 0.3, (rng.integers(1, 300), 64)), rng.normal(0, 0.3, (64, 64))
            p, y = session.run(None, {"x": x.astype(np.float32), "w": w.astype(np.float32)})
            np.testing.assert_allclose(p, x @ w, atol=1e-4)
            np.testing.assert_allclose(y, p / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (p + 0.044715 * p**3))), atol=1e-4)

            changed = sums.optimize(replace["replace-input"], options={"value": thread})
            (y,) = tc.Session(changed).run(None, {name: np.ones((3, 2), np.float32) for name in "ab"})
            np.testing.assert_allclose(y, thread + 1, rtol=1e-5)
        return drawn

    with ThreadPoolExecutor(8) as threads:
        for thread, drawn in enumerate(list(threads.map(work, range(8)))):
            for seeds, edges in drawn:
                assert [batch.edge.tolist() for batch in sampler.batches(seeds, 8, seed=thread)] == edges
