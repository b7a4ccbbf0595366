"""ONNX in and out: nothing is lost, external data works, and damaged files are refused."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from oracle import assert_same_outputs, model_from, onnxruntime_outputs, signed

COPY = ("--skip", "standard")
SUITE = Path(onnx.__file__).parent / "backend/test/data"


def annotate(message, label):
    message.doc_string = f"about {label}"
    message.metadata_props.add(key="label", value=label)
    return message


def typed_tensors():
    """Every element type, both in its own field and as raw bytes."""
    for name, code in TensorProto.DataType.items():
        if code == TensorProto.STRING:
            yield helper.make_tensor(name, code, [3], [b"", "größe".encode(), b"\xff\x00"])
        elif code != TensorProto.UNDEFINED:
            values = np.array([1, 0, -1 if name.startswith("INT") else 1, 1, 1], helper.tensor_dtype_to_np_dtype(code))
            yield helper.make_tensor(name, code, [5], values)
            yield numpy_helper.from_array(values, f"raw {name}")
    yield helper.make_tensor("empty", TensorProto.FLOAT, [2, 0], [])
    yield numpy_helper.from_array(np.zeros(0, np.int64), "raw empty")


def sparse(name):
    values = annotate(helper.make_tensor(name, TensorProto.FLOAT, [2], [1.5, 2.5]), name)
    return helper.make_sparse_tensor(values, helper.make_tensor("at", TensorProto.INT64, [2], [1, 4]), [2, 3])


def value_types():
    tensor = helper.make_tensor_type_proto(TensorProto.FLOAT, ["N", None, 3, -1, 0], ["DATA_BATCH", "", "", "", ""])
    tensor.denotation = "IMAGE"
    return [
        tensor,
        helper.make_tensor_type_proto(TensorProto.INT64, None),
        helper.make_tensor_type_proto(TensorProto.BOOL, []),
        helper.make_tensor_type_proto(TensorProto.UNDEFINED, None),
        helper.make_sparse_tensor_type_proto(TensorProto.FLOAT, [2, 3]),
        helper.make_optional_type_proto(helper.make_sequence_type_proto(tensor)),
        helper.make_map_type_proto(TensorProto.STRING, tensor),
        onnx.TypeProto(opaque_type={"domain": "acme", "name": "Handle"}),
        onnx.TypeProto(),
    ]


def model_with_everything():
    types = value_types()
    branch = helper.make_graph(
        [helper.make_node("Neg", ["in0"], ["n"])], "branch", [], [helper.make_value_info("n", types[0])]
    )
    tensor = annotate(helper.make_tensor("inner", TensorProto.INT32, [1], [7]), "inner")
    one = {"f": 0.0, "i": 0, "s": b"\xfe", "t": tensor, "g": branch, "sparse": sparse("s"), "type": types[0]}
    lists = {f"{name}_list": [value, value] for name, value in one.items()}
    node = helper.make_node(
        "Odd", ["in0", "", "FLOAT", "thin", ""], ["", "mid", ""], "odd", domain="acme", **one, **lists
    )
    node.attribute[0].doc_string = "about an attribute"
    node.attribute.append(helper.make_attribute("none", [], attr_type=onnx.AttributeProto.FLOATS))
    node.device_configurations.add(configuration_id="pair", pipeline_stage=1).sharding_spec.add(tensor_name="in0")
    call = helper.make_node("Scale", ["mid"], ["out"], domain="local", overload="fast", by=2.0)
    blank = onnx.NodeProto(op_type="Relu", input=["mid"], output=["unused"], name="", domain="ai.onnx", doc_string="")
    graph = helper.make_graph(
        [annotate(node, "node"), call, blank],
        "everything",
        [annotate(helper.make_value_info(f"in{i}", kind), f"input {i}") for i, kind in enumerate(types)],
        [annotate(helper.make_value_info(name, types[3]), "output") for name in ("out", "in0", "BOOL")],
        [annotate(tensor, tensor.name) for tensor in typed_tensors()],
        value_info=[
            annotate(helper.make_value_info(name, types[3]), "info") for name in ("unused", "mid", "INT8", "out")
        ],
        sparse_initializer=[sparse("thin")],
    )
    graph.quantization_annotation.add(tensor_name="mid").quant_parameter_tensor_names.add(key="SCALE", value="FLOAT")
    body = helper.make_node("LeakyRelu", ["a"], ["b"])
    body.attribute.add(name="alpha", ref_attr_name="by", type=onnx.AttributeProto.FLOAT)
    opsets = [helper.make_opsetid("acme", 3), helper.make_opsetid("", 21), helper.make_opsetid("local", 1)]
    function = helper.make_function(
        "local",
        "Scale",
        ["a"],
        ["b"],
        [body],
        opsets[1:2],
        ["by"],
        [helper.make_attribute("spare", 4)],
        overload="fast",
    )
    function.value_info.append(helper.make_value_info("b", types[0]))
    model = helper.make_model(
        annotate(graph, "graph"), opset_imports=opsets, functions=[annotate(function, "function")]
    )
    model.producer_name, model.producer_version, model.domain, model.model_version = "hand", "", "org.acme", 5
    model.configuration.add(name="pair", num_devices=2)
    model.training_info.add().initialization.CopyFrom(branch)
    return annotate(model, "model")


def test_every_field_survives(tc):
    model = model_with_everything()
    assert str(tc.optimize(model, *COPY)) == str(model)


def test_fields_of_later_versions_survive(tc):
    model = model_with_everything()
    graph = model.graph
    for message in model, graph, graph.node[0], graph.node[0].attribute[0], graph.initializer[0], graph.input[0]:
        message.MergeFromString(b"\xa2\x06\x03new")  # field 100
    assert tc.optimize(model, *COPY) == model


@pytest.mark.parametrize("path", sorted(SUITE.glob("*/**/*.onnx")), ids=lambda path: str(path.relative_to(SUITE)))
def test_models_that_come_with_onnx_survive(tc, path):
    model = onnx.load(path)
    same = tc.optimize(model, *COPY) == model
    assert same


def dense():
    graph = "net (float[N,40] v) => (float[N,40] out) { p = MatMul(v, w)  q = Add(p, b)  out = MatMul(q, u) }"
    return model_from(graph, w=(40, 41), b=(41,), u=(41, 40))


FEEDS = {"v": signed(3, 40)}


def test_the_text_form_is_a_model_format(tc):
    tc.ok("optimize", tc.write("m.onnx", dense()), "-o", "m.tcg", *COPY)
    tc.ok("optimize", "m.tcg", "-o", "back.onnx", *COPY)
    back = onnx.load(tc.folder / "back.onnx")
    onnx.checker.check_model(back, full_check=True)
    assert back.graph.initializer == dense().graph.initializer
    assert onnx.printer.to_text(back) == onnx.printer.to_text(dense())


def test_nodes_may_come_in_any_order(tc):
    model = dense()
    model.graph.node.reverse()
    assert tc.optimize(model, *COPY) == dense()


def save_external(tc, name="m.onnx", **options):
    (tc.folder / name).parent.mkdir(exist_ok=True)
    onnx.save(dense(), tc.folder / name, save_as_external_data=True, size_threshold=0, **options)
    return name


@pytest.mark.parametrize("one_file", [True, False])
def test_external_data_loads(tc, one_file):
    name = save_external(tc, "sub/m.onnx", all_tensors_to_one_file=one_file)
    assert_same_outputs(tc.run(name, FEEDS), onnxruntime_outputs(dense(), FEEDS))
    tc.ok("optimize", name, "-o", "whole.onnx", *COPY)
    assert onnx.load(tc.folder / "whole.onnx", load_external_data=False) == onnx.load(tc.folder / name)


def test_external_data_saves_over_its_own_source(tc):
    tc.write("m.onnx", dense())
    for round_ in range(3):
        before = tc.files()
        tc.ok("optimize", "m.onnx", "-o", "m.onnx", "--external-data")
        assert round_ < 2 or tc.files() == before
        assert sorted(path.name for path in tc.files()) == ["m.onnx", "m.onnx.data"]
        assert (tc.folder / "m.onnx").stat().st_size < 1000
        onnx.checker.check_model(tc.folder / "m.onnx", full_check=True)
        assert_same_outputs(onnxruntime_outputs(tc.folder / "m.onnx", FEEDS), onnxruntime_outputs(dense(), FEEDS))


def test_saving_keeps_the_data_of_the_source(tc):
    name = save_external(tc, "renamed.onnx", location="out.onnx.data")
    before = tc.files()
    tc.ok("optimize", name, "-o", "out.onnx", "--external-data")
    assert before.items() <= tc.files().items()
    assert_same_outputs(onnxruntime_outputs(tc.folder / "out.onnx", FEEDS), onnxruntime_outputs(dense(), FEEDS))


def test_a_hugging_face_cache_loads(tc):
    save_external(tc, "blobs/1f3a", location="model.onnx_data", format="protobuf")
    (tc.folder / "blobs/model.onnx_data").rename(tc.folder / "blobs/9c0d")
    snapshot = tc.folder / "snapshots/main/onnx"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../../blobs/1f3a")
    (snapshot / "model.onnx_data").symlink_to("../../../blobs/9c0d")
    assert_same_outputs(tc.run(snapshot / "model.onnx", FEEDS), onnxruntime_outputs(dense(), FEEDS))


def external_weight(dims, **entries):
    model = model_from("net () => (uint8[?] out) { out = Identity(w) }")
    weight = model.graph.initializer.add(name="w", dims=dims, data_type=TensorProto.UINT8, data_location="EXTERNAL")
    weight.external_data.extend(
        onnx.StringStringEntryProto(key=key, value=str(value)) for key, value in entries.items()
    )
    return model


@pytest.mark.parametrize("location", ["../private.bin", "a/../../private.bin", "{folder}/private.bin", "link.bin"])
def test_external_data_stays_in_the_folder(tc, location):
    tc.write("private.bin", b"1234")
    name = tc.write("sub/m.onnx", external_weight([4], location=location.format(folder=tc.folder)))
    (tc.folder / "sub/link.bin").symlink_to("../private.bin")
    assert "outside the model's folder" in tc.refuses("optimize", name, "-o", "out.onnx")


@pytest.mark.parametrize(
    ("dims", "entries", "word"),
    [
        ([4], {"location": "absent.bin"}, "absent.bin"),
        ([4], {"location": "w.bin", "offset": 2}, "w.bin"),
        ([4], {"location": "w.bin", "offset": 2**64 - 1}, "w.bin"),
        ([4], {"location": "w.bin", "length": 3}, "length"),
        ([2**50], {"location": "w.bin"}, "w.bin"),
        ([2**62, 2**62], {"location": "w.bin"}, "too large"),
        ([-4], {"location": "w.bin"}, "negative"),
    ],
)
def test_declared_sizes_are_checked(tc, dims, entries, word):
    tc.write("w.bin", b"1234")
    assert word in tc.refuses("inspect", tc.write("m.onnx", external_weight(dims, **entries)))


@pytest.mark.models
def test_a_model_too_large_for_one_file_goes_external(tc):
    size = 2**31 + 5
    with (tc.folder / "w.bin").open("wb") as file:
        file.seek(size - 3)
        file.write(b"end")
    tc.ok("optimize", tc.write("m.onnx", external_weight([size], location="w.bin")), "-o", "out.onnx", *COPY)
    (weight,) = onnx.load(tc.folder / "out.onnx").graph.initializer
    (tc.folder / "out.onnx.data").unlink()
    data = weight.raw_data
    assert (len(data), data[-4:]) == (size, b"\0end")


@pytest.mark.parametrize(
    ("content", "word"),
    [
        (dense().SerializeToString()[:5000], "cut short"),
        (b"", "empty"),
        (b"a line of text\n", "not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (b"\x08\x08", "no graph"),
    ],
    ids=["truncated", "empty", "text", "pointer", "no graph"],
)
@pytest.mark.parametrize("command", [("optimize", "-o", "out.onnx"), ("run", "-o", "out.npz"), ("inspect",)])
def test_a_file_that_is_no_model_is_refused(tc, content, word, command):
    line = tc.refuses(*command, tc.write("m.onnx", content))
    assert "m.onnx" in line and word in line


@pytest.mark.parametrize(
    ("body", "word"),
    [
        ("out = Relu(ghost)", "ghost"),
        ("other = Relu(v)", "out"),
        ("out = Relu(v)  out = Abs(v)", "twice"),
        ("back = Relu(out)  out = Add(v, back)", "cycle"),
    ],
)
def test_a_broken_graph_is_refused(tc, body, word):
    model = model_from(f"net (float[2] v) => (float[2] out) {{ {body} }}")
    assert word in tc.refuses("inspect", tc.write("m.onnx", model))
