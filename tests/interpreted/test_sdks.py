"""The Python and JavaScript SDKs, and guests from those languages' tools without them."""

import json
import runpy
import shutil
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import tensorcell
from driver import ROOT
from exact_times import check_same_parity
from languages.shared_calls import SharedCalls
from toolchains import LANGUAGES, build

HERE = Path(__file__).parent
NODES = 500
MODEL = """graph (x: f32[N,1,3]) -> (y) {
  axes = i64[1]{1}
  t = Squeeze(x, axes)
  y = LeakyRelu<alpha=0.5>(t)
}"""


@pytest.fixture(scope="module", params=[language for language in LANGUAGES if language in ("python", "js")])
def language(request):
    return request.param


@pytest.fixture(scope="module")
def probe(language, tmp_path_factory):
    return tensorcell.load_plugin(build(HERE / language, tmp_path_factory.mktemp("probe")))


@pytest.fixture(scope="module")
def stock(language, tmp_path_factory):
    folder = shutil.copytree(HERE / "stock", tmp_path_factory.mktemp("stock") / "app")
    command = {
        "python": ["componentize-py", "-d", ROOT / "wit", "-w", "sampler-plugin", "componentize", "app"],
        "js": ["jco", "componentize", "app.js", "--wit", ROOT / "wit", "-n", "sampler-plugin"],
    }
    subprocess.run([*command[language], "-o", "app.wasm"], cwd=folder, check=True)
    return tensorcell.load_plugin(folder / "app.wasm")


@pytest.fixture(scope="module")
def edges():
    """Node 0 is a hub of more than a page, and the last node has no edges."""
    rng = np.random.default_rng(0)
    source, target = rng.integers(NODES - 1, size=(2, 40_000))
    target[:20_000] = 0
    return source, target, rng.random(40_000)


@pytest.fixture(scope="module")
def graph(edges):
    return tensorcell.Graph.from_edges(*edges[:2], num_nodes=NODES, edge_data={"w": edges[2]})


@pytest.fixture
def load(tc):
    return lambda text: tensorcell.load(tc.folder / tc.write("model.tcg", text))


def check_dice(sampler):
    first, again, other = (sampler.sample([1, 2], seed=seed).nodes for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).any()


def test_a_stock_guest_follows_the_seed(stock, graph):
    check_dice(tensorcell.Sampler(graph, stock["dice"]))


def test_a_stock_guest_sleeps_prints_and_has_no_network(stock, graph):
    with pytest.raises(tensorcell.PluginError) as caught:
        tensorcell.Sampler(graph, stock["dice"]).sample([1], seed=99)
    assert caught.value.log[:2] == ["hours 1", "refused"]
    assert any("the end" in line for line in [str(caught.value), *caught.value.log])


def test_offers_keep_their_order(probe):
    assert list(probe)[:5] == ["walk", "add-nodes", "runaway", "fail", "stop"]
    assert list(probe).index("rename-variables") < list(probe).index("ends") < list(probe).index("dice")


class TestSharedCalls(SharedCalls):
    @pytest.fixture
    def plugin(self, probe):
        return probe


def place_of(language, comment):
    (source,) = (HERE / language).glob("plugin.*")
    lines = source.read_text().splitlines()
    return f"{source.name}:{next(number for number, text in enumerate(lines, 1) if text.endswith(f' {comment}'))}"


def test_a_panic_stops_the_pass_and_names_its_line(probe, load, language):
    with pytest.raises(tensorcell.PluginError, match=rf"panicked: no luck \(at {place_of(language, 'panicking')}\)"):
        load(MODEL).optimize(probe["stop"])


def test_a_refused_call_shows_the_plugins_own_lines_and_cannot_be_caught(probe, load, language):
    inner, outer = (place_of(language, comment) for comment in ("refused", "calling"))
    with pytest.raises(tensorcell.PluginError, match=rf"pass refused: add-node: .* \(at {inner}\)") as caught:
        load(MODEL).optimize(probe["refused"])
    assert [frame.partition(" at ")[2] for frame in caught.value.backtrace] == [inner, outer]
    assert caught.value.log == []


def test_a_call_for_another_kind_of_plugin_shows_its_line(probe, load, language):
    with pytest.raises(tensorcell.PluginError, match=rf"not offered here \(at {place_of(language, 'misplaced')}\)"):
        load(MODEL).optimize(probe["refused"], options={"how": "read"})


