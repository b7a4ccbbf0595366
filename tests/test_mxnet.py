"""MXNet models give MXNet's outputs, here and once converted. `mxnet_models/make.py` made the files and the outputs."""

import json
import os
import random
import re
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import tensorcell
from driver import ROOT

MAKE = Path(__file__).with_name("mxnet_models") / "make.py"
ARCHIVE = MAKE.with_name("small.zip")
LARGE = Path(os.environ.get("TENSORCELL_MXNET_MODELS", ROOT / ".tools/mxnet-models"))
PLUGINS = ROOT / "example-passes"


def stems(names):
    return sorted(name.removesuffix("-outputs.npz") for name in names if name.endswith("-outputs.npz"))


SMALL = stems(zipfile.ZipFile(ARCHIVE).namelist())
NETWORKS = [name for name in SMALL if "-" not in name]
DEPEND_ON_SIZES = ("pooling", "box_", "multibox", "roi", "deformable", "modulated", "resize")


def unpack(tc, *names):
    with zipfile.ZipFile(ARCHIVE) as files:
        files.extractall(tc.folder, [it for it in files.namelist() if it.startswith(names)])


def mxnet(*arguments):
    subprocess.run([os.environ["TENSORCELL_MXNET_PYTHON"], MAKE, *arguments], check=True)


def assert_match(found, expected):
    assert list(found) == list(expected)
    for name, want in expected.items():
        assert (found[name].shape, found[name].dtype) == (want.shape, want.dtype), name
        largest = np.abs(want[np.isfinite(want)]).max()
        np.testing.assert_allclose(found[name], want, rtol=0, atol=1e-4 * largest, err_msg=name)


def in_onnxruntime(path, inputs):
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, inputs), strict=True))


def check(tc, prefix, *, with_shapes):
    inputs, expected, symbol = (
        tc.arrays(f"{prefix}-inputs.npz"),
        tc.arrays(f"{prefix}-outputs.npz"),
        f"{prefix}-symbol.json",
    )
    assert_match(tc.run(symbol, inputs), expected)
    assert_match(dict(zip(expected, tensorcell.Session(tc.folder / symbol).run(None, inputs), strict=True)), expected)
    shapes = [f"--shape={name}={'x'.join(map(str, array.shape))}" for name, array in inputs.items() if with_shapes]
    tc.ok("optimize", symbol, "-o", "net.onnx", *shapes)
    assert_match(in_onnxruntime(tc.folder / "net.onnx", inputs), expected)


@pytest.mark.parametrize("name", SMALL)
def test_operators_and_small_networks(tc, name):
    unpack(tc, f"{name}-")
    check(tc, name, with_shapes=name not in NETWORKS)


@pytest.mark.parametrize("name", [name for name in SMALL if name.startswith(DEPEND_ON_SIZES)])
def test_operators_with_dynamic_dimensions(tc, name):
    unpack(tc, f"{name}-")
    tc.ok("optimize", f"{name}-symbol.json", "-o", "net.onnx", "--inputs", f"{name}-inputs.npz")
    found = in_onnxruntime(tc.folder / "net.onnx", tc.arrays(f"{name}-inputs.npz"))
    assert_match(found, tc.arrays(f"{name}-outputs.npz"))


@pytest.mark.parametrize("name", NETWORKS)
def test_the_batch_stays_dynamic_and_labels_go(tc, name):
    unpack(tc, f"{name}-")
    model = tensorcell.load(tc.folder / f"{name}-symbol.json")
    data, expected = tc.arrays(f"{name}-inputs.npz")["data"], tc.arrays(f"{name}-outputs.npz")
    first, want = next(iter(expected.items()))
    model.save(tc.folder / "net.onnx")
    session, twice = tensorcell.Session(model), {"data": np.concatenate([data, data])}
    assert [port.name for port in session.get_inputs()] == ["data"]
    for found in session.run([first], twice)[0], in_onnxruntime(tc.folder / "net.onnx", twice)[first]:
        assert_match({first: found}, {first: np.concatenate([want, want])})


@pytest.mark.parametrize("name", [*NETWORKS, "loop"])
def test_a_round_trip_keeps_every_byte(tc, name):
    unpack(tc, f"{name}-")
    tc.ok("optimize", f"{name}-symbol.json", "-o", "out-symbol.json")
    before, after = ((tc.folder / f"{prefix}-symbol.json").read_text() for prefix in (name, "out"))
    assert json.loads(after) == json.loads(before)
    if name != "loop":
        assert after == before
        assert (tc.folder / "out-0000.params").read_bytes() == (tc.folder / f"{name}-0000.params").read_bytes()
    assert tc.json("diff", f"{name}-symbol.json", "out-symbol.json")["same"]


