"""Fills a folder with first inputs for each target: `corpus.py TENSORCELL FOLDER`.

They come from ONNX's node cases, the operators' tables of cases, the passes' cases and the small MXNet models.
"""

import io
import random
import re
import subprocess
import sys
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import scipy.sparse
from onnx.backend.test.case.node import collect_testcases

ROOT = Path(__file__).parent.parent
LARGEST = 6000


def onnx_cases() -> Iterator[bytes]:
    """Small integer inputs, which are mostly sizes and axes, keep their values."""
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases()
    for case in cases:
        assert case.model and case.data_sets
        graph = case.model.graph
        for port, value in zip(list(graph.input), case.data_sets[0][0], strict=False):
            if isinstance(value, np.ndarray) and value.size <= (12 if value.dtype.kind == "i" else 4):
                graph.initializer.append(onnx.numpy_helper.from_array(value, port.name))
                if random.random() < 0.7:
                    graph.input.remove(port)
        graph.name = "g"
        for port in graph.output:
            port.ClearField("type")
        yield case.model.SerializeToString()


def as_text(command: str, model: bytes) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "model.onnx"), Path(folder, "model.tcg")
        source.write_bytes(model)
        subprocess.run([command, "optimize", source, "-o", target, "--skip", "standard"], capture_output=True)
        return target.read_bytes() if target.exists() else b""


def operator_cases() -> Iterator[bytes]:
    """Floats lose their elements, so that their shapes can change."""
    for source in ROOT.glob("host/ops/src/**/*.rs"):
        table = source.read_text().replace("\n          ", "")
        for version, op, inputs, outputs in re.findall(r"^ +(\d+) ([^:\n]+):(.*) -> (.*)$", table, re.MULTILINE):
            ports, constants, names = [], [], []
            for number, tensor in enumerate(filter(None, map(str.strip, inputs.split(";")))):
                names.append("_" if tensor == "_" else f"x{number}")
                if tensor.startswith("f32[") and tensor.count(",") > 3:
                    kind = tensor.partition("{")[0]
                    if number and random.random() < 0.5:
                        constants.append(f"x{number} = {kind}{{0.5}}")
                    else:
                        ports.append(f"x{number}: {kind}")
                elif tensor != "_":
                    constants.append(f"x{number} = {tensor}")
            results = ", ".join(f"y{number}" for number in range(outputs.count(";") + 1))
            opset = 21 if "." in op.partition("<")[0] else version
            body = f"{' '.join(constants)} {results} = {op}({', '.join(names)})"
            yield f"opset {opset} graph ({', '.join(ports)}) -> ({results}) {{ {body} }}".encode()


def pass_cases() -> Iterator[bytes]:
    for case in ROOT.glob("host/passes/tests/cases/*.tcg"):
        yield from case.read_bytes().split(b"# expected\n")


def patterns(modules: list[bytes]) -> Iterator[bytes]:
    for source in ROOT.glob("std-plugins/passes/src/**/*.rs"):
        for pattern, op in re.findall(rb'"((?:\w+ = )?([A-Z]\w+)[\w|]*\([^"{]*\))"', source.read_bytes()):
            yield from [pattern + b"\0" + module for module in modules if op in module][:3]


def mxnet_models() -> Iterator[bytes]:
    with zipfile.ZipFile(ROOT / "tests/mxnet_models/small.zip") as archive:
        for name in archive.namelist():
            params = zipfile.Path(archive, name.replace("symbol.json", "0000.params"))
            if name.endswith("-symbol.json"):
                yield (
                    re.sub(rb"\s", b"", archive.read(name)) + b"\0" + (params.read_bytes() if params.exists() else b"")
                )


def graph_arrays() -> Iterator[bytes]:
    ends = np.array([[0, 1, 2, 2], [1, 2, 0, 1]])
    matrix = scipy.sparse.coo_array((np.ones(4), tuple(ends)), shape=(3, 4))
    files = [io.BytesIO() for _ in range(6)]
    np.save(files[0], ends)
    np.save(files[1], np.asfortranarray(ends.astype(">i4")))
    np.save(files[2], ends.astype("U"))
    np.savez(files[3], src=ends[0], dst=ends[1], weight=np.ones(4), x=np.ones((3, 2)), num_nodes=3)
    scipy.sparse.save_npz(files[4], matrix.tocsr(), compressed=False)
    scipy.sparse.save_npz(files[5], matrix)
    return (file.getvalue() for file in files)


def main(command: str, folder: Path) -> None:
    random.seed(0)
    models, modules = [model for model in onnx_cases() if len(model) < LARGEST], list(pass_cases())
    texts = [as_text(command, model) for model in models]
    nested = [text for text in texts if text.count(b"graph") > 1]
    inputs = {
        "arrays": [random.randbytes(400) for _ in range(500)],
        "edits": [module + b"\0" + random.randbytes(80) for module in modules + nested],
        "graphs": list(graph_arrays()),
        "kernels": [*texts, *modules, *operator_cases()],
        "mxnet": list(mxnet_models()),
        "onnx": models,
        "patterns": list(patterns(modules)),
        "text": texts + modules,
    }
    for target, files in inputs.items():
        (folder / target).mkdir(parents=True, exist_ok=True)
        for number, file in enumerate(file for file in files if len(file) < LARGEST):
            (folder / target / str(number)).write_bytes(file)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
