"""Every call starts from the state that the top level left, whether its instance is fresh or restored."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorcell
from interpreted.python_plugins import as_another_machine, source

TOP = """
import builtins, os, random, sys, time
from tensorcell_sdk import add_rows, sampler
calls, large, drawn, started = [], bytearray(3 << 20), random.random(), time.monotonic()

def leave_traces():
    traces = len(calls) + large.count(1) + hasattr(builtins, "mark") + ("colorsys" in sys.modules)
    import colorsys
    calls.append(1)
    large[::1000] = b"\\1" * len(large[::1000])
    builtins.mark = 1
    return traces

@sampler(kind="table")
def dice(seeds):
    add_rows(3, [[leave_traces(), random.randrange(256), os.urandom(1)[0]] for _ in seeds])
"""
BODY = """
print(leave_traces(), drawn, random.random(), os.urandom(4), id(object()), time.monotonic() > started)
exec(then)
"""
ENDINGS = [
    "pass",
    "kept = bytes(64 << 20)",
    "os.write(1, b'')",
    "time.sleep(1)",
    "print('unfinished', end='')",
    "1 / 0",
    "os.abort()",
    "import tensorcell_sdk; tensorcell_sdk.op('NoSuchOperator', 1)",
]


@pytest.fixture(params=["restored", "fresh", "rerun"])
def plugin(request, tc, monkeypatch, tmp_path_factory):
    top = TOP + ("os.write(1, b'top level\\n')" if request.param == "rerun" else "")
    path = tc.folder / tc.write("probe.py", source(top, BODY, "then='pass'"))
    if request.param != "fresh":
        return tensorcell.load_plugin(path)
    tc.ok("build", path)
    as_another_machine(monkeypatch, tmp_path_factory.mktemp("machine") / "cache")
    return tensorcell.load_plugin(path.with_suffix(".wasm"))


@pytest.fixture
def sampler(plugin):
    graph = tensorcell.Graph.from_edges(np.arange(255), np.arange(1, 256))
    return tensorcell.Sampler(graph, plugin["dice"])


def rows(sampler, seeds):
    return [sampler.sample([0], seed=seed).nodes[0].tolist() for seed in seeds]


def test_a_pass_sees_and_spends_the_same_however_the_last_one_ended(plugin, run_pass, request):
    def observed():
        report = run_pass(plugin)
        return report.log, report.fuel, report.peak_memory_bytes

    first = observed()
    assert first[0][-1].startswith("0 ") and first[0][-1].endswith("True")
    assert ("top level" in first[0]) == (request.node.callspec.params["plugin"] == "rerun")
    failures = 0
    for ending in ENDINGS:
        try:
            run_pass(plugin, then=ending)
        except tensorcell.PluginError:
            failures += 1
        assert observed() == first, ending
    assert failures == 3


def test_a_batch_depends_on_its_seed_alone(sampler):
    first = rows(sampler, range(4))
    assert [row[0] for row in first] == [0] * 4 and len({row[1] for row in first}) > 1 < len({row[2] for row in first})
    assert rows(sampler, [3, 2, 1, 0]) == first[::-1]
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(lambda _: rows(sampler, range(4)), range(3))) == [first] * 3


def test_a_forked_child_restores_its_own_instances(sampler):
    expected = rows(sampler, range(3))
    context = multiprocessing.get_context("fork")
    answers = context.SimpleQueue()
    child = context.Process(target=lambda: answers.put(rows(sampler, range(3))))
    child.start()
    child.join()
    assert child.exitcode == 0 and answers.get() == expected == rows(sampler, range(3))


@pytest.mark.parametrize("action", ["import absent", "open('absent')", "print(1)", "import time; time.sleep(1)"])
def test_a_top_level_runs_once_after_ordinary_input_and_output(run_pass, action):
    top = f"try:\n    {action}\nexcept (ImportError, OSError):\n    pass\nprint('top level')"
    assert run_pass(tensorcell.load_plugin(source(top, "print('pass')").encode())).log == ["pass"]


def test_plugins_share_an_interpreter_and_no_state(tc, run_pass):
    text = source("import builtins\nbuiltins.loads = getattr(builtins, 'loads', 0) + 1", "print(builtins.loads)")
    plugins = [tensorcell.load_plugin(text.encode()) for _ in range(2)]
    assert [run_pass(plugin).log for plugin in plugins * 2] == [["1"]] * 4


def test_a_low_fuel_limit_holds_for_calls_and_spares_the_top_level(run_pass):
    text = source("sum(range(1_000_000))", "sum(range(n))", "n=0")
    plugin = tensorcell.load_plugin(text.encode(), limits=tensorcell.Limits(fuel=1e7))
    run_pass(plugin)
    with pytest.raises(tensorcell.PluginError, match="out of fuel"):
        run_pass(plugin, n=1_000_000)
