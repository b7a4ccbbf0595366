"""Pipeline files, and options for each of several passes."""

import hashlib
import os
import pickle

import numpy as np
import pytest

import tensorcell
from driver import ROOT

NET = ROOT / "demo/net.tcg"
FOLD = (ROOT / "example-passes/fold-batch-norm.wasm").read_bytes()
PIN = hashlib.sha256(FOLD).hexdigest()
PLUGIN = f'[[plugin]]\npath = "plugins/fold.wasm"\nsha256 = "{PIN}"\n'
RECIPE = f"""description = "Features for a batch of 4"
shape = {{ image = "4x1x6x6" }}

{PLUGIN}
[[pass]]
name = "fold-batch-norm"

[[pass]]
name = "extract"
options = {{ outputs = ["active", "pooled"] }}
"""
FLAGS = ["--shape", "image=4x1x6x6", "--plugin", "recipes/plugins/fold.wasm", "--pass", "fold-batch-norm"]
FLAGS += ["--pass", "extract:outputs=active,pooled"]


@pytest.fixture
def recipe(tc):
    """Stores a pipeline file in a folder of its own, beside its plugin, and returns its path."""
    tc.write("recipes/plugins/fold.wasm", FOLD)
    return lambda content=RECIPE: tc.folder / tc.write("recipes/edge.toml", content)


def test_a_file_does_what_its_flags_do(tc, recipe):
    tc.ok("optimize", NET, "-o", "flags.onnx", *FLAGS)
    expected = (tc.folder / "flags.onnx").read_bytes()
    path = recipe()
    tc.ok("optimize", NET, "-o", "file.onnx", "--pipeline", "recipes/edge.toml")
    assert (tc.folder / "file.onnx").read_bytes() == expected
    for pipeline in (path, pickle.loads(pickle.dumps(tensorcell.load_pipeline(path)))):
        assert tensorcell.load(NET).optimize(pipeline=pipeline).to_bytes() == expected


def test_sessions_and_analyses_take_a_file(tc, recipe):
    feed = {"image": np.random.default_rng(0).normal(size=(4, 1, 6, 6)).astype(np.float32)}
    [scores] = tensorcell.Session(NET).run(None, feed)
    session = tensorcell.Session(NET, pipeline=recipe())
    assert session.get_inputs()[0].shape == [4, 1, 6, 6]
    np.testing.assert_allclose(session.run(["pooled"], feed)[0].reshape(4, 2), scores, atol=1e-5)
    assert list(tc.run(NET, feed, "--pipeline", recipe())) == ["active", "pooled"]

    report = tensorcell.load(NET).analyze("count-costs", pipeline=recipe(), shapes={"image": [2, 1, 6, 6]})
    assert [each.name for each in report.passes] == ["fold-batch-norm", "extract", "count-costs"]
    assert report.tables["nodes"][0]["output"] == "f32[2,2,5,5]"


SHORT = f"""plugins = ["plugins/fold.wasm@sha256:{PIN.upper()}"]
passes = ["fold-batch-norm", "extract:outputs=active,pooled"]
shapes.image = [4, 1, 6, 6]
"""


@pytest.mark.parametrize(
    "content",
    [RECIPE.replace("\n", "\r\n").encode("utf-8-sig"), RECIPE.encode("utf-16"), SHORT],
    ids=["bom and crlf", "utf-16", "short forms"],
)
def test_files_as_people_save_them(recipe, content):
    expected = tensorcell.load(NET).optimize(pipeline=recipe()).to_bytes()
    assert tensorcell.load(NET).optimize(pipeline=recipe(content)).to_bytes() == expected


@pytest.mark.parametrize("shape", ['"batchx1x6x6"', '["batch", 1, 6, 6]'])
def test_a_shape_may_be_dynamic(recipe, shape):
    model = tensorcell.load(NET).optimize(pipeline=recipe(f"shape.image = {shape}"))
    assert model.inputs[0].shape == ["batch", 1, 6, 6]