def test_a_pass_reads_options_and_nodes(probe, load):
    report = load(MODEL).optimize(probe["walk"], options={"size": -7, "loud": True, "label": "é"}).report
    assert [json.loads(line) for line in report.passes[0].log] == [
        [-7, 0.5, True, "é"],
        ["Squeeze", {}, [None, [1]], ["N", 3]],
        ["LeakyRelu", {"alpha": 0.5}, [None], ["N", 3]],
    ]


def test_a_pass_adds_nodes(probe, load):
    x = np.float32([[[-8, 1, 2]]])
    (y,) = tensorcell.Session(load(MODEL).optimize(probe["add-nodes"])).run(None, {"x": x})
    np.testing.assert_allclose(y, [[7, 4, 2 * np.expm1(-7)]], rtol=1e-6)


def test_a_runaway_is_stopped(probe, load):
    with pytest.raises(tensorcell.PluginError, match=r"raise Limits.(fuel|timeout)"):
        load(MODEL).optimize(probe["runaway"])


def test_an_exception_comes_with_its_source_lines(probe, load, language):
    (source,) = (HERE / language).glob("plugin.*")
    lines = source.read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if "digging" in text)
    with pytest.raises(tensorcell.PluginError, match=rf"Error: .* \(at {source.name}:{line}\).*allow_read") as caught:
        load(MODEL).optimize(probe["fail"])
    log = [text.strip() for text in caught.value.log]
    assert log[0] == "before" and lines[line - 1].strip() in log
    assert any(text.startswith('dig("absent.txt")') for text in log)


def test_randomness_follows_the_seed(probe, graph):
    check_dice(tensorcell.Sampler(graph, probe["dice"]))


def test_lists_are_read_and_picked_across_pages(probe, graph, edges):
    source, _, weight = edges
    sampler = tensorcell.Sampler(graph, probe["heavy-even"], fanout=[-1], weight="w")
    batch = sampler.sample(np.roll(np.arange(NODES), 250))
    np.testing.assert_array_equal(np.sort(batch.edge), np.flatnonzero((source % 2 == 0) & (weight > 0.5)))


def test_integer_columns_are_exact(probe):
    check_same_parity(probe["same-parity"])


def test_tables_and_subgraphs(probe, graph):
    (reached,), (nowhere,) = tensorcell.Sampler(graph, probe["step"]).sample([5, NODES - 1]).nodes
    assert graph.has_edges_between(5, reached) and nowhere == -1
    assert tensorcell.Sampler(graph, probe["with-zero"]).sample([5]).node.tolist() == [5, 0]


def test_what_a_batch_printed_comes_with_it(probe, graph):
    assert tensorcell.Sampler(graph, probe["with-zero"]).sample([5, 6]).log == ["seeds 2"]


def test_a_function_draws_the_same_random_numbers_in_process(probe, graph, language):
    if language != "python":
        pytest.skip("only Python runs in process")
    function = runpy.run_path(str(HERE / "python/plugin.py"))["dice"]
    sandboxed, in_process = (tensorcell.Sampler(graph, dice) for dice in (probe["dice"], function))
    for seed in (0, 2**64 - 1):
        np.testing.assert_array_equal(
            in_process.sample([1, 2], seed=seed).nodes, sandboxed.sample([1, 2], seed=seed).nodes
        )


def test_a_position_that_is_no_integer_raises(probe, graph):
    with pytest.raises(tensorcell.PluginError, match=r"(Type|Range)Error: .* \(at plugin\."):
        tensorcell.Sampler(graph, probe["fraction"], fanout=[1]).sample([0])


def test_an_operator_with_a_rule(probe, load):
    text = "graph (x: f32[N,3]) -> (top, count) { top, count = com.acme.Pair<scale=2.0>(x) }"
    x = np.random.default_rng(0).standard_normal((5000, 3), np.float32)
    session = partial(tensorcell.Session, plugins=[probe], skip=["walk", "runaway", "fail"])
    top, count = session(load(text)).run(None, {"x": x})
    np.testing.assert_array_equal(top, 2 * x.max(1))
    np.testing.assert_array_equal(count, np.arange(10_000))
    with pytest.raises(tensorcell.Error, match="input 0 must hold F32, not F64"):
        session(load(text.replace("f32", "f64"))).run(None, {"x": np.float64(x)})
