"""What people type first, and what the command tells them."""

import numpy as np
import pytest

from oracle import model_from

X = np.float32([1, 2, 3])
SAMPLE = "sample g.npz --fanout 2 -o b.npz"
SYMBOL = """{"nodes": [{"op": "null", "name": "x", "inputs": []}], "arg_nodes": [0], "heads": [[0, 0, 0]]}"""


@pytest.fixture(autouse=True)
def files(tc):
    tc.write("m.onnx", model_from("net (float[3] x) => (float[3] y) { y = Tanh(x) }"))
    tc.write("x.npy", X)
    tc.write("x.npz", {"x": X})
    tc.write("double.npz", {"x": X.astype(float)})
    tc.write("g.npz", {"src": np.array([0, 1]), "dst": np.array([1, 0])})
    tc.write("s.npz", {"seeds": np.array([0])})
    tc.write("e.csv", "src,dst\n" + "".join(f"{node},{node + 1}\n" for node in range(50)))
    tc.write("net-symbol.json", SYMBOL)
    tc.write("m.safetensors", (10).to_bytes(8, "little") + b'{"w": {}} ')


@pytest.mark.parametrize(
    "line",
    [
        "run m.onnx --inputs x.npz -o x.npz",
        "run m.onnx --inputs x.npz -o ./x.npz",
        "sample g.npz --seeds s.npz --fanout 2 -o g.npz",
        "sample g.npz --seeds s.npz --fanout 2 -o s.npz",
    ],
)
def test_an_output_never_replaces_the_data_that_it_comes_from(tc, line):
    assert "would overwrite it" in tc.refuses(*line.split())


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("m.onnx out.onnx", "a command comes first"),
        ("optimize m.onnx out.onnx", "goes after -o"),
        ("--json convert e.csv e.tcgraph", "goes after -o"),
        ("run m.onnx x.npz", "use --inputs FILE.npz"),
        ("sample g.npz --seeds s.npz -o b.npz --fanout 3 2", "a fanout is one word"),
        ("run m.onnx --threads 0", "at least 1"),
        ("run m.onnx --repeat 0", "at least 1"),
        ("run m.onnx --thread 1", "'--threads'"),
    ],
)
def test_wrong_usage_comes_with_a_tip(tc, line, words):
    done = tc(*line.split())
    assert done.returncode == 2 and words in done.stderr


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("optimize m.onnx -o o.onnx --pass fuse-batchnorm", "did you mean `fuse-batch-norm`?"),
        ("optimize m.onnx -o o.onnx --skip Fold_Constants", "did you mean `fold-constants`?"),
        ("optimize m.onnx -o o.onnx --pass gpu-only", "`gpu-only`; known passes"),
        ("optimize m.onnx -o o.onnx --pass standard,to-float16", "repeat the flag"),
        ("optimize m.onnx -o o.onnx --pass fuse.wasm", "goes after --plugin"),
        ("optimize m.onnx -o o.onnx --params m.params", "only for an MXNet model"),
        ("optimize m.safetensors -o o.onnx", "export the model to ONNX"),
        ("optimize net -o o.onnx", "-symbol.json"),
        ("run m.onnx --inputs x.npy", "goes after --input, as"),
        ("run m.onnx --inputs x=x.npy", "goes after --input, as"),
        ("run m.onnx --input x=x.npz", "goes after --inputs"),
        ("run m.onnx --inputs double.npz", "but is f64[3]; convert it to f32"),
        (f"{SAMPLE} --seeds 0,1", "--seeds takes a file"),
        (f"{SAMPLE} --seeds s.npz --sampler top-p.wasm", "goes after --plugin"),
        (f"{SAMPLE} --seeds s.npz --seed-type user", 'node type "user"; there are none'),
        ("sample g.npz --seeds s.npz -o b.npz --fanout buys=2", 'edge type "buys"; there are none'),
        ("sample g.npz --seeds s.npz -o b.npz --sampler walk:length=2.5", "has type int"),
        ("convert m.onnx -o m.tcg", "use `tensorcell optimize"),
        ("convert e.csv -o e.tcgraph --header no", "use --ids text"),
    ],
)
def test_an_error_says_what_to_type(tc, line, words):
    assert words in tc.refuses(*line.split())


def test_options_take_their_usual_syntax(tc):
    tc.ok("optimize", "m.onnx", "-o", "o.onnx", "--pass", "to-float16:keep_io=false")
    assert tc.json("inspect", "o.onnx")["inputs"][0]["dtype"] == "f16"
    tc.ok("sample", "g.npz", "--seeds", "s.npz", "-o", "b.npz", "--sampler", "walk:length=1e1")
    assert tc.arrays("b.npz")["nodes"].shape == (1, 11)
    for typed, language in {"C++": "cpp", "javascript": "js", "py": "python", "C": "c"}.items():
        assert tc.json("new", language, "--kind", "pass", "--lang", typed)["language"] == language


def test_run_reports_where_it_saved(tc):
    assert tc.json("run", "m.onnx", "--inputs", "x.npz", "-o", "y.npz")["output"] == "y.npz"
    assert tc.json("run", "m.onnx", "--inputs", "x.npz")["output"] is None
