"""Passes that join another model, or load weights, from the granted folder."""

import json
import os
import struct
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from edited import change, checked, ports, run
from onnx import TensorProto as T
from safetensors.numpy import save_file

import tensorcell as tc
from oracle import assert_same_outputs, model_from, signed
from python_examples import function
from tensorcell_sdk import load_arrays, load_model

X = signed(2, 3)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A function may read the working directory."""
    (tmp_path / "granted").mkdir()
    monkeypatch.chdir(tmp_path / "granted")


@pytest.fixture
def model():
    return model_from("g (float[N,3] x) => (float[N,3] y) { t = MatMul(x, w) y = Tanh(t) }", w=(3, 3))


def other(opset=17):
    """It has the same names, a branch, and operators that changed between opsets."""
    axes = ("", ", one") if opset >= 13 else ("<axes = [1]>", "")
    return model_from(
        f"""g (float[rows,3] x) => (float[rows,3] y) {{
            t = Mul(x, w) u = Unsqueeze{axes[0]}(t{axes[1]}) s = Softmax<axis = 1>(u) v = Squeeze{axes[0]}(s{axes[1]})
            y = If<then_branch = a () => (float[rows,3] p) {{ p = Add(v, t) }},
                else_branch = b () => (float[rows,3] q) {{ q = Neg(v) }}>(yes)
        }}""",
        opset,
        w=signed(3),
        yes=np.array(True),
        **({"one": np.array([1])} if opset >= 13 else {}),
    )


def join(model, name, file="other.onnx"):
    return tc.load(model.SerializeToString()).optimize(function(name, "join"), options={"file": file})


@pytest.mark.parametrize("opset", [11, 17, 19])
def test_a_model_is_joined_before_or_after_at_any_opset(model, opset):
    onnx.save(other(opset), "other.onnx")
    before, after = checked(join(model, "prepend")), checked(join(model, "append"))
    assert ports(before.graph.input) == [("x", T.FLOAT, ["rows", 3])]
    assert [it.version for it in (*before.opset_import, *after.opset_import)] == [17, 17]
    assert_same_outputs(run(before, x=X), run(model, x=run(other(opset), x=X)["y"]))
    assert_same_outputs(run(after, x=X), run(other(opset), x=run(model, x=X)["y"]))


def test_functions_and_defaults_of_the_other_model_come_along(model):
    second = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 17, "acme": 1]>
        g (float[N,3] x, float gain = {3}) => (float[N,3] z) { z = acme.Scale(x, gain) }
        <domain: "acme", opset_import: ["": 17]> Scale(a, b) => (c) { c = Mul(a, b) }""")
    onnx.save(second, "other.onnx")
    assert_same_outputs(run(checked(join(model, "append")), x=X), {"z": run(model, x=X)["y"] * 3})


def test_copies_share_the_weights(model):
    onnx.save(other(), "other.onnx")

    def twice(graph):
        block = load_model("other.onnx")
        graph.outputs = {"z": block.copy(*block.copy(*graph.inputs))[0]}

    saved, _ = change(model, twice)
    assert sum(it.dims == [3] for it in saved.graph.initializer) == 1
    assert_same_outputs(run(saved, x=X), {"z": run(other(), x=run(other(), x=X)["y"])["y"]})


def test_mapped_weights_are_guarded_and_their_file_is_not_replaced(model):
    large = model_from("g (float[N,3] x) => (float[N,400000] z) { z = MatMul(x, w) }", w=(3, 400_000))
    onnx.save(large, "other.onnx", save_as_external_data=True, location="out.onnx.data")
    joined = join(model, "append")
    joined.save("out.onnx", external_data=True)
    assert_same_outputs(run("out.onnx", x=X), run("other.onnx", x=run(model, x=X)["y"]))
    os.truncate("out.onnx.data", 100)
    with pytest.raises(tc.Error, match="overwritten"):
        joined.save("again.onnx")


def test_what_does_not_fit_is_named(model):
    onnx.save(model_from("g (float[N,5] x) => (float[N,2] z) { z = MatMul(x, w) }", w=(5, 2)), "other.onnx")
    with pytest.raises(tc.Error, match=r'input "x" is f32\[N,5\], but is given f32\[N,3\]'):
        join(model, "append")
    onnx.save(model_from("g (float[1,3] x) => (float[1,3] z) { z = Neg(x) }"), "other.onnx")
    with pytest.raises(tc.Error, match="fix the size in this model, or make it dynamic in the other"):
        join(model, "append")


def test_only_the_granted_folder_is_read(model, tmp_path):
    onnx.save(other(), "../outside.onnx")
    (tmp_path / "granted/link.onnx").symlink_to("../outside.onnx")
    (tmp_path / "granted/empty.onnx").touch()
    for file in ["../outside.onnx", str(tmp_path / "outside.onnx"), "link.onnx", "missing.onnx", "."]:
        with pytest.raises(OSError, match="cannot read"):
            join(model, "append", file)
    with pytest.raises(OSError, match=r"^cannot load empty\.onnx: the file is empty$"):
        join(model, "append", "empty.onnx")


def test_an_mxnet_model_is_refused(model):
    Path("net-symbol.json").write_text("{}")
    with pytest.raises(OSError, match="convert it to ONNX first"):
        join(model, "append", "net-symbol.json")


def loaded(model, file):
    found = {}
    change(
        model,
        lambda _: found.update(
            {name: (it.dtype, it.astype("float64").tolist()) for name, it in load_arrays(file).items()}
        ),
    )
    return found


@pytest.mark.parametrize("file", ["w.safetensors", "w.npz", "packed.NPZ"])
def test_arrays_are_loaded(model, file):
    kinds = [np.float32, np.float16, np.float64, np.int8, np.uint8, np.int32, np.int64, np.bool_]
    arrays = {f"a.{kind.__name__}": np.abs(X).astype(kind) for kind in kinds} | {
        "empty": np.zeros((0, 2)),
        "one": np.array(1),
    }
    if file.endswith("safetensors"):
        arrays["b"] = X.astype(ml_dtypes.bfloat16)
        save_file(arrays, file, metadata={"format": "pt"})
    else:
        with Path(file).open("wb") as out:
            (np.savez_compressed if "packed" in file else np.savez)(out, **arrays)
    assert loaded(model, file) == {name: (it.dtype, it.astype(np.float64).tolist()) for name, it in arrays.items()}


def safetensors(data=b"\0" * 8, **entry):
    header = json.dumps({"w": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]} | entry}).encode()
    return struct.pack("<Q", len(header)) + header + data


DAMAGED = {
    "no complete header": [b"", b"1234567", struct.pack("<Q", 1 << 63) + b"{}"],
    "expected value": [struct.pack("<Q", 1) + b"x"],
    "outside the file": [safetensors(b"\0"), safetensors(data_offsets=[8, 0])],
    "cannot be made of 8 bytes": [safetensors(shape=[3]), safetensors(shape=[1 << 62, 1 << 62])],
    '"Q4" is no supported type': [safetensors(dtype="Q4")],
}


@pytest.mark.parametrize(("message", "contents"), [(message, it) for message in DAMAGED for it in DAMAGED[message]])
def test_a_damaged_file_of_weights_is_refused(model, message, contents):
    Path("w.safetensors").write_bytes(contents)
    with pytest.raises(OSError, match=message):
        loaded(model, "w.safetensors")