def symbol(*nodes, heads=None):
    """A node is a variable's name, or an operator, its options and the positions of its inputs."""

    def node(index, entry):
        if isinstance(entry, str):
            return {"op": "null", "name": entry, "inputs": []}
        return {"op": entry[0], "name": f"n{index}", "attrs": entry[1], "inputs": [[it, 0, 0] for it in entry[2:]]}

    heads = [[head, 0, 0] for head in heads or [len(nodes) - 1]]
    return json.dumps({"nodes": [node(*pair) for pair in enumerate(nodes)], "arg_nodes": [], "heads": heads})


LOG_EXP_ADD = symbol("a", "b", ("elemwise_add", {}, 0, 1), ("exp", {}, 2), ("log", {}, 3))


def test_open_ranks(tc):
    session = tensorcell.Session(tc.folder / tc.write("net-symbol.json", LOG_EXP_ADD))
    for shape in (3,), (2, 1, 2):
        np.testing.assert_allclose(
            session.run(None, dict.fromkeys("ab", np.ones(shape, np.float32)))[0], np.full(shape, 2), 1e-6
        )
    assert 'input "a" is taken to have 2 axes' in tc.ok("optimize", "net-symbol.json", "-o", "net.onnx")
    tc.ok("optimize", "net-symbol.json", "-o", "net.onnx", "--shape", "a=5")
    assert [port["type"] for port in tc.json("inspect", "net.onnx")["inputs"]] == ["f32[5]", "f32[b_dim0]"]


def test_a_rank_that_no_operator_suggests_stays_open_until_a_file_is_saved(tc):
    model = tensorcell.load(tc.folder / tc.write("net-symbol.json", LOG_EXP_ADD)).optimize()
    for session in tensorcell.Session(model), onnxruntime.InferenceSession(model.to_bytes()):
        (found,) = session.run(None, dict.fromkeys("ab", np.ones((2, 1, 3, 2), np.float32)))
        assert_match({"y": found}, {"y": np.full((2, 1, 3, 2), 2, np.float32)})
    model.save(tc.folder / "net.onnx")
    found = in_onnxruntime(tc.folder / "net.onnx", dict.fromkeys("ab", np.ones((3, 2), np.float32)))
    assert_match(found, {"n4_output": np.full((3, 2), 2, np.float32)})


def test_integers_as_indices(tc):
    unpack(tc, "bag-")
    words = tc.arrays("bag-inputs.npz")["data"].astype(np.int32)
    assert_match(tc.run("bag-symbol.json", {"data": words}), tc.arrays("bag-outputs.npz"))
    session = tensorcell.Session(tc.folder / "bag-symbol.json")
    for dtype in np.int64, np.float32, np.int32:
        assert np.array_equal(session.run(None, {"data": words.astype(dtype)})[0], *tc.arrays("out.npz").values())


def replaced_input(tc):
    flags = "--plugin", PLUGINS / "replace-input.wasm", "--pass", "replace-input:value=2"
    tc.ok("optimize", tc.write("net-symbol.json", LOG_EXP_ADD), "-o", "out-symbol.json", *flags)
    return flags, dict.fromkeys("ab", np.ones((3, 2), np.float32))


def test_replace_input(tc):
    flags, inputs = replaced_input(tc)
    assert b"arg:test_arg" in (tc.folder / "out-0000.params").read_bytes()
    tc.ok("optimize", "net-symbol.json", "-o", "net.onnx", *flags)
    runs = tc.run("net-symbol.json", inputs, *flags), tc.run("out-symbol.json", inputs)
    for found in *runs, in_onnxruntime(tc.folder / "net.onnx", inputs):
        assert_match(found, {"n4_output": np.full((3, 2), 3, np.float32)})


def reset_statistics(tc):
    unpack(tc, "convolutional-")
    flags = "--plugin", PLUGINS / "reset-statistics.wasm", "--pass", "reset-statistics"
    return tc.ok("optimize", "convolutional-symbol.json", "-o", "out-symbol.json", *flags)


def test_a_pass_sees_and_adds_both_kinds_of_variables(tc):
    report = reset_statistics(tc)
    assert "_running_mean is an auxiliary state" in report
    assert "_gamma is an argument, with __lr_mult__ 1.0" in report
    saved = (tc.folder / "out-0000.params").read_bytes()
    assert re.search(rb"aux:\w+_new_var", saved) and re.search(rb"arg:\w+_new_gamma", saved)
    assert b"running_var" not in saved


