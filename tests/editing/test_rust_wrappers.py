"""The Rust SDK's calls for interfaces, subgraphs, functions and other files, in the sandbox."""

import numpy as np
import onnx
from edited import checked, run

import tensorcell as tc
from driver import ROOT
from oracle import assert_same_outputs, model_from, signed


def test_a_compiled_pass_makes_every_kind_of_edit(tmp_path):
    w = signed(3, 3) / 3
    scale = np.float32([1, 2, 3])
    model = model_from("g (float[N,3] x) => (float[N,3] y) { y = MatMul(x, w) }", w=w)
    model.doc_string = "plain"
    onnx.helper.set_model_props(model, {"author": "A"})
    onnx.save(model_from("g (float[N,3] a) => (float[N,3] b) { b = Neg(a) }"), tmp_path / "other.onnx")
    np.savez(tmp_path / "scale.npz", scale=scale)
    plugin = tc.load_plugin(ROOT / "tests/plugins/editing.wasm", allow_read=tmp_path)
    edited = tc.load(model.SerializeToString()).optimize(plugin["edit"], plugin["list-references"])
    assert edited.report.passes[1].log == ["com.acme.Leak: alpha is slope"]
    saved = checked(edited)
    assert (saved.doc_string, saved.graph.input[0].doc_string) == ("edited", 'plain [("author", "A")]')
    assert [(it.key, it.value) for it in saved.metadata_props] == [("editor", "plugin")]
    assert [node.op_type for node in saved.graph.node if node.name == "rounds"] == ["Loop"]
    x = np.uint8([[0, 1, 2], [3, 4, 5]])
    y = x.astype(np.float32)
    for _ in range(3):
        y = np.maximum(y @ w, y @ w / 2) + 1
    assert_same_outputs(run(saved, x=x), {"z": -y * scale, "echo": x})
