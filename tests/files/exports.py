"""Models and graphs that are large enough to be mapped, in versions that tell which one was read."""

import json
import struct

import numpy as np
import onnx

from oracle import model_from

SIDE = 600
X = {"x": np.ones((1, SIDE), np.float32)}


def onnx_model(version):
    """On `X`, every element of its result is `version * (SIDE + 1)`."""
    graph = f"g (float[1,{SIDE}] x) => (float[1,{SIDE}] y) {{ t = Transpose(w) p = MatMul(x, t) y = Add(p, b) }}"
    return model_from(graph, w=np.full((SIDE, SIDE), version, np.float32), b=np.full(SIDE, version, np.float32))


def version_of(result):
    (value,) = np.unique(result)
    return float(value) / (SIDE + 1)


def single_file(version):
    return {"m.onnx": onnx_model(version).SerializeToString()}


def external_data(version):
    """The weights are in the other order in every other version, so a mix of two versions shows."""
    model, data = onnx_model(version), b""
    for weight in list(model.graph.initializer)[:: 1 if version % 2 else -1]:
        onnx.external_data_helper.set_external_data(weight, "m.onnx.data", len(data), len(weight.raw_data))
        data += weight.raw_data
        weight.ClearField("raw_data")
    return {"m.onnx": model.SerializeToString(), "m.onnx.data": data}


def mxnet(version):
    """The weights have other names in each version."""
    arrays = {
        f"v{version}_weight": np.full((SIDE, SIDE), version, "<f4"),
        f"v{version}_bias": np.full(SIDE, version, "<f4"),
    }
    nodes = [{"op": "null", "name": name, "inputs": []} for name in ("x", *arrays)]
    nodes[0]["attrs"] = {"__shape__": f"(1, {SIDE})"}
    dense = {"op": "FullyConnected", "name": "y", "attrs": {"num_hidden": str(SIDE)}}
    nodes.append(dense | {"inputs": [[at, 0, 0] for at in range(3)]})
    params = struct.pack("<3Q", 0x112, 0, len(arrays))
    for array in arrays.values():
        params += struct.pack(f"<3I{array.ndim}Q3I", 0xF993FAC9, 0, array.ndim, *array.shape, 1, 0, 0) + array.tobytes()
    params += struct.pack("<Q", len(arrays))
    params += b"".join(struct.pack("<Q", len(name) + 4) + f"arg:{name}".encode() for name in arrays)
    return {"m-symbol.json": json.dumps({"nodes": nodes, "heads": [[3, 0, 0]]}).encode(), "m-0000.params": params}


MODELS = [single_file, external_data, mxnet]


def export(folder, files):
    """Empties each file and writes it, as exporters and `cp` do. Returns the path of the first."""
    folder.mkdir(exist_ok=True)
    for name, contents in files.items():
        (folder / name).write_bytes(contents)
    return folder / next(iter(files))


def ring(step, nodes=150_000):
    """Each node has edges from the two that are `step` and `2 * step` ahead, in compressed columns."""
    sources = (np.arange(nodes)[:, None] + [step, 2 * step]) % nodes
    return {"indptr": np.arange(nodes + 1) * 2, "indices": sources.ravel()}