def test_a_standard_pass_lowers_first(tc):
    unpack(tc, "classifier-")
    report = tc.json(
        "optimize", "classifier-symbol.json", "-o", "net.onnx", "--check", "--inputs", "classifier-inputs.npz"
    )
    assert report["passes"][0]["name"] == "lower-mxnet"
    assert "passed" in {entry["check"] for entry in report["passes"]}
    assert "not MXNet's" in tc.refuses(
        "optimize", "classifier-symbol.json", "-o", "o-symbol.json", "--pass", "standard"
    )


def test_all_that_cannot_be_lowered_is_named_at_once(tc):
    unknown = [f"_contrib_operator_number_{index}" for index in range(40)]
    nodes = [("Dropout", {"mode": "always"}), *((name, {}) for name in unknown), ("relu", {})]
    tc.write("net-symbol.json", symbol("x", *((*node, index) for index, node in enumerate(nodes))))
    message = tc.refuses("optimize", "net-symbol.json", "-o", "net.onnx")
    assert all(name in message for name in [*unknown, "Dropout (mode=always)"]) and "relu" not in message
    with pytest.raises(tensorcell.Error, match="cannot lower"):
        tensorcell.Session(tc.folder / "net-symbol.json")


def with_unknown_ends(tc):
    """Values from `n1_output` to `n4_output`, of which the first and the last come from no operator that is lowered."""
    nodes = [("_contrib_first", {}), ("exp", {}), ("negative", {}), ("_contrib_last", {})]
    return tc.write("net-symbol.json", symbol("x", *((*node, index) for index, node in enumerate(nodes))))


def test_extract_lowers_nothing_that_it_cuts_off(tc):
    path, cut = with_unknown_ends(tc), "--pass=extract:inputs=n1_output,outputs=n3_output"
    inputs = {"n1_output": np.arange(6, dtype=np.float32).reshape(2, 3)}
    expected = {"n3_output": -np.exp(inputs["n1_output"])}
    tc.ok("optimize", path, "-o", "part.onnx", cut, "--pass=standard")
    assert_match(in_onnxruntime(tc.folder / "part.onnx", inputs), expected)
    tc.ok("optimize", path, "-o", "part-symbol.json", cut)
    assert_match(tc.run("part-symbol.json", inputs), expected)
    assert_match(tc.run(path, inputs, cut), expected)
    part = tensorcell.load(tc.folder / path).optimize(
        "extract", options={"inputs": "n1_output", "outputs": "n3_output"}
    )
    assert_match({"n3_output": tensorcell.Session(part).run(None, inputs)[0]}, expected)
    message = tc.refuses("optimize", path, "-o", "part.onnx", "--pass=extract:outputs=n3_output")
    assert "_contrib_first" in message and "_contrib_last" not in message


def test_extracted_parts_compute_the_whole(tc):
    unpack(tc, "detector-")
    for side in "outputs", "inputs":
        tc.ok("optimize", "detector-symbol.json", "-o", f"{side}.onnx", f"--pass=extract:{side}=features_output")
    features = in_onnxruntime(tc.folder / "outputs.onnx", tc.arrays("detector-inputs.npz"))
    assert_match(in_onnxruntime(tc.folder / "inputs.onnx", features), tc.arrays("detector-outputs.npz"))


def test_an_extracted_input_has_the_type_of_the_value(tc):
    nodes = ("Cast", {"dtype": "int32"}, 0), ("Reshape", {"shape": "(0, 2, 3)"}, 1), ("Flatten", {}, 2)
    tc.write("net-symbol.json", symbol("x", *nodes))
    tc.ok("optimize", "net-symbol.json", "-o", "part.onnx", "--shape=x=5x6", "--pass=extract:inputs=n2_output")
    assert [port["type"] for port in tc.json("inspect", "part.onnx")["inputs"]] == ["i32[5,2,3]"]


def test_a_region_with_a_negative_index_gives_zeros(tc):
    """MXNet documents this, and its kernel leaves the result unwritten, so there is no recording."""
    align = ("_contrib_ROIAlign", {"pooled_size": "(1, 1)", "spatial_scale": "1"}, 0, 1)
    regions = np.array([[-1, 0, 0, 2, 2], [0, 0, 0, 2, 2]], np.float32)
    inputs = {"x": np.full((1, 1, 4, 4), 3, np.float32), "regions": regions}
    found = tc.run(tc.write("net-symbol.json", symbol("x", "regions", align)), inputs)
    assert found["n2_output"].ravel().tolist() == [0, 3]


