"""External data stays within the model's folder, wherever in a model it is named and whatever links there are."""

import os
import sys

import onnx
import pytest
from bombs import OPSETS, model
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
