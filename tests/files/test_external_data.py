"""External data stays within the model's folder, wherever in a model it is named and whatever links there are.

Hidden files are out of its reach, and reports name the files that were read.
"""

import os
import sys

import onnx
import pytest
from bombs import OPSETS, model
from exports import export, mxnet
from onnx import TensorProto, helper

import tensorcell

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it makes links and pipes")

OUTSIDE = "outside the model's folder"


def external(location, name="w", size=4):
    entries = [onnx.StringStringEntryProto(key="location", value=str(location))]
    return TensorProto(
        name=name, dims=[size], data_type=TensorProto.UINT8, data_location="EXTERNAL", external_data=entries
    )


def with_weights(*tensors):
    whole = holding()
    whole.graph.initializer.extend(tensors)
    return whole


def holding(functions=(), sparse=(), **attributes):
    return model([helper.make_node("Holder", ["x"], ["y"], domain="local", **attributes)], (), functions, sparse)


def function(attributes, defaults=()):
    body = [helper.make_node("Constant", [], ["c"], **attributes)]
    return helper.make_function("local", "F", [], ["c"], body, OPSETS, attribute_protos=defaults)


PLAIN = helper.make_tensor("plain", TensorProto.INT64, [4], range(4))
PLACES = {
    "weight": with_weights,
    "attribute": lambda tensor: holding(one=tensor),
    "list": lambda tensor: holding(many=[PLAIN, tensor]),
    "subgraph": lambda tensor: holding(body=helper.make_graph([], "body", [], [], [tensor])),
    "function": lambda tensor: holding([function({"value": tensor})]),
    "default": lambda tensor: holding([function({"value": PLAIN}, [helper.make_attribute("spare", tensor)])]),
    "sparse values": lambda tensor: holding(sparse=[helper.make_sparse_tensor(tensor, PLAIN, [9])]),
    "sparse indices": lambda tensor: holding(thin=helper.make_sparse_tensor(PLAIN, tensor, [99])),
}


@pytest.mark.parametrize("place", PLACES)
def test_every_place_in_a_model(tc, place):
    tc.write("private.bin", b"1234")
    tc.write("sub/data/own.bin", b"ABCD")
    assert OUTSIDE in tc.refuses("inspect", tc.write("sub/m.onnx", PLACES[place](external("../private.bin"))))
    tc.write("sub/.secret", b"1234")
    assert "is hidden" in tc.refuses("inspect", tc.write("sub/m.onnx", PLACES[place](external(".secret"))))
    tc.write("sub/m.onnx", own := PLACES[place](external("./data/own.bin")))
    assert b"ABCD" in tensorcell.load(tc.folder / "sub/m.onnx").to_bytes()
    with pytest.raises(tensorcell.Error, match="loaded by path"):
        tensorcell.load(own)