def test_a_bad_option_names_its_node(tc):
    tc.write("net-symbol.json", symbol("x", ("Pooling", {"kernel": "(2, two)"}, 0)))
    assert 'Pooling node "n1": option kernel cannot be (2, two)' in tc.refuses("run", "net-symbol.json")


def test_a_wrong_shape_names_its_node(tc):
    unpack(tc, "classifier-")
    message = tc.refuses("optimize", "classifier-symbol.json", "-o", "net.onnx", "--shape", "data=1x1x9x20")
    assert 'FullyConnected node "fc"' in message


def test_random_damage_to_options_and_wiring_is_no_crash(tc):
    unpack(tc, "")
    choose = random.Random(0).choice
    texts = [
        "",
        "0",
        "-1",
        "7",
        "None",
        "()",
        "(0, 0)",
        "(-4,)",
        "(9, 9, 9, 9, 9)",
        "1e99",
        "-9223372036854775808",
        "é",
    ]
    for name in SMALL * 3:
        graph = json.loads((tc.folder / f"{name}-symbol.json").read_text())
        node = choose([node for node in graph["nodes"] if node["op"] != "null"])
        if key := choose([None, *node.get("attrs", ())]):
            node["attrs"][key] = choose(texts)
        else:
            node["inputs"] = choose([node["inputs"][1:], node["inputs"][::-1], node["inputs"] * 2])
        path, weights = tc.folder / tc.write("damaged.json", json.dumps(graph)), tc.folder / f"{name}-0000.params"
        try:
            tensorcell.load(path, params=weights if weights.exists() else None).to_bytes()
        except tensorcell.Error as error:
            assert not isinstance(error, tensorcell.PluginError), node


def aged(tc):
    """The classifier as MXNet 0.8 wrote it: no auxiliary states, no versions, and options under `param`."""
    unpack(tc, "classifier-")
    nodes = json.loads((tc.folder / "classifier-symbol.json").read_text())["nodes"]
    kept = [index for index, node in enumerate(nodes) if "_moving_" not in node["name"]]
    old = []
    for node in (nodes[index] for index in kept):
        options = {
            key: value.replace("3", "3L") for key, value in node.get("attrs", {}).items() if node["op"] != "null"
        }
        inputs = [[kept.index(index), output] for index, output, _ in node["inputs"] if index in kept]
        old.append(
            {"op": node["op"], "name": node["name"], "param": options, "inputs": inputs, "backward_source_id": -1}
        )
    old[0]["attr"] = {"ctx_group": "first"}
    tc.write("old.json", json.dumps({"nodes": old, "arg_nodes": [], "heads": [[len(old) - 1, 0]]}))
    tc.ok("optimize", "old.json", "--params", "classifier-0000.params", "-o", "out-symbol.json")


def test_the_format_of_mxnet_0_8(tc):
    aged(tc)
    inputs, expected = tc.arrays("classifier-inputs.npz"), tc.arrays("classifier-outputs.npz")
    assert_match(tc.run("old.json", inputs, "--params", "classifier-0000.params"), expected)
    assert_match(tc.run("out-symbol.json", inputs), expected)
    assert json.loads((tc.folder / "out-symbol.json").read_text())["nodes"][0]["attrs"] == {"ctx_group": "first"}


def params(head, name=b"arg:w"):
    """One array of 2 floats, on the CPU."""
    numbers = np.array([0x112, 0, 1], "<u8").tobytes(), head, np.array([1, 0, 0], "<u4").tobytes()
    return b"".join([*numbers, np.array([1.5, -2], "<f4").tobytes(), np.array([1, len(name)], "<u8").tobytes(), name])


def words(*numbers):
    return np.array(numbers, "<u4").tobytes()


# Without a magic number, and versions 1 to 3. A size of 64 bits is two words.
HEADS = [words(1, 2), words(0xF993FAC8, 1, 2, 0), words(0xF993FAC9, 0, 1, 2, 0), words(0xF993FACA, 0, 1, 2, 0)]


@pytest.mark.parametrize("head", HEADS)
def test_every_version_of_arrays(tc, head):
    tc.write("net-symbol.json", symbol("w", ("negative", {}, 0)))
    tc.write("net-0000.params", params(head))
    assert tc.run("net-symbol.json", {})["n1_output"].tolist() == [-1.5, 2]


