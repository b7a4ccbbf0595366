"""Small models, graphs and plugins for the tests of the package."""

import tempfile
from pathlib import Path

import numpy as np
import onnx.parser

import tensorcell as tc

ROOT = Path(__file__).parents[2]
MISBEHAVING = ROOT / "tests/plugins/misbehaving.wasm"
MISBEHAVING_SAMPLERS = ROOT / "tests/plugins/misbehaving-samplers.wasm"
EXAMPLES = ROOT / "example-passes"


def model(graph):
    return onnx.parser.parse_model('<ir_version: 9, opset_import: ["": 19]>' + graph)


def log_exp_add():
    return model("g (float[3,2] a, float[3,2] b) => (float[3,2] y) { s = Add(a, b) e = Exp(s) y = Log(e) }")


def random_edges(nodes, edges):
    """Unsorted, with self-loops and parallel edges."""
    return np.random.default_rng(edges).integers(0, nodes, (2, edges))


def fans(hubs, spokes, **columns):
    """Edge `hub * spokes + k` runs from a node of its own into `hub`. Columns are given for one hub."""
    edges = np.arange(hubs * spokes)
    edge_data = {name: np.tile(values, hubs) for name, values in columns.items()}
    return tc.Graph.from_edges(hubs + edges, edges // spokes, edge_data=edge_data)


def check_edges(batch, src, dst):
    assert batch.edge.size
    np.testing.assert_array_equal(batch.node[batch.edge_index], [src[batch.edge], dst[batch.edge]])


class Foreign:
    """An array of another library, which offers only DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def read_only(array):
    view = array.view()
    view.flags.writeable = False
    return view


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


LAYOUTS = {
    "strided": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "fortran": np.asfortranarray,
    "big-endian": lambda array: array.astype(array.dtype.newbyteorder(">")),
    "read-only": read_only,
    "unaligned": unaligned,
    "dlpack": Foreign,
    "list": np.ndarray.tolist,
}


def from_text(text):
    """A model in the text form, in which `tc.` stands for our domain."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.tcg")
        path.write_text(text.replace("tc.", "ai.tensorcell."))
        return tc.load(tc.load(path).to_bytes())