@pytest.mark.parametrize(
    ("real", "links"),
    [
        ("pack/m.onnx", {"pack/data": "home"}),
        ("pack/m.onnx", {"pack/data/w": "pack/second", "pack/second": "home/w"}),
        ("home/planted", {"pack/m.onnx": "home/planted", "pack/data/w": "home/w"}),
        ("blobs/1", {"snapshots/pack/m.onnx": "blobs/1", "snapshots/pack/data/w": "blobs/2", "blobs/2": "home/w"}),
        ("home/1", {"snapshots/pack/m.onnx": "blobs/1", "snapshots/pack/data/w": "blobs/w", "blobs": "home"}),
        ("snapshots/pack/m.onnx", {"snapshots/pack/data/w": "home/w"}),
    ],
    ids=["folder", "two links", "beside a planted model", "blob is a link", "blobs is a link", "no blobs"],
)
def test_an_archive_with_links_reaches_nothing(tc, real, links):
    tc.write("home/w", b"1234")
    tc.write(real, with_weights(external("data/w")))
    for name, target in links.items():
        (tc.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (tc.folder / name).symlink_to(tc.folder / target)
    assert OUTSIDE in tc.refuses("inspect", next(name for name in (real, *links) if name.endswith(".onnx")))


@pytest.mark.parametrize("location", ["pipe", "folder", ""])
def test_only_regular_files_are_read(tc, location):
    os.mkfifo(tc.folder / "pipe")
    (tc.folder / "folder").mkdir()
    assert "not a regular file" in tc.refuses("inspect", tc.write("m.onnx", with_weights(external(location))))


def test_weights_may_share_data_but_not_without_end(tc):
    tc.write("w", bytes(size := 500_000))
    for at in range(1000):
        os.link(tc.folder / "w", tc.folder / str(at))
    tensors = [external("./" * (at % 7) + str(at), f"w{at}", size) for at in range(1000)]
    tc.ok("inspect", tc.write("m.onnx", with_weights(*tensors[:100])))
    assert "more than 32 times over" in tc("inspect", tc.write("m.onnx", with_weights(*tensors))).stderr


def link(name, target):
    name.parent.mkdir(parents=True, exist_ok=True)
    name.symlink_to(os.path.relpath(target, name.parent))


@pytest.mark.parametrize(
    "location",
    [".env", "./.env", ".keys/id", "sub//.token", "file", "folder/id", ".tensorcell-link", ".tensorcell-d/x", "hard"],
)
def test_hidden_files_are_out_of_reach(tc, location):
    for name in ".env", ".keys/id", "sub/.token", ".tensorcell-d/x":
        tc.write(name, b"1234")
    for name, target in {"file": ".env", "folder": ".keys", ".tensorcell-link": ".env"}.items():
        link(tc.folder / name, tc.folder / target)
    os.link(tc.folder / ".keys/id", tc.folder / "hard")
    assert "hidden" in tc.refuses("inspect", tc.write("m.onnx", with_weights(external(location))))


def test_a_hard_link_is_refused_in_a_folder_too_large_to_search(tc):
    tc.write("w", b"1234")
    tc.write("copy", b"1234")
    for at in range(50_000):
        os.link(tc.folder / "w", tc.folder / str(at))
    assert "copy the file" in tc.refuses("inspect", tc.write("m.onnx", with_weights(external("w"))))
    tc.ok("inspect", tc.write("m.onnx", with_weights(external("copy"))))


def test_a_hidden_model_keeps_its_own_data(tc):
    tc.write(".work/w", data := bytes(range(250)) * 8)
    tc.write(".work/m.onnx", with_weights(external("w", size=len(data))))
    for _ in range(2):
        tensorcell.load(tc.folder / ".work/m.onnx").save(tc.folder / ".work/.m.onnx", external_data=True)
        assert data in tensorcell.load(tc.folder / ".work/.m.onnx").to_bytes()


def test_mxnet_parameters_are_not_found_in_hidden_folders(tc):
    export(tc.folder, mxnet(1))
    (params,) = tc.folder.glob("*.params")
    (tc.folder / ".own").mkdir()
    link(params, params.rename(tc.folder / ".own/p"))
    assert "is hidden" in tc.refuses("inspect", "m-symbol.json")
    assert tc.json("inspect", "m-symbol.json", "--params", params)["files"][1] == str(params.resolve())


def cached(tc, name, contents, digest, shared, repository="models--org--net"):
    """Stores a file as huggingface_hub does, with or without the blobs that repositories share."""
    hub = tc.folder / ".cache/huggingface/hub"
    blob = hub / repository / "blobs" / digest[::-1]
    real = hub / "blobs" / digest[:2] / digest if shared else blob
    tc.write(real, contents)
    if shared:
        link(blob, real)
    link(path := hub / repository / "snapshots/main/onnx" / name, blob)
    return path


@pytest.mark.parametrize("shared_model", [False, True])
@pytest.mark.parametrize("shared_data", [False, True])
def test_a_hugging_face_cache(tc, shared_model, shared_data):
    data = cached(tc, "data/w", b"ABCD", "c0" * 32, shared_data)
    path = cached(tc, "m.onnx", with_weights(external("data/w")), "d1" * 32, shared_model)
    loaded = tensorcell.load(path)
    assert b"ABCD" in loaded.to_bytes()
    assert loaded.files == [path.resolve(), data.resolve()]


def test_a_hugging_face_cache_opens_nothing_else(tc):
    path = cached(tc, "m.onnx", with_weights(external("w")), "d1" * 32, True)
    blobs = path.parents[3] / "blobs"
    others = [cached(tc, f"{at}", b"1234", f"e{at}" * 32, at, "models--org--private").resolve() for at in (0, 1)]
    token, notes = (tc.write(name, b"1234") for name in (blobs.parents[2] / "token", others[1].with_suffix(".refs")))
    for at, target in enumerate([others[0], token, notes]):
        link(blobs / str(at), target)
    for target in [*others, token, *(blobs / str(at) for at in range(3))]:
        link(path.with_name("w"), target)
        assert OUTSIDE in tc.refuses("inspect", path)
        path.with_name("w").unlink()


def test_reports_name_every_file(tc):
    names = ["m.onnx", "a\x1b[2J.bin", "sub/b.bin"]
    whole = model([helper.make_node("Add", ["v", "w"], ["y"])])
    del whole.graph.input[:]
    whole.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", TensorProto.UINT8, [4]))
    whole.graph.initializer.extend(
        external(tc.write(name, b"1234"), own) for name, own in zip(names[1:], "vw", strict=True)
    )
    files = [(tc.folder / name).resolve() for name in (tc.write("m.onnx", whole), *names[1:])]
    for command in ["inspect"], ["inspect", "--text"], ["optimize", "-o", "out.onnx"], ["run"], ["diff", "out.onnx"]:
        text = tc.ok(*command, "m.onnx")
        assert "[2J.bin" in text and "sub/b.bin" in text and "\x1b" not in text
        assert tc.json(*command, "m.onnx")["files"][-3:] == list(map(str, files))
    optimized = tensorcell.load(files[0]).optimize()
    assert optimized.files == tensorcell.Session(files[0]).files == files
    assert "a\\x1b[2J.bin" in str(optimized.report)