def test_skip_and_check(tc, recipe):
    path = recipe('check = true\nskip = "fuse-batch-norm"')
    assert "BatchNormalization" in str(tensorcell.load(NET).optimize(pipeline=path))
    path = recipe("check = true")
    assert {each.check for each in tensorcell.load(NET).optimize(pipeline=path).report.passes} == {
        "passed",
        "unchanged",
    }
    assert "checked" in tc.ok("optimize", NET, "-o", "out.onnx", "--pipeline", path)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('\n[[plugin]]\npath = "plugins/fold.wasm"', ["line 2:", "has no pin", f'add sha256 = "{PIN}"']),
        (PLUGIN.replace(PIN, "0" * 64), ["line 1:", "is not the pinned 000", f'write sha256 = "{PIN}"']),
        (PLUGIN.replace(PIN, "") * 2, ["line 1:", "Line 4:"]),
        (PLUGIN.replace(PIN, PIN[:12]), ["line 3:", "all 64"]),
        (PLUGIN.replace("fold.", "absent."), ["line 1:", "absent.wasm", "relative to the pipeline file"]),
        ('plugin = "https://example.invalid/a.wasm"', ["local file"]),
        ('[[plugin]]\npath = "plugins\\gelu.wasm"', ["line 2:", "forward slashes"]),
        ("[[plugin]]\nsha256 = 1", ["line 2:", "must be a string in quotes, not a number"]),
        ("\n\npases = []", ["line 3:", "unknown key `pases`", "plugin, pass"]),
        ('[[pass]]\nname = "extract"\noutputs = "a"', ["line 3:", "options = {"]),
        ('[[pass]]\nname = "standard"\nskip = "make-gemm"', ["line 3:", "move it above"]),
        ("[[pass]]\noptions = {}", ["line 1:", "needs a name"]),
        ('[pass]\nname = "cpu"\n[pass]\nname = "cpu"', ["line 3:", "[[pass]]"]),
        ('pass = ["cpu"]\npasses = ["cpu"]', ["line 2:", "only one"]),
        ('pass = [\n"cpu",\n"standrad"]', ["line 3:", "did you mean `standard`"]),
        ('\nskip = ["absent"]', ["line 2:", "unknown pass `absent`"]),
        ('\n[[pass]]\nname = "to-float16"\noptions = { keep-io = 3 }', ["line 2:", "has type bool"]),
        ('[[pass]]\nname = "extract"\noptions.outputs = { a = 1 }', ["line 3:", "option `outputs` must be"]),
        ('check = "yes"', ["true or false, not a string"]),
        ("[shape]\nimage = [1, -3]", ["line 2:", "1x3x224x224"]),
        ("[shape]\ninput.1 = [1]", ["line 2:", "goes in quotes"]),
        ('"\\u001b[2J" = 1', ["\\u{1b}[2J"]),
        (FOLD, ["no pipeline file"]),
    ],
    ids=range(23),
)
def test_an_error_names_the_place_and_the_remedy(recipe, content, words):
    with pytest.raises(tensorcell.Error) as raised:
        tensorcell.load(NET).optimize(pipeline=recipe(content))
    assert all(word in str(raised.value) for word in ["edge.toml", *words]), raised.value


@pytest.mark.parametrize("key", ['allow-read = "."', 'allow_write = "."', "allow_unchecked = true", "fuel = 1e12"])
@pytest.mark.parametrize("before", ["", PLUGIN, '[[pass]]\nname = "cpu"\n'], ids=["file", "plugin", "pass"])
def test_a_file_cannot_loosen_the_sandbox(recipe, before, key):
    with pytest.raises(tensorcell.Error, match="only whoever runs it can"):
        tensorcell.load_pipeline(recipe(before + key))


def test_its_plugins_run_under_the_limits_of_the_caller(tc, recipe):
    path = recipe(PLUGIN)
    assert "--fuel" in tc.refuses("optimize", NET, "-o", "out.onnx", "--pipeline", path, "--fuel", "1000")
    with pytest.raises(tensorcell.PluginError, match="fuel"):
        tensorcell.load(NET).optimize(pipeline=path, limits=tensorcell.Limits(fuel=1000))