def test_element_types_sparse_arrays_and_unused_ones(tc):
    unpack(tc, "kinds", "numpy_shapes")
    names = ["float16", "float64", "uint8", "int8", "int64", "all_rows"]
    tc.write("kinds-symbol.json", symbol(*names, heads=range(len(names))))
    found = tc.run("kinds-symbol.json", {})
    assert found.pop("all_rows").tolist() == [[5, 6], [7, 8]]
    assert all(array.dtype == name and array.tolist() == [[1, 0], [2, 3]] for name, array in found.items())
    tc.ok("optimize", "kinds-symbol.json", "-o", "out-symbol.json")
    assert (tc.folder / "out-0000.params").read_bytes() == (tc.folder / "kinds.params").read_bytes()
    assert tc.run(tc.write("numpy_shapes.json", symbol("scalar")), {})["scalar"].shape == ()
    tc.write("kinds-symbol.json", symbol("csr", "rows", ("dot", {}, 0, 1)))
    message = tc.refuses("inspect", "kinds-symbol.json")
    assert '"arg:csr" is sparse' in message and '"arg:rows" is sparse' in message


def test_damaged_files_are_refused(tc):
    path, whole = tc.folder / tc.write("net-symbol.json", symbol("w", ("negative", {}, 0))), params(HEADS[2])
    vast = [
        params(words(0xF993FAC9, 0, *shape)) for shape in [(1, 0, 1 << 20), (2, 0, 1 << 30, 0, 1 << 30), (1 << 30,)]
    ]
    for damaged in [*(whole[:end] for end in range(len(whole))), *vast]:
        tc.write("net-0000.params", damaged)
        with pytest.raises(tensorcell.Error, match=r"net-0000\.params"):
            tensorcell.load(path)
    cycle = symbol("x", ("relu", {}, 2), ("relu", {}, 1))
    for damaged in [
        "",
        "[]",
        "{}",
        cycle,
        symbol("x", heads=[5]),
        LOG_EXP_ADD.replace("[4, 0, 0]", "[4, 4000000000, 0]"),
    ]:
        assert "bad.json" in tc.refuses("inspect", tc.write("bad.json", damaged))
    assert "-symbol.json" in tc.refuses("run", "net-0000.params")


def test_the_latest_epoch_is_taken_and_named(tc):
    path = tc.folder / tc.write("net-symbol.json", symbol("w", ("negative", {}, 0)))
    for epoch in "0002", "0010":
        tc.write(f"net-{epoch}.params", params(HEADS[2]))
    tc.write("net-big-0099.params", b"")
    assert "net-0010.params, the latest epoch of the 2" in tc.ok("run", "net-symbol.json")
    assert tc.json("inspect", "net-symbol.json", "--params", "net-0002.params")["params"] == "net-0002.params"
    with pytest.warns(UserWarning, match="net-0010"):
        tensorcell.load(path)
    earlier = tensorcell.load(path, params=tc.folder / "net-0002.params")
    with pytest.raises(tensorcell.Error, match="later epoch"):
        earlier.save(path)
    assert "same parameter file" in tc.refuses("optimize", "net-symbol.json", "-o", "net.json")


def test_missing_and_foreign_parameters(tc):
    unpack(tc, "perceptron-symbol", "perceptron-inputs")
    assert "--params" in tc.refuses("run", "perceptron-symbol.json", "--inputs", "perceptron-inputs.npz")
    tc.write("perceptron-0000.params", params(HEADS[2], b"features.0.weight"))
    assert "save_parameters" in tc.refuses("run", "perceptron-symbol.json")


@pytest.mark.mxnet
@pytest.mark.parametrize("name", stems(path.name for path in LARGE.glob("*")) or ["none was made"])
def test_real_sizes(tc, name):
    check(tc, LARGE / name, with_shapes=False)


@pytest.mark.mxnet
def test_the_stored_outputs_are_those_of_mxnet(tc):
    mxnet("small", tc.folder / "fresh.zip")
    with zipfile.ZipFile(tc.folder / "fresh.zip") as fresh, zipfile.ZipFile(ARCHIVE) as stored:
        assert fresh.namelist() == stored.namelist()
        for name in SMALL:
            assert_match(*(dict(np.load(files.open(f"{name}-outputs.npz"))) for files in (stored, fresh)))


@pytest.mark.mxnet
@pytest.mark.parametrize("change", [aged, reset_statistics, replaced_input])
def test_mxnet_runs_what_we_save(tc, change):
    change(tc)
    found = next(tc.folder.glob("*-inputs.npz"), None)
    inputs = tc.arrays(found) if found else dict.fromkeys("ab", np.ones((3, 2), np.float32))
    (ours,) = tc.run("out-symbol.json", inputs).values()
    inputs.pop("a", None)
    mxnet("run", tc.folder / "out-symbol.json", tc.folder / tc.write("given.npz", inputs), tc.folder / "theirs.npz")
    assert_match({"y": ours}, {"y": tc.arrays("theirs.npz")["arr_0"]})
