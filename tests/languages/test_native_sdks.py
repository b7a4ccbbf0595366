"""The C and C++ SDKs, through a plugin in each that offers the same."""

from pathlib import Path

import numpy as np
import pytest

import tensorcell
from exact_times import check_same_parity
from languages.shared_calls import SharedCalls
from toolchains import LANGUAGES, build

NODES = 9000
MODEL = """graph (x: f32[N,1,3]) -> (y) {
  axes = i64[1]{1}
  t = Squeeze(x, axes)
  y = LeakyRelu<alpha=0.5>(t)
}"""


@pytest.fixture(scope="module", params=[language for language in LANGUAGES if language in ("c", "cpp")])
def language(request):
    return request.param


@pytest.fixture(scope="module")
def probe(language, tmp_path_factory):
    return build(Path(__file__).parent / language, tmp_path_factory.mktemp("probe"), "--debug")


@pytest.fixture
def optimize(tc, probe):
    return ["optimize", tc.write("model.tcg", MODEL), "-o", "out.tcg", "--plugin", probe, "--pass"]


class TestSharedCalls(SharedCalls):
    @pytest.fixture
    def plugin(self, probe):
        return tensorcell.load_plugin(probe)


def test_the_standard_library_works_and_prints_to_the_log(tc, optimize):
    log = tc.json(*optimize, "library")["passes"][0]["log"]
    assert log == ["apple fig 1.414", "", "café ?", '1 -5000000000 a"b']
    assert tc.json(*optimize, "library:flag=false,count=3,text=é")["passes"][0]["log"][-1] == "0 3 é"


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("assert", "assertion failed: "),
        ("abort", "abort was called"),
        ("exit", "exit(3) was called"),
        ("name", "the pattern has no `z`"),
        ("range", "out_of_range"),
    ],
)
def test_a_stop_gives_its_reason_and_place(tc, optimize, language, how, message):
    if (language, how) == ("c", "range"):
        message = "no luck with range"
    done = tc(*optimize, f"fail:how={how}")
    assert done.returncode == 1 and message in done.stderr and "before" in done.stdout
    assert "no luck" in message or f"plugin.{language}:" in done.stdout


def test_files_need_a_grant(tc, optimize):
    tc.write("in.txt", "a\0b")
    assert "--allow-read" in tc(*optimize, "copy").stderr
    tc.ok(*optimize, "copy", "--allow-read", ".", "--allow-write", ".")
    assert (tc.folder / "out.txt").read_text() == "a\0b"


def test_a_pass_reads_the_graph(tc, optimize):
    assert tc.json(*optimize, "describe")["passes"][0]["log"] == ["Squeeze x axes=1 N 3", "LeakyRelu t alpha:0.5 N 3"]


def test_a_pass_edits_the_graph(tc, optimize):
    tc.ok(*optimize, "edit")
    x = np.random.default_rng(0).normal(size=(4, 1, 3)).astype(np.float32)
    raised = np.exp(np.minimum(np.where(x < 0, x / 4, x)[:, 0] + [1, 2, 3], 3))
    np.testing.assert_allclose(tc.run("out.tcg", {"x": x})["y"], (raised / raised.sum(0)).T, rtol=1e-5)


@pytest.fixture(scope="module")
def edges():
    """Two hubs of many pages, and a last node without edges."""
    rng = np.random.default_rng(0)
    source, target = rng.integers(NODES - 1, size=(2, 150_000))
    target[:30_000], target[30_000:50_000] = 0, 5000
    return source, target, rng.random(len(source))


@pytest.mark.parametrize("step", [1, 7, 5000])
def test_picks_and_lists_cross_pages(probe, edges, step):
    source, target, weight = edges
    graph = tensorcell.Graph.from_edges(source, target, NODES, edge_data={"w": weight})
    offer = tensorcell.load_plugin(probe)["heavy-odd"]
    sampler = tensorcell.Sampler(graph, offer, fanout=[-1, -1], weight="w", step=step)
    batch = sampler.sample(np.arange(0, 7000))
    expanded = batch.node[: sum(batch.num_sampled_nodes[:2])]
    wanted = np.isin(target, expanded) & (target % step == 0) & (source % 2 == 1) & (weight > 0.25)
    assert np.array_equal(np.sort(batch.edge), np.flatnonzero(wanted))


def test_integer_columns_are_exact(probe):
    check_same_parity(tensorcell.load_plugin(probe)["same-parity"])


def test_all_randomness_follows_the_seed(probe, edges):
    graph = tensorcell.Graph.from_edges(*edges[:2], NODES)
    sampler = tensorcell.Sampler(graph, tensorcell.load_plugin(probe)["step"])
    first, other, again = (sampler.sample([*range(100), NODES - 1], seed=seed).nodes[:, 0] for seed in (1, 2, 1))
    assert first.tolist() == again.tolist() != other.tolist()
    assert first[-1] == -1 and graph.has_edges_between(first[:-1], np.arange(100)).all()
    assert sampler.sample([]).nodes.shape == (0, 1)


def test_an_operator_does_not_leak(tc, probe):
    plugin = tensorcell.load_plugin(probe, limits=tensorcell.Limits(memory=4 << 20))
    assert plugin.description == 'A "quote" and a \\'
    text = "graph (x: i64[N]) -> (y) { y = com.example.Twice(x) }"
    choice = {"plugins": [plugin], "skip": ["fail", "copy"]}
    session = tensorcell.Session(tc.folder / tc.write("twice.tcg", text), **choice)
    for size in [0, 1, 2048, *[20_001] * 200]:
        x = np.arange(size)
        assert np.array_equal(session.run(None, {"x": x})[0], np.tile(x, 2))
    with pytest.raises(tensorcell.Error, match="must hold int64"):
        tensorcell.Session(tc.folder / tc.write("wrong.tcg", text.replace("i64", "f32")), **choice)


def test_a_build_takes_every_source_and_shows_mistakes(tc, language):
    tc.ok("new", "my pass", "--kind", "pass", "--lang", language)
    assert tc("build", "my pass").stderr == ""
    tc.write("my pass/src/more/wrong.c", "int f(void) { return missing; }\n")
    done = tc("build", "my pass")
    assert done.returncode == 1 and "wrong.c:1:22: error" in done.stderr


def test_a_missing_zig_is_named(tc, language, monkeypatch):
    tc.ok("new", "p", "--kind", "op", "--lang", language)
    monkeypatch.setenv("PATH", str(tc.folder))
    assert "pip install ziglang" in tc("build", "p").stderr