def test_no_plugin_is_parsed_before_all_pins_match(tc, recipe):
    tc.write("recipes/broken.wasm", b"broken")
    broken = f'plugin = ["broken.wasm@sha256:{hashlib.sha256(b"broken").hexdigest()}", "plugins/fold.wasm"]'
    with pytest.raises(tensorcell.PluginError, match="has no pin"):
        tensorcell.load_pipeline(recipe(broken))


def test_converted_line_endings_are_recognised(tc, recipe):
    source = b"import tensorcell_sdk\n"
    tc.write("recipes/a.py", source.replace(b"\n", b"\r\n"))
    with pytest.raises(tensorcell.PluginError, match="line endings alone"):
        tensorcell.load_pipeline(recipe(f'plugin = "a.py@sha256:{hashlib.sha256(source).hexdigest()}"'))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_no_plugin(tc, recipe):
    path = recipe('plugin = "pipe.wasm"')
    os.mkfifo(tc.folder / "recipes/pipe.wasm")
    assert "neither a file nor a folder" in tc.refuses("analyze", NET, "--pipeline", path)


def test_inspect_gives_the_pins(tc, recipe):
    for pin, state in [(PIN, "matches"), ("", "missing"), ("0" * 64, "differs")]:
        about = tc.json("inspect", recipe(RECIPE.replace(PIN, pin)))
        assert [(plugin["pin"], plugin["sha256"]) for plugin in about["plugins"]] == [(state, PIN)]
    assert about["passes"][1] == {"name": "extract", "options": {"outputs": "active,pooled"}}
    assert f"differs  {PIN}" in tc.ok("inspect", "recipes/edge.toml")


def test_the_command_says_where_a_misplaced_argument_goes(tc, recipe):
    path = recipe()
    for flag in ("--pass", "--plugin"):
        assert "goes after --pipeline" in tc.refuses("analyze", NET, flag, path.relative_to(tc.folder))
    assert "goes after --pipeline" in tc("optimize", NET, path, "-o", "out.onnx").stderr
    assert "goes after --pass" in tc.refuses("analyze", NET, "--pipeline", "standard")
    assert "goes after --plugin" in tc.refuses("analyze", NET, "--pipeline", "recipes/plugins/fold.wasm")


def test_names_in_a_list_arrive_as_they_are(tc, recipe, load):
    model = load(r'graph (x: f32[2]) -> (y) { "a,b" = Neg(x)  " \"c\\" = Abs("a,b")  y = Relu(" \"c\\") }')
    names = ["a,b", ' "c\\']
    path = recipe(f"""pass = {{ name = "extract", options = {{ outputs = ['{names[0]}', '{names[1]}'] }} }}""")
    for cut in (model.optimize(pipeline=path), model.optimize(("extract", {"outputs": names}))):
        assert [output.name for output in cut.outputs] == names


def test_each_pass_has_its_own_options():
    seen = []

    def note(graph, label: str = "default", size: int = 0):
        seen.append((label, size, graph.outputs[0].name))

    passes = [(note, {"label": "a", "size": 1}), ("extract", {"outputs": "pooled"}), note]
    tensorcell.load(NET).optimize(*passes, ["extract", {"outputs": ["active"]}], (note, {"size": 3}))
    assert seen == [("a", 1, "scores"), ("default", 0, "pooled"), ("default", 3, "active")]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda model, path: model.optimize("standard", "extract", options={"outputs": "a"}), "as a pair"),
        (lambda model, path: model.optimize("extract", {"outputs": "a"}), "parentheses of their own"),
        (lambda model, path: model.optimize((tensorcell.load_plugin(FOLD), {"a": 1})), "not for a whole plugin"),
        (lambda model, path: model.optimize(tensorcell.load_plugin(FOLD), pipeline=path), "beside named passes"),
        (lambda model, path: model.optimize(path), "pipeline="),
        (lambda model, path: model.optimize(pipeline=RECIPE), "not its text"),
    ],
)
def test_wrong_calls(recipe, call, words):
    with pytest.raises(tensorcell.Error, match=words):
        call(tensorcell.load(NET), recipe())
